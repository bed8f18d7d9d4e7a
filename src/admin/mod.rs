//! Looking at a store and looking after it: more methods of [`Store`](crate::Store).
//!
//! The long ones work in steps. A step is one bounded transaction, and moves its cursor only once
//! that has succeeded, so it can be repeated after a failure and the whole can be run again.

mod convert;
mod expire;
mod history;
mod prune;
mod status;
mod threads;
mod verify;
mod walk;

pub use convert::Converted;
pub use expire::ExpireOptions;
pub use history::{HistoryEntry, HistoryQuery};
pub use prune::{PruneOptions, Removed};
pub use status::Status;
pub use threads::{ThreadInfo, ThreadQuery};
pub use verify::{Damage, Verified};

/// A count or limit as SQL takes it.
fn bigint(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

/// A count as SQL gave it.
fn count(row: &postgres::Row, column: &str) -> u64 {
    row.get::<_, i64>(column).cast_unsigned()
}
