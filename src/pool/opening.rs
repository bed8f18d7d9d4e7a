//! The pool's first connections, and the schema's preparation on them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Pool;
use super::slot::{Slot, name_timeout};
use crate::db::migrate;
use crate::db::schema::Schema;
use crate::{Access, ErrorKind, Result};

/// The least time allowed for indexing a large database, which takes seconds for a million rows.
const INDEXING_TIME: Duration = Duration::from_secs(15 * 60);

/// Opens the first connection and prepares the schema, so that a wrong password fails at once and
/// once. Then opens the others.
pub(super) fn slots(pool: &Pool) -> Result<Vec<Slot>> {
    let mut first = open(pool)?;
    let schema = prepare(pool, &mut first)?;
    if pool.options.access == Access::ReadWrite
        && schema.may_alter
        && !schema.missing_indexes().is_empty()
    {
        // The store is right without the indexes, and the next open tries again. The connection
        // is replaced, because its settings were changed.
        match index(pool, first) {
            Err(error) if !matches!(error.kind(), ErrorKind::Database | ErrorKind::Timeout) => {
                return Err(error);
            }
            _ => first = open(pool)?,
        }
    }
    let mut slots = vec![first];
    for _ in 1..pool.options.pool_size {
        let mut slot = open(pool)?;
        slot.strays = Arc::clone(&slots[0].strays);
        slots.push(slot);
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
    slot.wire.arm(deadline);
    body(slot, deadline).map_err(|error| slot.discard(name_timeout(error, pool, deadline), pool))
}

fn open(pool: &Pool) -> Result<Slot> {
    let mut slot = Slot::default();
    within(pool, &mut slot, pool.options.timeout, |slot, _| {
        slot.session(pool).map(drop)
    })?;
    Ok(slot)
}

fn prepare(pool: &Pool, slot: &mut Slot) -> Result<Schema> {
    within(
        pool,
        slot,
        pool.options.timeout,
        |slot, deadline| match pool.options.access {
            Access::ReadWrite => migrate::upgrade(slot.session(pool)?, deadline),
            Access::ReadOnly => Schema::inspect(slot.session(pool)?),
        },
    )
}

fn index(pool: &Pool, mut slot: Slot) -> Result<()> {
    let mut guard = open(pool)?;
    within(
        pool,
        &mut slot,
        pool.options.timeout.max(INDEXING_TIME),
        |slot, deadline| {
            guard.wire.arm(deadline);
            migrate::build_indexes(slot.session(pool)?, guard.session(pool)?)
        },
    )
}
