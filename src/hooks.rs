//! The application's callbacks.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::ErrorKind;

/// The login that a [`PasswordSource`] is asked about.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Login {
    /// The server's name, address or socket folder, as the connection string gives it.
    pub host: String,
    /// The server's port.
    pub port: u16,
    /// The role.
    pub user: String,
}

type Supply = dyn Fn(&Login) -> Result<String, String> + Send + Sync;

/// Supplies the password for each new connection, as for a token that expires.
#[derive(Clone)]
pub struct PasswordSource(pub(crate) Arc<Supply>);

impl PasswordSource {
    /// `supply` runs on threads of its own, perhaps several at once, within the deadline of the
    /// call that needs the connection. The text of its error becomes part of that call's. If it
    /// hangs it is left behind, and the next connection calls it afresh.
    pub fn new(supply: impl Fn(&Login) -> Result<String, String> + Send + Sync + 'static) -> Self {
        Self(Arc::new(supply))
    }
}

/// What an [`Observer`] is told of a call. It holds no stored value.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CallReport<'a> {
    /// The method's name, such as `save`.
    pub operation: &'static str,
    /// The thread, if the call named one.
    pub thread_id: Option<&'a str>,
    /// The time without a connection.
    pub waiting: Duration,
    /// The time with one, which includes the server's locks, the network, and connecting again.
    pub on_server: Duration,
    /// The JSON given to a write, or the bytes that any other call exchanged with the server.
    pub bytes: u64,
    /// How it failed, if it did.
    pub error: Option<ErrorKind>,
}

/// Is told of each call as it ends.
#[derive(Clone)]
pub struct Observer(pub(crate) Arc<dyn Fn(&CallReport) + Send + Sync>);

impl Observer {
    /// `observe` runs on any thread, just before the caller is answered. It must not block.
    pub fn new(observe: impl Fn(&CallReport) + Send + Sync + 'static) -> Self {
        Self(Arc::new(observe))
    }
}

impl fmt::Debug for PasswordSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PasswordSource")
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer")
    }
}
