//! What runs while a connection is taken from the pool: a step of a task, or a batch of writes.

use std::ops::ControlFlow;
use std::time::Instant;

use super::Pool;
use super::job::{Intent, Job, Outcome, Work, in_doubt};
use super::slot::Slot;
use crate::db::batch::{self, Applied};
use crate::db::receipts;
use crate::{Error, ErrorKind, lineage};

pub(super) fn jobs(
    pool: &Pool,
    slot: &mut Slot,
    mut jobs: Vec<Job>,
    now: Instant,
) -> Vec<(Job, Outcome)> {
    let waited: u128 = jobs.iter().map(|job| (now - job.queued).as_micros()).sum();
    pool.count(|stats| stats.wait_micros += waited as u64);
    (jobs.iter()).for_each(|job| job.caller.usage.lock().connected = Some(now));

    let outcomes = if jobs.iter().all(|job| job.caller.is_answered()) {
        jobs.iter().map(|_| Outcome::Finished(Ok(()))).collect()
    } else if jobs[0].thread_id().is_some() {
        writes(pool, slot, &mut jobs)
    } else {
        vec![step(pool, slot, &mut jobs[0])]
    };
    (jobs.iter()).for_each(|job| job.caller.usage.lock().give_up_connection());
    jobs.into_iter().zip(outcomes).collect()
}

fn step(pool: &Pool, slot: &mut Slot, job: &mut Job) -> Outcome {
    let Work::Task(task) = &mut job.work else {
        unreachable!("a job without a thread is a task");
    };
    let result = slot.run(pool, task.intent, job.deadline, |session| {
        if task.intent == Intent::Reads {
            // An unanswered write may still be on its way. Closing its receipt first means that it
            // cannot arrive after this read has found it absent.
            let root = || job.caller.thread_id.as_deref().map(lineage::root);
            receipts::settle(session, |it| root().is_none_or(|root| it.has(&root)))?;
        }
        let before = session.total_bytes;
        let flow = (task.step)(session);
        job.caller.usage.lock().bytes += session.total_bytes - before;
        flow
    });
    // A step refuses in these ways only after it has learned what became of its earlier attempts.
    let is_definite = |error: &Error| {
        use ErrorKind::{Conflict, Corrupt, InvalidInput, Key};
        matches!(error.kind(), Conflict | Corrupt | InvalidInput | Key)
    };
    match result {
        Ok(ControlFlow::Break(())) => Outcome::Finished(Ok(())),
        Ok(ControlFlow::Continue(())) => Outcome::Again,
        Err(error) if slot.unanswered && task.intent == Intent::Writes && !is_definite(&error) => {
            job.fail(in_doubt(error))
        }
        Err(error) => job.fail(error),
    }
}

fn writes(pool: &Pool, slot: &mut Slot, jobs: &mut [Job]) -> Vec<Outcome> {
    let result = slot.run(pool, Intent::Writes, jobs[0].deadline, |session| {
        // Chosen anew for each attempt, because a cancelled write is never retried.
        let (mut indexes, mut writes) = (Vec::new(), Vec::new());
        for (index, job) in jobs.iter_mut().enumerate() {
            if let (Work::Write(write), false) = (&mut job.work, job.caller.is_answered()) {
                indexes.push(index);
                writes.push(write);
            }
        }
        Ok(indexes.into_iter().zip(batch::apply(session, &mut writes)?))
    });
    match result {
        Ok(applied) => settle(pool, jobs, applied),
        // Any of them may be the cause, so each tries again by itself.
        Err(error) if jobs.len() > 1 && error.kind() == ErrorKind::Database => {
            pool.count(|stats| stats.retries += jobs.len() as u64);
            let split = |job: &mut Job| {
                job.alone = true;
                Outcome::Again
            };
            jobs.iter_mut().map(split).collect()
        }
        // The statement ran under the first job's deadline. The others came later and have time
        // left.
        Err(error) if error.kind() == ErrorKind::Timeout => {
            let others = jobs[1..].iter().map(|_| Outcome::Again);
            std::iter::once(jobs[0].fail(error)).chain(others).collect()
        }
        Err(error) => jobs.iter().map(|job| job.fail(error.clone())).collect(),
    }
}

/// Notes what a committed statement did.
fn settle(
    pool: &Pool,
    jobs: &[Job],
    applied: impl Iterator<Item = (usize, Applied)>,
) -> Vec<Outcome> {
    let mut outcomes: Vec<_> = jobs.iter().map(|_| Outcome::Finished(Ok(()))).collect();
    let (mut done, mut again, mut bytes, mut sent) = (0, 0, 0, 0);
    for (index, applied) in applied {
        match (applied, &jobs[index].work) {
            (Applied::Resend, _) => (outcomes[index], again) = (Outcome::Again, again + 1),
            (Applied::Refused(error), _) => outcomes[index] = Outcome::Finished(Err(error)),
            (Applied::Done, Work::Write(write)) => {
                done += 1;
                bytes += write.bytes() as u64;
                sent += write.bytes_sent() as u64;
            }
            (Applied::Done, Work::Task(_)) => unreachable!("a batch has only writes"),
        }
    }
    pool.count(|stats| {
        stats.batches += u64::from(done > 0);
        stats.batched_writes += done;
        stats.largest_batch = stats.largest_batch.max(done);
        stats.retries += again;
        stats.bytes_sent += sent;
        stats.bytes_saved += bytes - sent;
    });
    outcomes
}
