//! Deleting threads that nobody has used for a while.

use std::collections::HashSet;
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use super::removal::{Removal, Removed};
use super::threads::{ThreadInfo, summaries};
use super::walk::{Threads, fitting};
use super::{bigint, by_index, locked};
use crate::db::Session;
use crate::db::batch::Arguments;
use crate::{Call, Error, Result, Store};

/// One transaction deletes threads that hold this much. A larger one goes alone, and whole.
const BATCH_BYTES: u64 = 32 << 20;

/// The engine names a subgraph's thread `subgraph/<length>:<parent's id>…`.
const CHILD_PREFIX: &str = "subgraph/";

/// NeoGraph 0.16 may put one of these before the length.
const CHILD_SCOPES: [&str; 3] = ["thread/", "run/", ""];

/// What to expire.
#[derive(Clone, Debug, Default)]
pub struct ExpireOptions {
    /// How long a thread must have gone without a save or a pending write. Must be positive.
    pub idle: Duration,
    /// Also delete threads that are waiting at an interrupt.
    pub include_interrupted: bool,
    /// Only count.
    pub dry_run: bool,
}

impl Store {
    /// Deletes idle threads. A thread and its subgraphs' threads stay as long as any of them does.
    /// `progress` is told how many checkpoints each batch took.
    pub fn expire(
        &self,
        options: ExpireOptions,
        progress: impl FnMut(u64) + Send + 'static,
    ) -> Call<Removed> {
        self.remove(options.dry_run, Expire::new(options), progress)
    }
}

fn parent(thread_id: &str) -> Option<&str> {
    let scoped = thread_id.strip_prefix(CHILD_PREFIX)?;
    let framed = CHILD_SCOPES
        .iter()
        .find_map(|scope| scoped.strip_prefix(scope))?;
    let (length, rest) = framed.split_once(':')?;
    rest.get(..length.parse().ok()?)
}

/// The thread at the top of this one's family.
fn root(thread_id: &str) -> &str {
    let lineage = std::iter::successors(Some(thread_id), |id| parent(id));
    lineage.last().unwrap_or(thread_id)
}

struct Expire {
    options: ExpireOptions,
    /// Unix milliseconds by the server's clock, fixed by the first step.
    cutoff: Option<i64>,
    children: Threads,
    /// Idle roots that stay for the sake of a subgraph.
    pinned: HashSet<String>,
    threads: Threads,
    /// Threads that looked expired, and are judged again under their locks.
    candidates: Vec<ThreadInfo>,
    removed: Removed,
}

/// A thread, as judged in one snapshot.
struct Verdict {
    thread_id: String,
    exists: bool,
    is_live: bool,
    root_is_live: bool,
}

impl Removal for Expire {
    fn step(&mut self, session: &mut Session) -> Result<ControlFlow<()>> {
        if self.cutoff.is_none() {
            let now =
                session.query_one("SELECT (date_part('epoch', now()) * 1000)::bigint", &[])?;
            self.cutoff = Some(now.get::<_, i64>(0) - bigint(self.options.idle.as_millis()));
        }
        let children = self.children.ahead(session)?.to_vec();
        if !children.is_empty() {
            self.pin_roots(session, &children)?;
        } else if !self.candidates.is_empty() {
            self.delete_some(session)?;
        } else {
            return self.find_candidates(session);
        }
        Ok(Continue(()))
    }

    fn removed(&self) -> Removed {
        self.removed
    }
}

impl Expire {
    fn new(options: ExpireOptions) -> Result<Self> {
        if options.idle.is_zero() {
            return Err(Error::invalid("idle must be a positive duration"));
        }
        Ok(Self {
            options,
            cutoff: None,
            children: Threads::with_prefix(CHILD_PREFIX),
            pinned: HashSet::new(),
            threads: Threads::all(),
            candidates: Vec::new(),
            removed: Removed::default(),
        })
    }

    fn is_live(&self, thread: &ThreadInfo) -> bool {
        let waits = thread.interrupted && !self.options.include_interrupted;
        waits || Some(thread.last_activity) >= self.cutoff
    }

    fn judge(&self, session: &mut Session, ids: &[String]) -> Result<Vec<Verdict>> {
        let roots: HashSet<_> = ids.iter().filter_map(|id| parent(id)).map(root).collect();
        let asked = ids
            .iter()
            .map(String::as_str)
            .chain(roots)
            .map(str::to_owned);
        // One row is enough to tell that a thread exists.
        let found = summaries(session, &asked.collect::<Vec<_>>(), Some(1))?;
        let live = found.iter().filter(|thread| self.is_live(thread));
        let live: HashSet<_> = live.map(|thread| thread.thread_id.as_str()).collect();
        let verdicts = found[..ids.len()].iter().map(|thread| {
            let id = thread.thread_id.as_str();
            Verdict {
                thread_id: id.to_owned(),
                exists: thread.bytes > 0,
                is_live: live.contains(id),
                root_is_live: live.contains(root(id)) || self.pinned.contains(root(id)),
            }
        });
        Ok(verdicts.collect())
    }

    /// Those of `ids` that may go now.
    fn expired(&self, session: &mut Session, ids: &[String]) -> Result<Vec<String>> {
        let verdicts = self.judge(session, ids)?.into_iter();
        let expired = verdicts.filter(|it| it.exists && !it.is_live && !it.root_is_live);
        Ok(expired.map(|verdict| verdict.thread_id).collect())
    }

    fn pin_roots(&mut self, session: &mut Session, children: &[String]) -> Result<()> {
        for child in by_index(session, |session| self.judge(session, children))? {
            if child.is_live && !child.root_is_live {
                self.pinned.insert(root(&child.thread_id).to_owned());
            }
        }
        self.children.advance(children.len());
        Ok(())
    }

    fn find_candidates(&mut self, session: &mut Session) -> Result<ControlFlow<()>> {
        let ids = self.threads.ahead(session)?.to_vec();
        if ids.is_empty() {
            return Ok(Break(()));
        }
        let expired = by_index(session, |session| {
            let expired = self.expired(session, &ids)?;
            summaries(session, &expired, None)
        })?;
        self.threads.advance(ids.len());
        if self.options.dry_run {
            self.removed.threads += expired.len() as u64;
            self.removed.checkpoints += expired.iter().map(|it| it.checkpoints).sum::<u64>();
        } else {
            self.candidates = expired;
        }
        Ok(Continue(()))
    }

    fn delete_some(&mut self, session: &mut Session) -> Result<()> {
        let size = fitting(self.candidates.iter().map(|it| it.bytes), BATCH_BYTES).max(1);
        let batch = self.candidates[..size].iter();
        let ids: Vec<_> = batch.map(|thread| thread.thread_id.clone()).collect();
        let (threads, checkpoints) = locked(session, &ids, true, |session| {
            let expired = self.expired(session, &ids)?;
            let mut arguments = Arguments::locking(Vec::new(), true);
            arguments
                .function("neograph_pg_delete_threads_v1")
                .texts(expired.iter());
            Ok((expired.len(), arguments.send(session)?.get::<_, i64>(1)))
        })?;
        self.candidates.drain(..size);
        self.removed.threads += threads as u64;
        self.removed.checkpoints += checkpoints.cast_unsigned();
        Ok(())
    }
}
