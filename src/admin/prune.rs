//! Keeping only the last checkpoints of a thread.

use std::ops::ControlFlow::{self, Break, Continue};

use postgres::types::Type;
use serde::Serialize;

use super::walk::Threads;
use super::{bigint, count};
use crate::db::Session;
use crate::db::batch::Arguments;
use crate::format::limits::check_name;
use crate::pool::Effect;
use crate::{Call, Error, Result, Store};

/// Rows for each transaction: a thread's writers wait some tens of milliseconds.
const BATCH: i32 = 1000;

/// What to prune.
#[derive(Clone, Debug, Default)]
pub struct PruneOptions {
    /// How many checkpoints each thread keeps. At least 1.
    pub keep_last: usize,
    /// Only this thread.
    pub thread_id: Option<String>,
    /// Only count.
    pub dry_run: bool,
}

/// What was removed or, in a dry run, would be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Removed {
    /// Threads trimmed by `prune`, or deleted by `expire`.
    pub threads: u64,
    /// Checkpoints deleted.
    pub checkpoints: u64,
}

impl Store {
    /// Deletes all but the last checkpoints of a thread or of each, with their pending writes and
    /// the values that only they named. `progress` is told how many checkpoints each batch took.
    pub fn prune(
        &self,
        options: PruneOptions,
        progress: impl FnMut(u64) + Send + 'static,
    ) -> Call<Removed> {
        let dry_run = options.dry_run;
        let step = if dry_run { Prune::count } else { Prune::delete };
        self.remove(dry_run, Prune::new(options), step, progress)
    }

    /// Runs the steps of `prune` or `expire`, each of which adds to the tally.
    pub(super) fn remove<S: Send + 'static>(
        &self,
        dry_run: bool,
        state: Result<S>,
        step: fn(&mut S, &mut Session, &mut Removed) -> Result<ControlFlow<()>>,
        mut progress: impl FnMut(u64) + Send + 'static,
    ) -> Call<Removed> {
        let mut removed = Removed::default();
        let step = state.map(|mut state| {
            move |session: &mut Session| {
                let before = removed.checkpoints;
                let flow = step(&mut state, session, &mut removed)?;
                progress(removed.checkpoints - before);
                Ok(flow.map_break(|()| removed))
            }
        });
        Call::steps(
            &self.pool,
            if dry_run {
                Effect::Reads
            } else {
                Effect::Writes
            },
            step,
        )
    }
}

struct Prune {
    keep: i64,
    threads: Threads,
    /// Set once the current thread's old checkpoints are gone.
    sweep: Option<Sweep>,
    counted_thread: bool,
}

impl Prune {
    fn new(options: PruneOptions) -> Result<Self> {
        if options.keep_last == 0 {
            return Err(Error::invalid(
                "keep_last must be at least 1; deleting a thread removes all",
            ));
        }
        check_name(
            "thread id",
            options.thread_id.as_deref().unwrap_or_default(),
        )?;
        Ok(Self {
            keep: bigint(options.keep_last),
            threads: options
                .thread_id
                .map_or_else(|| Threads::with_prefix(""), Threads::only),
            sweep: None,
            counted_thread: false,
        })
    }

    fn count(&mut self, session: &mut Session, removed: &mut Removed) -> Result<ControlFlow<()>> {
        let ids = self.threads.ahead(session)?;
        if ids.is_empty() {
            return Ok(Break(()));
        }
        let sql = "SELECT count(*) AS threads, coalesce(sum(n - $2), 0)::bigint AS checkpoints
            FROM unnest($1) AS t,
                LATERAL (SELECT count(*) AS n FROM neograph_checkpoints WHERE thread_id = t) AS c
            WHERE n > $2";
        let params = [(&ids as _, Type::TEXT_ARRAY), (&self.keep as _, Type::INT8)];
        let rows = session.snapshot(|session| session.read(sql, &params))?;
        removed.threads += count(&rows[0], "threads");
        removed.checkpoints += count(&rows[0], "checkpoints");
        let done = ids.len();
        self.threads.advance(done);
        Ok(Continue(()))
    }

    fn delete(&mut self, session: &mut Session, removed: &mut Removed) -> Result<ControlFlow<()>> {
        let Some(thread_id) = self.threads.current(session)? else {
            return Ok(Break(()));
        };
        if let Some(sweep) = &mut self.sweep {
            if sweep.step(session, &thread_id)?.is_break() {
                (self.sweep, self.counted_thread) = (None, false);
                self.threads.advance(1);
            }
            return Ok(Continue(()));
        }
        let mut arguments = Arguments::locking(vec![&thread_id], true);
        arguments
            .function("neograph_pg_trim_v1")
            .push(&thread_id, Type::TEXT)
            .push(self.keep, Type::INT8)
            .push(BATCH, Type::INT4);
        let deleted: i32 = arguments.send(session)?.get(1);
        removed.checkpoints += u64::from(deleted.cast_unsigned());
        if deleted > 0 && !std::mem::replace(&mut self.counted_thread, true) {
            removed.threads += 1;
        }
        // Even if nothing was deleted now, an earlier run may have stopped before its sweep.
        self.sweep = (deleted < BATCH).then(Sweep::default);
        Ok(Continue(()))
    }
}

/// Deletes the value rows of one thread that no checkpoint names.
pub(super) struct Sweep {
    channel: String,
    version: i64,
}

impl Default for Sweep {
    fn default() -> Self {
        Self {
            channel: String::new(),
            version: i64::MIN,
        }
    }
}

impl Sweep {
    pub(super) fn step(
        &mut self,
        session: &mut Session,
        thread_id: &str,
    ) -> Result<ControlFlow<()>> {
        let mut arguments = Arguments::locking(vec![thread_id], true);
        arguments
            .function("neograph_pg_sweep_v1")
            .push(thread_id, Type::TEXT)
            .push(&self.channel, Type::TEXT)
            .push(self.version, Type::INT8)
            .push(BATCH, Type::INT4);
        let row = arguments.send(session)?;
        let Some(key) = row.get::<_, Option<Vec<&str>>>(1) else {
            return Ok(Break(()));
        };
        (self.channel, self.version) =
            (key[0].to_owned(), key[1].parse().expect("a bigint's text"));
        Ok(Continue(()))
    }
}
