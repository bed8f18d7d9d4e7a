//! `neograph-pg prune` and `expire`: count, ask, delete.

use std::io::{self, IsTerminal, Write};

use neograph_pg::{Call, ExpireOptions, PruneOptions, Removed, Store};
use serde::Serialize;

use crate::args::{Consent, Expire, Prune};
use crate::failure::{Exit, Outcome};
use crate::progress::Progress;
use crate::server::Server;
use crate::text::counted;
use crate::{history, output};

#[derive(Serialize)]
struct Report {
    /// False if the counts are only what would go.
    deleted: bool,
    #[serde(flatten)]
    removed: Removed,
}

pub fn prune(server: &Server, args: Prune) -> Outcome {
    let reader = server.checked_reader()?;
    if let Some(thread_id) = &args.thread {
        history::require_thread(&reader, thread_id)?;
    }
    let call = |store: &Store, dry_run, progress: &Progress| {
        let options = PruneOptions {
            keep_last: args.keep_last,
            thread_id: args.thread.clone(),
            prefix: String::new(),
            dry_run,
        };
        store.prune(options, progress.counter())
    };
    let describe = |threads: &str, checkpoints: &str| {
        let kept = args.keep_last;
        format!("{checkpoints} from {threads}, keeping the last {kept} of each")
    };
    remove(server, reader, &args.consent, call, describe)
}

pub fn expire(server: &Server, args: Expire) -> Outcome {
    let call = |store: &Store, dry_run, progress: &Progress| {
        let options = ExpireOptions {
            idle: args.idle,
            prefix: String::new(),
            include_interrupted: args.include_interrupted,
            dry_run,
        };
        store.expire(options, progress.counter())
    };
    // Spelled out, since `6m` is minutes and `6M` is months.
    let idle = spelled(args.idle.as_secs_f64());
    let describe = |threads: &str, checkpoints: &str| {
        format!("{threads} with {checkpoints}, idle for more than {idle}")
    };
    remove(
        server,
        server.checked_reader()?,
        &args.consent,
        call,
        describe,
    )
}

/// Seconds in the largest unit that they fill.
fn spelled(seconds: f64) -> String {
    let units = [(86_400.0, "day"), (3600.0, "hour"), (60.0, "minute")];
    let filled = units.into_iter().find(|&(length, _)| seconds >= length);
    let (length, unit) = filled.unwrap_or((1.0, "second"));
    let count = (seconds / length * 1000.0).round() / 1000.0;
    format!("{count} {unit}{}", if count == 1.0 { "" } else { "s" })
}

fn remove(
    server: &Server,
    reader: Store,
    consent: &Consent,
    call: impl Fn(&Store, bool, &Progress) -> Call<Removed>,
    describe: impl Fn(&str, &str) -> String,
) -> Outcome {
    let sentence = |deleted, removed: Removed| {
        let what = describe(
            &counted(removed.threads, "thread"),
            &counted(removed.checkpoints, "checkpoint"),
        );
        match (removed.threads, deleted) {
            (0, _) => "Nothing to delete.".to_owned(),
            (_, true) => format!("Deleted {what}."),
            (_, false) => format!("Would delete {what}."),
        }
    };
    let report = |deleted, removed| match consent.format.json {
        true => output::json(&Report { deleted, removed }),
        false => output::line(sentence(deleted, removed)),
    };
    let count = |progress: &Progress| call(&reader, true, progress).wait();

    let mut planned = None;
    if !consent.yes {
        let plan = count(&Progress::new("Counting"))?;
        if consent.dry_run || plan.threads == 0 {
            return report(false, plan);
        }
        if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
            // The exit code must say that nothing was done, even if nobody reads the report.
            let _ = report(false, plan);
            return Err(Exit::Unconfirmed.because("nothing was deleted; add --yes to delete"));
        }
        if !agrees(&sentence(false, plan))? {
            return Err(Exit::Unconfirmed.because("not confirmed, so nothing was deleted"));
        }
        planned = Some(plan);
    }
    if Progress::is_visible() {
        planned = planned.or_else(|| count(&Progress::new("Counting")).ok());
    }
    drop(reader);
    let progress = Progress::new("Deleting").out_of(|| planned.map(|plan| plan.checkpoints));
    let removed = call(&server.writer()?, false, &progress).wait()?;
    drop(progress);
    report(true, removed)
}

fn agrees(plan: &str) -> io::Result<bool> {
    write!(
        io::stderr(),
        "{plan}\nThis cannot be undone. Delete? [y/N] "
    )?;
    let mut answer = String::new();
    // An answer that cannot be read is no consent.
    let _ = io::stdin().read_line(&mut answer);
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
