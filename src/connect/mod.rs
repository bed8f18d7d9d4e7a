//! From a libpq connection string to a live connection.

mod cancel;
mod connection;
mod connector;
mod conninfo;
mod dial;
mod environment;
mod errand;
mod greeting;
mod hosts;
mod keywords;
mod leash;
mod lines;
mod options_kept;
mod passfile;
mod probe;
mod route;
mod service;
mod settings;
mod stream;
mod tls;
mod tls_context;
mod tls_settings;

pub(crate) use connection::{Connection, for_primary};
pub(crate) use connector::{Connector, Preference};
pub(crate) use errand::Errands;
pub(crate) use leash::Leash;
pub use probe::{ServerInfo, probe, probe_with_env};

use crate::{Error, ErrorKind};

fn bad_config(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, message)
}

fn no_connection(message: impl ToString) -> Error {
    Error::new(ErrorKind::Connection, message.to_string())
}

#[cfg(test)]
#[path = "../../rust-tests/connect/transport.rs"]
mod tests;
