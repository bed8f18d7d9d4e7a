//! A [`Claim`] as C++ holds it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;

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
    /// Whether the application has begun to use the claim. A timeout or a cancellation can discard
    /// a claim on its way to the application, and that must not end a job that nobody has run.
    is_accepted: AtomicBool,
}

impl Operation {
    pub(super) fn take_claim(&self) -> Box<ClaimHandle> {
        let mut handle = Box::<ClaimHandle>::default();
        if let Reply::Claim(won) = &mut self.take_reply() {
            handle.store = won.store.upgrade();
            match handle.store {
                Some(_) => *handle.claim.lock() = won.claim.take(),
                // The store was destroyed first, which released the claim.
                None => self.fail(crate::pool::closed()),
            }
        }
        handle
    }
}

fn released() -> Error {
    Error::new(ErrorKind::Conflict, "the claim has been released")
}

impl ClaimHandle {
    pub(super) fn describe(&self) -> String {
        let members = |claim: &Claim| json!({"thread_id": claim.thread_id(), "job": claim.job()});
        json!(self.claim.lock().as_ref().map(members)).to_string()
    }

    pub(super) fn accept(&self) {
        self.is_accepted.store(true, Ordering::Relaxed);
    }

    pub(super) fn check(&self) -> Box<Operation> {
        let check = || self.claim.lock().as_ref().map(Claim::check);
        Operation::new(|| check().ok_or_else(released), Reply::nothing)
    }

    pub(super) fn release(&self) -> Box<Operation> {
        match self.claim.lock().take() {
            Some(claim) => Operation::new(|| Ok(claim.release()), Reply::nothing),
            None => Operation::ended(Ok(Reply::Nothing)),
        }
    }

    pub(super) fn retry(&self, after_ms: i64) -> Box<Operation> {
        let after = Duration::from_millis(after_ms.try_into().unwrap_or(0));
        let retry = || self.claim.lock().take().map(|claim| claim.retry(after));
        Operation::new(|| retry().ok_or_else(released), Reply::nothing)
    }
}

impl Drop for ClaimHandle {
    fn drop(&mut self) {
        let (claim, store) = (self.claim.lock().take(), self.store.take());
        let is_accepted = *self.is_accepted.get_mut();
        let _ = contain(|| {
            match claim {
                // The attempt counts, because Python may have done the work without entering it.
                Some(claim) if !is_accepted && claim.job().is_some() => {
                    drop(claim.retry(Duration::ZERO).start(drop))
                }
                claim => drop(claim),
            }
            drop(store);
            Ok(())
        });
    }
}
