//! What `prune`, `expire` and `delete` have in common: a tally, a dry run and a report.

use std::ops::ControlFlow;
use std::sync::Arc;

use serde::Serialize;

use crate::db::Session;
use crate::pool::Effect;
use crate::sync::Mutex;
use crate::{Call, Error, Result, Store};

/// What was removed or, in a dry run, would be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Removed {
    /// Threads trimmed by `prune`, or deleted.
    pub threads: u64,
    /// Checkpoints deleted.
    pub checkpoints: u64,
}

/// What becomes of a thread. A long one that is pruned is reported once for each batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fate {
    /// The thread.
    pub thread_id: String,
    /// What goes of it.
    pub removed: Removed,
    /// Why it stays although it is idle, or why it keeps more than was asked for.
    pub spared: Option<Reason>,
}

/// Why something stays that would otherwise go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// Another thread of its family is not idle.
    FamilyActive,
    /// Its family's root waits at an interrupt.
    Waiting,
    /// It belongs to a Program, which may be waiting.
    Program,
    /// A store holds a claim on its family.
    Claimed,
    /// A paused run needs some older checkpoints in order to resume.
    NeededToResume,
}

/// A dry run, or the real thing.
pub(super) trait Removal: Send + 'static {
    /// Adds to `fates` only what is final, even if it then fails.
    fn step(&mut self, session: &mut Session, fates: &mut Vec<Fate>) -> Result<ControlFlow<()>>;
}

/// A report that passes on only how many checkpoints each batch took.
pub(super) fn counting(mut progress: impl FnMut(u64) + Send) -> impl FnMut(Vec<Fate>) + Send {
    move |fates| progress(fates.iter().map(|fate| fate.removed.checkpoints).sum())
}

impl Store {
    pub(super) fn remove(
        &self,
        dry_run: bool,
        removal: Result<impl Removal>,
        mut report: impl FnMut(Vec<Fate>) + Send + 'static,
    ) -> Call<Removed> {
        let tally = Arc::new(Mutex::new(Removed::default()));
        let so_far = Arc::clone(&tally);
        let step = removal.map(|mut removal| {
            move |session: &mut Session| {
                let mut fates = Vec::new();
                let flow = removal.step(session, &mut fates);
                let mut removed = *tally.lock();
                for fate in &fates {
                    removed.threads += fate.removed.threads;
                    removed.checkpoints += fate.removed.checkpoints;
                }
                *tally.lock() = removed;
                report(fates);
                Ok(flow?.map_break(|()| removed))
            }
        });
        if dry_run {
            return Call::steps(&self.pool, Effect::Reads, step);
        }
        Call::steps(&self.pool, Effect::Writes, step).explaining(move |error: Error| match *so_far
            .lock()
        {
            Removed { threads: 0, .. } => error,
            Removed {
                threads,
                checkpoints,
            } => error.context(format_args!(
                "stopped after deleting {checkpoints} checkpoints of {threads} threads, which \
                     stay deleted"
            )),
        })
    }
}
