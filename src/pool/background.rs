//! The pool's own threads: a worker for each slot, and a timer.

use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::sync::Arc;
use std::thread::{self, JoinHandle, ScopedJoinHandle};
use std::time::Instant;

use nix::sys::pthread::pthread_self;

use super::Pool;
use super::lines::waited_too_long;
use super::queue::Next;
use crate::{Error, ErrorKind, Result};

pub(crate) fn thread() -> thread::Builder {
    thread::Builder::new().name("neograph-pg".to_owned())
}

pub(crate) fn no_thread(error: io::Error) -> Error {
    Error::new(
        ErrorKind::Overloaded,
        format!("cannot start a thread: {error}"),
    )
}

pub(super) fn join<T>(spawned: io::Result<ScopedJoinHandle<T>>) -> Result<T> {
    let outcome = spawned.map_err(no_thread)?.join();
    Ok(outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}

/// Waits for a thread to end, unless it is this one, as when a callback drops the store.
pub(crate) fn join_unless_current(thread: JoinHandle<()>) {
    // Not `thread::current`, which panics once this thread's locals are destroyed.
    if thread.as_pthread_t() != pthread_self() {
        let _ = thread.join();
    }
}

/// The client has a Tokio runtime of its own. It panics inside another, and once this thread's
/// locals are destroyed, as they are before the destructor of a global.
pub(super) fn client_works_here() -> bool {
    tokio::runtime::Handle::try_current().is_err_and(|error| error.is_missing_context())
}

/// Runs `body` where the client works. If that takes a thread and none starts, `body` is leaked.
pub(super) fn with_client<T: Send>(body: impl FnOnce() -> T + Send) -> Result<T> {
    if client_works_here() {
        return Ok(body());
    }
    let mut body = std::mem::ManuallyDrop::new(Some(body));
    let run = || body.take().expect("it runs once")();
    thread::scope(|scope| join(thread().spawn_scoped(scope, run)))
}

impl Pool {
    /// Starts the threads that this process lacks: all at open, and again after a fork.
    pub(super) fn start_threads(self: &Arc<Self>, threads: &mut Vec<JoinHandle<()>>) -> Result<()> {
        while threads.len() <= self.options.pool_size {
            let duty = if threads.is_empty() {
                Self::keep_time
            } else {
                Self::work
            };
            let pool = Arc::clone(self);
            threads.push(thread().spawn(move || duty(&pool)).map_err(no_thread)?);
        }
        Ok(())
    }

    fn work(&self) {
        let mut state = self.local.state.lock();
        while !self.is_closed() {
            let now = Instant::now();
            if let Next::Job(_) = state.queue.next(now) {
                self.run_next(state, now);
                state = self.local.state.lock();
            } else {
                state = self.local.work.wait(state, None);
            }
        }
    }

    /// Fails calls whose time runs out in the queue, and ends pauses and the holding back of
    /// writes. It runs no statement, so it is on time whatever the workers wait for.
    fn keep_time(&self) {
        let mut state = self.local.state.lock();
        while !self.is_closed() {
            let now = Instant::now();
            let expired = state.queue.lines.tick(now);
            if expired.is_empty() {
                state.alarm = None;
                let (_, has_job) = Self::plan(&mut state, now);
                if has_job {
                    self.local.work.notify_one();
                }
                let alarm = state.alarm;
                state = self.local.timer.wait(state, alarm);
                continue;
            }
            drop(state);
            for job in expired {
                let error = job.failure(waited_too_long(self.options.timeout));
                self.answer(&job.caller, Err(error));
            }
            state = self.local.state.lock();
        }
    }
}
