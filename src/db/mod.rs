//! Everything that speaks SQL.
//!
//! - Writes: [`batch`] sends [`save`]s, [`pending`] writes and [`family`] deletes as function
//!   `calls`, under [`receipts`] and [`claims`].
//! - Reads: [`load`] gives [`checkpoints`], made of a `head_row` each and their `values`.
//! - Upkeep: the `soundness` of values, and their [`rebase`], under [`locks`].
//! - The schema: [`migrate`], [`tables`], [`schema`] and [`scripts`], with the SQL in [`sql`].
//! - One connection: [`Session`], its [`warm_up`], and the [`Shared`] state of its store.

pub(crate) mod batch;
pub(crate) mod budgets;
mod calls;
pub(crate) mod checkpoints;
pub(crate) mod claims;
pub(crate) mod family;
mod head_row;
pub(crate) mod history;
pub(crate) mod indexes;
pub(crate) mod load;
pub(crate) mod locks;
pub(crate) mod migrate;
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
pub(crate) mod threads;
mod transaction;
mod unanswered;
mod value_row;
mod values;
pub(crate) mod visibility;
pub(crate) mod warm_up;

pub(crate) use session::{Param, Session};
pub(crate) use shared::Shared;
pub(crate) use transaction::{Scope, Transaction};
