//! Opening a pool, with its first connections and the schema's preparation on them, and closing it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use super::background;
use super::dispatch::{Pool, closed};
use super::schedule::Scheduler;
use super::slot::{Slot, Upstream, name_timeout};
use crate::connect::Connector;
use crate::db::schema::Schema;
use crate::db::{Session, Shared, indexes, migrate, warm_up};
use crate::fork::PerProcess;
use crate::{Access, Error, ErrorKind, Options, Result};

/// The least time allowed for indexing a large database, which takes seconds for a million rows.
const INDEXING_TIME: Duration = Duration::from_secs(15 * 60);

/// Well within the backlog of a server's listening socket, past which logins stall.
const LOGINS_AT_ONCE: usize = 32;

impl Pool {
    pub(crate) fn open(conninfo: &str, options: Options) -> Result<Arc<Self>> {
        options.check()?;
        let (size, timeout) = (options.pool_size, options.timeout);
        let upstream = Upstream {
            shared: Arc::new(Shared::new(&options)),
            connector: Connector::new(conninfo, options.password.clone())?,
            options: Arc::new(options),
            stats: PerProcess::default(),
            doubts: PerProcess::default(),
        };
        let slots = background::with_client(|| slots(&upstream))??;
        let pool = Arc::new(Self {
            options: Arc::clone(&upstream.options),
            shared: Arc::clone(&upstream.shared),
            upstream,
            closed: AtomicBool::new(false),
            scheduler: PerProcess::new(move || Scheduler::new(size, timeout)),
        });
        let mut schedule = pool.scheduler.schedule.lock();
        schedule.queue.idle = slots;
        let started = pool.start_threads(&mut schedule.threads);
        drop(schedule);
        started.inspect_err(|_| pool.close()).map(|()| pool)
    }

    /// Fails every call that has not finished, and ends the connections and threads.
    pub(crate) fn close(&self) {
        let scheduler = &*self.scheduler;
        let mut schedule = scheduler.schedule.lock();
        self.closed.store(true, SeqCst);
        let waiting = schedule.queue.close(&closed());
        let threads = std::mem::take(&mut schedule.threads);
        drop(schedule);
        scheduler.work.notify_all();
        scheduler.timer.notify_all();
        scheduler.drained.notify_all();
        scheduler.listener.leash.abort(&closed());
        for ticket in waiting {
            self.answer(&ticket.caller, Err(closed()));
        }
        threads
            .into_iter()
            .for_each(background::join_unless_current);

        let mut schedule = scheduler.schedule.lock();
        while schedule.queue.running() > 0 {
            schedule = scheduler.drained.wait(schedule, None);
        }
        let slots = std::mem::take(&mut schedule.queue.idle);
        drop(schedule);
        if !slots.is_empty() {
            let _ = background::with_client(|| drop(slots));
        }
    }
}

/// Opens the first connection and prepares the schema, so that a wrong password fails at once and
/// once. Then opens the others, all at the same time.
fn slots(upstream: &Upstream) -> Result<Vec<Slot>> {
    let mut first = open(upstream)?;
    let schema = prepare(upstream, &mut first)?;
    let mut slots = thread::scope(|scope| {
        let warming = background::thread().spawn_scoped(scope, || warm_up(upstream, &mut first));
        let slots = open_many(upstream, upstream.options.pool_size - 1);
        background::join(warming).and(slots)
    })?;
    if upstream.options.access == Access::ReadWrite
        && schema.may_alter
        && !schema.missing_indexes.is_empty()
    {
        // The store is right without the indexes, and `status` names those that are missing.
        let _ = match slots.first_mut() {
            Some(guard) => index(upstream, &mut first, guard),
            None => open(upstream).and_then(|mut guard| index(upstream, &mut first, &mut guard)),
        };
    }
    // The last is used first, and this one's backend has read the catalogs.
    slots.push(first);
    Ok(slots)
}

fn open_many(upstream: &Upstream, count: usize) -> Result<Vec<Slot>> {
    let mut slots = Vec::with_capacity(count);
    while slots.len() < count {
        thread::scope(|scope| {
            let start = |_| background::thread().spawn_scoped(scope, || open(upstream));
            let wave = (slots.len()..count).take(LOGINS_AT_ONCE);
            for opening in wave.map(start).collect::<Vec<_>>() {
                slots.push(background::join(opening)??);
            }
            Ok::<_, Error>(())
        })?;
    }
    Ok(slots)
}

/// Runs `body` on a slot's connection, which is made if there is none, for at most `time`.
fn within<T>(
    upstream: &Upstream,
    slot: &mut Slot,
    time: Duration,
    body: impl FnOnce(&mut Session, Instant) -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + time;
    slot.leash.arm(Some(deadline));
    let result = slot.session(upstream).and_then(|it| body(it, deadline));
    let result = result.map_err(|error| name_timeout(error, upstream, deadline));
    result.inspect_err(|error| slot.discard(error, upstream))
}

fn open(upstream: &Upstream) -> Result<Slot> {
    let mut slot = Slot::default();
    within(upstream, &mut slot, upstream.options.timeout, |_, _| Ok(())).map(|()| slot)
}

fn prepare(upstream: &Upstream, slot: &mut Slot) -> Result<Schema> {
    let body = |session: &mut Session, deadline| match session.access {
        Access::ReadWrite => migrate::upgrade(session, deadline),
        Access::ReadOnly => Schema::inspect(session),
    };
    within(upstream, slot, upstream.options.timeout, body)
}

/// Never fails the opening. The server's refusal leaves the connection usable. Any other error has
/// it replaced, also one in which a Citus coordinator reports that it has lost a worker.
fn warm_up(upstream: &Upstream, slot: &mut Slot) {
    let body = |session: &mut Session, _| match warm_up::run(session) {
        Err(error) if error.kind() == ErrorKind::Database => Ok(()),
        result => result,
    };
    let _ = within(upstream, slot, upstream.options.timeout, body);
}

fn index(upstream: &Upstream, slot: &mut Slot, guard: &mut Slot) -> Result<()> {
    let time = upstream.options.timeout.max(INDEXING_TIME);
    within(upstream, guard, time, |guard, _| {
        within(upstream, slot, time, |it, _| indexes::build(it, guard))
    })
}
