//! The records of some threads, a page at a time.

use std::collections::VecDeque;

use super::page::{PAGE_BYTES, Page, Part};
use super::threads::{BATCH_THREADS, Threads};
use crate::db::records::{self, RecordKey};
use crate::db::{Session, tables};
use crate::{Error, Result};

/// Keys that are listed at once, over all threads: a few megabytes.
const LISTED: usize = 16 << 10;

/// A record takes this much of a page, however small its row.
const RECORD_OVERHEAD: usize = 2 << 10;

/// One thread's keys, as far as they have been listed and not yet dealt with.
struct ThreadKeys {
    thread_id: String,
    keys: VecDeque<RecordKey>,
    /// The last key that was listed, if more may follow it.
    more_after: Option<RecordKey>,
}

/// Goes through each thread's checkpoints, oldest first so that neighbours share their values, and
/// then through its other records.
pub(crate) struct Scan {
    pub(crate) threads: Threads,
    /// Only the checkpoints `c` that meet this count.
    condition: String,
    listed: VecDeque<ThreadKeys>,
    /// The most records that the next page may have.
    most: usize,
}

fn count(parts: &[Part]) -> usize {
    parts.iter().map(|part| part.keys.len()).sum()
}

impl Scan {
    pub(crate) fn new(threads: Threads, condition: &str) -> Self {
        Self {
            threads,
            condition: condition.to_owned(),
            listed: VecDeque::new(),
            most: LISTED,
        }
    }

    /// Whether every record has been dealt with.
    pub(crate) fn is_done(&self) -> bool {
        self.listed.is_empty() && self.threads.is_done()
    }

    /// The next page, with only its keys so far. It may be empty, although more will come.
    pub(crate) fn ahead(&mut self, session: &mut Session) -> Result<Page> {
        self.list(session)?;
        let (mut parts, mut bytes, mut count) = (Vec::new(), 0, 0);
        for listed in &self.listed {
            let fitting = listed.keys.iter().take_while(|key| {
                (bytes, count) = (bytes + key.bytes + RECORD_OVERHEAD, count + 1);
                count == 1 || (bytes <= PAGE_BYTES && count <= self.most)
            });
            let keys = Vec::from_iter(fitting.cloned());
            let is_last = keys.len() == listed.keys.len() && listed.more_after.is_none();
            let thread_id = listed.thread_id.clone();
            parts.push(Part {
                thread_id,
                keys,
                is_last,
            });
            if !is_last {
                break;
            }
        }
        let condition = self.condition.clone();
        Ok(Page { parts, condition })
    }

    /// Moves past the `parts` that have been dealt with, which are the last page's or the start of
    /// them. Returns the threads that this finishes.
    pub(crate) fn advance(&mut self, parts: &[Part]) -> Vec<String> {
        let mut done = parts.iter();
        self.listed.retain_mut(|listed| {
            let Some(part) = done.next() else { return true };
            listed.keys.drain(..part.keys.len());
            !part.is_last
        });
        // A page that was cut short has fetched more heads than it could use, so the next asks for
        // fewer. After a whole page, the next may be twice as long.
        self.most = (2 * count(parts)).max(self.most / 2).clamp(1, LISTED);
        let finished = parts.iter().filter(|part| part.is_last);
        finished.map(|part| part.thread_id.clone()).collect()
    }

    /// After a page has failed with `error` for the sake of one record: halves the next, so as to
    /// find it. Once it is alone, this moves past it, and returns its thread and its checkpoint's
    /// id.
    pub(crate) fn isolate(
        &mut self,
        page: &Page,
        error: &Error,
    ) -> Result<Option<(String, String)>> {
        let count = count(&page.parts);
        self.most = (count / 2).max(1);
        match self.listed.iter_mut().find(|it| !it.keys.is_empty()) {
            Some(_) if count > 1 => Ok(None),
            Some(listed) if count == 1 => {
                Ok((listed.keys.pop_front()).map(|key| (listed.thread_id.clone(), key.id)))
            }
            _ => Err(error.clone()),
        }
    }

    /// Lists more keys, if the first thread has none left.
    fn list(&mut self, session: &mut Session) -> Result<()> {
        let (thread_ids, after) = match self.listed.front() {
            None => (self.threads.ahead(session, BATCH_THREADS)?, None),
            Some(first) if first.keys.is_empty() && first.more_after.is_some() => {
                (vec![first.thread_id.clone()], first.more_after.as_ref())
            }
            Some(_) => return Ok(()),
        };
        let Some(most) = LISTED.checked_div(thread_ids.len()) else {
            return Ok(());
        };
        let each = tables::snapshot(session, |session| {
            records::keys(session, &thread_ids, &self.condition, after, most)
        })?;
        if self.listed.pop_front().is_none() {
            self.threads.advance(thread_ids.len());
        }
        for (thread_id, keys) in thread_ids.into_iter().zip(each).rev() {
            self.listed.push_front(ThreadKeys {
                thread_id,
                more_after: keys.get(most - 1).cloned(),
                keys: keys.into(),
            });
        }
        Ok(())
    }
}
