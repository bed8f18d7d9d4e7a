//! What `prune`, `expire` and `delete` have in common: a tally, a dry run and a report.

use std::ops::ControlFlow;
use std::sync::Arc;

use serde::Serialize;

use crate::db::Session;
use crate::pool::Intent;
use crate::sync::Mutex;
use crate::{Call, Error, Result, Store};

/// What was removed or, in a dry run, would be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Removed {
    /// Threads trimmed by `prune`, or deleted.
    pub threads: u64,
    /// Checkpoints deleted.
    pub checkpoints: u64,
    /// Items of the long-term memory deleted.
    #[serde(skip_serializing_if = "crate::admin::items::is_zero")]
    pub items: u64,
}

/// What one step of a removal dealt with.
pub(super) enum Piece {
    Threads(Vec<Fate>),
    /// So many items of the long-term memory.
    Items(u64),
}

impl From<Vec<Fate>> for Piece {
    fn from(fates: Vec<Fate>) -> Self {
        Self::Threads(fates)
    }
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
    /// It belongs to a Program, whose own record may wait on it or name any of its checkpoints.
    Program,
    /// A store holds a claim on its family.
    Claimed,
    /// Its family has a job that has not ended.
    Job,
    /// A paused run needs some older checkpoints in order to resume.
    NeededToResume,
}

impl Fate {
    /// The fate of a thread that loses nothing.
    pub(super) fn spared(thread_id: &str, reason: Option<Reason>) -> Self {
        Self {
            thread_id: thread_id.to_owned(),
            removed: Removed::default(),
            spared: reason,
        }
    }

    /// The same thread, as one that loses so many checkpoints.
    pub(super) fn losing(self, checkpoints: u64) -> Self {
        let removed = Removed {
            threads: 1,
            checkpoints,
            items: 0,
        };
        Self { removed, ..self }
    }
}

/// A report that passes on only how many checkpoints each batch took.
pub(super) fn counting(mut progress: impl FnMut(u64) + Send) -> impl FnMut(Vec<Fate>) + Send {
    move |fates| progress(fates.iter().map(|fate| fate.removed.checkpoints).sum())
}

impl Store {
    /// A dry run, or the real thing. `step` does a bounded piece of the `removal`, and says what
    /// became of the threads or items in it. At the end it returns nothing.
    pub(super) fn remove<R: Send + 'static, P: Into<Piece> + 'static>(
        &self,
        dry_run: bool,
        removal: Result<R>,
        step: fn(&mut R, &mut Session) -> Result<Option<P>>,
        mut report: impl FnMut(Vec<Fate>) + Send + 'static,
    ) -> Call<Removed> {
        let tally = Arc::new(Mutex::new(Removed::default()));
        let so_far = Arc::clone(&tally);
        let step = removal.map(|mut removal| {
            move |session: &mut Session| {
                let fates = match step(&mut removal, session)?.map(Into::into) {
                    None => return Ok(ControlFlow::Break(*tally.lock())),
                    Some(Piece::Threads(fates)) => fates,
                    Some(Piece::Items(count)) => {
                        tally.lock().items += count;
                        Vec::new()
                    }
                };
                for fate in &fates {
                    let mut tally = tally.lock();
                    tally.threads += fate.removed.threads;
                    tally.checkpoints += fate.removed.checkpoints;
                }
                report(fates);
                Ok(ControlFlow::Continue(()))
            }
        });
        let explain = move |error: Error| match *so_far.lock() {
            removed if dry_run || removed == Removed::default() => error,
            removed @ Removed { items: 1.., .. } => error.context(format_args!(
                "stopped after deleting {} threads and {} memory items, which stay deleted",
                removed.threads, removed.items
            )),
            removed => error.context(format_args!(
                "stopped after deleting {} checkpoints of {} threads, which stay deleted",
                removed.checkpoints, removed.threads
            )),
        };
        let intent = match dry_run {
            true => Intent::Reads,
            false => Intent::Writes,
        };
        Call::steps(&self.pool, intent, step).explaining(explain)
    }
}
