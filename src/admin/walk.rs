//! Visiting every thread in bounded memory: short threads many at a time, long ones in steps.

use std::collections::VecDeque;
use std::ops::ControlFlow::{self, Break, Continue};

use super::by_index;
use super::threads::{self, ThreadQuery};
use crate::db::Session;
use crate::{ErrorKind, Result};

/// Enough to make the cost of planning a page's query small.
const THREAD_PAGE: usize = 256;

/// The most threads that one transaction locks: the server's default share of its lock table.
const BATCH_THREADS: usize = 64;

/// The most that the threads of one batch hold together: tens of milliseconds of work.
const BATCH_BYTES: u64 = 256 << 10;

/// A row counts as 64 bytes or more, so weighing this many shows that a thread is long.
const WEIGHED_ROWS: i64 = BATCH_BYTES as i64 / 64;

/// The ids of all threads, a page at a time.
pub(super) struct Threads {
    query: ThreadQuery,
    page: VecDeque<String>,
    last_page: bool,
}

impl Threads {
    pub(super) fn all() -> Self {
        Self::with_prefix("")
    }

    pub(super) fn with_prefix(prefix: &str) -> Self {
        let query = ThreadQuery {
            prefix: prefix.to_owned(),
            after: None,
            limit: THREAD_PAGE,
        };
        Self {
            query,
            page: VecDeque::new(),
            last_page: false,
        }
    }

    pub(super) fn only(thread_id: String) -> Self {
        Self {
            page: [thread_id].into(),
            last_page: true,
            ..Self::all()
        }
    }

    /// The next threads, which are none only at the end.
    pub(super) fn ahead(&mut self, session: &mut Session) -> Result<&[String]> {
        if self.page.is_empty() && !self.last_page {
            self.page = by_index(session, |session| threads::ids(session, &self.query))?.into();
            self.last_page = self.page.len() < THREAD_PAGE;
            self.query.after = self.page.back().cloned();
        }
        Ok(self.page.make_contiguous())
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
    /// thread's lock, since it holds the others'. If the server refuses it, each of the threads is
    /// treated as long.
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
        let ids = self.threads.ahead(session)?;
        if ids.is_empty() {
            return Ok(Break(()));
        }
        if self.weights.is_empty() {
            let weigh =
                |session: &mut Session| threads::summaries(session, ids, Some(WEIGHED_ROWS));
            self.weights = by_index(session, weigh)?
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
                Err(error) if error.kind() == ErrorKind::Database => {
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
