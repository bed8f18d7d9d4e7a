//! Who goes next, and with whom. No I/O happens here.
//!
//! Calls start in the order of their [`Lines`], except that a write waits briefly while [`Pace`]
//! holds it back, so that those which gather meanwhile share one statement and one commit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::caller::Caller;
use super::lines::{BATCH_WRITES, Lines};
use super::pace::Pace;
use super::slot::Slot;
use super::ticket::{Outcome, Ticket};
use crate::connect::Leash;
use crate::{Error, Result};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Next {
    Ticket(u64),
    /// A write is held back until then, unless a statement ends sooner.
    At(Instant),
    Nothing,
}

/// The tickets that have one slot now.
struct Running {
    leash: Arc<Leash>,
    callers: Vec<Arc<Caller>>,
    /// When it started, if it is a write statement that others could have shared. [`Pace`] limits
    /// how many such statements are in flight, and calls each a lane.
    lane: Option<Instant>,
    /// How many threads it writes to.
    writers: usize,
}

pub(super) struct Queue {
    /// The last is the most recently used, whose backend is warmest.
    pub(super) idle: Vec<Slot>,
    pub(super) lines: Lines,
    running: Vec<Running>,
    pace: Pace,
}

impl Queue {
    /// A queue with `size` slots that are not connected yet.
    pub(super) fn new(size: usize, timeout: Duration) -> Self {
        Self {
            idle: std::iter::repeat_with(Slot::default).take(size).collect(),
            lines: Lines::new(timeout),
            running: Vec::new(),
            pace: Pace::new(size),
        }
    }

    pub(super) fn running(&self) -> usize {
        self.running.len()
    }

    pub(super) fn next(&self, now: Instant) -> Next {
        if self.idle.is_empty() {
            return Next::Nothing;
        }
        let (task, write) = self.lines.fronts();
        let task = task.map(|it| it.id);
        let Some(write) = write else {
            return task.map_or(Next::Nothing, Next::Ticket);
        };
        // A task passes a write that is held back only if that leaves the write a connection.
        let may_hold = !write.alone && (task.is_none() || self.idle.len() > 1);
        match (task, self.held_until(now).filter(|_| may_hold)) {
            (Some(task), None) => Next::Ticket(task.min(write.id)),
            (Some(task), Some(_)) => Next::Ticket(task),
            (None, None) => Next::Ticket(write.id),
            (None, Some(time)) => Next::At(time),
        }
    }

    fn held_until(&self, now: Instant) -> Option<Instant> {
        let in_flight = self.running.iter().filter_map(|running| running.lane);
        let waiting = self.lines.ready_writes();
        let is_full = waiting >= BATCH_WRITES;
        self.pace
            .held_until(now, in_flight, waiting)
            .filter(|_| !is_full)
    }

    /// Whether `take` would now start the ticket that was pushed last, alone or with others.
    pub(super) fn starts_newest(&self, now: Instant) -> bool {
        matches!(self.next(now), Next::Ticket(first) if self.lines.newest_goes_with(first))
    }

    /// Takes the ticket that `next` names, those that can share its statement, and a slot.
    pub(super) fn take(&mut self, now: Instant) -> (Slot, Vec<Ticket>) {
        let (Next::Ticket(first), Some(slot)) = (self.next(now), self.idle.pop()) else {
            unreachable!("`next` named a ticket, so it saw a free slot");
        };
        let tickets = self.lines.take(first);
        // Under the queue's lock, so that it cannot undo an abort.
        slot.leash.arm(Some(tickets[0].deadline));
        self.running.push(Running {
            leash: Arc::clone(&slot.leash),
            callers: tickets.iter().map(|it| Arc::clone(&it.caller)).collect(),
            lane: (tickets[0].thread_id().is_some() && !tickets[0].alone).then_some(now),
            writers: tickets
                .chunk_by(|a, b| a.thread_id() == b.thread_id())
                .count(),
        });
        (slot, tickets)
    }

    /// Takes back a slot and the tickets that have to run again, and returns the others.
    pub(super) fn finish(
        &mut self,
        slot: Slot,
        outcomes: Vec<(Ticket, Outcome)>,
        now: Instant,
    ) -> Vec<(Ticket, Result<()>)> {
        let index = self
            .running
            .iter()
            .position(|running| Arc::ptr_eq(&running.leash, &slot.leash));
        let ended = self.running.swap_remove(index.expect("the slot was taken"));
        if let Some(start) = ended.lane {
            let in_lanes = self.running.iter().filter(|it| it.lane.is_some());
            let in_flight: usize = in_lanes.map(|it| it.writers).sum();
            let writers = ended.writers + in_flight + self.lines.ready_writes();
            self.pace.note(start, now, writers);
        }
        // Closing aborts every running statement, so nothing is queued again after it.
        let aborted = slot.leash.abort_reason();
        self.idle.push(slot);

        let mut threads: Vec<_> = outcomes
            .iter()
            .filter_map(|(ticket, _)| ticket.thread_id().map(str::to_owned))
            .collect();
        threads.dedup();
        let mut answers = Vec::with_capacity(outcomes.len());
        for (ticket, outcome) in outcomes.into_iter().rev() {
            match (outcome, &aborted) {
                (Outcome::Finished(Ok(())), _) => answers.push((ticket, Ok(()))),
                (_, Some(reason)) => answers.push((ticket, Err(reason.clone()))),
                (Outcome::Finished(result), None) => answers.push((ticket, result)),
                (Outcome::Again, None) => self.lines.requeue(ticket, now),
            }
        }
        threads
            .into_iter()
            .for_each(|thread_id| self.lines.release(&thread_id));
        answers.reverse();
        answers
    }

    /// Stops a caller's statement, unless others still wait for it. Returns whether the thread
    /// that runs it will answer, which it does once the server has been told.
    pub(super) fn abort(&self, caller: &Arc<Caller>, reason: &Error) -> bool {
        let is_caller = |other: &Arc<Caller>| Arc::ptr_eq(other, caller);
        self.running
            .iter()
            .find(|running| running.callers.iter().any(is_caller))
            .filter(|running| {
                running
                    .callers
                    .iter()
                    .all(|other| is_caller(other) || other.is_answered())
            })
            .is_some_and(|running| running.leash.abort(reason))
    }

    /// Stops every statement, and returns the tickets that were waiting.
    pub(super) fn close(&mut self, reason: &Error) -> Vec<Ticket> {
        for running in &self.running {
            running.leash.abort(reason);
        }
        self.lines.remove(|_| true)
    }
}

#[cfg(test)]
#[path = "../../rust-tests/units/queue.rs"]
mod tests;
