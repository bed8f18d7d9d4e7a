//! Tries the servers of a connection string in turn.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::connection::Connection;
use super::dial::{Encryption, Route, dial};
use super::environment::Environment;
use super::greeting::Greeting;
use super::hosts::{Address, Host};
use super::leash::Leash;
use super::lookup::Lookups;
use super::no_connection;
use super::settings::{Settings, Target};
use super::stream::Link;
use super::tls_settings::Mode;
use crate::{Error, ErrorKind, Result};

/// How long a server may keep the next one waiting, when there is no `connect_timeout`.
const DEFAULT_TURN: Duration = Duration::from_secs(5);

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
    lookups: Lookups,
}

impl Connector {
    pub(crate) fn new(conninfo: &str) -> Result<Self> {
        Self::in_environment(conninfo, &Environment::of_process())
    }

    pub(super) fn in_environment(conninfo: &str, environment: &Environment) -> Result<Self> {
        Ok(Self {
            settings: Arc::new(Settings::resolve(conninfo, environment)?),
            lookups: Lookups::default(),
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
        let connection = found.ok_or_else(|| self.settings.censor(summarize(search.failures)))?;
        connection.link.lock().limit = None;
        Ok(connection)
    }
}

struct Search<'a> {
    connector: &'a Connector,
    leash: &'a Arc<Leash>,
    preference: Preference,
    second_best: Option<Connection>,
    failures: Vec<Error>,
}

impl Search<'_> {
    fn run(&mut self) -> Option<Connection> {
        let Connector { settings, lookups } = self.connector;
        let mut hosts: Vec<&Host> = settings.hosts.iter().collect();
        if settings.shuffle {
            fastrand::shuffle(&mut hosts);
        }
        for (index, host) in hosts.iter().enumerate() {
            let later_hosts = hosts.len() - index - 1;
            let mut addresses = match lookups.addresses(host, self.leash, self.turn(later_hosts)) {
                Ok(addresses) => addresses,
                Err(error) => {
                    self.failures.push(error);
                    continue;
                }
            };
            if settings.shuffle {
                fastrand::shuffle(&mut addresses);
            }
            let (target, strict) = self.target(hosts.len(), addresses.len());
            for (index, address) in addresses.iter().enumerate() {
                let limit = self.turn(later_hosts + addresses.len() - index - 1);
                let Some(mut connection) = self.log_in(host, address, limit) else {
                    if self.failures.last().is_some_and(is_final) {
                        return None;
                    }
                    continue;
                };
                let failure = match connection.mismatch(target) {
                    Ok(None) => return Some(connection),
                    Ok(Some(_)) if !strict => {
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
    fn turn(&self, later: usize) -> Option<Instant> {
        let timeout = self.connector.settings.connect_timeout;
        let others = later as u32 + u32::from(self.second_best.is_some());
        let length = if others == 0 {
            timeout?
        } else {
            let slack = self.leash.slack(None).ok().flatten();
            let share = slack.map_or(Duration::MAX, |slack| slack / (others + 1));
            share.min(timeout.unwrap_or(DEFAULT_TURN))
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
        let (password, hint) = settings.password_for(host);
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
            let link = Arc::new(Mutex::new(Link {
                limit,
                greeting: Greeting::forbidding(&settings.forbidden_methods),
                ..Link::default()
            }));
            let error = match dial(&route, password.as_deref(), self.leash, &link) {
                Ok(client) => {
                    // Cancel requests travel the way that worked.
                    route.encryption = match link.lock().tls {
                        Some(_) => Encryption::Required,
                        None => Encryption::Off,
                    };
                    return Some(Connection {
                        client,
                        route,
                        link,
                    });
                }
                Err(error) => error,
            };
            let link = link.lock();
            if index > 0 && encryption == Encryption::Required && !link.tls_begun {
                // The refusal without TLS is the news, not that the server has none.
                break;
            }
            let refused = is_final(&error) && !link.greeting.authenticated;
            // libpq ignores a list that it cannot use. Plain text would be worse than that.
            let bad_list = error.kind() == ErrorKind::Config && settings.tls.names_revocations();
            let other_way_may_work = match encryption {
                _ if bad_list => false,
                Encryption::Off => refused,
                _ => link.tls_begun && (refused || link.tls.is_none()),
            };
            let over = if link.tls_begun { " over TLS" } else { "" };
            let about_password = link.greeting.wanted_password && !link.greeting.authenticated;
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
fn is_final(error: &Error) -> bool {
    let class = error.sqlstate().and_then(|code| code.get(..2));
    class.is_some_and(|class| !["53", "57"].contains(&class))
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
