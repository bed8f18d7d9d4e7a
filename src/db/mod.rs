//! Everything that speaks SQL.

pub(crate) mod batch;
pub(crate) mod load;
pub(crate) mod migrate;
pub(crate) mod pending;
pub(crate) mod queries;
pub(crate) mod save;
pub(crate) mod schema;
pub(crate) mod scripts;
mod session;
mod values;

pub(crate) use session::Session;
