//! The servers that `host`, `hostaddr` and `port` name.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use super::bad_config;
use super::keywords::Keywords;
use crate::Result;

const DEFAULT_PORT: u16 = 5432;

#[derive(Clone)]
pub(super) enum Address {
    Tcp(SocketAddr),
    /// A socket's path, or `@` and a name in the abstract namespace.
    Unix(String),
}

pub(super) struct Host {
    /// The name to look up, and that the server's certificate has to bear.
    pub(super) name: Option<String>,
    /// Set when no lookup is needed.
    pub(super) address: Option<Address>,
    pub(super) port: u16,
    /// What the password file calls this host.
    pub(super) alias: String,
}

pub(super) fn hosts(given: &Keywords) -> Result<Vec<Host>> {
    let names = given.list("host")?;
    let addresses = given.list("hostaddr")?;
    let ports = given.list("port")?;
    let count = names.len().max(addresses.len()).max(1);
    if ![0, count].contains(&names.len()) || ![0, count].contains(&addresses.len()) {
        return Err(bad_config("host and hostaddr must list as many servers"));
    }
    if ![0, 1, count].contains(&ports.len()) {
        return Err(bad_config("port must list one port, or one for each host"));
    }
    fn item(list: &[String], index: usize) -> Option<&str> {
        let item = list.get(index).or(list.first())?;
        Some(item.as_str()).filter(|item| !item.is_empty())
    }
    (0..count)
        .map(|at| host(item(&names, at), item(&addresses, at), item(&ports, at)))
        .collect()
}

fn host(name: Option<&str>, address: Option<&str>, port: Option<&str>) -> Result<Host> {
    let port = port
        .map_or(Some(DEFAULT_PORT), |port| port.trim_ascii().parse().ok())
        .filter(|&port| port != 0)
        .ok_or_else(|| bad_config("port must be a number from 1 to 65535"))?;
    let tcp = |text: &str| Some(Address::Tcp((text.parse::<IpAddr>().ok()?, port).into()));
    let host_or_address = name.or(address).unwrap_or_else(|| default_socket_folder());
    let address = match address {
        Some(text) => Some(tcp(text).ok_or_else(|| bad_config("hostaddr must be an IP address"))?),
        None if host_or_address.starts_with(['/', '@']) => {
            Some(Address::Unix(format!("{host_or_address}/.s.PGSQL.{port}")))
        }
        None => tcp(host_or_address),
    };
    let is_default = host_or_address.starts_with('/') && host_or_address == default_socket_folder();
    let alias = match is_default {
        true => "localhost",
        false => host_or_address,
    };
    Ok(Host {
        name: name
            .filter(|_| !matches!(address, Some(Address::Unix(_))))
            .map(str::to_owned),
        alias: alias.to_owned(),
        address,
        port,
    })
}

/// libpq has this compiled in: the first in distributions' packages, the second from source.
fn default_socket_folder() -> &'static str {
    let packaged = "/var/run/postgresql";
    if Path::new(packaged).is_dir() {
        packaged
    } else {
        "/tmp"
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => path.escape_debug().fmt(f),
        }
    }
}
