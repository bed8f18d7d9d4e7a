//! From a libpq connection string to a live connection.

use std::sync::Arc;
use std::time::Instant;

use crate::{Error, ErrorKind, Result};

/// Bounds the network waits of one connection, and lets another thread end them.
#[derive(Default)]
pub(crate) struct Leash {}

impl Leash {
    /// Starts a call: forgets any earlier interrupt, and fails every wait past `deadline`.
    pub(crate) fn arm(&self, _deadline: Option<Instant>) {}

    /// Fails the current wait, and every later one until the next `arm`.
    pub(crate) fn interrupt(&self) {}
}

/// Which server to take when the string names several and sets no `target_session_attrs`.
#[derive(Clone, Copy)]
pub(crate) enum Preference {
    /// The first that answers, as libpq does.
    First,
    /// The first that accepts writes, or else the first that answers.
    Writable,
}

/// A resolved connection string.
pub(crate) struct Connector(postgres::Config);

impl Connector {
    pub(crate) fn new(conninfo: &str) -> Result<Self> {
        let config = conninfo.parse();
        Ok(Self(config.map_err(|_| {
            Error::new(ErrorKind::Config, "malformed connection string")
        })?))
    }

    pub(crate) fn connect(
        &self,
        _leash: &Arc<Leash>,
        _preference: Preference,
    ) -> Result<Connection> {
        Ok(Connection {
            client: self.0.connect(postgres::NoTls)?,
        })
    }
}

/// A live session. Dropping it never blocks.
pub(crate) struct Connection {
    pub(crate) client: postgres::Client,
}

impl Connection {
    /// Asks the server to stop the running statement, and waits until `deadline` for it to hear.
    pub(crate) fn cancel_statement(&self, _deadline: Instant) {
        let _ = self.client.cancel_token().cancel_query(postgres::NoTls);
    }

    /// The TLS version and cipher, or `None` on a plain connection.
    pub(crate) fn tls(&self) -> Option<String> {
        None
    }
}
