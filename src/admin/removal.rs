//! What `prune` and `expire` have in common: a tally, a dry run and progress.

use std::ops::ControlFlow;

use serde::Serialize;

use super::count;
use crate::db::Session;
use crate::pool::Effect;
use crate::{Call, Result, Store};

/// What was removed or, in a dry run, would be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Removed {
    /// Threads trimmed by `prune`, or deleted by `expire`.
    pub threads: u64,
    /// Checkpoints deleted.
    pub checkpoints: u64,
}

impl Removed {
    pub(super) fn add(&mut self, row: &postgres::Row) {
        self.threads += count(row, "threads");
        self.checkpoints += count(row, "checkpoints");
    }
}

/// A dry run of `prune` or `expire`, or the real thing.
pub(super) trait Removal: Send + 'static {
    fn step(&mut self, session: &mut Session) -> Result<ControlFlow<()>>;

    /// The tally so far.
    fn removed(&self) -> Removed;
}

impl Store {
    pub(super) fn remove(
        &self,
        dry_run: bool,
        removal: Result<impl Removal>,
        mut progress: impl FnMut(u64) + Send + 'static,
    ) -> Call<Removed> {
        let step = removal.map(|mut removal| {
            move |session: &mut Session| {
                let before = removal.removed().checkpoints;
                let flow = removal.step(session)?;
                progress(removal.removed().checkpoints - before);
                Ok(flow.map_break(|()| removal.removed()))
            }
        });
        let effect = if dry_run {
            Effect::Reads
        } else {
            Effect::Writes
        };
        Call::steps(&self.pool, effect, step)
    }
}
