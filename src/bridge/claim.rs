//! A [`Claim`] as C++ holds it.

use super::convert::millis;
use super::{Handle, Operation, Output, thread};
use crate::error::contain;
use crate::sync::Mutex;
use crate::{Claim, ClaimOptions, Error, ErrorKind};

/// Empty once the claim has been released.
pub(super) struct ClaimHandle(pub(super) Mutex<Option<Claim>>);

impl Handle {
    pub(super) fn claim(&self, thread_id: &[u8], ttl_ms: i64, wait_ms: i64) -> Box<Operation> {
        let options = ClaimOptions {
            ttl: millis(ttl_ms),
            wait: millis(wait_ms),
        };
        self.operation(|store| Ok(store.claim(thread(thread_id)?, options)))
    }
}

impl From<Claim> for Output {
    fn from(claim: Claim) -> Self {
        Self {
            claim: Some(claim),
            ..Self::default()
        }
    }
}

impl ClaimHandle {
    pub(super) fn thread_id(&self) -> String {
        let claim = self.0.lock();
        claim.as_ref().map_or("", Claim::thread_id).to_owned()
    }

    pub(super) fn check(&self) -> Box<Operation> {
        Operation::new(|| {
            let released = || Error::new(ErrorKind::Conflict, "the claim has been released");
            self.0
                .lock()
                .as_ref()
                .map(Claim::check)
                .ok_or_else(released)
        })
    }

    pub(super) fn release(&self) -> Box<Operation> {
        let claim = self.0.lock().take();
        claim.map_or_else(Operation::nothing, |claim| {
            Operation::new(|| Ok(claim.release()))
        })
    }
}

impl Drop for ClaimHandle {
    fn drop(&mut self) {
        let claim = self.0.lock().take();
        let _ = contain(|| {
            drop(claim);
            Ok(())
        });
    }
}
