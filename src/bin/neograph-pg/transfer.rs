//! `neograph-pg export` and `import`.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::sync::mpsc;

use neograph_pg::{Arrival, ExportOptions, Storage};

use crate::archive;
use crate::args::{Export, Import};
use crate::failure::{Exit, Failure, Outcome};
use crate::memory::and_items;
use crate::progress::Progress;
use crate::server::Server;
use crate::text::{self, counted};
use crate::{findings, lookup, output};

/// Standard output. It sends on why a write failed, which the library would only put into words.
struct Sink(mpsc::Sender<Failure>);

impl Write for Sink {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let written = output::json_text(&String::from_utf8_lossy(lines));
        written.map(|()| lines.len()).map_err(|failure| {
            let _ = self.0.send(failure);
            io::ErrorKind::Other.into()
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn export(server: &Server, args: Export) -> Outcome {
    let store = server.reader()?;
    lookup::require_families(&store, &args.threads)?;
    let hence = "which the export does not hold";
    if args.prefix.is_some() || !args.threads.is_empty() {
        archive::notice(&store, &args.threads, args.prefix.as_deref(), hence);
    }
    let why_empty = match args.namespace {
        None => "No thread starts with that prefix",
        Some(_) => "No thread or memory item matches",
    };
    let options = ExportOptions {
        thread_ids: args.threads,
        prefix: args.prefix,
        namespace: args.namespace.map(|it| it.0),
    };
    let (sender, failures) = mpsc::channel();
    let exported = store.export(options, Sink(sender)).wait();
    let exported = exported.map_err(|error| failures.try_recv().unwrap_or(error.into()))?;
    if exported.families + exported.items == 0 {
        output::note(format!("{why_empty}, so the export is empty."));
    } else if io::stderr().is_terminal() {
        let what = contents(
            exported.families,
            exported.checkpoints,
            exported.pending_writes,
        );
        output::note(format!("Exported {what}{}.", and_items(exported.items)));
    }
    Ok(())
}

pub fn import(server: &Server, args: Import) -> Outcome {
    let storage = args.storage.map(|target| target.storage().0);
    server.require_key_for(storage.unwrap_or_default())?;
    if storage.is_some_and(|it| it != Storage::Encrypted) && !server.options.keys.is_empty() {
        return Err(Exit::Usage.because("with --key-file, the storage is always encrypted"));
    }
    let source = open(args.file.as_deref())?;
    server.checked_reader()?;
    let store = server.writer(storage.unwrap_or_default())?;
    let progress = Progress::new("Importing");
    let imported = findings::follow(
        |send| {
            store.import(source, move |root, arrival| {
                send((root.to_owned(), arrival))
            })
        },
        |(root, arrival): (String, Arrival)| {
            let why = match arrival {
                Arrival::Imported | Arrival::Unchanged => return Ok(()),
                Arrival::Differs => "differs from the one that is here",
                Arrival::Claimed => "is claimed by a worker",
            };
            let refusal = text::inert(&format!("Refused: thread {root:?} {why}."));
            progress.suspend(|| output::note(refusal));
            Ok(())
        },
    )?;
    drop(progress);
    if args.format.json {
        return output::json(&imported);
    }
    let what = contents(
        imported.families,
        imported.checkpoints,
        imported.pending_writes,
    ) + &and_items(imported.items);
    output::line(match imported.unchanged {
        0 => format!("Imported {what}."),
        same => format!(
            "Imported {what}. Already here: {}.",
            counted(same, "family")
        ),
    })
}

fn open(file: Option<&Path>) -> Outcome<Box<dyn Read + Send>> {
    match file.filter(|path| *path != Path::new("-")) {
        Some(path) => match File::open(path) {
            Ok(file) => Ok(Box::new(file)),
            Err(error) => Err(Exit::Usage.because(format!("cannot open {path:?}: {error}"))),
        },
        None if io::stdin().is_terminal() => {
            Err(Exit::Usage.because("name the file to import, or pipe it in"))
        }
        None => Ok(Box::new(io::stdin())),
    }
}

fn contents(families: u64, checkpoints: u64, pending_writes: u64) -> String {
    format!(
        "{} with {} and {}",
        counted(families, "family"),
        counted(checkpoints, "checkpoint"),
        counted(pending_writes, "pending write")
    )
}
