//! One login at one address.
//!
//! `postgres::Client` hides its socket. But when told to begin with TLS at once, it hands the new
//! socket to a hook and uses whatever comes back. The hook here does the real negotiation, for
//! plain connections too, and returns a stream on a leash.

use std::error::Error as _;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use postgres::Socket;
use postgres::config::{SslMode, SslNegotiation};
use postgres::error::Severity;
use postgres::tls::{MakeTlsConnect, TlsConnect};
use r2d2_postgres::PostgresConnectionManager;
use r2d2_postgres::r2d2::ManageConnection;
use tokio::net::UnixStream;

use super::environment::account;
use super::hosts::Address;
use super::leash::{Leash, LeashTimer};
use super::route::Route;
use super::settings::Settings;
use super::stream::{Io, Stream, StreamState};
use super::{no_connection, tls};
use crate::{Error, ErrorKind, Result};

/// The client's TCP connect cannot be interrupted, so it is made in tries. The first lasts until
/// the kernel would repeat its SYN anyway; later ones leave room for the slowest links.
const FIRST_TRY: Duration = Duration::from_secs(1);
const LATER_TRIES: Duration = Duration::from_secs(2);

/// Logs in, and leaves in `state` how far it got.
pub(super) fn dial(
    route: &Route,
    password: Option<&[u8]>,
    leash: &Arc<Leash>,
    state: &Arc<Mutex<StreamState>>,
) -> Result<postgres::Client> {
    let (target, _decoy) = match route.address {
        Address::Tcp(address) => (address, None),
        Address::Unix(_) => decoy().map(|(address, listener)| (address, Some(listener)))?,
    };
    let mut config = route.settings.login.clone();
    config
        .host(&target.ip().to_string())
        .hostaddr(target.ip())
        .port(target.port())
        .ssl_mode(SslMode::Require)
        .ssl_negotiation(SslNegotiation::Direct);
    if let Some(password) = password {
        config.password(password);
    }
    let warned = state.clone();
    config.notice_callback(move |notice| warned.lock().unreplicated |= doubts_commit(&notice));
    let hook = Hook {
        route: route.clone(),
        leash: leash.clone(),
        state: state.clone(),
    };
    let limit = state.lock().limit;
    let mut patience = FIRST_TRY;
    loop {
        let slack = leash.slack(limit).map_err(no_connection)?;
        config.connect_timeout(slack.map_or(patience, |slack| slack.min(patience)));
        let manager = PostgresConnectionManager::new(config.clone(), hook.clone());
        // The client panics when it cannot make its runtime.
        let outcome = catch_unwind(AssertUnwindSafe(|| manager.connect())).map_err(|_| {
            no_connection("cannot start a client: out of file descriptors, or in an async task")
        })?;
        match outcome {
            Ok(client) => return Ok(client),
            Err(error) if timed_out(&error) && !state.lock().reached => patience = LATER_TRIES,
            Err(error) => return Err(explain(error)),
        }
    }
}

/// The client calls the hook for TCP only. For a Unix socket it is sent to this listener, which
/// accepts nothing and is sent nothing, and the hook swaps the socket.
fn decoy() -> Result<(SocketAddr, TcpListener)> {
    let loopback: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    TcpListener::bind(&loopback.map(|ip| SocketAddr::new(ip, 0))[..])
        .and_then(|listener| Ok((listener.local_addr()?, listener)))
        .map_err(|error| no_connection(error).context("the loopback interface is needed"))
}

fn timed_out(error: &postgres::Error) -> bool {
    let cause = error.source().and_then(|e| e.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::TimedOut)
}

fn explain(error: postgres::Error) -> Error {
    match error.source() {
        Some(cause) if error.as_db_error().is_none() => match cause.downcast_ref::<Error>() {
            Some(ours) => ours.clone(),
            None => no_connection(cause),
        },
        _ => Error::from(error).with_kind(ErrorKind::Connection),
    }
}

/// Opens a Unix socket, and checks who listens on it if `requirepeer` asks for that.
pub(super) async fn open_unix(path: &str, settings: &Settings) -> Result<Box<dyn Io>> {
    let path = match path.strip_prefix('@') {
        Some(name) => format!("\0{name}"),
        None => path.to_owned(),
    };
    let socket = UnixStream::connect(path).await.map_err(no_connection)?;
    if let Some(wanted) = &settings.peer {
        let uid = socket.peer_cred().map_err(no_connection)?.uid();
        let actual = account(uid).map_or_else(|| format!("uid {uid}"), |user| user.name);
        if actual != *wanted {
            return Err(no_connection(format!(
                "requirepeer is {wanted:?}, but the server runs as {actual:?}"
            )));
        }
    }
    Ok(Box::new(socket))
}

#[derive(Clone)]
struct Hook {
    route: Route,
    leash: Arc<Leash>,
    state: Arc<Mutex<StreamState>>,
}

impl MakeTlsConnect<Socket> for Hook {
    type Stream = Stream;
    type TlsConnect = Self;
    type Error = Error;

    fn make_tls_connect(&mut self, _: &str) -> Result<Self> {
        self.state.lock().reached = true;
        Ok(self.clone())
    }
}

impl TlsConnect<Socket> for Hook {
    type Stream = Stream;
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<Stream>> + Send>>;

    fn connect(self, socket: Socket) -> Self::Future {
        let Self {
            route,
            leash,
            state,
        } = self;
        Box::pin(async move {
            let mut timer = LeashTimer::new(leash);
            let limit = state.lock().limit;
            let opening = async {
                match &route.address {
                    Address::Tcp(_) => tls::negotiate(Box::new(socket), &route, &state).await,
                    Address::Unix(path) => Ok((open_unix(path, &route.settings).await?, None)),
                }
            };
            let (io, binding) = timer.bound(limit, opening).await.map_err(no_connection)??;
            Ok(Stream::new(io, binding, timer, state))
        })
    }
}

/// Whether a notice says that a commit, which the server goes on to report as done, may not last.
fn doubts_commit(notice: &postgres::error::DbError) -> bool {
    // Citus only warns when a worker misses the second phase of a commit, and passes on workers'
    // warnings with nothing but their text.
    const FROM_CITUS: [&str; 2] = [
        "failed to commit transaction on ",
        "wait for synchronous replication",
    ];
    // The SQLSTATE is that of any warning, and PostgreSQL's own text is translated.
    notice.parsed_severity() == Some(Severity::Warning)
        && (notice.routine() == Some("SyncRepWaitForLSN")
            || (FROM_CITUS.iter()).any(|text| notice.message().contains(text)))
}
