//! The queue under its lock, and the signals on which the pool's threads wait for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::queue::{Next, Queue};
use crate::connect::Leash;
use crate::sync::{Condvar, Mutex, MutexGuard};

/// A forked child makes its own, with no connections and no threads yet.
pub(super) struct Scheduler {
    pub(super) schedule: Mutex<Schedule>,
    /// Workers wait here for a ticket.
    pub(super) work: Condvar,
    /// The timer waits here for its alarm.
    pub(super) timer: Condvar,
    /// `close` waits here for the last statement to end, and the listener before it connects again.
    pub(super) drained: Condvar,
    pub(super) listener: Listener,
}

pub(super) struct Schedule {
    pub(super) queue: Queue,
    /// When the timer will next look at the queue.
    pub(super) alarm: Option<Instant>,
    pub(super) threads: Vec<JoinHandle<()>>,
}

/// What the thread of `listener.rs` shares with the calls that it wakes.
#[derive(Default)]
pub(super) struct Listener {
    pub(super) leash: Arc<Leash>,
    pub(super) is_started: AtomicBool,
    pub(super) is_listening: AtomicBool,
    /// Counts the notices, and the times when some may have been missed.
    pub(super) news: AtomicU64,
}

impl Scheduler {
    pub(super) fn new(size: usize, timeout: Duration) -> Self {
        Self {
            schedule: Mutex::new(Schedule {
                queue: Queue::new(size, timeout),
                alarm: None,
                threads: Vec::new(),
            }),
            work: Condvar::default(),
            timer: Condvar::default(),
            drained: Condvar::default(),
            listener: Listener::default(),
        }
    }

    /// Unlocks a queue that has changed, and then wakes the threads that have something to do.
    pub(super) fn rouse(&self, mut schedule: MutexGuard<Schedule>, now: Instant) {
        let (alarm_moved, has_ticket) = schedule.plan(now);
        drop(schedule);
        if has_ticket {
            self.work.notify_one();
        }
        if alarm_moved {
            self.timer.notify_one();
        }
    }
}

impl Schedule {
    /// Sets the timer's alarm for the next deadline, or the end of a rest or of a write's hold, if
    /// that is sooner. Returns whether the alarm moved, and whether a worker has a ticket to take.
    pub(super) fn plan(&mut self, now: Instant) -> (bool, bool) {
        let next = self.queue.next(now);
        let hold = match next {
            Next::At(time) => Some(time),
            Next::Ticket(_) | Next::Nothing => None,
        };
        // An alarm that is left over only rings too soon, so most calls do not move it.
        let times = [self.alarm, hold, self.queue.lines.next_tick()];
        let alarm = times.into_iter().flatten().min();
        let moved = std::mem::replace(&mut self.alarm, alarm) != alarm;
        (moved, matches!(next, Next::Ticket(_)))
    }
}
