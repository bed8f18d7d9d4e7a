//! `neograph-pg verify`, `convert` and `migrate`.

use neograph_pg::{Call, Damage, Storage, Store, VerifyOptions, distribution_sql, migration_sql};
use serde::Serialize;

use crate::archive;
use crate::args::{Convert, Migrate, Verify};
use crate::failure::{Exit, Failure, Outcome};
use crate::findings::{self, JsonReport};
use crate::memory::and_items;
use crate::progress::Progress;
use crate::server::Server;
use crate::text::{self, counted};
use crate::{lookup, output};

type Report = Box<dyn FnMut(u64, Vec<Damage>) + Send>;

/// Runs a call that names checkpoints as it goes, and prints those and then its `summary`. In JSON
/// they are the member `list`. Returns how many it named, not counting warnings, and whether all
/// went well.
///
/// Nothing is written before the first is named or the call ends, so a closed pipe cannot hide the
/// verdict.
fn name_each<T: Serialize + Send + 'static>(
    call: impl FnOnce(Report) -> Call<T>,
    progress: Progress,
    list: Option<&'static str>,
    summary: impl FnOnce(&T) -> String,
) -> (u64, Outcome) {
    let (mut named, mut json) = (0, list.map(JsonReport::new));
    let ended = findings::follow(
        |send| call(Box::new(move |done, damage| send((done, damage)))),
        |(done, damage): (u64, Vec<Damage>)| {
            progress.add(done);
            named += damage.iter().filter(|it| !it.is_warning).count() as u64;
            match &mut json {
                _ if damage.is_empty() => Ok(()),
                Some(json) => progress.suspend(|| json.extend(&damage)),
                None => progress.suspend(|| {
                    (damage.iter()).try_for_each(|it| output::line(text::inert(&it.problem)))
                }),
            }
        },
    );
    drop(progress);
    let printed = ended.and_then(|totals| match json {
        Some(json) => json.end(&totals),
        None => output::line(summary(&totals)),
    });
    (named, printed)
}

pub fn verify(server: &Server, args: Verify) -> Outcome {
    let store = server.checked_reader()?;
    lookup::require_families(&store, &args.threads)?;
    if args.archive.is_none() {
        let hence = "which only --archive checks";
        archive::notice(&store, &args.threads, args.prefix.as_deref(), hence);
    }
    let options = VerifyOptions {
        thread_ids: args.threads,
        prefix: args.prefix.unwrap_or_default(),
        archive: args.archive,
    };
    let mut progress = Progress::new("Verifying");
    if options.thread_ids.is_empty() && options.prefix.is_empty() {
        progress = progress.out_of(|| Some(store.status().wait().ok()?.checkpoints));
    }
    let list = args.format.json.then_some("damage");
    let call = |report| store.verify_threads(options, report);
    let (damaged, printed) = name_each(call, progress, list, |totals| {
        let checked = counted(totals.checkpoints, "checkpoint") + &and_items(totals.items);
        format!("Checked {checked}: {} damaged.", totals.damaged)
    });
    let found = format!("found {}", counted(damaged, "fault"));
    match printed {
        Ok(()) if damaged > 0 => Err(match unreadable(server, &store)? {
            Some(why) => Exit::Key.because(format!("{found}, which may not be damage: {why}")),
            None => Exit::Damaged.because(found),
        }),
        Err(Failure::ClosedPipe) if damaged > 0 => Err(Failure::Silent(Exit::Damaged)),
        _ => printed,
    }
}

/// Why the keys that were given do not open every row.
fn unreadable(server: &Server, store: &Store) -> Outcome<Option<String>> {
    let given = &server.options.keys;
    if given.is_empty() {
        return Ok(None);
    }
    let status = store.status().wait()?;
    let mut needed = status.keys.iter().map(|key| &key.id);
    if let Some(id) = needed.find(|id| given.iter().all(|key| key.id() != **id)) {
        return Ok(Some(format!(
            "the key whose id is {id} is not in --key-file"
        )));
    }
    let encrypted = status.encrypted_checkpoints + status.encrypted_items;
    let refuses_some =
        !server.options.accept_plain && encrypted < status.checkpoints + status.items;
    Ok(refuses_some.then(|| "some rows are not encrypted; --accept-plain reads those".to_owned()))
}

pub fn convert(server: &Server, args: Convert) -> Outcome {
    let (to, name) = args.to.storage();
    server.require_key_for(to)?;
    server.checked_reader()?;
    let progress = Progress::new("Converting");
    let store = server.writer(Storage::default())?;
    let progress = progress.out_of(|| {
        let status = store.status().wait().ok()?;
        let (compact, encrypted) = (status.compact_checkpoints, status.encrypted_checkpoints);
        match to {
            Storage::Compatible => Some(compact + encrypted),
            Storage::Compact => Some(status.checkpoints - compact),
            // How many are under an older key is not known.
            Storage::Encrypted => (encrypted == 0).then_some(status.checkpoints),
        }
    });
    let list = args.format.json.then_some("unconverted");
    let call = |report| store.convert_each(to, report);
    let (skipped, printed) = name_each(call, progress, list, |totals| {
        let done = counted(totals.checkpoints, "checkpoint") + &and_items(totals.items);
        format!("Converted {done} to {name} storage.")
    });
    match printed {
        Ok(()) if skipped > 0 => Err(Exit::Failed.because(format!(
            "left {} unconverted: damaged, or past a limit",
            counted(skipped, "row")
        ))),
        Err(Failure::ClosedPipe) if skipped > 0 => Err(Failure::Silent(Exit::Failed)),
        _ => printed,
    }
}

pub fn migrate(server: &Server, args: Migrate) -> Outcome {
    if args.print {
        let sql = match args.distribute {
            true => distribution_sql,
            false => migration_sql,
        };
        return output::write(sql(args.role.as_deref()));
    }
    let progress = Progress::new("Migrating");
    let store = server.writer(Storage::default())?;
    if args.distribute {
        store.distribute().wait()?;
    }
    let status = store.status().wait()?;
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
