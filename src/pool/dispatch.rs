//! The pool, and a ticket's way from the queue to a connection and back to its caller.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use super::caller::{Caller, Deliver};
use super::run;
use super::schedule::{Schedule, Scheduler};
use super::slot::Upstream;
use crate::db::Shared;
use crate::error::ignore_panic;
use crate::fork::PerProcess;
use crate::sync::MutexGuard;
use crate::{Error, ErrorKind, Options, Result, Stats};

pub(crate) struct Pool {
    pub(crate) options: Arc<Options>,
    pub(crate) shared: Arc<Shared>,
    pub(super) upstream: Upstream,
    pub(super) closed: AtomicBool,
    pub(super) scheduler: PerProcess<Scheduler>,
}

pub(crate) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the store was closed")
}

impl Pool {
    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    pub(crate) fn stats(&self) -> Stats {
        let queue = &self.scheduler.schedule.lock().queue;
        Stats {
            connections_in_use: queue.running() as u64,
            calls_waiting: queue.lines.waiting() as u64,
            ..*self.upstream.stats.lock()
        }
    }

    pub(super) fn cancel(&self, caller: &Arc<Caller>) {
        let error = Error::new(ErrorKind::Cancelled, "the call was cancelled");
        let mut schedule = self.scheduler.schedule.lock();
        let withdrawn = schedule
            .queue
            .lines
            .remove(|it| Arc::ptr_eq(&it.caller, caller));
        // Taken under the lock, so that a worker that has the ticket does not try it again.
        let deliver = if schedule.queue.abort(caller, &error) {
            None
        } else {
            caller.deliver.lock().take()
        };
        self.scheduler.rouse(schedule, Instant::now());
        drop(withdrawn);
        self.deliver(caller, deliver, Err(error));
    }

    pub(super) fn answer(&self, caller: &Caller, result: Result<()>) {
        let deliver = caller.deliver.lock().take();
        self.deliver(caller, deliver, result);
    }

    fn deliver(&self, caller: &Caller, deliver: Option<Deliver>, result: Result<()>) {
        let Some(deliver) = deliver else { return };
        if result.is_err() {
            self.upstream.count(|stats| stats.errors += 1);
        }
        if let Some(observer) = &self.options.observer {
            caller.report(observer, result.as_ref().err());
        }
        // A callback's panic must not take a worker with it.
        ignore_panic(|| deliver(result));
    }

    /// Runs what `Queue::next` named.
    pub(super) fn run_next(&self, mut schedule: MutexGuard<Schedule>, now: Instant) {
        let (mut slot, tickets) = schedule.queue.take(now);
        self.scheduler.rouse(schedule, now);
        let outcomes = run::tickets(&self.upstream, &mut slot, tickets, now);

        // The slot goes back before anyone is answered, so a caller's next call finds it free.
        let mut schedule = self.scheduler.schedule.lock();
        let now = Instant::now();
        let answers = schedule.queue.finish(slot, outcomes, now);
        self.scheduler.rouse(schedule, now);
        if self.is_closed() {
            self.scheduler.drained.notify_all();
        }
        for (ticket, result) in answers {
            self.answer(&ticket.caller, result);
        }
    }
}
