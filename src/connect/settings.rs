//! A connection string, checked and typed.

use std::time::Duration;

use super::bad_config;
use super::dial::Address;
use super::environment::Environment;
use super::tls::{Mode, Tls};
use crate::Result;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

pub(super) struct Host {
    pub(super) name: Option<String>,
    pub(super) address: Option<Address>,
    pub(super) port: u16,
}

impl Host {
    pub(super) fn label(&self) -> String {
        format!("{:?}", self.name)
    }
}

pub(super) struct Settings {
    pub(super) hosts: Vec<Host>,
    pub(super) login: postgres::Config,
    pub(super) connect_timeout: Option<Duration>,
    pub(super) target: Target,
    pub(super) shuffle: bool,
    pub(super) forbidden_methods: Vec<&'static str>,
    pub(super) peer: Option<String>,
    pub(super) tls: Tls,
}

impl Settings {
    pub(super) fn resolve(conninfo: &str, environment: &Environment) -> Result<Self> {
        let given: postgres::Config = conninfo
            .parse()
            .map_err(|_| bad_config("malformed connection string"))?;
        let mut login = postgres::Config::new();
        given.get_user().map(|it| login.user(it));
        given.get_dbname().map(|it| login.dbname(it));
        given.get_password().map(|it| login.password(it));
        given.get_options().map(|it| login.options(it));
        given
            .get_application_name()
            .map(|it| login.application_name(it));
        let hosts = given.get_hosts().iter().enumerate().map(|(index, host)| {
            let port = given.get_ports().get(index).copied().unwrap_or(5432);
            match host {
                postgres::config::Host::Tcp(name) => Host {
                    name: Some(name.clone()),
                    address: None,
                    port,
                },
                postgres::config::Host::Unix(folder) => Host {
                    name: None,
                    address: Some(Address::Unix(format!(
                        "{}/.s.PGSQL.{port}",
                        folder.display()
                    ))),
                    port,
                },
            }
        });
        Ok(Self {
            hosts: hosts.collect(),
            login,
            connect_timeout: given.get_connect_timeout().copied(),
            target: Target::Any,
            shuffle: false,
            forbidden_methods: Vec::new(),
            peer: None,
            tls: Tls {
                mode: match given.get_ssl_mode() {
                    postgres::config::SslMode::Disable => Mode::Disable,
                    postgres::config::SslMode::Prefer => Mode::Prefer,
                    _ => Mode::Require,
                },
                direct: false,
                sni: true,
                min_version: None,
                max_version: None,
                folder: environment.in_home(".postgresql"),
                root: None,
                crl: None,
                crl_folder: None,
                send_certificate: true,
                certificate: None,
                key: None,
                key_password: Vec::new(),
            },
        })
    }

    pub(super) fn password_for(&self, _: &Host) -> (Option<Vec<u8>>, Option<String>) {
        (None, None)
    }
}
