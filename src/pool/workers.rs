//! The pool's own threads: a worker for each slot, and a timer.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use super::background::{no_thread, thread};
use super::dispatch::Pool;
use super::lines::waited_too_long;
use super::queue::Next;
use crate::Result;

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
        let mut schedule = self.scheduler.schedule.lock();
        while !self.is_closed() {
            let now = Instant::now();
            if let Next::Ticket(_) = schedule.queue.next(now) {
                self.run_next(schedule, now);
                schedule = self.scheduler.schedule.lock();
            } else {
                schedule = self.scheduler.work.wait(schedule, None);
            }
        }
    }

    /// Fails calls whose time runs out in the queue, and ends pauses and the holding back of
    /// writes. It runs no statement, so it is on time whatever the workers wait for.
    fn keep_time(&self) {
        let mut schedule = self.scheduler.schedule.lock();
        while !self.is_closed() {
            let now = Instant::now();
            let expired = schedule.queue.lines.tick(now);
            if expired.is_empty() {
                schedule.alarm = None;
                let (_, has_ticket) = schedule.plan(now);
                if has_ticket {
                    self.scheduler.work.notify_one();
                }
                let alarm = schedule.alarm;
                schedule = self.scheduler.timer.wait(schedule, alarm);
                continue;
            }
            drop(schedule);
            for ticket in expired {
                let error = ticket.failure(waited_too_long(self.options.timeout));
                self.answer(&ticket.caller, Err(error));
            }
            schedule = self.scheduler.schedule.lock();
        }
    }
}
