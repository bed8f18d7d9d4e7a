//! Some records of some threads, fetched together.
//!
//! A page bounds the rows that are fetched, which may be compressed. What is unpacked is bounded by
//! how a page is read: each checkpoint is put together only when it is asked for, and a thread's
//! rows are freed when the reader moves on to the next.

use crate::db::budgets::{self, BudgetEffect};
use crate::db::pending::{self, StoredWrite};
use crate::db::records::RecordKey;
use crate::db::{Session, history, load};
use crate::{Checkpoints, Result};

/// The records' own rows take at most about this much of a page, and so do their values.
pub(crate) const PAGE_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub(crate) struct Page {
    pub(super) parts: Vec<Part>,
    condition: String,
}

/// A stretch of one thread's records, by their keys.
#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) thread_id: String,
    pub(crate) keys: Vec<RecordKey>,
    /// The thread has no records after these.
    pub(crate) is_last: bool,
}

/// Those of a part's records that are still there.
pub(crate) struct Records {
    pub(crate) checkpoints: Checkpoints,
    pub(crate) writes: Vec<StoredWrite>,
    pub(crate) effects: Vec<BudgetEffect>,
}

/// For each part of a page: how many of its keys have been dealt with, and whether that finishes
/// its thread.
pub(crate) struct Progress(pub(super) Vec<(usize, bool)>);

impl Part {
    pub(super) fn new(thread_id: &str, keys: Vec<RecordKey>, is_last: bool) -> Self {
        Self {
            thread_id: thread_id.to_owned(),
            keys,
            is_last,
        }
    }

    /// Leaves the checkpoint `id`, and all that follows it, for a later page.
    pub(crate) fn end_before(&mut self, id: &str) {
        let before = self.keys.iter().take_while(|key| key.id != id).count();
        self.keys.truncate(before);
        self.is_last = false;
    }
}

impl<'a> FromIterator<&'a Part> for Progress {
    fn from_iter<I: IntoIterator<Item = &'a Part>>(parts: I) -> Self {
        Self(Vec::from_iter(
            parts.into_iter().map(|it| (it.keys.len(), it.is_last)),
        ))
    }
}

impl Page {
    pub(super) fn new(parts: Vec<Part>, condition: &str) -> Self {
        let condition = condition.to_owned();
        Self { parts, condition }
    }

    pub(crate) fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Fetches the records, or as many of the first as their values leave room for. Call it in a
    /// snapshot or, `to_rewrite` them, in a transaction that holds the threads' locks.
    pub(crate) fn fetch(
        &self,
        session: &mut Session,
        to_rewrite: bool,
    ) -> Result<Vec<(Part, Records)>> {
        let ids = Vec::from_iter(self.parts.iter().map(|part| {
            let keys = part.keys.iter().filter(|key| key.is_checkpoint());
            (&*part.thread_id, Vec::from_iter(keys.map(|key| &*key.id)))
        }));
        if to_rewrite {
            history::hold(session, &ids)?;
        }
        let (checkpoints, left_out) = load::fetch(session, &ids, &self.condition, PAGE_BYTES)?;
        let mut parts = self.parts[..checkpoints.len()].to_vec();
        if let Some((last, id)) = parts.last_mut().zip(left_out) {
            last.end_before(&id);
        }
        let keys = Vec::from_iter(parts.iter().map(|part| (&*part.thread_id, &*part.keys)));
        let writes = pending::fetch(session, &keys, to_rewrite)?;
        let others = writes.into_iter().zip(budgets::effects(session, &keys)?);
        let records = (checkpoints.into_iter().zip(others)).map(|(checkpoints, others)| Records {
            checkpoints,
            writes: others.0,
            effects: others.1,
        });
        Ok(parts.into_iter().zip(records).collect())
    }
}
