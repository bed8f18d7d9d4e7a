//! Keeping only the last checkpoints of a thread.

use std::ops::ControlFlow::{self, Break, Continue};

use postgres::types::Type;

use super::removal::{Removal, Removed};
use super::sweep::{self, BATCH_ROWS};
use super::walk::{Chore, Threads, Walk};
use super::{bigint, by_index, locked};
use crate::db::Session;
use crate::db::batch::Arguments;
use crate::format::limits::check_name;
use crate::{Call, Error, Result, Store};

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

impl Store {
    /// Deletes all but the last checkpoints of a thread or of each, with their pending writes and
    /// the values that only they named. `progress` is told how many checkpoints each batch took.
    pub fn prune(
        &self,
        options: PruneOptions,
        progress: impl FnMut(u64) + Send + 'static,
    ) -> Call<Removed> {
        let (keep, removed) = (bigint(options.keep_last), Removed::default());
        let threads = options.threads();
        if options.dry_run {
            let dry_run = threads.map(|threads| DryRun {
                keep,
                threads,
                removed,
            });
            self.remove(true, dry_run, progress)
        } else {
            let walk = threads.map(|threads| Walk::new(threads, Prune { keep, removed }));
            self.remove(false, walk, progress)
        }
    }
}

impl PruneOptions {
    fn threads(&self) -> Result<Threads> {
        if self.keep_last == 0 {
            return Err(Error::invalid(
                "keep_last must be at least 1; deleting a thread removes all",
            ));
        }
        match &self.thread_id {
            Some(id) => check_name("thread id", id).map(|()| Threads::only(id.clone())),
            None => Ok(Threads::all()),
        }
    }
}

struct DryRun {
    keep: i64,
    threads: Threads,
    removed: Removed,
}

impl Removal for DryRun {
    fn step(&mut self, session: &mut Session) -> Result<ControlFlow<()>> {
        let ids = self.threads.ahead(session)?;
        if ids.is_empty() {
            return Ok(Break(()));
        }
        let sql = "SELECT count(*) AS threads, coalesce(sum(n - $2), 0)::bigint AS checkpoints
            FROM unnest($1) AS t,
                LATERAL (SELECT count(*) AS n FROM neograph_checkpoints WHERE thread_id = t) AS c
            WHERE n > $2";
        let params = [(&ids as _, Type::TEXT_ARRAY), (&self.keep as _, Type::INT8)];
        self.removed
            .add(&by_index(session, |session| session.read(sql, &params))?[0]);
        let done = ids.len();
        self.threads.advance(done);
        Ok(Continue(()))
    }

    fn removed(&self) -> Removed {
        self.removed
    }
}

struct Prune {
    keep: i64,
    removed: Removed,
}

#[derive(Default)]
struct Cursor {
    counted_thread: bool,
    /// The thread's old checkpoints are gone.
    trimmed: bool,
}

impl Chore for Prune {
    type Cursor = Cursor;

    fn short(&mut self, session: &mut Session, thread_ids: &[String]) -> Result<()> {
        let sql = "SELECT count(nullif(n, 0)) AS threads, sum(n) AS checkpoints
            FROM unnest($1) AS id, neograph_pg_trim_v1(id, $2, $3) AS n";
        let params = [
            (&thread_ids as _, Type::TEXT_ARRAY),
            (&self.keep as _, Type::INT8),
            (&i32::MAX as _, Type::INT4),
        ];
        let trimmed = locked(session, thread_ids, false, |session| {
            let trimmed = session.query_one(sql, &params)?;
            sweep::whole(session, thread_ids).map(|()| trimmed)
        })?;
        self.removed.add(&trimmed);
        Ok(())
    }

    fn long(
        &mut self,
        session: &mut Session,
        thread_id: &str,
        cursor: &mut Cursor,
    ) -> Result<ControlFlow<()>> {
        if cursor.trimmed {
            return sweep::step(session, thread_id);
        }
        let mut arguments = Arguments::locking(vec![thread_id], true);
        arguments
            .function("neograph_pg_trim_v1")
            .push(thread_id, Type::TEXT)
            .push(self.keep, Type::INT8)
            .push(BATCH_ROWS, Type::INT4);
        let deleted: i32 = arguments.send(session)?.get(1);
        self.removed.checkpoints += u64::from(deleted.cast_unsigned());
        if deleted > 0 && !std::mem::replace(&mut cursor.counted_thread, true) {
            self.removed.threads += 1;
        }
        // Even if nothing was deleted now, an earlier run may have stopped before its sweep.
        cursor.trimmed = deleted < BATCH_ROWS;
        Ok(Continue(()))
    }
}

impl Removal for Walk<Prune> {
    fn step(&mut self, session: &mut Session) -> Result<ControlFlow<()>> {
        Walk::step(self, session)
    }

    fn removed(&self) -> Removed {
        self.chore.removed
    }
}
