//! Looking at a store and looking after it: more methods of [`Store`](crate::Store).
//!
//! The long ones work in steps. A step is one bounded transaction, and moves its cursor only once
//! that has succeeded, so it can be repeated after a failure and the whole can be run again.

mod convert;
mod expire;
mod groups;
mod history;
mod prune;
mod removal;
mod status;
mod sweep;
mod threads;
mod verify;
mod walk;

pub use convert::Converted;
pub use expire::ExpireOptions;
pub use history::{HistoryEntry, HistoryQuery};
pub use prune::PruneOptions;
pub use removal::Removed;
pub use status::Status;
pub use threads::{ThreadInfo, ThreadQuery};
pub use verify::{Damage, Verified};

use crate::Result;
use crate::db::Session;
use crate::db::batch::Arguments;

/// The queries here look up one thread after another. A planner that takes the tables for small,
/// or every thread for long, would read a whole table for each.
const USE_INDEXES: &str = "SET LOCAL enable_seqscan = off";

/// Runs lookups in one snapshot.
fn by_index<T>(session: &mut Session, body: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
    session.snapshot(|session| {
        session.script(USE_INDEXES)?;
        body(session)
    })
}

/// Runs `body` in a transaction that holds the threads' locks. Unless `patient`, it fails rather
/// than wait long for a lock.
fn locked<T>(
    session: &mut Session,
    thread_ids: &[String],
    patient: bool,
    body: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    session.transaction(|session| {
        session.script(USE_INDEXES)?;
        let thread_ids = thread_ids.iter().map(String::as_str).collect();
        Arguments::locking(thread_ids, patient).send(session)?;
        body(session)
    })
}

/// A count or limit as SQL takes it.
fn bigint(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

/// A count as SQL gave it.
fn count(row: &postgres::Row, column: &str) -> u64 {
    row.get::<_, i64>(column).cast_unsigned()
}
