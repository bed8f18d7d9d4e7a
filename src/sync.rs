//! Locks that threads may wait on, and that still work after `fork()`.
//!
//! `parking_lot` lists waiting threads in one table for the whole process. A child inherits it with
//! entries that point into threads which it does not have, so even a new lock can hang there. These
//! wait in the kernel. `parking_lot` is for what only one thread at a time can reach.

use std::sync::PoisonError;
use std::time::Instant;

pub(crate) use std::sync::MutexGuard;

/// Ignores poisoning: a panic is contained, and fails only its own call.
#[derive(Default)]
pub(crate) struct Mutex<T>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(crate) struct Condvar(std::sync::Condvar);

impl Condvar {
    /// Waits for a notification, or until `end`. It may return sooner.
    pub(crate) fn wait<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        end: Option<Instant>,
    ) -> MutexGuard<'a, T> {
        let Some(end) = end else {
            return self.0.wait(guard).unwrap_or_else(PoisonError::into_inner);
        };
        let time = end.saturating_duration_since(Instant::now());
        let woken = self.0.wait_timeout(guard, time);
        woken.unwrap_or_else(PoisonError::into_inner).0
    }

    pub(crate) fn notify_one(&self) {
        self.0.notify_one();
    }

    pub(crate) fn notify_all(&self) {
        self.0.notify_all();
    }
}
