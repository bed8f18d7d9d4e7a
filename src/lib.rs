//! PostgreSQL checkpoints for NeoGraph.

mod connect;
mod error;

pub use connect::{ServerInfo, probe, probe_with_env};
pub use error::{Error, ErrorKind, Result};
