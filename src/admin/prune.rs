//! Keeping only the last checkpoints of a thread.

use std::ops::ControlFlow::{self, Break, Continue};

use postgres::types::Type;

use super::removal::{Fate, Reason, Removal, Removed, counting};
use super::sweep::{self, BATCH_ROWS, Sweep};
use super::walk::{Chore, Threads, Walk};
use super::{bigint, count};
use crate::db::locks::locked;
use crate::db::{Param, Session, tables};
use crate::format::limits::check_name;
use crate::{Call, Error, Result, Store};

/// What to prune.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PruneOptions {
    /// How many checkpoints each thread keeps. At least 1.
    pub keep_last: usize,
    /// Only this thread.
    pub thread_id: Option<String>,
    /// Only threads whose ids start with this, and their subgraphs.
    pub prefix: String,
    /// Only count.
    pub dry_run: bool,
}

impl Store {
    /// Deletes all but the last checkpoints of a thread or of each, with their pending writes and
    /// the values that only they named. What a kept checkpoint needs in order to resume stays too.
    /// `progress` is told how many checkpoints each batch took.
    pub fn prune(
        &self,
        options: PruneOptions,
        progress: impl FnMut(u64) + Send + 'static,
    ) -> Call<Removed> {
        self.prune_each(options, counting(progress))
    }

    /// Like [`prune`](Self::prune), but tells `report` of each thread that it concerns.
    pub fn prune_each(
        &self,
        options: PruneOptions,
        report: impl FnMut(Vec<Fate>) + Send + 'static,
    ) -> Call<Removed> {
        let (keep, threads) = (bigint(options.keep_last), options.threads());
        let call = if options.dry_run {
            self.remove(
                true,
                threads.map(|threads| DryRun { keep, threads }),
                report,
            )
        } else {
            let (fates, no_room) = Default::default();
            let prune = Prune {
                keep,
                fates,
                no_room,
            };
            self.remove(false, threads.map(|it| Walk::new(it, prune)), report)
        };
        call.named("prune", options.thread_id.as_deref())
    }
}

impl PruneOptions {
    fn threads(&self) -> Result<Threads> {
        if self.keep_last == 0 {
            return Err(Error::invalid(
                "keep_last must be at least 1; deleting a thread removes all",
            ));
        }
        check_name("prefix", &self.prefix)?;
        match &self.thread_id {
            Some(_) if !self.prefix.is_empty() => {
                Err(Error::invalid("give a thread id or a prefix, not both"))
            }
            Some(id) => check_name("thread id", id).map(|()| Threads::only([id.clone()])),
            None => Ok(Threads::families(&self.prefix)),
        }
    }
}

/// What is due of each thread. With `most`, also the ids of about that many of the oldest.
fn surplus(
    session: &mut Session,
    thread_ids: &[String],
    keep: i64,
    most: Option<i64>,
) -> Result<Vec<(Fate, Vec<String>)>> {
    let params: [Param; 2] = [(&keep, Type::INT8), (&most, Type::INT8)];
    let sql = include_str!("../db/sql/surplus.sql");
    let each = thread_ids
        .iter()
        .zip(tables::read_each(session, thread_ids, sql, &params)?);
    let fates = each.filter_map(|(thread_id, rows)| {
        let checkpoints = count(&rows[0], "checkpoints");
        let spared = (count(&rows[0], "spared") > 0).then_some(Reason::NeededToResume);
        let threads = u64::from(checkpoints > 0);
        let fate = Fate {
            thread_id: thread_id.clone(),
            removed: Removed {
                threads,
                checkpoints,
            },
            spared,
        };
        (checkpoints > 0 || spared.is_some()).then(|| (fate, rows[0].get("ids")))
    });
    Ok(fates.collect())
}

/// Deletes about `most` of each thread's surplus checkpoints, with their pending writes.
fn trim(session: &mut Session, thread_ids: &[String], keep: i64, most: usize) -> Result<Vec<Fate>> {
    let due = surplus(session, thread_ids, keep, Some(bigint(most)))?;
    let keys = (due.iter()).flat_map(|(fate, ids)| ids.iter().map(|id| (&fate.thread_id, id)));
    let (threads, ids): (Vec<_>, Vec<_>) = keys.unzip();
    let places = [
        ("neograph_checkpoint_writes", "parent_checkpoint_id"),
        ("neograph_checkpoints", "checkpoint_id"),
    ];
    for (table, column) in places.into_iter().filter(|_| !ids.is_empty()) {
        let keys: [(&str, Param); 2] = [
            ("thread_id", (&threads, Type::TEXT_ARRAY)),
            (column, (&ids, Type::TEXT_ARRAY)),
        ];
        tables::delete_by_key(session, table, &keys)?;
    }
    Ok(due.into_iter().map(|(fate, _)| fate).collect())
}

struct DryRun {
    keep: i64,
    threads: Threads,
}

impl Removal for DryRun {
    fn step(&mut self, session: &mut Session, fates: &mut Vec<Fate>) -> Result<ControlFlow<()>> {
        let Some(ids) = self.threads.ahead(session)? else {
            return Ok(Break(()));
        };
        let due = tables::snapshot(session, |session| surplus(session, ids, self.keep, None))?;
        fates.extend(due.into_iter().map(|(fate, _)| fate));
        let done = ids.len();
        self.threads.advance(done);
        Ok(Continue(()))
    }
}

struct Prune {
    keep: i64,
    fates: Vec<Fate>,
    /// How many threads could not be swept for want of space, and the last error.
    no_room: Option<(u64, Error)>,
}

#[derive(Default)]
struct Cursor {
    counted_thread: bool,
    /// Once the thread's old checkpoints are gone.
    sweep: Option<Sweep>,
}

impl Chore for Prune {
    type Cursor = Cursor;

    fn short(&mut self, session: &mut Session, thread_ids: &[String]) -> Result<()> {
        let fates = locked(session, thread_ids, false, |session| {
            let fates = trim(session, thread_ids, self.keep, i32::MAX as usize)?;
            sweep::whole(session, thread_ids).map(|()| fates)
        })?;
        self.fates.extend(fates);
        Ok(())
    }

    fn long(
        &mut self,
        session: &mut Session,
        thread_id: &str,
        cursor: &mut Cursor,
    ) -> Result<ControlFlow<()>> {
        if let Some(sweep) = &mut cursor.sweep {
            let flow = sweep.step(session, thread_id)?;
            if let Some(error) = sweep.no_room.take() {
                let earlier = self.no_room.take().map_or(0, |(threads, _)| threads);
                self.no_room = Some((earlier + 1, error));
            }
            return Ok(flow);
        }
        let thread_ids = [thread_id.to_owned()];
        let trim = |session: &mut Session| trim(session, &thread_ids, self.keep, BATCH_ROWS);
        let mut fate = locked(session, &thread_ids, true, trim)?.pop();
        // Even if nothing was deleted now, an earlier run may have stopped before its sweep.
        if fate
            .as_ref()
            .is_none_or(|it| it.removed.checkpoints < BATCH_ROWS as u64)
        {
            cursor.sweep = Some(Sweep::default());
        }
        if let Some(fate) = &mut fate
            && std::mem::replace(&mut cursor.counted_thread, true)
        {
            fate.removed.threads = 0;
        }
        self.fates.extend(fate);
        Ok(Continue(()))
    }
}

impl Removal for Walk<Prune> {
    fn step(&mut self, session: &mut Session, fates: &mut Vec<Fate>) -> Result<ControlFlow<()>> {
        let flow = Walk::step(self, session)?;
        fates.append(&mut self.chore.fates);
        match self.chore.no_room.take_if(|_| flow.is_break()) {
            Some((threads, error)) => Err(error.context(format_args!(
                "{threads} threads still hold old values that kept ones are patches on; freeing \
                 those needs room for one copy of the kept value, so VACUUM and prune again"
            ))),
            None => Ok(flow),
        }
    }
}
