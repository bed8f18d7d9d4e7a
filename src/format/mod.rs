//! The stored format, with no I/O; docs/format.md describes it.
//!
//! A save goes from a [`draft`] to a [`plan`] of rows. A value's row holds its text or a [`patch`],
//! which [`diff`] finds, [`compress`] packs, [`frame`] wraps and [`seal`] encrypts. A [`head`] is
//! the checkpoint's row.

pub(crate) mod baseline;
pub(crate) mod compress;
mod diff;
pub(crate) mod digest;
pub(crate) mod document;
pub(crate) mod draft;
pub(crate) mod envelope;
pub(crate) mod frame;
pub(crate) mod head;
pub(crate) mod limits;
pub(crate) mod namespace;
pub(crate) mod numbers;
pub(crate) mod patch;
pub(crate) mod pending;
pub(crate) mod plan;
pub(crate) mod seal;
pub(crate) mod shape;
pub(crate) mod tail;

pub use seal::Key;

#[cfg(test)]
#[path = "../../rust-tests/storage/patches.rs"]
mod tests;
