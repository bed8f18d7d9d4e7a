//! The handle by which a caller waits for, or is called back with, one operation, and how that
//! operation gets in line.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::caller::{Caller, Deliver, Usage};
use super::dispatch::{Pool, closed};
use super::schedule::Schedule;
use super::ticket::{Intent, Task, Ticket, Work};
use crate::db::Session;
use crate::db::batch::{Change, Write};
use crate::fork::Generation;
use crate::sync::Mutex;
use crate::{Access, Error, ErrorKind, Result};

/// An operation that has not started. [`wait`](Self::wait) or [`start`](Self::start) runs it.
#[must_use = "a call does nothing until `wait` or `start`"]
pub struct Call<T> {
    pool: Arc<Pool>,
    work: Result<Option<Work>>,
    /// Where the work leaves its result.
    value: Arc<Mutex<Option<T>>>,
    operation: &'static str,
    thread_id: Option<String>,
    explain: Option<Box<dyn FnOnce(Error) -> Error + Send>>,
    on_delivery: fn(&mut T),
}

/// Cancels a started [`Call`]. Dropping it lets the call go on.
pub struct Canceller {
    pool: Arc<Pool>,
    caller: Arc<Caller>,
    started_in: Generation,
}

impl Call<()> {
    /// A call with nothing left to do. It succeeds at once, even on a closed store.
    pub(crate) fn done(pool: &Arc<Pool>) -> Self {
        Self {
            work: Ok(None),
            ..Self::new(pool, Err(closed()), Arc::new(Mutex::new(Some(()))))
        }
    }
}

impl<T: Send + 'static> Call<T> {
    fn new(pool: &Arc<Pool>, work: Result<Work>, value: Arc<Mutex<Option<T>>>) -> Self {
        let work = work.and_then(|work| match (&work, pool.options.access) {
            (_, Access::ReadWrite) => Ok(work),
            (Work::Task(task), _) if task.intent == Intent::Reads => Ok(work),
            _ => Err(Error::invalid("the store was opened read-only")),
        });
        Self {
            pool: Arc::clone(pool),
            work: work.map(Some),
            value,
            operation: "other",
            thread_id: None,
            explain: None,
            on_delivery: |_| {},
        }
    }

    /// A call that makes one change, and then gives `value`.
    pub(crate) fn write(pool: &Arc<Pool>, change: Result<Change>, value: T) -> Self {
        let work = change.map(|it| Work::Write(Write::new(it, &pool.shared)));
        Self::new(pool, work, Arc::new(Mutex::new(Some(value))))
    }

    /// Lets `explain` add to whatever error ends the call.
    pub(crate) fn explaining(
        mut self,
        explain: impl FnOnce(Error) -> Error + Send + 'static,
    ) -> Self {
        self.explain = Some(Box::new(explain));
        self
    }

    /// Has `mark` run on the value as the caller gets it. A call that is cancelled just as it ends
    /// drops its value without that.
    pub(crate) fn delivering(mut self, mark: fn(&mut T)) -> Self {
        self.on_delivery = mark;
        self
    }

    /// Makes the call rest between its steps, each time for as long as `pauses` says.
    pub(crate) fn pausing(mut self, pauses: impl FnMut() -> Duration + Send + 'static) -> Self {
        if let Ok(Some(Work::Task(task))) = &mut self.work {
            task.pauses = Some(Box::new(pauses));
        }
        self
    }

    /// Puts it ahead of the calls that are waiting.
    pub(crate) fn urgent(mut self) -> Self {
        if let Ok(Some(Work::Task(task))) = &mut self.work {
            task.urgent = true;
        }
        self
    }

    /// Says what the observer is to call it, and which thread it concerns if there is only one.
    pub(crate) fn named(mut self, operation: &'static str, thread_id: Option<&str>) -> Self {
        (self.operation, self.thread_id) = (operation, thread_id.map(str::to_owned));
        self
    }

    /// A call that fails at once, and is counted like any other.
    #[cfg(feature = "bridge")]
    pub(crate) fn failed(pool: &Arc<Pool>, error: Error) -> Self {
        Self::new(pool, Err(error), Arc::default())
    }

    /// A call that runs `step` until it breaks, giving up its connection in between.
    pub(crate) fn steps(
        pool: &Arc<Pool>,
        intent: Intent,
        step: Result<impl FnMut(&mut Session) -> Result<ControlFlow<T>> + Send + 'static>,
    ) -> Self {
        let value = Arc::new(Mutex::new(None));
        let work = step.map(|mut step| {
            let value = Arc::clone(&value);
            let keep = move |result| *value.lock() = Some(result);
            let step = move |session: &mut Session| Ok(step(session)?.map_break(&keep));
            Work::Task(Task {
                intent,
                step: Box::new(step),
                urgent: false,
                pauses: None,
            })
        });
        Self::new(pool, work, value)
    }

    /// A call that runs `body` once.
    pub(crate) fn once(
        pool: &Arc<Pool>,
        intent: Intent,
        body: Result<impl FnMut(&mut Session) -> Result<T> + Send + 'static>,
    ) -> Self {
        let step =
            body.map(|mut body| move |session: &mut Session| body(session).map(ControlFlow::Break));
        Self::steps(pool, intent, step)
    }

    /// Runs the operation, and blocks until it ends.
    pub fn wait(self) -> Result<T> {
        // Setting this costs a system call only if the caller is asleep, which one that has run its
        // own call is not.
        let answer = Arc::new(OnceLock::new());
        let sender = Arc::clone(&answer);
        let send = move |result| drop(sender.set(Mutex::new(Some(result))));
        self.submit(super::background::client_works_here(), send);
        answer.wait().lock().take().expect("only this takes it")
    }

    /// Starts the operation and returns. `done` is called once, on any thread, perhaps before
    /// this returns; it must not block.
    pub fn start(self, done: impl FnOnce(Result<T>) + Send + 'static) -> Canceller {
        self.submit(false, done)
    }

    fn submit(self, may_block: bool, done: impl FnOnce(Result<T>) + Send + 'static) -> Canceller {
        let deliver: Deliver = Box::new(move |result| {
            let value = self.value.lock().take();
            let result = match self.explain {
                Some(explain) => result.map_err(explain),
                None => result,
            };
            let mut result = result.map(|()| value.expect("finished work leaves a value"));
            result.iter_mut().for_each(self.on_delivery);
            done(result);
        });
        let (pool, bytes) = (self.pool, self.work.iter().flatten().map(Work::bytes).sum());
        let caller = Arc::new(Caller {
            operation: self.operation,
            thread_id: self.thread_id,
            deliver: Mutex::new(Some(deliver)),
            usage: Mutex::new(Usage::new(bytes)),
        });
        match self.work.transpose() {
            Some(work) => pool.submit(Arc::clone(&caller), work, may_block),
            None => pool.answer(&caller, Ok(())),
        }
        Canceller {
            pool,
            caller,
            started_in: Generation::current(),
        }
    }
}

impl Canceller {
    /// Ends the call with [`ErrorKind::Cancelled`], unless it
    /// finishes first. Its statement is cancelled on the server and is not retried.
    pub fn cancel(&self) {
        // After a fork, the call is the parent's.
        if self.started_in.is_current() {
            self.pool.cancel(&self.caller);
        }
    }
}

impl Pool {
    /// Queues a call. With `may_block`, runs it here if it is next.
    fn submit(self: &Arc<Self>, caller: Arc<Caller>, work: Result<Work>, may_block: bool) {
        self.upstream.count(|stats| stats.calls += 1);
        let mut schedule = self.scheduler.schedule.lock();
        let work = match work.and_then(|work| self.admit(&mut schedule, &work).map(|()| work)) {
            Ok(work) => work,
            Err(error) => {
                drop(schedule);
                return self.answer(&caller, Err(error));
            }
        };
        let now = Instant::now();
        let mut ticket = Ticket::new(caller, work, now, now + self.options.timeout);
        // Citus sends a statement to a worker only if it concerns one thread.
        ticket.alone |= self.shared.is_distributed();
        schedule.queue.lines.push(ticket);
        if may_block && schedule.queue.starts_newest(now) {
            self.run_next(schedule, now);
        } else {
            self.scheduler.rouse(schedule, now);
        }
    }

    /// Refuses work if the store is closed or too many bytes are waiting. In a forked child, this
    /// is also where the threads are started again.
    fn admit(self: &Arc<Self>, schedule: &mut Schedule, work: &Work) -> Result<()> {
        if self.is_closed() {
            return Err(closed());
        }
        let (waiting, cap) = (schedule.queue.lines.bytes(), self.options.max_queued_bytes);
        if waiting > 0 && work.bytes() > 0 && waiting + work.bytes() > cap {
            return Err(Error::new(
                ErrorKind::Overloaded,
                format!(
                    "{waiting} bytes of writes are waiting already, and max_queued_bytes is {cap}"
                ),
            ));
        }
        self.start_threads(&mut schedule.threads)
    }
}
