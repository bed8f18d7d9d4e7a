//! What runs while a connection is taken from the pool: a step of a task, or a batch of writes.

use std::ops::ControlFlow;
use std::time::Instant;

use super::slot::{Slot, Upstream};
use super::ticket::{Intent, Outcome, Ticket, Work, in_doubt};
use crate::db::batch::{self, Applied};
use crate::db::receipts;
use crate::{Error, ErrorKind, lineage};

pub(super) fn tickets(
    upstream: &Upstream,
    slot: &mut Slot,
    mut tickets: Vec<Ticket>,
    now: Instant,
) -> Vec<(Ticket, Outcome)> {
    let waited: u128 = tickets.iter().map(|it| (now - it.queued).as_micros()).sum();
    upstream.count(|stats| stats.wait_micros += waited as u64);
    (tickets.iter()).for_each(|it| it.caller.usage.lock().connected = Some(now));

    let outcomes = if tickets.iter().all(|ticket| ticket.caller.is_answered()) {
        tickets.iter().map(|_| Outcome::Finished(Ok(()))).collect()
    } else if tickets[0].thread_id().is_some() {
        writes(upstream, slot, &mut tickets)
    } else {
        vec![step(upstream, slot, &mut tickets[0])]
    };
    (tickets.iter()).for_each(|it| it.caller.usage.lock().give_up_connection());
    tickets.into_iter().zip(outcomes).collect()
}

fn step(upstream: &Upstream, slot: &mut Slot, ticket: &mut Ticket) -> Outcome {
    let Work::Task(task) = &mut ticket.work else {
        unreachable!("a ticket without a thread is a task");
    };
    let result = slot.run(upstream, task.intent, ticket.deadline, |session| {
        if task.intent == Intent::Reads {
            // An unanswered write may still be on its way. Closing its receipt first means that it
            // cannot arrive after this read has found it absent.
            let root = || ticket.caller.thread_id.as_deref().map(lineage::root);
            receipts::settle(session, |it| root().is_none_or(|root| it.has(&root)))?;
        }
        let before = session.total_bytes;
        let flow = (task.step)(session);
        ticket.caller.usage.lock().bytes += session.total_bytes - before;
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
            ticket.fail(in_doubt(error))
        }
        Err(error) => ticket.fail(error),
    }
}

fn writes(upstream: &Upstream, slot: &mut Slot, tickets: &mut [Ticket]) -> Vec<Outcome> {
    let result = slot.run(upstream, Intent::Writes, tickets[0].deadline, |session| {
        // Chosen anew for each attempt, because a cancelled write is never retried.
        let (mut indexes, mut writes) = (Vec::new(), Vec::new());
        for (index, ticket) in tickets.iter_mut().enumerate() {
            if let (Work::Write(write), false) = (&mut ticket.work, ticket.caller.is_answered()) {
                indexes.push(index);
                writes.push(write);
            }
        }
        Ok(indexes.into_iter().zip(batch::apply(session, &mut writes)?))
    });
    match result {
        Ok(applied) => settle(upstream, tickets, applied),
        // Any of them may be the cause, so each tries again by itself.
        Err(error) if tickets.len() > 1 && error.kind() == ErrorKind::Database => {
            upstream.count(|stats| stats.retries += tickets.len() as u64);
            let split = |ticket: &mut Ticket| {
                ticket.alone = true;
                Outcome::Again
            };
            tickets.iter_mut().map(split).collect()
        }
        // The statement ran under the first ticket's deadline. The others came later and have
        // time left.
        Err(error) if error.kind() == ErrorKind::Timeout => {
            let others = tickets[1..].iter().map(|_| Outcome::Again);
            std::iter::once(tickets[0].fail(error))
                .chain(others)
                .collect()
        }
        Err(error) => tickets.iter().map(|it| it.fail(error.clone())).collect(),
    }
}

/// Notes what a committed statement did.
fn settle(
    upstream: &Upstream,
    tickets: &[Ticket],
    applied: impl Iterator<Item = (usize, Applied)>,
) -> Vec<Outcome> {
    let mut outcomes: Vec<_> = tickets.iter().map(|_| Outcome::Finished(Ok(()))).collect();
    let (mut done, mut again, mut bytes, mut sent) = (0, 0, 0, 0);
    for (index, applied) in applied {
        match (applied, &tickets[index].work) {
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
    upstream.count(|stats| {
        stats.batches += u64::from(done > 0);
        stats.batched_writes += done;
        stats.largest_batch = stats.largest_batch.max(done);
        stats.retries += again;
        stats.bytes_sent += sent;
        stats.bytes_saved += bytes - sent;
    });
    outcomes
}
