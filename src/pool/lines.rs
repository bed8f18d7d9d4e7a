//! The jobs that wait, in order of arrival.
//!
//! Tasks have one line and writes another. Only a thread's first write is in that line. The others
//! wait in the thread's backlog: that keeps their order, and on the server they would only wait
//! for the thread's lock.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::job::{BATCH_BYTES, Job, Work};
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
    /// No waiting job's deadline is before this.
    earliest: Option<Instant>,
    tasks: VecDeque<Job>,
    /// Tasks between two steps, in the order that they wake. They do not count as waiting.
    resting: VecDeque<Job>,
    /// At most one for each thread.
    writes: VecDeque<Job>,
    /// For each thread with a write in `writes` or in flight, the writes behind it.
    backlogs: HashMap<String, VecDeque<Job>>,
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

    fn enter(&mut self, job: &Job) {
        self.waiting += 1;
        self.bytes += job.work.bytes();
        self.earliest = Some(self.earliest.unwrap_or(job.deadline).min(job.deadline));
    }

    fn leave(&mut self, jobs: &[Job]) {
        self.waiting -= jobs.len();
        self.bytes -= jobs.iter().map(|job| job.work.bytes()).sum::<usize>();
    }

    pub(super) fn push(&mut self, mut job: Job) -> u64 {
        self.last_id += 1;
        job.id = self.last_id;
        self.enter(&job);
        match job.thread_id() {
            // Lower ids go first, so the id 0 also puts it ahead of the writes.
            None if matches!(&job.work, Work::Task(task) if task.urgent) => {
                self.tasks.push_front(Job { id: 0, ..job })
            }
            None => self.tasks.push_back(job),
            Some(thread_id) => match self.backlogs.get_mut(thread_id) {
                Some(backlog) => backlog.push_back(job),
                None => {
                    self.backlogs.insert(thread_id.to_owned(), VecDeque::new());
                    self.writes.push_back(job);
                }
            },
        }
        self.last_id
    }

    /// The task and the write that are first in their lines.
    pub(super) fn fronts(&self) -> (Option<&Job>, Option<&Job>) {
        (self.tasks.front(), self.writes.front())
    }

    /// How many writes wait for nothing but a connection.
    pub(super) fn ready_writes(&self) -> usize {
        self.writes.len()
    }

    /// Whether starting the job `first` would start the one that was pushed last.
    pub(super) fn newest_goes_with(&self, first: u64) -> bool {
        let is_one_batch = || {
            self.waiting == self.writes.len()
                && self.waiting <= BATCH_WRITES
                && self.writes.iter().map(|job| job.weight).sum::<usize>() <= BATCH_BYTES
                && self.writes.iter().all(|job| !job.alone)
        };
        first == self.last_id || is_one_batch()
    }

    /// Takes one of the [`fronts`](Self::fronts), and the jobs that can share its statement.
    pub(super) fn take(&mut self, first: u64) -> Vec<Job> {
        let jobs = match self.tasks.pop_front_if(|task| task.id == first) {
            Some(task) => vec![task],
            None => self.take_batch(),
        };
        self.leave(&jobs);
        jobs
    }

    /// The first write, and those behind it that fit in its statement. No write overtakes a task
    /// that arrived before it. Of one thread's writes only puts can share a statement.
    fn take_batch(&mut self) -> Vec<Job> {
        let before = self.tasks.front().map_or(u64::MAX, |task| task.id);
        let (mut count, mut bytes, mut exclusive) = (0, 0, false);
        let mut fits = |job: &mut Job| {
            let size = job.weight;
            let shares = !exclusive && !job.alone && job.id < before;
            let fits =
                count == 0 || (shares && count < BATCH_WRITES && bytes + size <= BATCH_BYTES);
            if fits {
                (count, bytes, exclusive) = (count + 1, bytes + size, job.alone);
            }
            fits
        };
        let mut batch = Vec::new();
        while let Some(job) = self.writes.pop_front_if(&mut fits) {
            let mut puts = job
                .thread_id()
                .filter(|_| job.is_shareable_put())
                .and_then(|id| self.backlogs.get_mut(id));
            batch.push(job);
            while let Some(put) = puts
                .as_mut()
                .and_then(|puts| puts.pop_front_if(|job| job.is_shareable_put() && fits(job)))
            {
                batch.push(put);
            }
        }
        batch
    }

    /// Takes back a job that has to run again.
    pub(super) fn requeue(&mut self, mut job: Job, now: Instant) {
        job.queued = now;
        match &mut job.work {
            Work::Task(task) => {
                // Each step has its own deadline, and goes to the back of the line.
                job.queued += task.pauses.as_mut().map_or(Duration::ZERO, |next| next());
                job.deadline = job.queued + self.timeout;
                let index = self.resting.partition_point(|it| it.queued <= job.queued);
                self.resting.insert(index, job);
                self.wake(now);
            }
            Work::Write(write) => {
                let thread_id = write.thread_id().to_owned();
                self.enter(&job);
                self.backlogs.entry(thread_id).or_default().push_front(job);
            }
        }
    }

    /// Puts the resting calls of one `operation` back in line.
    pub(super) fn end_rests(&mut self, operation: &str, now: Instant) {
        for mut job in std::mem::take(&mut self.resting) {
            if job.caller.operation == operation {
                (job.queued, job.deadline) = (now, now + self.timeout);
                self.push(job);
            } else {
                self.resting.push_back(job);
            }
        }
    }

    fn wake(&mut self, now: Instant) {
        while let Some(job) = self.resting.pop_front_if(|job| job.queued <= now) {
            self.push(job);
        }
    }

    /// Moves a thread's next write from its backlog to the line of writes, in order of arrival.
    pub(super) fn release(&mut self, thread_id: &str) {
        match self
            .backlogs
            .get_mut(thread_id)
            .and_then(VecDeque::pop_front)
        {
            Some(job) => {
                let index = self.writes.partition_point(|other| other.id < job.id);
                self.writes.insert(index, job);
            }
            None => drop(self.backlogs.remove(thread_id)),
        }
    }

    /// Takes the waiting jobs that are `unwanted` out of line.
    pub(super) fn remove(&mut self, unwanted: impl Fn(&Job) -> bool) -> Vec<Job> {
        let mut removed = Vec::new();
        let sift = |line: &mut VecDeque<Job>, removed: &mut Vec<Job>| {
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
        for thread_id in removed[others..].iter().filter_map(Job::thread_id) {
            self.release(thread_id);
        }
        self.leave(&removed);
        sift(&mut self.resting, &mut removed);
        removed
    }

    /// When [`tick`](Self::tick) is next due.
    pub(super) fn next_tick(&self) -> Option<Instant> {
        let waking = self.resting.front().map(|job| job.queued);
        self.earliest.into_iter().chain(waking).min()
    }

    /// Wakes the tasks that have rested. Once a deadline has passed, takes out every job that has
    /// too little time left to start.
    pub(super) fn tick(&mut self, now: Instant) -> Vec<Job> {
        self.wake(now);
        if self.earliest.is_none_or(|earliest| earliest > now) {
            return Vec::new();
        }
        let horizon = now + self.timeout / LEAST_SHARE;
        let expired = self.remove(|job| job.deadline <= horizon);
        let lines = self.backlogs.values().chain([&self.tasks, &self.writes]);
        self.earliest = lines.flatten().map(|job| job.deadline).min();
        expired
    }
}
