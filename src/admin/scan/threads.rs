//! The ids of the threads that a call concerns, a batch at a time.

use std::collections::{BTreeSet, HashSet, VecDeque};

use crate::db::schema::Schema;
use crate::db::summary::summaries;
use crate::db::threads::{self, IdRange};
use crate::db::{Session, family, tables};
use crate::format::digest::{Digest, digest};
use crate::format::limits::check_name;
use crate::{Error, ErrorKind, Result, lineage};

/// Ids that are listed at once: enough to make the cost of planning that query small.
const LISTED: usize = 4096;

/// The most threads that one transaction locks: the server's default share of its lock table.
pub(super) const BATCH_THREADS: usize = 64;

/// One transaction changes about this many rows of a table, or this many stored bytes. Writers to
/// its threads then wait some tens of milliseconds.
pub(crate) const BATCH_ROWS: usize = 1000;
const BATCH_BYTES: u64 = 32 << 20;

/// How far the listing of ids has got.
enum Cursor {
    /// The ids in the prefix's [range](lineage::range) that follow this one.
    Range(Option<String>),
    /// The subgraphs whose family keys follow this one, and how many of their rows to read.
    Subgraphs(String, usize),
}

#[derive(Default)]
pub(crate) struct Threads {
    /// What the ids of their families' roots start with.
    prefix: String,
    /// If set, threads that have been active since this time may be left out.
    pub(crate) idle_since: Option<i64>,
    /// Unset once there is nothing more to list.
    cursor: Option<Cursor>,
    /// The clause with which ids are compared, once it is known.
    collation: Option<&'static str>,
    /// Listed, and not yet dealt with.
    ids: VecDeque<String>,
    /// For the first few of those: how much of a batch each takes, in bytes.
    weights: VecDeque<u64>,
    /// Digests of the roots that [`roots`](Self::roots) leaves out.
    passed: HashSet<Digest>,
}

impl Threads {
    /// Every thread of the families whose roots start with `prefix`.
    pub(crate) fn with_prefix(prefix: &str) -> Result<Self> {
        check_name("prefix", prefix).map(|()| Self {
            prefix: prefix.to_owned(),
            cursor: Some(Cursor::Range(None)),
            ..Self::default()
        })
    }

    pub(crate) fn named(thread_ids: impl IntoIterator<Item = String>) -> Result<Self> {
        let mut threads = Self::default();
        threads.add(thread_ids);
        (threads.ids.iter()).try_for_each(|id| check_name("thread id", id))?;
        Ok(threads)
    }

    pub(crate) fn add(&mut self, thread_ids: impl IntoIterator<Item = String>) {
        self.ids.extend(thread_ids);
    }

    /// Whether every thread has been dealt with.
    pub(crate) fn is_done(&self) -> bool {
        self.ids.is_empty() && self.cursor.is_none()
    }

    /// Up to `most` of the next ids. There may be none for now, although more will come.
    pub(crate) fn ahead(&mut self, session: &mut Session, most: usize) -> Result<Vec<String>> {
        if self.ids.is_empty() && self.cursor.is_some() {
            let (ids, cursor) = tables::snapshot(session, |session| self.list(session))?;
            let wanted = |id: &String| lineage::root(id).starts_with(&self.prefix);
            (self.ids, self.cursor) = (ids.into_iter().filter(wanted).collect(), cursor);
        }
        Ok(self.ids.iter().take(most).cloned().collect())
    }

    /// As many of the next ids as suit one transaction. A thread that is too large goes alone.
    pub(crate) fn batch(&mut self, session: &mut Session) -> Result<Vec<String>> {
        let mut ids = self.ahead(session, BATCH_THREADS)?;
        if self.weights.is_empty() && ids.len() > 1 {
            let weigh = |it: &mut Session| summaries(it, &ids, Some(BATCH_ROWS as i64));
            let weights = tables::snapshot(session, weigh)?.into_iter();
            let row = BATCH_BYTES / BATCH_ROWS as u64;
            (self.weights).extend(weights.map(|it| it.bytes + it.checkpoints * row));
        }
        let fitting = self.weights.iter().scan(BATCH_BYTES, |left, weight| {
            left.checked_sub(*weight).map(|rest| *left = rest)
        });
        ids.truncate(fitting.count().max(1));
        Ok(ids)
    }

    /// Takes the error that a batch failed with. If the server refused it, any one of its threads
    /// may be the cause, such as one whose lock is not free. So each will go alone.
    pub(crate) fn split(&mut self, batch: &[String], error: Error) -> Result<()> {
        match batch {
            _ if error.kind() != ErrorKind::Database => return Err(error),
            [thread_id] => return Err(error.context(format_args!("thread {thread_id:?}"))),
            _ => {}
        }
        (self.weights.range_mut(..batch.len())).for_each(|it| *it = u64::MAX);
        Ok(())
    }

    /// Moves past the next `count` ids.
    pub(crate) fn advance(&mut self, count: usize) {
        self.ids.drain(..count);
        self.weights.drain(..count.min(self.weights.len()));
    }

    /// The roots of the families of `ids`, without those that [`meet`](Self::meet) has ruled out.
    pub(crate) fn roots(&self, ids: &[String]) -> Vec<String> {
        let roots = BTreeSet::from_iter(ids.iter().map(|id| lineage::root(id)));
        let is_new = |root: &String| !self.passed.contains(&digest(root.as_bytes()));
        roots.into_iter().filter(is_new).collect()
    }

    /// Whether to deal now with the family of `root`, which one of the `ids` has brought up. Each
    /// family is to be dealt with once, although a root and its subgraphs are listed far apart.
    ///
    /// So one that has subgraphs is noted, and does not come up again. Any other waits for its
    /// root's own id: what brought it up may be the left-over values of a subgraph that is gone.
    pub(crate) fn meet(&mut self, root: &String, has_subgraphs: bool, ids: &[String]) -> bool {
        match has_subgraphs {
            true => self.passed.insert(digest(root.as_bytes())),
            false => ids.contains(root),
        }
    }

    /// The next ids from the cursor, a few of which may not be wanted, and the cursor after them.
    fn list(&mut self, session: &mut Session) -> Result<(Vec<String>, Option<Cursor>)> {
        let (start, has_subgraphs_elsewhere) = lineage::range(&self.prefix);
        let after = match &self.cursor {
            Some(Cursor::Range(after)) => after.as_deref(),
            Some(Cursor::Subgraphs(after, rows)) => return self.subgraphs(session, after, *rows),
            None => return Ok((Vec::new(), None)),
        };
        // A prefix is a range of an index only where ids are compared by their bytes.
        if self.collation.is_none() && !start.is_empty() {
            self.collation = Some(Schema::inspect(session)?.prefix_collation().unwrap_or(""));
        }
        let range = IdRange {
            prefix: start,
            after,
            limit: LISTED,
        };
        let collation = self.collation.unwrap_or("");
        let found = threads::ids(session, range, collation, self.idle_since.is_some())?;
        let cursor = match found.get(LISTED - 1) {
            Some((last, _)) => Some(Cursor::Range(Some(last.clone()))),
            None => has_subgraphs_elsewhere.then(|| Cursor::Subgraphs(String::new(), 1)),
        };
        let may_be_idle = |active| self.idle_since.is_none_or(|time| active < time);
        let ids = found.into_iter().filter(|(_, active)| may_be_idle(*active));
        Ok((ids.map(|(id, _)| id).collect(), cursor))
    }

    /// A subgraph's key is `<length>:<root>…`. So the keys that are wanted lie in one stretch for
    /// each length of a root, and this jumps from stretch to stretch.
    fn subgraphs(
        &self,
        session: &mut Session,
        after: &str,
        rows: usize,
    ) -> Result<(Vec<String>, Option<Cursor>)> {
        let found = family::subgraphs_after(session, after, rows)?;
        let cursor = found.last().map(|(key, _)| {
            let (length, name) = key.split_once(':').unwrap_or_default();
            if name.starts_with(&self.prefix) {
                Cursor::Subgraphs(key.clone(), LISTED.min(8 * rows))
            } else if name < self.prefix.as_str() {
                Cursor::Subgraphs(format!("{length}:{}", self.prefix), 1)
            } else {
                // The semicolon is the character after the colon.
                Cursor::Subgraphs(format!("{length};"), 1)
            }
        });
        let (start, _) = lineage::range(&self.prefix);
        let ids = found.into_iter().map(|(_, id)| id);
        // The range has listed the others.
        Ok((ids.filter(|id| !id.starts_with(start)).collect(), cursor))
    }
}
