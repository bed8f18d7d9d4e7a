//! `neograph-pg sweep-archive`, and the notice of the commands that do not reach an archive.

use indicatif::HumanBytes;
use neograph_pg::{Store, SweepOptions, Swept, VerifyOptions};

use crate::args::SweepArchive;
use crate::failure::Outcome;
use crate::progress::Progress;
use crate::server::Server;
use crate::text::counted;
use crate::{output, removal};

const ALONE: &str = "The archive must serve this database alone: no export, backup or other \
    database keeps a record from being removed.";

pub fn sweep(server: &Server, args: SweepArchive) -> Outcome {
    let (store, consent) = (server.checked_reader()?, &args.consent);
    let sweep = |dry_run| {
        let _progress = Progress::new(if dry_run { "Counting" } else { "Sweeping" });
        let (folder, older_than) = (args.folder.clone(), args.older_than);
        let options = SweepOptions {
            folder,
            older_than,
            dry_run,
        };
        store.sweep_archive(options).wait()
    };
    let report = |deleted, swept: Swept| match consent.format.json {
        true => output::json(&Totals { deleted, swept }),
        false => output::line(sentence(deleted, swept)),
    };
    // Even with --yes, since only the real sweep waits for writes under way.
    let plan = sweep(true)?;
    if plan.removed > 0 {
        output::note(ALONE);
    }
    if consent.dry_run || plan.removed == 0 {
        return report(false, plan);
    }
    if !consent.yes {
        removal::confirm(&sentence(false, plan), || report(false, plan))?;
    }
    report(true, sweep(false)?)
}

#[derive(serde::Serialize)]
struct Totals {
    /// False if the counts are only what would go.
    deleted: bool,
    #[serde(flatten)]
    swept: Swept,
}

fn sentence(deleted: bool, swept: Swept) -> String {
    format!(
        "{} {} ({}), leaving {} that the database names and {} recent.",
        if deleted { "Removed" } else { "Would remove" },
        counted(swept.removed, "record"),
        HumanBytes(swept.bytes),
        swept.named,
        swept.recent,
    )
}

/// Says so if any of the threads depends on an archive, and what follows from that.
pub fn notice(store: &Store, thread_ids: &[String], prefix: Option<&str>, hence: &str) {
    let threads = VerifyOptions {
        thread_ids: thread_ids.to_vec(),
        prefix: prefix.unwrap_or_default().to_owned(),
        archive: None,
    };
    // A failure here must not hold up an erasure. The command itself reports any that concerns it.
    if store.depends_on_archive(threads).wait().unwrap_or(false) {
        output::note(format!(
            "Some of these threads depend on an llm_call archive, {hence}."
        ));
    }
}
