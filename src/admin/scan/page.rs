//! Some records of some threads, fetched together.
//!
//! A page bounds the rows that are fetched, which may be compressed. What is unpacked is bounded by
//! how a page is read: each checkpoint is put together only when it is asked for, and a thread's
//! rows are freed when the reader moves on to the next.

use crate::db::budgets::{self, BudgetEffect};
use crate::db::job_row::JobRow;
use crate::db::jobs;
use crate::db::labels::{self, LabelRow};
use crate::db::pending::{self, StoredWrite};
use crate::db::records::RecordKey;
use crate::db::{Session, history, load};
use crate::{Checkpoints, Result};

/// The records' own rows take at most about this much of a page, and so do their values.
pub(crate) const PAGE_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub(crate) struct Page {
    pub(crate) parts: Vec<Part>,
    /// That of its scan. A checkpoint that no longer meets it is not fetched.
    pub(super) condition: String,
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
    pub(crate) jobs: Vec<JobRow>,
    pub(crate) labels: Option<LabelRow>,
}

impl Part {
    /// Leaves the checkpoint `id`, and all that follows it, for a later page.
    pub(crate) fn end_before(&mut self, id: &str) {
        let before = self.keys.iter().take_while(|key| key.id != id).count();
        self.keys.truncate(before);
        self.is_last = false;
    }
}

impl Page {
    /// Fetches the records, or as many of the first as their values leave room for. Call it in a
    /// snapshot or, `to_rewrite` them, in a transaction that holds the threads' locks.
    ///
    /// Returns the parts, cut short to what was fetched, and the records of each.
    pub(crate) fn fetch(
        &self,
        session: &mut Session,
        to_rewrite: bool,
    ) -> Result<(Vec<Part>, Vec<Records>)> {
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
        let mut writes = pending::fetch(session, &keys, to_rewrite)?.into_iter();
        let mut effects = budgets::effects(session, &keys)?.into_iter();
        let mut jobs = jobs::fetch(session, &keys)?.into_iter();
        let labelled = keys
            .iter()
            .filter(|it| it.1.iter().any(RecordKey::is_labels));
        let mut labels = labels::of(session, &Vec::from_iter(labelled.map(|it| it.0)))?;
        let records = parts
            .iter()
            .zip(checkpoints)
            .map(|(part, checkpoints)| Records {
                checkpoints,
                writes: writes.next().unwrap_or_default(),
                effects: effects.next().unwrap_or_default(),
                jobs: jobs.next().unwrap_or_default(),
                labels: labels.remove(&part.thread_id),
            });
        let records = records.collect();
        Ok((parts, records))
    }
}
