//! What the commands that delete have in common: count, ask, delete.

use std::io::{self, IsTerminal, Write};

use indicatif::HumanCount;
use neograph_pg::{Call, Fate, Reason, Removed, Storage, Store};
use serde::Serialize;

use crate::args::Consent;
use crate::failure::{Exit, Outcome};
use crate::findings::{self, JsonReport};
use crate::listing::Column::{self, Left, Right};
use crate::listing::Table;
use crate::output;
use crate::progress::Progress;
use crate::server::Server;
use crate::text::{self, counted};

const COLUMNS: &[Column] = &[Left("THREAD"), Right("CHECKPOINTS TO GO"), Left("NOTES")];

#[derive(Serialize)]
struct Totals {
    /// False if the counts are only what would go.
    deleted: bool,
    #[serde(flatten)]
    removed: Removed,
}

#[derive(Serialize)]
struct JsonFate<'a> {
    thread_id: &'a str,
    /// How many would go.
    checkpoints: u64,
    spared: Option<Reason>,
}

/// `call` makes the dry run or the real one. `describe` is given the threads and the checkpoints.
pub fn remove(
    server: &Server,
    reader: Store,
    consent: &Consent,
    call: impl Fn(&Store, bool, findings::Sender<Vec<Fate>>) -> Call<Removed>,
    describe: impl Fn(&str, &str) -> String,
) -> Outcome {
    let sentence = |deleted, removed: Removed| {
        let threads = describe(
            &counted(removed.threads, "thread"),
            &counted(removed.checkpoints, "checkpoint"),
        );
        let items = counted(removed.items, "memory item");
        let what = match (removed.threads, removed.items) {
            (0, 0) => return "Nothing to delete.".to_owned(),
            (_, 0) => threads,
            (0, _) => items,
            _ => format!("{threads}, and {items}"),
        };
        format!(
            "{} {what}.",
            if deleted { "Deleted" } else { "Would delete" }
        )
    };
    let report = |deleted, removed| match consent.format.json {
        true => output::json(&Totals { deleted, removed }),
        false => output::line(sentence(deleted, removed)),
    };
    let count = |each: &mut dyn FnMut(Vec<Fate>) -> Outcome| {
        let progress = Progress::new("Counting");
        let print = |fates: Vec<Fate>| match fates.is_empty() {
            true => Ok(()),
            false => progress.suspend(|| each(fates)),
        };
        findings::follow(|send| call(&reader, true, send), print)
    };

    if consent.dry_run && consent.format.json {
        let mut json = JsonReport::new("fates");
        let removed = count(&mut |fates| json.extend(fates.iter().map(json_fate)))?;
        let deleted = false;
        return json.end(&Totals { deleted, removed });
    } else if consent.dry_run {
        let mut table = Table::new(COLUMNS);
        return report(false, count(&mut |it| table.print(it.iter().map(cells)))?);
    }

    let mut planned = None;
    if !consent.yes {
        let mut first = Vec::new();
        let plan = count(&mut |fates| {
            let due = fates.into_iter().filter(|it| it.removed.threads > 0);
            first.extend(due.map(|it| it.thread_id).take(text::SHOWN - first.len()));
            Ok(())
        })?;
        if plan == Removed::default() {
            return report(false, plan);
        }
        let names = text::inert(&text::first_of(&first, plan.threads as usize));
        let question = format!("{}\nThreads: {names}", sentence(false, plan));
        confirm(&question, || report(false, plan))?;
        planned = Some(plan);
    }
    if Progress::is_visible() {
        planned = planned.or_else(|| count(&mut |_| Ok(())).ok());
    }
    drop(reader);
    let progress = Progress::new("Deleting").out_of(|| planned.map(|plan| plan.checkpoints));
    let writer = server.writer(Storage::default())?;
    let advance = |fates: Vec<Fate>| {
        progress.add(fates.iter().map(|it| it.removed.checkpoints).sum());
        Ok(())
    };
    let removed = findings::follow(|send| call(&writer, false, send), advance)?;
    drop(progress);
    report(true, removed)
}

fn json_fate(fate: &Fate) -> JsonFate<'_> {
    JsonFate {
        thread_id: &fate.thread_id,
        checkpoints: fate.removed.checkpoints,
        spared: fate.spared,
    }
}

fn cells(fate: &Fate) -> Vec<String> {
    let why = fate.spared.map_or("", |reason| match reason {
        Reason::FamilyActive => "stays: its family has been active",
        Reason::Waiting => "stays: its run is waiting at an interrupt",
        Reason::Program => "stays: it belongs to a Program, which may be waiting",
        Reason::Claimed => "stays: a worker has claimed it",
        Reason::Job => "stays: it has a job",
        Reason::NeededToResume => "keeps older checkpoints that a paused run needs",
    });
    let loss = match fate.removed {
        Removed { threads: 0, .. } => "-".to_owned(),
        Removed { checkpoints, .. } => HumanCount(checkpoints).to_string(),
    };
    vec![fate.thread_id.clone(), loss, why.to_owned()]
}

/// Fails unless the user agrees to `plan`. With no terminal to ask on, it calls `report` instead.
pub fn confirm(plan: &str, report: impl FnOnce() -> Outcome) -> Outcome {
    if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        // The exit code must say that nothing was done, even if nobody reads the report.
        let _ = report();
        return Err(Exit::Unconfirmed.because("nothing was deleted; add --yes to delete"));
    }
    match agrees(plan)? {
        true => Ok(()),
        false => Err(Exit::Unconfirmed.because("not confirmed, so nothing was deleted")),
    }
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
