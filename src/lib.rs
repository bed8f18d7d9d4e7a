//! PostgreSQL checkpoints for NeoGraph.

mod connect;
mod error;

pub use error::{Error, ErrorKind, Result};
