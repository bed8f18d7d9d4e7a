//! Changing many items, with a transaction for each few namespaces.

use crate::Result;
use crate::db::memory::Address;
use crate::db::{Scope, Session, Transaction, locks};

/// A transaction takes the locks of at most this many namespaces, which spares the server's lock
/// table.
const NAMESPACES: usize = 64;

/// The items that wait for a change, each with the `Work` that it needs. A transaction gives an
/// `Outcome` for each namespace in it.
pub(crate) struct Batches<Work, Outcome> {
    /// Those of one namespace should be neighbours.
    pub(crate) waiting: Vec<(Address, Work)>,
    /// A lock was not to be had, so the next transaction takes one namespace and waits for it.
    goes_alone: bool,
    transaction: Transaction<Vec<Outcome>>,
}

impl<Work, Outcome> Default for Batches<Work, Outcome> {
    fn default() -> Self {
        Self {
            waiting: Vec::new(),
            goes_alone: false,
            transaction: Transaction::default(),
        }
    }
}

impl<Work, Outcome> Batches<Work, Outcome> {
    /// Has `change` do the items of each of the next namespaces, and commits. After a failure the
    /// same items are next, so the transaction can tell whether it has done them.
    pub(crate) fn step(
        &mut self,
        session: &mut Session,
        mut change: impl FnMut(&mut Session, &[(Address, Work)]) -> Result<Outcome>,
    ) -> Result<Vec<Outcome>> {
        let groups = self.waiting.chunk_by(|a, b| a.0.thread_id == b.0.thread_id);
        let groups = Vec::from_iter(groups.take(if self.goes_alone { 1 } else { NAMESPACES }));
        let locked = Vec::from_iter(groups.iter().map(|group| group[0].0.thread_id.clone()));
        let change_all = |it: &mut Session| groups.iter().map(|group| change(it, group)).collect();
        match (self.transaction).run(session, Scope::Upkeep(&locked), change_all) {
            Ok(outcomes) => {
                let done: usize = groups.iter().map(|group| group.len()).sum();
                self.waiting.drain(..done);
                self.goes_alone = false;
                Ok(outcomes)
            }
            Err(error) if locks::gave_way(&error) => {
                self.goes_alone = true;
                Ok(Vec::new())
            }
            Err(error) => Err(error),
        }
    }
}
