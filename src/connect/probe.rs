//! Tries a connection string without touching any table.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::environment::Environment;
use super::{Connection, Connector, Leash, Preference, for_primary};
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
    probe_with_env(conninfo, std::env::vars_os())
}

/// Like [`probe`], but takes `HOME` and the `PG*` variables from `variables` alone.
pub fn probe_with_env(
    conninfo: &str,
    variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
) -> Result<ServerInfo> {
    let variables = variables.into_iter();
    let environment = Environment::new(variables.map(|(name, value)| (name.into(), value.into())));
    let connector = Connector::in_environment(conninfo, &environment)?;
    let deadline = Instant::now() + DEADLINE;
    let leash = Arc::new(Leash::default());
    leash.arm(Some(deadline));
    let connection = connector.connect(&leash, Preference::Writable);
    match connection.and_then(describe) {
        Err(error) if Instant::now() >= deadline => Err(error.with_kind(ErrorKind::Timeout)),
        info => info,
    }
}

fn describe(mut connection: Connection) -> Result<ServerInfo> {
    let sql = for_primary(
        "SELECT session_user::text, pg_catalog.current_database()::text, \
            pg_catalog.current_setting('search_path'), \
            pg_catalog.current_setting('application_name'), \
            pg_catalog.current_setting('server_version'), \
            pg_catalog.current_setting('transaction_read_only') = 'on'",
    );
    let row = connection.client.query_typed_one(&sql, &[])?;
    Ok(ServerInfo {
        address: connection.route.address.to_string(),
        user: row.try_get(0)?,
        database: row.try_get(1)?,
        search_path: row.try_get(2)?,
        application_name: row.try_get(3)?,
        version: row.try_get(4)?,
        tls: connection.tls(),
        read_only: row.try_get(5)?,
    })
}
