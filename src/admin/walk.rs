//! Visiting every thread in bounded memory: short threads many at a time, long ones in steps.

use std::collections::VecDeque;
use std::ops::ControlFlow::{self, Break, Continue};

use super::threads::{self, ThreadQuery};
use crate::db::{Session, tables};
use crate::lineage::{self, SUBGRAPH, TENANT};
use crate::{ErrorKind, Result};

/// Enough to make the cost of planning a page's query small.
const THREAD_PAGE: usize = 256;

/// The most threads that one transaction locks: the server's default share of its lock table.
const BATCH_THREADS: usize = 64;

/// The most that the threads of one batch hold together: tens of milliseconds of work.
const BATCH_BYTES: u64 = 256 << 10;

/// A row counts as 64 bytes or more, so weighing this many shows that a thread is long.
const WEIGHED_ROWS: i64 = BATCH_BYTES as i64 / 64;

/// Which of the ids that start with a prefix are wanted.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    All,
    Roots,
    Subgraphs,
}

/// The ids of some threads, a page at a time.
#[derive(Default)]
pub(super) struct Threads {
    /// What the roots' ids start with.
    prefix: String,
    /// The ranges of ids that are left to read.
    ranges: VecDeque<(ThreadQuery, Kind)>,
    page: VecDeque<String>,
}

impl Threads {
    /// Every thread of the families whose roots start with `prefix`.
    pub(super) fn families(prefix: &str) -> Self {
        if prefix.is_empty() {
            return Self::default().and(prefix, Kind::All);
        }
        let mut threads = Self::subgraphs(prefix).and(prefix, Kind::Roots);
        threads.ranges.rotate_right(1);
        threads
    }

    /// Those of them that are subgraphs.
    pub(super) fn subgraphs(prefix: &str) -> Self {
        let mut threads = Self {
            prefix: prefix.to_owned(),
            ..Self::default()
        };
        if TENANT.starts_with(prefix) || prefix.starts_with(TENANT) {
            threads = threads.and(TENANT, Kind::Subgraphs);
        }
        threads.and(SUBGRAPH, Kind::Subgraphs)
    }

    pub(super) fn only(thread_ids: impl IntoIterator<Item = String>) -> Self {
        Self {
            page: thread_ids.into_iter().collect(),
            ..Self::default()
        }
    }

    fn and(mut self, prefix: &str, kind: Kind) -> Self {
        let query = ThreadQuery {
            prefix: prefix.to_owned(),
            limit: THREAD_PAGE,
            ..ThreadQuery::default()
        };
        self.ranges.push_back((query, kind));
        self
    }

    /// The next threads, which may be none for now. Nothing means the end.
    pub(super) fn ahead(&mut self, session: &mut Session) -> Result<Option<&[String]>> {
        if self.page.is_empty() {
            let Some((query, kind)) = self.ranges.front_mut() else {
                return Ok(None);
            };
            let ids = tables::snapshot(session, |session| threads::ids(session, query))?;
            let wanted = |id: &&String| {
                *kind == Kind::All
                    || (lineage::is_subgraph(id) == (*kind == Kind::Subgraphs)
                        && lineage::root(id).starts_with(&self.prefix))
            };
            self.page = ids.iter().filter(wanted).cloned().collect();
            query.after = ids.last().cloned();
            self.ranges.pop_front_if(|_| ids.len() < THREAD_PAGE);
        }
        let len = self.page.len().min(THREAD_PAGE);
        Ok(Some(&self.page.make_contiguous()[..len]))
    }

    pub(super) fn advance(&mut self, count: usize) {
        self.page.drain(..count);
    }
}

/// Work to be done on every thread.
pub(super) trait Chore {
    /// How far the work on a long thread has got.
    type Cursor: Default;

    /// All the work on some short threads, in one transaction. It must not wait long for one
    /// thread's lock, since it holds the others'. If the server refuses it, or it fails as
    /// `Overloaded`, each of the threads is treated as long.
    fn short(&mut self, session: &mut Session, thread_ids: &[String]) -> Result<()>;

    /// One bounded step of the work on a long thread.
    fn long(
        &mut self,
        session: &mut Session,
        thread_id: &str,
        cursor: &mut Self::Cursor,
    ) -> Result<ControlFlow<()>>;
}

/// Takes a chore through the threads.
pub(super) struct Walk<C: Chore> {
    pub(super) chore: C,
    threads: Threads,
    /// The bytes of each thread ahead, as far as they were counted.
    weights: VecDeque<u64>,
    cursor: C::Cursor,
}

impl<C: Chore> Walk<C> {
    pub(super) fn new(threads: Threads, chore: C) -> Self {
        Self {
            chore,
            threads,
            weights: VecDeque::new(),
            cursor: C::Cursor::default(),
        }
    }

    pub(super) fn step(&mut self, session: &mut Session) -> Result<ControlFlow<()>> {
        let Some(ids) = self.threads.ahead(session)? else {
            return Ok(Break(()));
        };
        if self.weights.is_empty() {
            let weigh =
                |session: &mut Session| threads::summaries(session, ids, Some(WEIGHED_ROWS));
            self.weights = tables::snapshot(session, weigh)?
                .iter()
                .map(|thread| thread.bytes)
                .collect();
            return Ok(Continue(()));
        }
        let done = match fitting(self.weights.iter().copied(), BATCH_BYTES) {
            0 => {
                let flow = self.chore.long(session, &ids[0], &mut self.cursor);
                let flow =
                    flow.map_err(|error| error.context(format_args!("thread {:?}", ids[0])))?;
                usize::from(flow.is_break())
            }
            short => match self.chore.short(session, &ids[..short]) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::Database | ErrorKind::Overloaded) =>
                {
                    self.weights
                        .range_mut(..short)
                        .for_each(|weight| *weight = u64::MAX);
                    0
                }
                result => result.map(|()| short)?,
            },
        };
        if done > 0 {
            self.cursor = C::Cursor::default();
            self.weights.drain(..done);
            self.threads.advance(done);
        }
        Ok(Continue(()))
    }
}

/// How many of the leading threads fit in one batch of at most `bytes`.
pub(super) fn fitting(weights: impl Iterator<Item = u64>, bytes: u64) -> usize {
    let left = weights.scan(bytes, |left, weight| {
        *left = left.checked_sub(weight)?;
        Some(())
    });
    left.take(BATCH_THREADS).count()
}
