//! From a libpq connection string to a live connection.

mod cancel;
mod connection;
mod connector;
mod dial;
mod environment;
mod greeting;
mod leash;
mod lookup;
mod settings;
mod stream;
mod tls;
mod tls_context;

pub(crate) use connection::Connection;
pub(crate) use connector::{Connector, Preference};
pub(crate) use leash::Leash;

use crate::{Error, ErrorKind};

fn bad_config(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, message)
}

fn no_connection(message: impl ToString) -> Error {
    Error::new(ErrorKind::Connection, message.to_string())
}
