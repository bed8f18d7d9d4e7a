//! The queue's order, batches and deadlines, with no server and a clock of the test's own.

use std::collections::HashMap;
use std::ops::ControlFlow;

use super::*;
use crate::Options;
use crate::db::Shared;
use crate::db::batch::{Change, Write};
use crate::db::pending::Step;
use crate::pool::Intent;
use crate::pool::caller::Usage;
use crate::pool::ticket::{Task, Work};
use crate::sync::Mutex;

const TIMEOUT: Duration = Duration::from_secs(10);

/// A write to a thread, or a task if `thread_id` is empty.
fn push(queue: &mut Queue, thread_id: &str, now: Instant) -> u64 {
    let work = match thread_id {
        "" => Work::Task(Task {
            intent: Intent::Reads,
            step: Box::new(|_| Ok(ControlFlow::Break(()))),
            urgent: false,
            pauses: None,
        }),
        _ => Work::Write(Write::new(
            Change::Clear(Step::new(thread_id, "parent").unwrap()),
            &Shared::new(&Options::default()),
        )),
    };
    let caller = Arc::new(Caller {
        operation: "test",
        thread_id: None,
        deliver: Mutex::new(Some(Box::new(drop))),
        usage: Mutex::new(Usage::new(0)),
    });
    queue
        .lines
        .push(Ticket::new(caller, work, now, now + TIMEOUT))
}

fn ids(tickets: &[Ticket]) -> Vec<u64> {
    tickets.iter().map(|ticket| ticket.id).collect()
}

fn succeed(queue: &mut Queue, (slot, tickets): (Slot, Vec<Ticket>), now: Instant) -> Vec<u64> {
    let done = |ticket| (ticket, Outcome::Finished(Ok(())));
    let answers = queue.finish(slot, tickets.into_iter().map(done).collect(), now);
    answers.iter().map(|(ticket, _)| ticket.id).collect()
}

/// The batches in which everything that waits is run, one after another.
fn drain(queue: &mut Queue, mut now: Instant) -> Vec<Vec<u64>> {
    let next = || {
        if let Next::At(time) = queue.next(now) {
            now = time;
        }
        let taken = (queue.next(now) != Next::Nothing).then(|| queue.take(now))?;
        Some(succeed(queue, taken, now))
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn writes_share_a_statement_unless_a_task_or_their_own_thread_comes_between() {
    let (mut queue, now) = (Queue::new(1, TIMEOUT), Instant::now());
    for thread_id in ["a", "b", "a", "", "c", "d"] {
        push(&mut queue, thread_id, now);
    }
    assert_eq!(drain(&mut queue, now), [&[1, 2][..], &[3], &[4], &[5, 6]]);
}

#[test]
fn a_blocking_caller_runs_only_a_batch_that_has_its_own_write() {
    let (mut queue, now) = (Queue::new(1, TIMEOUT), Instant::now());
    for (thread_id, runs) in [("a", true), ("b", true), ("a", false), ("c", false)] {
        push(&mut queue, thread_id, now);
        assert_eq!(queue.starts_newest(now), runs, "{thread_id}");
    }
}

#[test]
fn tickets_expire_in_every_line_and_free_the_writes_behind_them() {
    let (mut queue, start) = (Queue::new(1, TIMEOUT), Instant::now());
    push(&mut queue, "running", start);
    let running = queue.take(start);
    let early = ["running", "a", ""].map(|thread_id| push(&mut queue, thread_id, start));
    let later = start + TIMEOUT / 2;
    let late = push(&mut queue, "a", later);

    assert_eq!(queue.lines.next_tick(), Some(start + TIMEOUT));
    assert!(queue.lines.tick(later).is_empty());
    let mut expired = ids(&queue.lines.tick(start + TIMEOUT));
    expired.sort_unstable();
    assert_eq!(expired, early);
    assert_eq!(queue.lines.next_tick(), Some(later + TIMEOUT));
    succeed(&mut queue, running, start + TIMEOUT);
    assert_eq!(drain(&mut queue, start + TIMEOUT), [[late]]);
}

#[test]
fn under_random_use_each_ticket_ends_once_and_a_thread_has_one_statement_at_a_time_in_order() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut queue, mut now) = (Queue::new(3, TIMEOUT), Instant::now());
        let (mut running, mut ended) = (Vec::<(Slot, Vec<Ticket>)>::new(), Vec::new());
        let (mut last_taken, mut last_id) = (HashMap::new(), 0u64);
        for _ in 0..1000 {
            now += TIMEOUT / random.u32(20..400);
            match random.u8(..10) {
                0..4 => last_id = push(&mut queue, ["", "a", "b", "c"][random.usize(..4)], now),
                4..7 if matches!(queue.next(now), Next::Ticket(_)) => {
                    let (slot, tickets) = queue.take(now);
                    for ticket in tickets.iter().filter(|ticket| ticket.thread_id().is_some()) {
                        let mut others = running.iter().flat_map(|(_, tickets)| tickets);
                        assert!(others.all(|other| other.thread_id() != ticket.thread_id()));
                        let last =
                            last_taken.insert(ticket.thread_id().unwrap().to_owned(), ticket.id);
                        assert!(last <= Some(ticket.id), "seed {seed}");
                    }
                    running.push((slot, tickets));
                }
                7..9 if !running.is_empty() => {
                    let (slot, tickets) = running.swap_remove(random.usize(..running.len()));
                    if tickets[0].thread_id().is_some() && random.bool() {
                        let again = tickets.into_iter().map(|ticket| (ticket, Outcome::Again));
                        assert!(queue.finish(slot, again.collect(), now).is_empty());
                    } else {
                        ended.extend(succeed(&mut queue, (slot, tickets), now));
                    }
                }
                _ => {
                    let unlucky = last_id.saturating_sub(random.u64(..5));
                    ended.extend(ids(&queue.lines.remove(|ticket| ticket.id == unlucky)));
                    ended.extend(ids(&queue.lines.tick(now)));
                    assert!(
                        queue
                            .lines
                            .remove(|ticket| ticket.deadline <= now)
                            .is_empty()
                    );
                }
            }
        }
        for taken in running {
            ended.extend(succeed(&mut queue, taken, now));
        }
        ended.extend(ids(&queue.close(&Error::invalid("closed"))));
        ended.sort_unstable();
        assert!(ended.into_iter().eq(1..=last_id), "seed {seed}");
        assert_eq!(queue.lines.waiting(), 0);
        for thread_id in ["a", "b", "c"] {
            push(&mut queue, thread_id, now);
        }
        assert_eq!(queue.lines.ready_writes(), 3, "no thread is still taken");
    }
}
