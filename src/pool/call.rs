//! The handle by which a caller waits for, or is called back with, one operation.

use std::ops::ControlFlow;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::Pool;
use super::job::{Caller, Deliver, Effect, Work};
use crate::db::Session;
use crate::db::batch::Write;
use crate::{Access, Error, Result};

/// An operation that has not started. [`wait`](Self::wait) or [`start`](Self::start) runs it.
#[must_use = "a call does nothing until `wait` or `start`"]
pub struct Call<T> {
    pool: Arc<Pool>,
    work: Result<Work>,
    /// Where the work leaves its result.
    value: Arc<Mutex<Option<T>>>,
}

/// Cancels a started [`Call`]. Dropping it lets the call go on.
pub struct Canceller {
    pool: Arc<Pool>,
    caller: Arc<Caller>,
}

impl Call<()> {
    pub(crate) fn write(pool: &Arc<Pool>, write: Result<Write>) -> Self {
        Self::new(pool, write.map(Work::Write), Arc::new(Mutex::new(Some(()))))
    }
}

impl<T: Send + 'static> Call<T> {
    fn new(pool: &Arc<Pool>, work: Result<Work>, value: Arc<Mutex<Option<T>>>) -> Self {
        let work = work.and_then(|work| match (&work, pool.options.access) {
            (Work::Task(Effect::Reads, _), _) | (_, Access::ReadWrite) => Ok(work),
            _ => Err(Error::invalid("the store was opened read-only")),
        });
        Self {
            pool: Arc::clone(pool),
            work,
            value,
        }
    }

    /// A call that fails at once, and is counted like any other.
    #[cfg(feature = "bridge")]
    pub(crate) fn failed(pool: &Arc<Pool>, error: Error) -> Self {
        Self::new(pool, Err(error), Arc::default())
    }

    /// A call that runs `step` until it breaks, giving up its connection in between.
    pub(crate) fn steps(
        pool: &Arc<Pool>,
        effect: Effect,
        step: Result<impl FnMut(&mut Session) -> Result<ControlFlow<T>> + Send + 'static>,
    ) -> Self {
        let value = Arc::new(Mutex::new(None));
        let work = step.map(|mut step| {
            let value = Arc::clone(&value);
            let keep = move |result| *value.lock() = Some(result);
            Work::Task(
                effect,
                Box::new(move |session| Ok(step(session)?.map_break(&keep))),
            )
        });
        Self::new(pool, work, value)
    }

    /// A call that runs `body` once.
    pub(crate) fn once(
        pool: &Arc<Pool>,
        effect: Effect,
        body: Result<impl FnMut(&mut Session) -> Result<T> + Send + 'static>,
    ) -> Self {
        let step =
            body.map(|mut body| move |session: &mut Session| body(session).map(ControlFlow::Break));
        Self::steps(pool, effect, step)
    }

    /// Runs the operation, and blocks until it ends.
    pub fn wait(self) -> Result<T> {
        let mailbox = Arc::new((Mutex::new(None), Condvar::new()));
        let sender = Arc::clone(&mailbox);
        self.submit(!super::threads::in_runtime(), move |result| {
            *sender.0.lock() = Some(result);
            sender.1.notify_one();
        });
        let mut result = mailbox.0.lock();
        loop {
            match result.take() {
                Some(result) => return result,
                None => mailbox.1.wait(&mut result),
            }
        }
    }

    /// Starts the operation and returns. `done` is called once, on any thread, perhaps before
    /// this returns; it must not block.
    pub fn start(self, done: impl FnOnce(Result<T>) + Send + 'static) -> Canceller {
        self.submit(false, done)
    }

    fn submit(self, may_block: bool, done: impl FnOnce(Result<T>) + Send + 'static) -> Canceller {
        let Self { pool, work, value } = self;
        let deliver: Deliver = Box::new(move |result| {
            let value = value.lock().take();
            done(result.map(|()| value.expect("finished work leaves a value")));
        });
        let caller = Caller::new(deliver);
        pool.submit(Arc::clone(&caller), work, may_block);
        Canceller { pool, caller }
    }
}

impl Canceller {
    /// Ends the call with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled), unless it
    /// finishes first. Its statement is cancelled on the server and is not retried.
    pub fn cancel(&self) {
        self.pool.cancel(&self.caller);
    }
}
