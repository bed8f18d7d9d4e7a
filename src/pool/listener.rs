//! One more connection, on which a store hears of new jobs and wakes the calls that wait for one.
//!
//! It is opened when a call first waits. A pooler would pass a notice to whichever client has its
//! connection just then, so behind one there is no listener, and the calls look more often.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::background;
use super::dispatch::Pool;
use super::slot::Slot;
use crate::Result;
use crate::db::notices;
use crate::error::contain;

/// The operation whose calls a notice wakes.
pub(crate) const NEXT_JOB: &str = "next_job";

/// After this long without a notice, the connection has to show that it is alive. It is also the
/// wait before a failed one is replaced, if that failed soon after it was made.
const HEARTBEAT: Duration = Duration::from_secs(15);

impl Pool {
    /// Starts the listener unless that was done before. Returns whether it is listening.
    pub(crate) fn listen(self: &Arc<Self>) -> bool {
        let listener = &self.scheduler.listener;
        if !listener.is_started.swap(true, SeqCst) {
            let (mut schedule, pool) = (self.scheduler.schedule.lock(), Arc::clone(self));
            if !self.is_closed() {
                let thread = background::thread().spawn(move || pool.listen_until_closed());
                schedule.threads.extend(thread);
            }
        }
        listener.is_listening.load(SeqCst)
    }

    /// A number that changes whenever a job may have become due. A call that has seen it change
    /// during its own look must not rest.
    pub(crate) fn news(&self) -> u64 {
        self.scheduler.listener.news.load(SeqCst)
    }

    fn listen_until_closed(&self) {
        let listener = &self.scheduler.listener;
        let mut schedule = self.scheduler.schedule.lock();
        while !self.is_closed() {
            // Under the lock, so that it cannot undo the abort that closing makes.
            let start = Instant::now();
            listener.leash.arm(Some(start + self.options.timeout));
            drop(schedule);
            let _ = contain(|| self.hear());
            if listener.is_listening.swap(false, SeqCst) {
                self.wake_for_jobs();
            }
            schedule = self.scheduler.schedule.lock();
            while !self.is_closed() && start.elapsed() < HEARTBEAT {
                schedule = self
                    .scheduler
                    .drained
                    .wait(schedule, Some(start + HEARTBEAT));
            }
        }
    }

    /// Listens on a new connection until that fails.
    fn hear(&self) -> Result<()> {
        let mut slot = Slot::default();
        slot.leash = Arc::clone(&self.scheduler.listener.leash);
        let session = slot.session(&self.upstream)?;
        if session.direct_pid.is_none() {
            return Ok(());
        }
        notices::subscribe(session)?;
        self.scheduler.listener.is_listening.store(true, SeqCst);
        // A job may have come since the calls last looked.
        let mut has_news = true;
        while has_news || session.connection.is_sound(None) {
            if has_news {
                self.wake_for_jobs();
            }
            session.connection.allow(HEARTBEAT + self.options.timeout);
            has_news = notices::receive(session, HEARTBEAT)?;
        }
        Ok(())
    }

    fn wake_for_jobs(&self) {
        self.scheduler.listener.news.fetch_add(1, SeqCst);
        let (mut schedule, now) = (self.scheduler.schedule.lock(), Instant::now());
        schedule.queue.lines.end_rests(NEXT_JOB, now);
        self.scheduler.rouse(schedule, now);
    }
}
