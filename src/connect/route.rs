//! How to reach one server.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use super::hosts::Address;
use super::settings::Settings;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Encryption {
    Off,
    IfOffered,
    Required,
}

#[derive(Clone)]
pub(super) struct Route {
    pub(super) settings: Arc<Settings>,
    /// The name that the server's certificate has to bear.
    pub(super) name: Option<String>,
    pub(super) address: Address,
    pub(super) encryption: Encryption,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) if name.parse::<IpAddr>().is_err() => {
                write!(f, "{} ({})", name.escape_debug(), self.address)
            }
            _ => self.address.fmt(f),
        }
    }
}
