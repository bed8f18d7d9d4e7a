//! A [`Claim`] as C++ holds it.

use std::sync::Arc;

use super::operation::{Operation, Reply};
use crate::error::contain;
use crate::sync::Mutex;
use crate::{Claim, Error, ErrorKind, Store};

#[derive(Default)]
pub(super) struct ClaimHandle {
    /// Empty once the claim has been released.
    claim: Mutex<Option<Claim>>,
    /// Keeps the store open, and so the claim renewed, after C++ has destroyed its store.
    store: Option<Arc<Store>>,
}

impl Operation {
    pub(super) fn take_claim(&self) -> Box<ClaimHandle> {
        let mut handle = Box::<ClaimHandle>::default();
        if let Reply::Claim(won) = &mut self.take_reply() {
            (*handle.claim.lock(), handle.store) = (won.claim.take(), won.store.upgrade());
        }
        if handle.store.is_none() {
            // The store was destroyed first, which released the claim.
            self.fail(crate::pool::closed());
        }
        handle
    }
}

impl ClaimHandle {
    pub(super) fn thread_id(&self) -> String {
        let claim = self.claim.lock();
        claim.as_ref().map_or("", Claim::thread_id).to_owned()
    }

    pub(super) fn check(&self) -> Box<Operation> {
        let released = || Error::new(ErrorKind::Conflict, "the claim has been released");
        let check = || self.claim.lock().as_ref().map(Claim::check);
        Operation::new(|| check().ok_or_else(released), Reply::nothing)
    }

    pub(super) fn release(&self) -> Box<Operation> {
        match self.claim.lock().take() {
            Some(claim) => Operation::new(|| Ok(claim.release()), Reply::nothing),
            None => Operation::ended(Ok(Reply::Nothing)),
        }
    }
}

impl Drop for ClaimHandle {
    fn drop(&mut self) {
        let claim_then_store = (self.claim.lock().take(), self.store.take());
        let _ = contain(|| {
            drop(claim_then_store);
            Ok(())
        });
    }
}
