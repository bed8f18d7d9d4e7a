//! How a store is set up.

use std::time::Duration;

use crate::{Error, Key, Observer, PasswordSource, Result, Storage};

/// Far above any server's `max_connections`, and low enough that the threads can be started.
const MAX_POOL_SIZE: usize = 4096;

/// A year: longer than any call, and short enough to add to an `Instant`.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Which writes wait for the server's disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durability {
    /// All of them.
    #[default]
    Everything,
    /// All but pending writes and their clearing. After a crash of the server, a node that had
    /// finished may run again.
    Checkpoints,
}

/// What a store may do to its database.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    /// Creates or upgrades the schema when needed, and writes.
    #[default]
    ReadWrite,
    /// Never migrates or writes. Works on NeoGraph's own tables and on a standby.
    ReadOnly,
}

/// The settings of a [`Store`](crate::Store).
#[derive(Clone, Debug)]
pub struct Options {
    /// The number of connections.
    pub pool_size: usize,
    /// How saved values are laid out.
    pub storage: Storage,
    /// Which writes wait for the server's disk.
    pub durability: Durability,
    /// The first encrypts all that is saved, and any decrypts.
    pub keys: Vec<Key>,
    /// Lets a store that has keys read rows that are not encrypted, during a change-over.
    pub accept_plain: bool,
    /// What the store may do to its database.
    pub access: Access,
    /// The longest that a call may take, from queueing to its retry. Maintenance calls get this
    /// long for each batch.
    pub timeout: Duration,
    /// The cap on what the store remembers of earlier values, to avoid sending them again.
    pub cache_bytes: usize,
    /// The cap on the payload of writes that are waiting for a connection.
    pub max_queued_bytes: usize,
    /// Supplies each new connection's password, in place of the connection string's.
    pub password: Option<PasswordSource>,
    /// Is told of each call.
    pub observer: Option<Observer>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            pool_size: 8,
            storage: Storage::default(),
            durability: Durability::default(),
            keys: Vec::new(),
            accept_plain: false,
            access: Access::default(),
            timeout: Duration::from_secs(30),
            cache_bytes: 64 << 20,
            max_queued_bytes: 1 << 30,
            password: None,
            observer: None,
        }
    }
}

impl Options {
    pub(crate) fn check(&self) -> Result<()> {
        if !(1..=MAX_POOL_SIZE).contains(&self.pool_size) {
            return Err(Error::invalid(format!(
                "pool_size must be between 1 and {MAX_POOL_SIZE}"
            )));
        }
        if self.storage == Storage::Encrypted && self.keys.is_empty() {
            return Err(Error::invalid("encrypted storage needs at least one key"));
        }
        if self.timeout.is_zero() || self.timeout > MAX_TIMEOUT {
            return Err(Error::invalid(
                "timeout must be positive and at most a year",
            ));
        }
        Ok(())
    }
}
