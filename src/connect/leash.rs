//! Deadlines and aborts for a client that has neither.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use tokio::time::{Sleep, sleep_until};

use crate::sync::Mutex;
use crate::{Error, Result};

/// Bounds the network waits of one connection, and lets another thread end them.
#[derive(Default)]
pub(crate) struct Leash(Mutex<LeashState>);

#[derive(Default)]
struct LeashState {
    deadline: Option<Instant>,
    aborted: Option<Error>,
    in_statement: bool,
    waiter: Option<Waker>,
}

impl Leash {
    /// Starts a call: forgets any earlier abort, and fails every wait past `deadline`.
    pub(crate) fn arm(&self, deadline: Option<Instant>) {
        let mut state = self.0.lock();
        state.deadline = deadline;
        state.aborted = None;
    }

    /// Moves the deadline. An abort stays in force.
    pub(super) fn postpone(&self, deadline: Instant) {
        self.0.lock().deadline = Some(deadline);
    }

    /// Fails the current wait, and every later one until the next `arm`. Returns whether the wait
    /// is for a statement.
    pub(crate) fn abort(&self, reason: &Error) -> bool {
        let mut state = self.0.lock();
        state.aborted.get_or_insert_with(|| reason.clone());
        if let Some(waiter) = state.waiter.take() {
            waiter.wake();
        }
        state.in_statement
    }

    pub(crate) fn abort_reason(&self) -> Option<Error> {
        self.0.lock().aborted.clone()
    }

    /// Runs `statement`, unless the call was aborted first.
    pub(crate) fn unless_aborted<T>(&self, statement: impl FnOnce() -> T) -> Result<T> {
        let mut state = self.0.lock();
        state.aborted.clone().map_or(Ok(()), Err)?;
        state.in_statement = true;
        drop(state);
        let output = statement();
        self.0.lock().in_statement = false;
        Ok(output)
    }

    /// The time left until the deadline or `limit`, whichever is first. Fails if there is none.
    pub(super) fn slack(&self, limit: Option<Instant>) -> io::Result<Option<Duration>> {
        let end = self.0.lock().end(limit)?;
        Ok(end.map(|end| end.saturating_duration_since(Instant::now())))
    }
}

impl LeashState {
    fn end(&self, limit: Option<Instant>) -> io::Result<Option<Instant>> {
        if self.aborted.is_some() {
            // Not `ErrorKind::Interrupted`, which tells callers to try again.
            return Err(io::Error::other("interrupted"));
        }
        match self.deadline.into_iter().chain(limit).min() {
            Some(end) if end <= Instant::now() => {
                Err(io::Error::new(io::ErrorKind::TimedOut, "timed out"))
            }
            end => Ok(end),
        }
    }
}

/// The half of a leash that lives inside a connection's runtime, where it ends the waits.
pub(super) struct LeashTimer {
    leash: Arc<Leash>,
    sleep: Option<Pin<Box<Sleep>>>,
}

impl LeashTimer {
    pub(super) fn new(leash: Arc<Leash>) -> Self {
        Self { leash, sleep: None }
    }

    /// Ready, with the reason, once waiting has to end.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>, limit: Option<Instant>) -> Poll<io::Error> {
        loop {
            let mut state = self.leash.0.lock();
            let end = match state.end(limit) {
                Ok(end) => end,
                Err(reason) => return Poll::Ready(reason),
            };
            match &mut state.waiter {
                Some(waiter) => waiter.clone_from(cx.waker()),
                none => *none = Some(cx.waker().clone()),
            }
            drop(state);

            let Some(end) = end.map(tokio::time::Instant::from_std) else {
                return Poll::Pending;
            };
            // A timer that an earlier call set rings before this call's deadline, and is then set
            // again. So it can be left as it is, which spares most calls the cost of setting it.
            let timer = self.sleep.get_or_insert_with(|| Box::pin(sleep_until(end)));
            if timer.is_elapsed() || timer.deadline() > end {
                timer.as_mut().reset(end);
            }
            std::task::ready!(timer.as_mut().poll(cx));
        }
    }

    /// Runs `work` for as long as the leash and `limit` allow.
    pub(super) async fn bound<F: Future>(
        &mut self,
        limit: Option<Instant>,
        work: F,
    ) -> io::Result<F::Output> {
        let mut work = pin!(work);
        poll_fn(|cx| match work.as_mut().poll(cx) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => self.poll(cx, limit).map(Err),
        })
        .await
    }
}

impl Drop for LeashTimer {
    fn drop(&mut self) {
        // A waker keeps its runtime's file descriptors open.
        self.leash.0.lock().waiter = None;
    }
}
