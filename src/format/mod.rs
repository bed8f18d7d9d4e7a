//! The stored format as pure functions; docs/format.md describes it.

pub(crate) mod delta;
pub(crate) mod filing;
pub(crate) mod foreign;
mod json;
pub(crate) mod limits;
mod scan;
pub(crate) mod shape;

pub use json::Json;
