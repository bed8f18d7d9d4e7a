//! Who goes next, and with whom. No I/O happens here.
//!
//! Calls start in order of arrival, with two exceptions. A write waits for the one before it on
//! its thread, whose lock it would wait for anyway. And a write waits briefly while [`Pace`]
//! holds it back, so that those which gather meanwhile share one statement and one commit.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::caller::Caller;
use super::job::{BATCH_BYTES, Job, Outcome, Work};
use super::pace::Pace;
use super::slot::Slot;
use crate::connect::Leash;
use crate::{Error, ErrorKind, Result};

/// A call with less than one part in this many of its time left is not started.
pub(super) const LEAST_SHARE: u32 = 10;

/// Past this, a larger batch saves little and its first caller waits longer.
const BATCH_WRITES: usize = 64;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Next {
    Job(u64),
    /// A write is held back until then, unless a statement ends sooner.
    At(Instant),
    Nothing,
}

struct Running {
    leash: Arc<Leash>,
    callers: Vec<Arc<Caller>>,
    /// When it started, if it is a statement that others could have shared.
    lane: Option<Instant>,
}

pub(super) struct Queue {
    /// The last is the most recently used, whose backend is warmest.
    pub(super) idle: Vec<Slot>,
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
    running: Vec<Running>,
    pace: Pace,
    last_id: u64,
    waiting: usize,
    bytes: usize,
}

pub(super) fn waited_too_long(timeout: Duration) -> Error {
    let message = format!("no connection came free in time to answer within {timeout:?}");
    Error::new(ErrorKind::Timeout, message)
}

impl Queue {
    /// A queue with `size` slots that are not connected yet.
    pub(super) fn new(size: usize, timeout: Duration) -> Self {
        Self {
            idle: std::iter::repeat_with(Slot::default).take(size).collect(),
            timeout,
            earliest: None,
            tasks: VecDeque::new(),
            resting: VecDeque::new(),
            writes: VecDeque::new(),
            backlogs: HashMap::new(),
            running: Vec::new(),
            pace: Pace::new(size),
            last_id: 0,
            waiting: 0,
            bytes: 0,
        }
    }

    pub(super) fn running(&self) -> usize {
        self.running.len()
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

    pub(super) fn next(&self, now: Instant) -> Next {
        if self.idle.is_empty() {
            return Next::Nothing;
        }
        let task = self.tasks.front().map(|job| job.id);
        let Some(write) = self.writes.front() else {
            return task.map_or(Next::Nothing, Next::Job);
        };
        match (task, self.held_until(now).filter(|_| !write.alone)) {
            (Some(task), None) => Next::Job(task.min(write.id)),
            (Some(task), Some(_)) => Next::Job(task),
            (None, None) => Next::Job(write.id),
            (None, Some(time)) => Next::At(time),
        }
    }

    fn held_until(&self, now: Instant) -> Option<Instant> {
        let in_flight = self.running.iter().filter_map(|running| running.lane);
        let waiting = self.writes.len();
        let is_full = waiting >= BATCH_WRITES;
        self.pace
            .held_until(now, in_flight, waiting)
            .filter(|_| !is_full)
    }

    /// Whether `take` would now start the job that was pushed last, alone or with others.
    pub(super) fn starts_newest(&self, now: Instant) -> bool {
        let Next::Job(first) = self.next(now) else {
            return false;
        };
        let is_one_batch = || {
            self.waiting == self.writes.len()
                && self.waiting <= BATCH_WRITES
                && self.bytes <= BATCH_BYTES
                && self.writes.iter().all(|job| !job.alone)
        };
        first == self.last_id || is_one_batch()
    }

    /// Takes the job that `next` names, those that can share its statement, and a slot.
    pub(super) fn take(&mut self, now: Instant) -> (Slot, Vec<Job>) {
        let next = self.next(now);
        let jobs = match self.tasks.pop_front_if(|task| next == Next::Job(task.id)) {
            Some(task) => vec![task],
            None => self.take_batch(),
        };
        self.leave(&jobs);
        let slot = self.idle.pop().expect("`next` saw a free slot");
        // Under the queue's lock, so that it cannot undo an abort.
        slot.leash.arm(Some(jobs[0].deadline));
        self.running.push(Running {
            leash: Arc::clone(&slot.leash),
            callers: jobs.iter().map(|job| Arc::clone(&job.caller)).collect(),
            lane: (jobs[0].thread_id().is_some() && !jobs[0].alone).then_some(now),
        });
        (slot, jobs)
    }

    fn take_batch(&mut self) -> Vec<Job> {
        let before = self.tasks.front().map_or(u64::MAX, |task| task.id);
        let (mut count, mut bytes, mut exclusive) = (0, 0, false);
        let mut fits = |job: &mut Job| {
            let size = job.work.bytes();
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

    /// Takes back a slot and the jobs that need another turn, and returns the others.
    pub(super) fn finish(
        &mut self,
        slot: Slot,
        outcomes: Vec<(Job, Outcome)>,
        now: Instant,
    ) -> Vec<(Job, Result<()>)> {
        let index = self
            .running
            .iter()
            .position(|running| Arc::ptr_eq(&running.leash, &slot.leash));
        let ended = self.running.swap_remove(index.expect("the slot was taken"));
        if let Some(start) = ended.lane {
            let latencies = outcomes.iter().map(|(job, _)| now - job.queued);
            let in_flight = self.running.iter().filter(|it| it.lane.is_some()).count();
            self.pace
                .note(start..now, latencies, in_flight, self.writes.len());
        }
        // Closing aborts every running statement, so nothing is queued again after it.
        let aborted = slot.leash.abort_reason();
        self.idle.push(slot);

        let mut threads: Vec<_> = outcomes
            .iter()
            .filter_map(|(job, _)| job.thread_id().map(str::to_owned))
            .collect();
        threads.dedup();
        let mut answers = Vec::with_capacity(outcomes.len());
        for (job, outcome) in outcomes.into_iter().rev() {
            match (outcome, &aborted) {
                (Outcome::Finished(Ok(())), _) => answers.push((job, Ok(()))),
                (_, Some(reason)) => answers.push((job, Err(reason.clone()))),
                (Outcome::Finished(result), None) => answers.push((job, result)),
                (Outcome::Again, None) => self.requeue(job, now),
            }
        }
        threads
            .into_iter()
            .for_each(|thread_id| self.release(&thread_id));
        answers.reverse();
        answers
    }

    fn requeue(&mut self, mut job: Job, now: Instant) {
        job.queued = now;
        match &job.work {
            Work::Task(..) => {
                // Each step has its own deadline and its own place in line.
                job.queued += job.pauses.as_mut().map_or(Duration::ZERO, |next| next());
                (job.deadline, job.in_doubt) = (job.queued + self.timeout, false);
                let place = self.resting.partition_point(|it| it.queued <= job.queued);
                self.resting.insert(place, job);
                self.wake(now);
            }
            Work::Write(write) => {
                self.enter(&job);
                self.backlogs
                    .entry(write.thread_id().to_owned())
                    .or_default()
                    .push_front(job);
            }
        }
    }

    fn wake(&mut self, now: Instant) {
        while let Some(job) = self.resting.pop_front_if(|job| job.queued <= now) {
            self.push(job);
        }
    }

    /// Lets a thread's next write take the place that its arrival earned.
    fn release(&mut self, thread_id: &str) {
        match self
            .backlogs
            .get_mut(thread_id)
            .and_then(VecDeque::pop_front)
        {
            Some(job) => {
                let place = self.writes.partition_point(|other| other.id < job.id);
                self.writes.insert(place, job);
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

    /// Stops every statement, and returns the jobs that were waiting.
    pub(super) fn close(&mut self, reason: &Error) -> Vec<Job> {
        for running in &self.running {
            running.leash.abort(reason);
        }
        self.remove(|_| true)
    }
}

#[cfg(test)]
#[path = "../../rust-tests/units/queue.rs"]
mod tests;
