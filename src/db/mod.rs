//! Everything that speaks SQL. Imports point down this list.
//!
//! - Writes: [`batch`] sends [`save`]s, [`pending`] writes and [`family`] deletes as function
//!   `calls`, under [`receipts`] and [`claims`].
//! - Reads: [`load`] gives [`checkpoints`], made of `heads` and [`values`].
//! - The schema: [`migrate`], [`tables`], [`schema`] and [`scripts`], with the SQL in [`sql`].
//! - One connection: [`Session`], and the [`Shared`] state of its store.

pub(crate) mod batch;
mod calls;
pub(crate) mod checkpoints;
pub(crate) mod claims;
pub(crate) mod family;
mod heads;
pub(crate) mod load;
pub(crate) mod locks;
pub(crate) mod migrate;
pub(crate) mod pending;
mod receipts;
pub(crate) mod save;
pub(crate) mod schema;
pub(crate) mod scripts;
mod session;
mod shared;
pub(crate) mod sql;
pub(crate) mod tables;
mod unanswered;
pub(crate) mod values;
pub(crate) mod warm_up;

pub(crate) use session::{Param, Session};
pub(crate) use shared::Shared;
