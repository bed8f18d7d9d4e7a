//! Opening a pool: its first connections, and the schema's preparation on them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::{Duration, Instant};

use super::slot::{Slot, name_timeout};
use super::{Local, Pool, background};
use crate::connect::Connector;
use crate::db::schema::Schema;
use crate::db::{Shared, indexes, migrate, warm_up};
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
        let pool = Arc::new(Self {
            shared: Arc::new(Shared::new(&options)),
            connector: Connector::new(conninfo)?.with_password(options.password.clone()),
            closed: AtomicBool::new(false),
            local: PerProcess::new(move || Local::new(size, timeout)),
            options,
        });
        let slots = background::with_client(|| slots(&pool))??;
        let mut state = pool.local.state.lock();
        state.queue.idle = slots;
        let started = pool.start_threads(&mut state.threads);
        drop(state);
        started.inspect_err(|_| pool.close()).map(|()| pool)
    }
}

/// Opens the first connection and prepares the schema, so that a wrong password fails at once and
/// once. Then opens the others, all at the same time.
fn slots(pool: &Pool) -> Result<Vec<Slot>> {
    let mut first = open(pool)?;
    let schema = prepare(pool, &mut first)?;
    let mut slots = thread::scope(|scope| {
        let warming = background::thread().spawn_scoped(scope, || warm_up(pool, &mut first));
        let slots = open_many(pool, pool.options.pool_size - 1);
        background::join(warming).and(slots)
    })?;
    if pool.options.access == Access::ReadWrite
        && schema.may_alter
        && !schema.missing_indexes.is_empty()
    {
        // The store is right without the indexes, and `status` names those that are missing.
        let _ = match slots.first_mut() {
            Some(guard) => index(pool, &mut first, guard),
            None => open(pool).and_then(|mut guard| index(pool, &mut first, &mut guard)),
        };
    }
    // The last is used first, and this one's backend has read the catalogs.
    slots.push(first);
    Ok(slots)
}

fn open_many(pool: &Pool, count: usize) -> Result<Vec<Slot>> {
    let mut slots = Vec::with_capacity(count);
    while slots.len() < count {
        thread::scope(|scope| {
            let start = |_| background::thread().spawn_scoped(scope, || open(pool));
            let wave = (slots.len()..count).take(LOGINS_AT_ONCE);
            for opening in wave.map(start).collect::<Vec<_>>() {
                slots.push(background::join(opening)??);
            }
            Ok::<_, Error>(())
        })?;
    }
    Ok(slots)
}

/// Runs `body` on a slot, for at most `time`.
fn within<T>(
    pool: &Pool,
    slot: &mut Slot,
    time: Duration,
    body: impl FnOnce(&mut Slot, Instant) -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + time;
    slot.leash.arm(Some(deadline));
    let result = body(slot, deadline).map_err(|error| name_timeout(error, pool, deadline));
    result.inspect_err(|error| slot.discard(error, pool))
}

fn open(pool: &Pool) -> Result<Slot> {
    let mut slot = Slot::default();
    within(pool, &mut slot, pool.options.timeout, |slot, _| {
        slot.session(pool).map(drop)
    })?;
    Ok(slot)
}

fn prepare(pool: &Pool, slot: &mut Slot) -> Result<Schema> {
    let body = |slot: &mut Slot, deadline| match pool.options.access {
        Access::ReadWrite => migrate::upgrade(slot.session(pool)?, deadline),
        Access::ReadOnly => Schema::inspect(slot.session(pool)?),
    };
    within(pool, slot, pool.options.timeout, body)
}

/// Never fails the opening. The server's refusal leaves the connection usable. Any other error has
/// it replaced, also one in which a Citus coordinator reports that it has lost a worker.
fn warm_up(pool: &Pool, slot: &mut Slot) {
    let body = |slot: &mut Slot, _| match warm_up::run(slot.session(pool)?) {
        Err(error) if error.kind() == ErrorKind::Database => Ok(()),
        result => result,
    };
    let _ = within(pool, slot, pool.options.timeout, body);
}

fn index(pool: &Pool, slot: &mut Slot, guard: &mut Slot) -> Result<()> {
    let time = pool.options.timeout.max(INDEXING_TIME);
    within(pool, guard, time, |guard, _| {
        within(pool, slot, time, |slot, _| {
            let session = slot.session(pool)?;
            indexes::build(session, guard.session(pool)?)?;
            match session.direct_pid {
                Some(_) => session.script("RESET ALL"),
                None => Ok(()),
            }
        })
    })
}
