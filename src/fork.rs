//! State that a child of `fork()` must not inherit.
//!
//! The child has the parent's sockets, none of its threads, and any lock that one of them held. So
//! it leaves all such state as it is, never even dropping it, and makes its own.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Once;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64};

static FORKS: AtomicU64 = AtomicU64::new(0);

/// Tells a process from its ancestors. Its id would not: that can be a dead ancestor's.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Generation(u64);

impl Generation {
    pub(crate) fn current() -> Self {
        Self(FORKS.load(Relaxed))
    }

    pub(crate) fn is_current(self) -> bool {
        self == Self::current()
    }
}

fn count_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        // SAFETY: the handler only changes an atomic, which is allowed between fork and exec.
        let failure = unsafe { nix::libc::pthread_atfork(None, None, Some(in_child)) };
        assert_eq!(failure, 0, "no memory for a fork handler");
    });
}

/// A value that each process makes for itself, at first use.
pub(crate) struct PerProcess<T> {
    /// From `Box::into_raw`. One that is replaced is leaked.
    latest: AtomicPtr<(Generation, T)>,
    make: Box<dyn Fn() -> T + Send + Sync>,
    /// Any thread may make, use or drop the value, as with an `Arc`.
    shared: PhantomData<std::sync::Arc<T>>,
}

impl<T> PerProcess<T> {
    pub(crate) fn new(make: impl Fn() -> T + Send + Sync + 'static) -> Self {
        count_forks();
        Self {
            latest: AtomicPtr::new(Box::into_raw(Box::new((Generation::current(), make())))),
            make: Box::new(make),
            shared: PhantomData,
        }
    }
}

impl<T: Default + 'static> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new(T::default)
    }
}

impl<T> Deref for PerProcess<T> {
    type Target = T;

    fn deref(&self) -> &T {
        loop {
            let latest = self.latest.load(Acquire);
            // SAFETY: what was once published is freed only by `drop`.
            let (generation, value) = unsafe { &*latest };
            if generation.is_current() {
                return value;
            }
            let own = Box::into_raw(Box::new((Generation::current(), (self.make)())));
            let published = self.latest.compare_exchange(latest, own, AcqRel, Acquire);
            if published.is_err() {
                // SAFETY: another thread's was published, so nothing else has seen this one.
                drop(unsafe { Box::from_raw(own) });
            }
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let latest = *self.latest.get_mut();
        // SAFETY: it came from a box, and no borrow of `self` is left.
        unsafe {
            if (*latest).0.is_current() {
                drop(Box::from_raw(latest));
            }
        }
    }
}
