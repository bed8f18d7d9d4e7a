//! Looking at a store and looking after it: more methods of [`Store`](crate::Store).
//!
//! The long ones work in steps. A step is one bounded transaction, and moves its cursor only once
//! that has succeeded, so it can be repeated after a failure and the whole can be run again.

mod changes;
mod convert;
mod delete;
mod diff;
mod expire;
mod groups;
mod history;
mod listing;
mod pending;
mod prune;
mod removal;
mod status;
mod sweep;
mod threads;
mod transfer;
mod verify;
mod walk;

pub use convert::Converted;
pub use delete::DeleteOptions;
pub use diff::{Diff, Difference};
pub use expire::ExpireOptions;
pub use history::{HistoryEntry, HistoryQuery};
pub use prune::PruneOptions;
pub use removal::{Fate, Reason, Removed};
pub use status::{KeyUse, Status};
pub use threads::{RunState, ThreadInfo, ThreadQuery};
pub use transfer::{Arrival, ExportOptions, Exported, Imported};
pub use verify::{Damage, Verified};

/// A count or limit as SQL takes it.
fn bigint(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

/// A count as SQL gave it.
fn count(row: &postgres::Row, column: &str) -> u64 {
    row.get::<_, i64>(column).cast_unsigned()
}
