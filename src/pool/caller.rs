//! Whoever waits for a job, and what the observer is told of the wait.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::error::contain;
use crate::sync::Mutex;
use crate::{CallReport, Error, Observer, Result};

pub(super) type Deliver = Box<dyn FnOnce(Result<()>) + Send>;

pub(super) struct Caller {
    deliver: Mutex<Option<Deliver>>,
    trace: Option<Trace>,
}

/// Kept only if there is an observer.
pub(super) struct Trace {
    observer: Observer,
    operation: &'static str,
    thread_id: Option<String>,
    started: Instant,
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    /// When the turn on a connection that is now under way began.
    turn: Option<Instant>,
    earlier_turns: Duration,
    bytes: usize,
}

impl Caller {
    pub(super) fn new(deliver: Deliver, trace: Option<Trace>) -> Arc<Self> {
        let deliver = Mutex::new(Some(deliver));
        Arc::new(Self { deliver, trace })
    }

    /// The right to answer, which only the first to ask gets.
    pub(super) fn take_answer(&self) -> Option<Deliver> {
        self.deliver.lock().take()
    }

    pub(super) fn is_answered(&self) -> bool {
        self.deliver.lock().is_none()
    }

    /// Tells the observer, and then the caller. Neither's panic takes a worker with it.
    pub(super) fn tell(&self, deliver: Deliver, result: Result<()>) {
        if let Some(trace) = &self.trace {
            let _ = contain(|| {
                trace.report(result.as_ref().err());
                Ok(())
            });
        }
        let _ = contain(|| {
            deliver(result);
            Ok(())
        });
    }

    pub(super) fn begin_turn(&self, now: Instant) {
        self.note(|usage| usage.turn = Some(now));
    }

    pub(super) fn end_turn(&self) {
        self.note(Usage::end_turn);
    }

    pub(super) fn add_bytes(&self, bytes: usize) {
        self.note(|usage| usage.bytes += bytes);
    }

    fn note(&self, change: impl FnOnce(&mut Usage)) {
        if let Some(trace) = &self.trace {
            change(&mut trace.usage.lock());
        }
    }
}

impl Usage {
    fn end_turn(&mut self) {
        self.earlier_turns += self.turn.take().map_or(Duration::ZERO, |it| it.elapsed());
    }
}

impl Trace {
    pub(super) fn new(
        observer: Observer,
        operation: &'static str,
        thread_id: Option<String>,
        bytes: usize,
    ) -> Self {
        Self {
            observer,
            operation,
            thread_id,
            started: Instant::now(),
            usage: Mutex::new(Usage {
                bytes,
                ..Usage::default()
            }),
        }
    }

    fn report(&self, error: Option<&Error>) {
        let mut usage = std::mem::take(&mut *self.usage.lock());
        usage.end_turn();
        (self.observer.0)(&CallReport {
            operation: self.operation,
            thread_id: self.thread_id.as_deref(),
            waiting: self.started.elapsed().saturating_sub(usage.earlier_turns),
            on_server: usage.earlier_turns,
            bytes: usage.bytes as u64,
            error: error.map(Error::kind),
        });
    }
}
