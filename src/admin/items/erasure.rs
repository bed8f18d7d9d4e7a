//! Erasing the items under a prefix, or those that have expired.

use std::ops::ControlFlow::{Break, Continue};

use super::batches::Batches;
use crate::db::memory::{PAGE_ROWS, Range};
use crate::db::memory_upkeep::Doomed;
use crate::db::{Session, receipts, retention};
use crate::pool::Intent;
use crate::{Call, Error, Memory, Result};

pub(crate) struct ItemErasure {
    doomed: Doomed,
    dry_run: bool,
    batches: Batches<(), u64>,
    /// No more are to be found.
    is_done: bool,
}

impl ItemErasure {
    fn new(doomed: Doomed, dry_run: bool) -> Self {
        Self {
            doomed,
            dry_run,
            batches: Batches::default(),
            is_done: false,
        }
    }

    /// Of a namespace and all under it. An empty one is refused, since it may be a mistake and
    /// would mean everything.
    pub(crate) fn of_namespace(labels: &[impl AsRef<str>], dry_run: bool) -> Result<Self> {
        match labels.is_empty() {
            true => Err(Error::invalid("the namespace to erase must have a label")),
            false => Ok(Self::new(Doomed::Under(Range::new(labels)), dry_run)),
        }
    }

    /// Of the items whose `ttl` has run out.
    pub(crate) fn of_expired(dry_run: bool) -> Self {
        let (since, until) = (i64::MIN, None);
        Self::new(Doomed::Expired { since, until }, dry_run)
    }

    /// Does a bounded piece, and says how many items went. At the end it returns nothing.
    pub(crate) fn step(&mut self, session: &mut Session) -> Result<Option<u64>> {
        if self.is_done && self.batches.waiting.is_empty() {
            return Ok(None);
        } else if let Doomed::Expired {
            until: until @ None,
            ..
        } = &mut self.doomed
        {
            *until = Some(retention::now(session)?);
        }
        if self.dry_run {
            let count = self.doomed.count(session)?;
            self.is_done = true;
            return Ok(Some(count));
        }
        if self.batches.waiting.is_empty() {
            // A put that went unanswered must not arrive after its item was looked for.
            receipts::settle(session, |_| true)?;
            let page = self.doomed.page(session)?;
            self.is_done = page.len() < PAGE_ROWS;
            if page.is_empty() {
                return Ok(None);
            }
            self.batches.waiting = page.into_iter().map(|it| (it, ())).collect();
        }
        let erased = (self.batches).step(session, |it, items| self.doomed.erase(it, items))?;
        Ok(Some(erased.iter().sum()))
    }
}

impl Memory<'_> {
    /// Erases the items of a namespace and of all those under it, and counts them. It goes in
    /// batches, so after a failure some are gone, and it can be run again.
    pub fn delete_namespace(self, labels: &[impl AsRef<str>]) -> Call<u64> {
        let step = ItemErasure::of_namespace(labels, false).map(|mut erasure| {
            let mut total = 0;
            move |session: &mut Session| {
                let erased = erasure.step(session)?;
                total += erased.unwrap_or(0);
                Ok(erased.map_or(Break(total), |_| Continue(())))
            }
        });
        Call::steps(&self.0.pool, Intent::Writes, step).named("delete_namespace", None)
    }
}
