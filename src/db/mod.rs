//! Everything that speaks SQL.
//!
//! - Changes: [`batch`] sends [`save`]s, [`pending`] writes and [`family`] deletes as function
//!   `calls`, and any other change is a [`Transaction`]. Both take [`locks`], answer to [`claims`]
//!   and record [`receipts`]. `steps` spares the engine a commit in each step.
//! - [`jobs`] and [`labels`] have tables of their own. [`notices`] tell workers of a job, and
//!   [`taking`] gives it to one of them.
//! - Loads: [`load`] gives [`checkpoints`], made of a `head_row` each and their `values`.
//! - For upkeep: which [`threads`] there are, each one's [`summary`], [`history`], [`records`] and
//!   [`budgets`]; the statements of [`retention`] and [`rebase`]; and the `soundness` of values.
//! - The schema: [`migrate`], [`schema`], [`indexes`] and [`scripts`]. [`tables`] reads tables in
//!   any state of migration, and [`sql`] has the pieces that statements share.
//! - One connection: [`Session`], its [`warm_up`], and the [`Shared`] state of its store.

pub(crate) mod batch;
pub(crate) mod budgets;
pub(crate) mod calls;
pub(crate) mod checkpoints;
pub(crate) mod claims;
pub(crate) mod family;
mod head_row;
pub(crate) mod history;
pub(crate) mod indexes;
pub(crate) mod job_row;
pub(crate) mod jobs;
pub(crate) mod labels;
pub(crate) mod load;
pub(crate) mod locks;
pub(crate) mod memory;
pub(crate) mod memory_upkeep;
pub(crate) mod migrate;
pub(crate) mod notices;
mod params;
pub(crate) mod pending;
pub(crate) mod rebase;
pub(crate) mod receipts;
pub(crate) mod records;
pub(crate) mod retention;
pub(crate) mod save;
pub(crate) mod schema;
pub(crate) mod scripts;
mod session;
mod shared;
mod soundness;
pub(crate) mod sql;
pub(crate) mod stale_mirrors;
mod steps;
pub(crate) mod summary;
pub(crate) mod tables;
pub(crate) mod taking;
pub(crate) mod threads;
mod transaction;
mod unanswered;
mod value_row;
mod values;
pub(crate) mod visibility;
pub(crate) mod warm_up;

pub(crate) use params::{params, sql_type};
pub(crate) use session::{Param, Session};
pub(crate) use shared::Shared;
pub(crate) use transaction::{Scope, Transaction};
