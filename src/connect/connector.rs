//! Tries the servers of a connection string in turn.

use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::connection::Connection;
use super::dial::dial;
use super::environment::Environment;
use super::errand::Errands;
use super::greeting::Greeting;
use super::hosts::{Address, Host};
use super::leash::Leash;
use super::no_connection;
use super::route::{Encryption, Route};
use super::settings::{Password, Settings, Target, censor};
use super::stream::StreamState;
use super::tls_settings::Mode;
use crate::fork::PerProcess;
use crate::{Error, ErrorKind, Login, PasswordSource, Result};

/// How long a server may keep the next one waiting, when there is no `connect_timeout`.
const DEFAULT_ALLOWANCE: Duration = Duration::from_secs(5);

/// Which server to take when the string names several and sets no `target_session_attrs`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Preference {
    /// The first that answers, as libpq does.
    First,
    /// The first that accepts writes. A lone host is taken even if none of its addresses does.
    Writable,
}

/// A resolved connection string.
pub(crate) struct Connector {
    settings: Arc<Settings>,
    lookups: PerProcess<Errands>,
    password: Option<PasswordSource>,
    password_requests: PerProcess<Errands>,
}

impl Connector {
    pub(crate) fn new(conninfo: &str, password: Option<PasswordSource>) -> Result<Self> {
        let environment = Environment::new(std::env::vars_os());
        Self::in_environment(conninfo, &environment).map(|it| Self { password, ..it })
    }

    pub(super) fn in_environment(conninfo: &str, environment: &Environment) -> Result<Self> {
        Ok(Self {
            settings: Arc::new(Settings::resolve(conninfo, environment)?),
            lookups: PerProcess::default(),
            password: None,
            password_requests: PerProcess::default(),
        })
    }

    pub(crate) fn connect(&self, leash: &Arc<Leash>, preference: Preference) -> Result<Connection> {
        let mut search = Search {
            connector: self,
            leash,
            preference,
            second_best: None,
            failures: Vec::new(),
        };
        let found = search.run().or(search.second_best);
        let connection =
            found.ok_or_else(|| censor(summarize(search.failures), self.settings.spilled))?;
        connection.state.lock().limit = None;
        Ok(connection)
    }
}

/// One search for a server: through the hosts, each host's addresses, and each address with and
/// without TLS.
struct Search<'a> {
    connector: &'a Connector,
    leash: &'a Arc<Leash>,
    preference: Preference,
    /// The first server that answered but was not of the preferred kind.
    second_best: Option<Connection>,
    /// Why each try failed, for the error if all do.
    failures: Vec<Error>,
}

impl Search<'_> {
    fn run(&mut self) -> Option<Connection> {
        let settings = &self.connector.settings;
        let mut hosts: Vec<&Host> = settings.hosts.iter().collect();
        if settings.shuffle {
            fastrand::shuffle(&mut hosts);
        }
        for (index, host) in hosts.iter().enumerate() {
            let later_hosts = hosts.len() - index - 1;
            let mut addresses = match self.addresses(host, self.limit(later_hosts)) {
                Ok(addresses) => addresses,
                Err(error) => {
                    self.failures.push(error);
                    continue;
                }
            };
            if settings.shuffle {
                fastrand::shuffle(&mut addresses);
            }
            let (target, is_strict) = self.target(hosts.len(), addresses.len());
            for (index, address) in addresses.iter().enumerate() {
                let limit = self.limit(later_hosts + addresses.len() - index - 1);
                let Some(mut connection) = self.log_in(host, address, limit) else {
                    if self.failures.last().is_some_and(is_final) {
                        return None;
                    }
                    continue;
                };
                let failure = match connection.mismatch(target) {
                    Ok(None) => {
                        connection.chosen_as = target;
                        return Some(connection);
                    }
                    Ok(Some(_)) if !is_strict => {
                        self.second_best.get_or_insert(connection);
                        continue;
                    }
                    Ok(Some(reason)) => no_connection(reason),
                    Err(error) => error,
                };
                self.failures.push(failure.context(&connection.route));
            }
        }
        None
    }

    fn addresses(&self, host: &Host, limit: Option<Instant>) -> Result<Vec<Address>> {
        if let Some(address) = &host.address {
            return Ok(vec![address.clone()]);
        }
        let question = (host.name.clone().unwrap_or_default(), host.port);
        let name = format!("{}:{}", question.0.escape_debug(), host.port);
        let look_up = move || {
            let found = question.to_socket_addrs().map_err(no_connection)?;
            Ok(found.map(Address::Tcp).collect())
        };
        let lookups = &self.connector.lookups;
        let found = lookups.run(|| self.has_time(limit), look_up);
        found.map_err(|error| error.context(format_args!("looking up {name}")))
    }

    fn password(&self, host: &Host, limit: Option<Instant>) -> Result<Password> {
        let settings = &self.connector.settings;
        let Some(PasswordSource(supply)) = self.connector.password.clone() else {
            return Ok(settings.password_for(host));
        };
        let login = Login {
            host: host.alias.clone(),
            port: host.port,
            user: settings.login.get_user().unwrap_or_default().to_owned(),
        };
        let ask = move || supply(&login).map_err(no_connection);
        let requests = &self.connector.password_requests;
        match requests.run(|| self.has_time(limit), ask) {
            Ok(password) => Ok((Some(password.into_bytes()), None)),
            Err(error) => Err(error.context("the password callback failed")),
        }
    }

    fn has_time(&self, limit: Option<Instant>) -> Result<()> {
        self.leash.slack(limit).map(drop).map_err(no_connection)
    }

    /// What to look for, and whether nothing else will do.
    fn target(&self, hosts: usize, addresses: usize) -> (Target, bool) {
        let has_choice = hosts > 1 || addresses > 1;
        match self.connector.settings.target {
            Target::Any if has_choice && self.preference == Preference::Writable => {
                // To settle for a standby during a failover would give stale reads.
                (Target::ReadWrite, hosts > 1)
            }
            target => (target, target != Target::PreferStandby),
        }
    }

    /// When to give up on a server, so that a silent one leaves time for the `later` ones.
    fn limit(&self, later: usize) -> Option<Instant> {
        let timeout = self.connector.settings.connect_timeout;
        let others = later as u32 + u32::from(self.second_best.is_some());
        let length = if others == 0 {
            timeout?
        } else {
            let slack = self.leash.slack(None).ok().flatten();
            let share = slack.map_or(Duration::MAX, |slack| slack / (others + 1));
            share.min(timeout.unwrap_or(DEFAULT_ALLOWANCE))
        };
        Some(Instant::now() + length)
    }

    /// Logs in at one address, with and without TLS as `sslmode` allows.
    fn log_in(
        &mut self,
        host: &Host,
        address: &Address,
        limit: Option<Instant>,
    ) -> Option<Connection> {
        let settings = &self.connector.settings;
        let password = self.password(host, limit);
        let (password, hint) = password.map_err(|error| self.failures.push(error)).ok()?;
        let ways: &[Encryption] = match (address, settings.tls.mode) {
            (Address::Unix(_), _) | (_, Mode::Disable) => &[Encryption::Off],
            (_, Mode::Allow) => &[Encryption::Off, Encryption::Required],
            (_, Mode::Prefer) => &[Encryption::IfOffered, Encryption::Off],
            _ => &[Encryption::Required],
        };
        for (index, &encryption) in ways.iter().enumerate() {
            let mut route = Route {
                settings: settings.clone(),
                name: host.name.clone(),
                address: address.clone(),
                encryption,
            };
            let state = Arc::new(Mutex::new(StreamState {
                limit,
                greeting: Greeting::forbidding(&settings.forbidden_methods),
                ..StreamState::default()
            }));
            let error = match dial(&route, password.as_deref(), self.leash, &state) {
                Ok(client) => {
                    // Cancel requests travel the way that worked.
                    route.encryption = match state.lock().tls {
                        Some(_) => Encryption::Required,
                        None => Encryption::Off,
                    };
                    return Some(Connection {
                        client,
                        route,
                        chosen_as: Target::Any,
                        state,
                        leash: Arc::clone(self.leash),
                    });
                }
                Err(error) => error,
            };
            let state = state.lock();
            if index > 0 && encryption == Encryption::Required && !state.tls_begun {
                // The server has no TLS. The user needs to see why the plain login was refused,
                // and that failure is on the list already.
                break;
            }
            let refused = is_refusal(&error) && !state.greeting.authenticated;
            // libpq ignores a revocation list that it cannot use. Here that fails the connection,
            // and must not lead to another try in plain text.
            let bad_list = error.kind() == ErrorKind::Config && settings.tls.names_revocations();
            let other_way_may_work = match encryption {
                _ if bad_list => false,
                Encryption::Off => refused,
                _ => state.tls_begun && (refused || state.tls.is_none()),
            };
            let over = if state.tls_begun { " over TLS" } else { "" };
            let about_password = state.greeting.wanted_password && !state.greeting.authenticated;
            let hint = hint.as_deref().filter(|_| about_password);
            let hint = hint.map(|hint| format!(" ({hint})")).unwrap_or_default();
            self.failures
                .push(error.context(format_args!("{route}{over}{hint}")));
            if !other_way_may_work || self.leash.slack(limit).is_err() {
                break;
            }
        }
        None
    }
}

/// Whether a server refused the login for a reason other than being full, starting or stopping.
fn is_refusal(error: &Error) -> bool {
    let class = error.sqlstate().and_then(|code| code.get(..2));
    class.is_some_and(|class| !["53", "57"].contains(&class))
}

/// Whether the next server would refuse too. pgbouncer gives one code, 08P01, for a wrong password,
/// for being full, and for having lost its server.
fn is_final(error: &Error) -> bool {
    match error.sqlstate() {
        Some("08P01") => error.to_string().contains("authentication failed"),
        _ => is_refusal(error),
    }
}

/// Names every failure. The kind and SQLSTATE are those of the last that a server reported.
fn summarize(mut failures: Vec<Error>) -> Error {
    failures.sort_by_key(|failure| failure.sqlstate().is_some());
    let last = failures.pop().unwrap_or_else(|| no_connection("no host"));
    let earlier: String = failures
        .iter()
        .map(|error| format!(": {error}; also"))
        .collect();
    last.context(format_args!("cannot connect{earlier}"))
}
