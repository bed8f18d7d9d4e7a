//! A call as the queue sees it.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::caller::Caller;
use crate::db::Session;
use crate::db::batch::{Change, Write};
use crate::{Error, ErrorKind, Result};

/// A statement works on at most this many bytes for its callers together: a few milliseconds.
/// A larger write goes alone.
pub(super) const BATCH_BYTES: usize = 512 << 10;

/// Whether a task changes the database, which decides what a lost answer means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    Reads,
    Writes,
}

/// Does one step, a bounded piece of a task. It must be safe to repeat after a failure.
type Body = Box<dyn FnMut(&mut Session) -> Result<ControlFlow<()>> + Send>;

/// Work that has a connection to itself, and queues again after each step.
pub(super) struct Task {
    pub(super) intent: Intent,
    pub(super) step: Body,
    /// It goes ahead of all that waits.
    pub(super) urgent: bool,
    /// Says how long it rests, without a connection, before its next step.
    pub(super) pauses: Option<Box<dyn FnMut() -> Duration + Send>>,
}

pub(super) enum Work {
    /// May share a statement with other writes.
    Write(Write),
    Task(Task),
}

impl Work {
    pub(super) fn write(&self) -> Option<&Write> {
        match self {
            Self::Write(write) => Some(write),
            Self::Task(..) => None,
        }
    }

    fn change(&self) -> Option<&Change> {
        self.write().map(Write::change)
    }

    /// The memory that it holds while it waits.
    pub(super) fn bytes(&self) -> usize {
        self.write().map_or(0, Write::bytes)
    }
}

pub(super) struct Ticket {
    /// The order of arrival, given by the queue.
    pub(super) id: u64,
    pub(super) caller: Arc<Caller>,
    pub(super) work: Work,
    pub(super) deadline: Instant,
    /// When it last got in line, or will after its rest.
    pub(super) queued: Instant,
    /// How much of a statement's [`BATCH_BYTES`] it takes.
    pub(super) weight: usize,
    /// It must not share a statement.
    pub(super) alone: bool,
}

/// What became of a ticket while it had a connection.
pub(super) enum Outcome {
    Finished(Result<()>),
    /// It needs a connection again.
    Again,
}

impl Ticket {
    pub(super) fn new(caller: Arc<Caller>, work: Work, now: Instant, deadline: Instant) -> Self {
        let weight = work.write().map_or(0, Write::bytes_written);
        // Nothing bounds the size of a thread, so its deletion may take long.
        let alone = weight > BATCH_BYTES / 2 || matches!(work.change(), Some(Change::Delete(_)));
        Self {
            id: 0,
            caller,
            work,
            deadline,
            queued: now,
            weight,
            alone,
        }
    }

    /// The thread that it writes to, if it is a write.
    pub(super) fn thread_id(&self) -> Option<&str> {
        self.work.write().map(Write::thread_id)
    }

    /// Whether it can share a statement with another write to its own thread.
    pub(super) fn is_shareable_put(&self) -> bool {
        match self.work.change() {
            _ if self.alone => false,
            Some(Change::Side(side)) => side.is_shareable(),
            change => matches!(change, Some(Change::Put(_))),
        }
    }

    pub(super) fn fail(&self, error: Error) -> Outcome {
        Outcome::Finished(Err(self.failure(error)))
    }

    /// What `error` means for its caller.
    pub(super) fn failure(&self, error: Error) -> Error {
        match &self.work {
            Work::Write(write) if write.is_in_doubt() => in_doubt(error),
            _ => error,
        }
    }
}

/// What `error` means for a write that an earlier statement, which got no answer, may have stored.
pub(super) fn in_doubt(error: Error) -> Error {
    error
        .with_kind(ErrorKind::OutcomeUnknown)
        .context("the write may or may not have been stored")
}
