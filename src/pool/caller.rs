//! Whoever waits for a ticket, and what the observer is told of the wait.

use std::time::{Duration, Instant};

use crate::error::ignore_panic;
use crate::sync::Mutex;
use crate::{CallReport, Error, Observer, Result};

/// Hands a call's result to whoever made it.
pub(super) type Deliver = Box<dyn FnOnce(Result<()>) + Send>;

pub(super) struct Caller {
    /// The method's name, such as `save`.
    pub(super) operation: &'static str,
    /// The thread, if the call names one.
    pub(super) thread_id: Option<String>,
    /// Taken by the first to answer: the thread that ran the ticket, or one that cancels it.
    pub(super) deliver: Mutex<Option<Deliver>>,
    pub(super) usage: Mutex<Usage>,
}

/// What a call has used so far.
pub(super) struct Usage {
    started: Instant,
    /// Since when it has had a connection, if it has one now.
    pub(super) connected: Option<Instant>,
    /// How long it had one before that.
    on_server: Duration,
    pub(super) bytes: usize,
}

impl Usage {
    pub(super) fn new(bytes: usize) -> Self {
        Self {
            started: Instant::now(),
            connected: None,
            on_server: Duration::ZERO,
            bytes,
        }
    }

    pub(super) fn give_up_connection(&mut self) {
        self.on_server += self
            .connected
            .take()
            .map_or(Duration::ZERO, |it| it.elapsed());
    }
}

impl Caller {
    pub(super) fn is_answered(&self) -> bool {
        self.deliver.lock().is_none()
    }

    /// Tells the observer that the call has ended. Its panic does not take a worker with it.
    pub(super) fn report(&self, observer: &Observer, error: Option<&Error>) {
        let mut usage = self.usage.lock();
        usage.give_up_connection();
        let report = CallReport {
            operation: self.operation,
            thread_id: self.thread_id.as_deref(),
            waiting: usage.started.elapsed().saturating_sub(usage.on_server),
            on_server: usage.on_server,
            bytes: usage.bytes as u64,
            error: error.map(Error::kind),
        };
        drop(usage);
        ignore_panic(|| (observer.0)(&report));
    }
}
