//! `neograph-pg verify`, `convert` and `migrate`.

use std::sync::mpsc;

use neograph_pg::{Damage, Storage, Verified, migration_sql};

use crate::args::{Convert, Format, Migrate, Target};
use crate::failure::{Exit, Failure, Outcome};
use crate::output::{self, JsonArray};
use crate::progress::Progress;
use crate::server::Server;
use crate::text::{self, counted};

enum Event {
    Found(Vec<Damage>),
    Ended(neograph_pg::Result<Verified>),
}

pub fn verify(server: &Server, format: Format) -> Outcome {
    let store = server.checked_reader()?;
    let progress = Progress::new("Verifying");
    let progress = progress.out_of(|| Some(store.status().wait().ok()?.checkpoints));
    // Bounded, so that a slow reader of the output slows the work and nothing piles up.
    let (sender, events) = mpsc::sync_channel(1);
    let (found, count) = (sender.clone(), progress.counter());
    let call = store.verify(move |checked, damage| {
        count(checked);
        if !damage.is_empty() {
            let _ = found.send(Event::Found(damage));
        }
    });
    call.start(move |result| drop(sender.send(Event::Ended(result))));

    let mut damaged = 0;
    let printed = print_findings(events, progress, format, &mut damaged);
    match printed {
        Ok(()) if damaged > 0 => {
            Err(Exit::Damaged.because(format!("found {}", counted(damaged, "damaged checkpoint"))))
        }
        Err(Failure::ClosedPipe) if damaged > 0 => Err(Failure::Silent(Exit::Damaged)),
        _ => printed,
    }
}

/// Writes nothing before the first damage or the end, so a closed pipe cannot hide the verdict.
fn print_findings(
    events: mpsc::Receiver<Event>,
    progress: Progress,
    format: Format,
    damaged: &mut u64,
) -> Outcome {
    const OPENING: &str = r#"{"damage":"#;
    let mut array = JsonArray::default();
    let verified = loop {
        let damage = match events.recv().expect("a call always ends with its callback") {
            Event::Found(damage) => damage,
            Event::Ended(result) => break result?,
        };
        let is_first = *damaged == 0;
        *damaged += damage.len() as u64;
        progress.suspend(|| {
            if !format.json {
                let mut problems = damage.iter().map(|damage| text::inert(&damage.problem));
                return problems.try_for_each(output::line);
            }
            output::write(if is_first { OPENING } else { "" })?;
            array.extend(&damage)
        })?;
    };
    drop(progress);
    let Verified {
        checkpoints,
        damaged,
    } = verified;
    if !format.json {
        let checked = counted(checkpoints, "checkpoint");
        return output::line(format!("Checked {checked}: {damaged} damaged."));
    }
    output::write(if damaged == 0 { OPENING } else { "" })?;
    array.end()?;
    output::line(format!(
        r#","checkpoints":{checkpoints},"damaged":{damaged}}}"#
    ))
}

pub fn convert(server: &Server, args: Convert) -> Outcome {
    let (to, name) = match args.to {
        Target::Compact => (Storage::Compact, "compact"),
        Target::Compatible => (Storage::Compatible, "compatible"),
    };
    server.checked_reader()?;
    let progress = Progress::new("Converting");
    let store = server.writer()?;
    let progress = progress.out_of(|| {
        let status = store.status().wait().ok()?;
        Some(match to {
            Storage::Compact | Storage::Encrypted => {
                status.checkpoints - status.compact_checkpoints
            }
            Storage::Compatible => status.compact_checkpoints,
        })
    });
    let converted = store.convert(to, progress.counter()).wait()?;
    drop(progress);
    let printed = if args.format.json {
        output::json(&converted)
    } else {
        let done = counted(converted.checkpoints, "checkpoint");
        output::line(format!("Converted {done} to {name} storage."))
    };
    if converted.skipped > 0 {
        return Err(Exit::Failed.because(format!(
            "left {} unconverted: damaged (`neograph-pg verify` names those), past a limit, or \
             holding state that only NeoGraph 0.16 can write",
            counted(converted.skipped, "checkpoint")
        )));
    }
    printed
}

pub fn migrate(server: &Server, args: Migrate) -> Outcome {
    if args.print {
        return output::write(migration_sql(args.role.as_deref()));
    }
    let progress = Progress::new("Migrating");
    let status = server.writer()?.status().wait()?;
    drop(progress);
    if !status.missing_indexes.is_empty() {
        return Err(Exit::Unprepared.because(format!(
            "indexes are still missing ({}): another process is building them, this role does \
             not own the tables, or the build failed and the server's log says why",
            status.missing_indexes.join(", ")
        )));
    }
    output::line(format!(
        "Schema {:?} of database {:?} is ready, in format {}.",
        status.schema, status.database, status.format
    ))
}
