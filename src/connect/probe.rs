//! Tries a connection string without touching any table.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::environment::Environment;
use super::{Connector, Leash, Preference};
use crate::{ErrorKind, Result};

const DEADLINE: Duration = Duration::from_secs(30);

/// Where a connection string leads.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerInfo {
    /// The IP address and port, or the path of the Unix socket.
    pub address: String,
    /// The role that logged in.
    pub user: String,
    /// The database.
    pub database: String,
    /// The session's `search_path`, which decides the schema of the store's tables.
    pub search_path: String,
    /// The name that `pg_stat_activity` shows.
    pub application_name: String,
    /// The server's version, such as `18.1`.
    pub version: String,
    /// The TLS version and cipher, or `None` on a plain connection.
    pub tls: Option<String>,
    /// Whether the session refuses writes, as on a standby.
    pub read_only: bool,
}

/// Connects as a store would, describes the session and closes it, all within 30 seconds.
///
/// ```no_run
/// let server = neograph_pg::probe("postgresql://app@db.example.com/agents?sslmode=verify-full")?;
/// println!("{} at {}", server.user, server.address);
/// # Ok::<(), neograph_pg::Error>(())
/// ```
pub fn probe(conninfo: &str) -> Result<ServerInfo> {
    describe(&Connector::new(conninfo)?)
}

/// Like [`probe`], but takes `HOME` and the `PG*` variables from `variables` alone.
pub fn probe_with_env(
    conninfo: &str,
    variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
) -> Result<ServerInfo> {
    let variables = variables.into_iter();
    let environment = Environment::new(variables.map(|(name, value)| (name.into(), value.into())));
    describe(&Connector::in_environment(conninfo, &environment)?)
}

fn describe(connector: &Connector) -> Result<ServerInfo> {
    let deadline = Instant::now() + DEADLINE;
    let leash = Arc::new(Leash::default());
    leash.arm(Some(deadline));
    let info = connector
        .connect(&leash, Preference::Writable)
        .and_then(|mut connection| {
            let [
                user,
                database,
                search_path,
                application_name,
                version,
                read_only,
            ] = connection.ask(
                "SELECT session_user, pg_catalog.current_database(), \
                    pg_catalog.current_setting('search_path'), \
                    pg_catalog.current_setting('application_name'), \
                    pg_catalog.current_setting('server_version'), \
                    pg_catalog.current_setting('transaction_read_only')",
            )?;
            Ok(ServerInfo {
                address: connection.route.address.to_string(),
                user,
                database,
                search_path,
                application_name,
                version,
                tls: connection.tls(),
                read_only: read_only == "on",
            })
        });
    match info {
        Err(error) if Instant::now() >= deadline => Err(error.with_kind(ErrorKind::Timeout)),
        info => info,
    }
}
