//! Looking at a store and looking after it: more methods of [`Store`](crate::Store).
//!
//! Those that go through many threads do so with a [`scan`], in steps. A step is one bounded
//! snapshot or [`Transaction`](crate::db::Transaction), and moves the scan on only once that has
//! succeeded. So a step can be repeated after a failure, and the whole call can be run again.

mod archive;
mod convert;
mod damage;
mod diff;
mod erase;
mod history;
mod items;
mod prune;
mod removal;
mod scan;
mod status;
mod sweep;
mod threads;
mod transfer;
mod verify;

pub use archive::{SweepOptions, Swept};
pub use convert::Converted;
pub use damage::Damage;
pub use diff::{Diff, Difference};
pub use erase::{DeleteOptions, ExpireOptions};
pub use history::{HistoryEntry, HistoryQuery};
pub use prune::PruneOptions;
pub use removal::{Fate, Reason, Removed};
pub use status::{KeyUse, Status};
pub use threads::{Order, ThreadQuery};
pub use transfer::{Arrival, ExportOptions, Exported, Imported};
pub use verify::{Verified, VerifyOptions};
