//! PostgreSQL checkpoints for NeoGraph.
//!
//! C++ programs use this crate through the class `neograph::graph::PostgresCheckpointStore`. The
//! class and the `neograph-pg` command are both thin layers on [`Store`].
//!
//! Each operation of a store returns a [`Call`], which either blocks or calls back:
//!
//! ```no_run
//! use neograph_pg::{Checkpoint, Json, Options, Store};
//!
//! let store = Store::open("postgresql://app@localhost/app", Options::default())?;
//! let state = r#"{"channels":{"request":{"value":"pay 999","version":1}},"global_version":1}"#;
//! let checkpoint = Checkpoint {
//!     id: "first".into(),
//!     thread_id: "order-7".into(),
//!     channel_values: Json::parse(state)?,
//!     ..Checkpoint::default()
//! };
//! store.save(checkpoint.clone()).wait()?;
//! assert_eq!(store.load_latest("order-7").wait()?, Some(checkpoint));
//! # Ok::<(), neograph_pg::Error>(())
//! ```
//!
//! `docs/format.md` follows a call through the modules.

mod admin;
mod baselines;
#[cfg(feature = "bridge")]
mod bridge;
mod budget;
mod claim;
mod connect;
mod db;
mod error;
mod fork;
mod format;
mod hooks;
mod jobs;
mod json;
mod labels;
mod libcrypto;
mod lineage;
mod memory;
mod options;
mod pool;
mod stats;
mod store;
mod sync;
mod types;

pub use admin::{
    Arrival, Converted, Damage, DeleteOptions, Diff, Difference, ExpireOptions, ExportOptions,
    Exported, Fate, HistoryEntry, HistoryQuery, Imported, KeyUse, Order, PruneOptions, Reason,
    Removed, Status, SweepOptions, Swept, ThreadQuery, Verified, VerifyOptions,
};
pub use budget::{BudgetChange, Decision, Journal};
pub use claim::{Claim, ClaimOptions};
pub use connect::{ServerInfo, probe, probe_with_env};
pub use db::checkpoints::Checkpoints;
pub use db::labels::MAX_LABEL_BYTES;
pub use db::memory::{Item, PutOptions};
pub use db::migrate::{distribution_sql, migration_sql};
pub use db::scripts::FORMAT_VERSION;
pub use db::summary::{RunState, ThreadInfo};
pub use error::{Error, ErrorKind, Result};
pub use format::Key;
pub use format::limits::{MAX_CALL_BYTES, MAX_KEY_BYTES, MAX_VALUE_BYTES};
pub use hooks::{CallReport, Login, Observer, PasswordSource};
pub use jobs::{Job, JobInfo, JobQuery, JobState, Progress, SubmitOptions};
pub use json::Json;
pub use json::scan::MAX_DEPTH;
pub use memory::{ItemQuery, Memory};
pub use options::{Access, Durability, Options};
pub use pool::{Call, Canceller};
pub use stats::Stats;
pub use store::Store;
pub use types::{Checkpoint, PendingWrite, Phase, Storage};
