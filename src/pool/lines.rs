//! The tickets that wait, in order of arrival.
//!
//! Tasks have one line and writes another. Only a thread's first write is in that line. The others
//! wait in the thread's backlog: that keeps their order, and on the server they would only wait
//! for the thread's lock.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::ticket::{BATCH_BYTES, Ticket, Work};
use crate::{Error, ErrorKind};

/// A call with less than one part in this many of its time left is not started.
pub(super) const LEAST_SHARE: u32 = 10;

/// Past this, a larger batch saves little and its first caller waits longer.
pub(super) const BATCH_WRITES: usize = 64;

pub(super) fn waited_too_long(timeout: Duration) -> Error {
    let message = format!("no connection came free in time to answer within {timeout:?}");
    Error::new(ErrorKind::Timeout, message)
}

#[derive(Default)]
pub(super) struct Lines {
    timeout: Duration,
    /// No waiting ticket's deadline is before this.
    earliest: Option<Instant>,
    tasks: VecDeque<Ticket>,
    /// Tasks between two steps, in the order that they wake. They do not count as waiting.
    resting: VecDeque<Ticket>,
    /// At most one for each thread.
    writes: VecDeque<Ticket>,
    /// For each thread with a write in `writes` or in flight, the writes behind it.
    backlogs: HashMap<String, VecDeque<Ticket>>,
    last_id: u64,
    waiting: usize,
    bytes: usize,
}

impl Lines {
    pub(super) fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            ..Self::default()
        }
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting
    }

    /// The payload of the waiting writes.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    fn enter(&mut self, ticket: &Ticket) {
        self.waiting += 1;
        self.bytes += ticket.work.bytes();
        self.earliest = Some(
            self.earliest
                .unwrap_or(ticket.deadline)
                .min(ticket.deadline),
        );
    }

    fn leave(&mut self, tickets: &[Ticket]) {
        self.waiting -= tickets.len();
        self.bytes -= tickets.iter().map(|it| it.work.bytes()).sum::<usize>();
    }

    pub(super) fn push(&mut self, mut ticket: Ticket) -> u64 {
        self.last_id += 1;
        ticket.id = self.last_id;
        self.enter(&ticket);
        match ticket.thread_id() {
            // Lower ids go first, so the id 0 also puts it ahead of the writes.
            None if matches!(&ticket.work, Work::Task(task) if task.urgent) => {
                self.tasks.push_front(Ticket { id: 0, ..ticket })
            }
            None => self.tasks.push_back(ticket),
            Some(thread_id) => match self.backlogs.get_mut(thread_id) {
                Some(backlog) => backlog.push_back(ticket),
                None => {
                    self.backlogs.insert(thread_id.to_owned(), VecDeque::new());
                    self.writes.push_back(ticket);
                }
            },
        }
        self.last_id
    }

    /// The task and the write that are first in their lines.
    pub(super) fn fronts(&self) -> (Option<&Ticket>, Option<&Ticket>) {
        (self.tasks.front(), self.writes.front())
    }

    /// How many writes wait for nothing but a connection.
    pub(super) fn ready_writes(&self) -> usize {
        self.writes.len()
    }

    /// Whether starting the ticket `first` would start the one that was pushed last.
    pub(super) fn newest_goes_with(&self, first: u64) -> bool {
        let is_one_batch = || {
            self.waiting == self.writes.len()
                && self.waiting <= BATCH_WRITES
                && self.writes.iter().map(|it| it.weight).sum::<usize>() <= BATCH_BYTES
                && self.writes.iter().all(|it| !it.alone)
        };
        first == self.last_id || is_one_batch()
    }

    /// Takes one of the [`fronts`](Self::fronts), and the tickets that can share its statement.
    pub(super) fn take(&mut self, first: u64) -> Vec<Ticket> {
        let tickets = match self.tasks.pop_front_if(|task| task.id == first) {
            Some(task) => vec![task],
            None => self.take_batch(),
        };
        self.leave(&tickets);
        tickets
    }

    /// The first write, and those behind it that fit in its statement. No write overtakes a task
    /// that arrived before it. Of one thread's writes only puts can share a statement.
    fn take_batch(&mut self) -> Vec<Ticket> {
        let before = self.tasks.front().map_or(u64::MAX, |task| task.id);
        let (mut count, mut bytes, mut exclusive) = (0, 0, false);
        let mut fits = |ticket: &mut Ticket| {
            let size = ticket.weight;
            let shares = !exclusive && !ticket.alone && ticket.id < before;
            let fits =
                count == 0 || (shares && count < BATCH_WRITES && bytes + size <= BATCH_BYTES);
            if fits {
                (count, bytes, exclusive) = (count + 1, bytes + size, ticket.alone);
            }
            fits
        };
        let mut batch = Vec::new();
        while let Some(ticket) = self.writes.pop_front_if(&mut fits) {
            let mut puts = ticket
                .thread_id()
                .filter(|_| ticket.is_shareable_put())
                .and_then(|id| self.backlogs.get_mut(id));
            batch.push(ticket);
            while let Some(put) = puts
                .as_mut()
                .and_then(|puts| puts.pop_front_if(|it| it.is_shareable_put() && fits(it)))
            {
                batch.push(put);
            }
        }
        batch
    }

    /// Takes back a ticket that has to run again.
    pub(super) fn requeue(&mut self, mut ticket: Ticket, now: Instant) {
        ticket.queued = now;
        match &mut ticket.work {
            Work::Task(task) => {
                // Each step has its own deadline, and goes to the back of the line.
                ticket.queued += task.pauses.as_mut().map_or(Duration::ZERO, |next| next());
                ticket.deadline = ticket.queued + self.timeout;
                let index = self
                    .resting
                    .partition_point(|it| it.queued <= ticket.queued);
                self.resting.insert(index, ticket);
                self.wake(now);
            }
            Work::Write(write) => {
                let thread_id = write.thread_id().to_owned();
                self.enter(&ticket);
                self.backlogs
                    .entry(thread_id)
                    .or_default()
                    .push_front(ticket);
            }
        }
    }

    /// Puts the resting calls of one `operation` back in line.
    pub(super) fn end_rests(&mut self, operation: &str, now: Instant) {
        for mut ticket in std::mem::take(&mut self.resting) {
            if ticket.caller.operation == operation {
                (ticket.queued, ticket.deadline) = (now, now + self.timeout);
                self.push(ticket);
            } else {
                self.resting.push_back(ticket);
            }
        }
    }

    fn wake(&mut self, now: Instant) {
        while let Some(ticket) = self.resting.pop_front_if(|ticket| ticket.queued <= now) {
            self.push(ticket);
        }
    }

    /// Moves a thread's next write from its backlog to the line of writes, in order of arrival.
    pub(super) fn release(&mut self, thread_id: &str) {
        match self
            .backlogs
            .get_mut(thread_id)
            .and_then(VecDeque::pop_front)
        {
            Some(ticket) => {
                let index = self.writes.partition_point(|other| other.id < ticket.id);
                self.writes.insert(index, ticket);
            }
            None => drop(self.backlogs.remove(thread_id)),
        }
    }

    /// Takes the waiting tickets that are `unwanted` out of line.
    pub(super) fn remove(&mut self, unwanted: impl Fn(&Ticket) -> bool) -> Vec<Ticket> {
        let mut removed = Vec::new();
        let sift = |line: &mut VecDeque<Ticket>, removed: &mut Vec<Ticket>| {
            if line.iter().any(&unwanted) {
                let (out, kept): (VecDeque<_>, _) = line.drain(..).partition(&unwanted);
                removed.extend(out);
                *line = kept;
            }
        };
        for line in self.backlogs.values_mut().chain([&mut self.tasks]) {
            sift(line, &mut removed);
        }
        let others = removed.len();
        sift(&mut self.writes, &mut removed);
        for thread_id in removed[others..].iter().filter_map(Ticket::thread_id) {
            self.release(thread_id);
        }
        self.leave(&removed);
        sift(&mut self.resting, &mut removed);
        removed
    }

    /// When [`tick`](Self::tick) is next due.
    pub(super) fn next_tick(&self) -> Option<Instant> {
        let waking = self.resting.front().map(|it| it.queued);
        self.earliest.into_iter().chain(waking).min()
    }

    /// Wakes the tasks that have rested. Once a deadline has passed, takes out every ticket that
    /// has too little time left to start.
    pub(super) fn tick(&mut self, now: Instant) -> Vec<Ticket> {
        self.wake(now);
        if self.earliest.is_none_or(|earliest| earliest > now) {
            return Vec::new();
        }
        let horizon = now + self.timeout / LEAST_SHARE;
        let expired = self.remove(|it| it.deadline <= horizon);
        let lines = self.backlogs.values().chain([&self.tasks, &self.writes]);
        self.earliest = lines.flatten().map(|it| it.deadline).min();
        expired
    }
}
