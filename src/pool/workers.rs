//! The pool's own threads: a worker for each slot, and a timer.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use super::Pool;
use super::background::{no_thread, thread};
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
