//! A call's way from its caller to a connection, and back.

use std::sync::Arc;
use std::time::Instant;

use super::caller::{Caller, Deliver};
use super::job::{Job, Work};
use super::queue::Next;
use super::{Pool, State, closed, run};
use crate::error::contain;
use crate::sync::MutexGuard;
use crate::{Error, ErrorKind, Result};

impl Pool {
    /// Queues a call. With `may_block`, runs it here if it is next.
    pub(super) fn submit(
        self: &Arc<Self>,
        caller: Arc<Caller>,
        work: Result<Work>,
        may_block: bool,
    ) {
        self.count(|stats| stats.calls += 1);
        let mut state = self.local.state.lock();
        let work = match work.and_then(|work| self.admit(&mut state, &work).map(|()| work)) {
            Ok(work) => work,
            Err(error) => {
                drop(state);
                return self.answer(&caller, Err(error));
            }
        };
        let now = Instant::now();
        let mut job = Job::new(caller, work, now, now + self.options.timeout);
        // Citus sends a statement to a worker only if it concerns one thread.
        job.alone |= self.shared.is_distributed();
        state.queue.lines.push(job);
        if may_block && state.queue.starts_newest(now) {
            self.run_next(state, now);
        } else {
            self.rouse(state, now);
        }
    }

    /// Refuses work if the store is closed or too many bytes are waiting. In a forked child, this
    /// is also where the threads are started again.
    fn admit(self: &Arc<Self>, state: &mut State, work: &Work) -> Result<()> {
        if self.is_closed() {
            return Err(closed());
        }
        let (waiting, cap) = (state.queue.lines.bytes(), self.options.max_queued_bytes);
        if waiting > 0 && work.bytes() > 0 && waiting + work.bytes() > cap {
            return Err(Error::new(
                ErrorKind::Overloaded,
                format!(
                    "{waiting} bytes of writes are waiting already, and max_queued_bytes is {cap}"
                ),
            ));
        }
        self.start_threads(&mut state.threads)
    }

    pub(super) fn cancel(&self, caller: &Arc<Caller>) {
        let error = Error::new(ErrorKind::Cancelled, "the call was cancelled");
        let mut state = self.local.state.lock();
        let withdrawn = state
            .queue
            .lines
            .remove(|job| Arc::ptr_eq(&job.caller, caller));
        // Taken under the lock, so that a worker that has the job does not try it again.
        let deliver = if state.queue.abort(caller, &error) {
            None
        } else {
            caller.deliver.lock().take()
        };
        self.rouse(state, Instant::now());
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
            self.count(|stats| stats.errors += 1);
        }
        if let Some(observer) = &self.options.observer {
            caller.report(observer, result.as_ref().err());
        }
        // A callback's panic must not take a worker with it.
        let _ = contain(|| {
            deliver(result);
            Ok(())
        });
    }

    /// Sets the timer's alarm for the next deadline, or the end of a rest or of a write's hold, if
    /// that is sooner. Returns whether the alarm moved, and whether there is a job for a worker.
    pub(super) fn plan(state: &mut State, now: Instant) -> (bool, bool) {
        let next = state.queue.next(now);
        let hold = match next {
            Next::At(time) => Some(time),
            Next::Job(_) | Next::Nothing => None,
        };
        // An alarm that is left over only rings too soon, so most calls do not move it.
        let times = [state.alarm, hold, state.queue.lines.next_tick()];
        let alarm = times.into_iter().flatten().min();
        let moved = std::mem::replace(&mut state.alarm, alarm) != alarm;
        (moved, matches!(next, Next::Job(_)))
    }

    /// Unlocks a queue that has changed, and then wakes the threads that have something to do.
    pub(super) fn rouse(&self, mut state: MutexGuard<State>, now: Instant) {
        let (alarm_moved, has_job) = Self::plan(&mut state, now);
        drop(state);
        if has_job {
            self.local.work.notify_one();
        }
        if alarm_moved {
            self.local.timer.notify_one();
        }
    }

    /// Runs what `Queue::next` named.
    pub(super) fn run_next(&self, mut state: MutexGuard<State>, now: Instant) {
        let (mut slot, jobs) = state.queue.take(now);
        self.rouse(state, now);
        let outcomes = run::jobs(self, &mut slot, jobs, now);

        // The slot goes back before anyone is answered, so a caller's next call finds it free.
        let mut state = self.local.state.lock();
        let now = Instant::now();
        let answers = state.queue.finish(slot, outcomes, now);
        self.rouse(state, now);
        if self.is_closed() {
            self.local.drained.notify_all();
        }
        for (job, result) in answers {
            self.answer(&job.caller, result);
        }
    }
}
