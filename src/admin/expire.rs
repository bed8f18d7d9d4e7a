//! Deleting threads that nobody has used for a while.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use super::bigint;
use super::prune::Removed;
use super::threads::{ThreadInfo, summaries};
use super::walk::Threads;
use crate::db::Session;
use crate::db::batch::Arguments;
use crate::{Call, Error, Result, Store};

/// One transaction deletes at most this many threads, which are locked meanwhile...
const BATCH_THREADS: usize = 64;

/// ...and no more of them than hold this much. A thread is always deleted whole.
const BATCH_BYTES: u64 = 32 << 20;

/// The engine names a subgraph's thread `subgraph/<length>:<parent's id>…`.
const CHILD_PREFIX: &str = "subgraph/";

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
    /// Deletes idle threads. A subgraph's thread stays as long as its parent does, and a parent
    /// stays while a subgraph of it is active. `progress` is told how many checkpoints each batch
    /// took.
    pub fn expire(
        &self,
        options: ExpireOptions,
        progress: impl FnMut(u64) + Send + 'static,
    ) -> Call<Removed> {
        self.remove(
            options.dry_run,
            Expire::new(options),
            Expire::step,
            progress,
        )
    }
}

fn parent(thread_id: &str) -> Option<&str> {
    let (length, rest) = thread_id.strip_prefix(CHILD_PREFIX)?.split_once(':')?;
    rest.get(..length.parse().ok()?)
}

/// A thread, then its parent, and so on.
fn lineage(thread_id: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(thread_id), |id| parent(id))
}

struct Expire {
    options: ExpireOptions,
    /// Unix milliseconds by the server's clock, fixed by the first step.
    cutoff: Option<i64>,
    children: Threads,
    /// The ancestors of active subgraphs.
    pinned: HashSet<String>,
    threads: Threads,
    /// Threads that looked expired, and are judged again under their locks.
    candidates: Vec<ThreadInfo>,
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
            threads: Threads::with_prefix(""),
            candidates: Vec::new(),
        })
    }

    fn step(&mut self, session: &mut Session, removed: &mut Removed) -> Result<ControlFlow<()>> {
        if self.cutoff.is_none() {
            let now =
                session.query_one("SELECT (date_part('epoch', now()) * 1000)::bigint", &[])?;
            self.cutoff = Some(now.get::<_, i64>(0) - bigint(self.options.idle.as_millis()));
        }
        let children = self.children.ahead(session)?.to_vec();
        let mut gone = Vec::new();
        if !children.is_empty() {
            for child in session.snapshot(|session| summaries(session, &children))? {
                if !self.is_idle(&child) {
                    self.pinned
                        .extend(lineage(&child.thread_id).skip(1).map(str::to_owned));
                }
            }
            self.children.advance(children.len());
        } else if !self.candidates.is_empty() {
            gone = self.delete_some(session)?;
        } else {
            let ids = self.threads.ahead(session)?.to_vec();
            if ids.is_empty() {
                return Ok(Break(()));
            }
            let expired = session.snapshot(|session| self.expired(session, &ids))?;
            self.threads.advance(ids.len());
            if self.options.dry_run {
                gone = expired;
            } else {
                self.candidates = expired;
            }
        }
        removed.threads += gone.len() as u64;
        removed.checkpoints += gone.iter().map(|thread| thread.checkpoints).sum::<u64>();
        Ok(Continue(()))
    }

    fn is_idle(&self, thread: &ThreadInfo) -> bool {
        thread.bytes == 0 || Some(thread.last_activity) < self.cutoff
    }

    /// Those of `ids` that may go now.
    fn expired(&self, session: &mut Session, ids: &[String]) -> Result<Vec<ThreadInfo>> {
        let family: HashSet<_> = ids.iter().flat_map(|id| lineage(id)).collect();
        let family: Vec<_> = family.into_iter().map(str::to_owned).collect();
        let found = summaries(session, &family)?;
        let found: HashMap<_, _> = found
            .iter()
            .map(|thread| (thread.thread_id.as_str(), thread))
            .collect();
        let is_live = |id: &str| {
            let waits = found[id].interrupted && !self.options.include_interrupted;
            waits || !self.is_idle(found[id]) || self.pinned.contains(id)
        };
        let expired = ids.iter().filter(|id| !lineage(id).any(is_live));
        Ok(expired
            .map(|id| found[id.as_str()])
            .filter(|thread| thread.bytes > 0)
            .cloned()
            .collect())
    }

    fn delete_some(&mut self, session: &mut Session) -> Result<Vec<ThreadInfo>> {
        let mut bytes = 0;
        let batch = self
            .candidates
            .iter()
            .take(BATCH_THREADS)
            .take_while(|thread| {
                let fits = bytes == 0 || bytes + thread.bytes <= BATCH_BYTES;
                bytes += thread.bytes;
                fits
            });
        let ids: Vec<_> = batch.map(|thread| thread.thread_id.clone()).collect();
        let expired = session.transaction(|session| {
            Arguments::locking(ids.iter().map(String::as_str).collect(), true).send(session)?;
            let expired = self.expired(session, &ids)?;
            let mut arguments = Arguments::locking(Vec::new(), true);
            arguments
                .function("neograph_pg_delete_threads_v1")
                .texts(expired.iter().map(|thread| &thread.thread_id));
            arguments.send(session)?;
            Ok(expired)
        })?;
        self.candidates.drain(..ids.len());
        Ok(expired)
    }
}
