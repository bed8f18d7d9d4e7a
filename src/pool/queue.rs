//! Who goes next, and with whom. No I/O happens here.
//!
//! Calls start in order of arrival, with two exceptions. A write waits for the one before it on
//! its thread, whose lock it would wait for anyway. And a write waits briefly while enough others
//! are in flight, so that those which gather meanwhile share one statement and one commit.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::job::{BATCH_BYTES, Caller, Job, Outcome, Work};
use super::pace::{PATIENCE, Pace};
use super::slot::{Slot, Wire};
use crate::{Error, Result};

/// Past this, a larger batch saves little and its first caller waits longer.
const BATCH_WRITES: usize = 64;

#[derive(PartialEq, Eq)]
pub(super) enum Next {
    Job(u64),
    /// A write is held back until then, unless a statement ends sooner.
    At(Instant),
    Nothing,
}

struct Running {
    wire: Arc<Wire>,
    callers: Vec<Arc<Caller>>,
    /// When it started, if it is a statement that others could have shared.
    lane: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Queue {
    /// The last is the most recently used, whose backend is warmest.
    pub(super) idle: Vec<Slot>,
    pub(super) closed: bool,
    /// A worker is waiting for the time in `Next::At`.
    pub(super) timer_set: bool,
    tasks: VecDeque<Job>,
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

impl Queue {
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

    pub(super) fn push(&mut self, mut job: Job) -> u64 {
        self.last_id += 1;
        job.id = self.last_id;
        self.waiting += 1;
        self.bytes += job.work.bytes();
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
        let in_flight = self.running.iter().filter_map(|running| {
            let end = running.lane? + PATIENCE;
            (end > now).then_some((end, running.callers.len()))
        });
        let carried = in_flight.clone().map(|(_, writes)| writes).sum();
        let lanes = self.pace.lanes(carried, self.writes.len());
        let ends = in_flight.map(|(end, _)| end);
        ends.clone().min().filter(|_| ends.count() >= lanes)
    }

    /// Takes the job that `next` names, those that can share its statement, and a slot.
    pub(super) fn take(&mut self, now: Instant, timeout: Duration) -> (Slot, Vec<Job>) {
        let next = self.next(now);
        let jobs = match self.tasks.pop_front_if(|task| next == Next::Job(task.id)) {
            Some(task) => vec![task],
            None => self.take_batch(),
        };
        self.waiting -= jobs.len();
        self.bytes -= jobs.iter().map(|job| job.work.bytes()).sum::<usize>();
        let slot = self.idle.pop().expect("`next` saw a free slot");
        // Under the queue's lock, so that it cannot undo an abort.
        slot.wire.arm(jobs[0].arrived + timeout);
        self.running.push(Running {
            wire: Arc::clone(&slot.wire),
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
    ) -> Vec<(Job, Result<()>)> {
        let now = Instant::now();
        let index = self
            .running
            .iter()
            .position(|running| Arc::ptr_eq(&running.wire, &slot.wire));
        let ended = self.running.swap_remove(index.expect("the slot was taken"));
        if let Some(start) = ended.lane {
            self.pace.note(now - start, ended.callers.len());
        }
        // Closing aborts every running statement, so nothing is queued again after it.
        let aborted = slot.wire.abort_reason();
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
                (job.arrived, job.in_doubt) = (now, false);
                self.push(job);
            }
            Work::Write(write) => {
                self.waiting += 1;
                self.bytes += write.bytes();
                self.backlogs
                    .entry(write.thread_id().to_owned())
                    .or_default()
                    .push_front(job);
            }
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

    /// Takes a caller's job out of line, if it is waiting.
    pub(super) fn withdraw(&mut self, caller: &Arc<Caller>) -> Option<Job> {
        let take = |jobs: &mut VecDeque<Job>| {
            jobs.remove(
                jobs.iter()
                    .position(|job| Arc::ptr_eq(&job.caller, caller))?,
            )
        };
        let job = match take(&mut self.writes) {
            Some(job) => {
                self.release(job.thread_id()?);
                job
            }
            None => take(&mut self.tasks).or_else(|| self.backlogs.values_mut().find_map(take))?,
        };
        self.waiting -= 1;
        self.bytes -= job.work.bytes();
        Some(job)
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
            .is_some_and(|running| running.wire.abort(reason))
    }

    /// Stops every statement, and returns the jobs that were waiting.
    pub(super) fn close(&mut self, reason: &Error) -> Vec<Job> {
        self.closed = true;
        (self.waiting, self.bytes) = (0, 0);
        for running in &self.running {
            running.wire.abort(reason);
        }
        let backlogs = self.backlogs.drain().flat_map(|(_, backlog)| backlog);
        self.tasks
            .drain(..)
            .chain(self.writes.drain(..))
            .chain(backlogs)
            .collect()
    }
}
