//! libpq's keywords, and the values that a string gives them.

use std::collections::BTreeMap;

use super::bad_config;
use super::environment::Environment;
use crate::Result;

/// Every keyword of libpq 12 to 18, with the variable that it defaults to.
const KEYWORDS: &[(&str, Option<&str>)] = &[
    ("application_name", Some("PGAPPNAME")),
    ("authtype", None),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("client_encoding", None),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("dbname", Some("PGDATABASE")),
    ("fallback_application_name", None),
    ("gssdelegation", None),
    ("gssencmode", Some("PGGSSENCMODE")),
    ("gsslib", None),
    ("host", Some("PGHOST")),
    ("hostaddr", Some("PGHOSTADDR")),
    ("keepalives", None),
    ("keepalives_count", None),
    ("keepalives_idle", None),
    ("keepalives_interval", None),
    ("krbsrvname", None),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS")),
    ("max_protocol_version", Some("PGMAXPROTOCOLVERSION")),
    ("min_protocol_version", Some("PGMINPROTOCOLVERSION")),
    ("oauth_client_id", None),
    ("oauth_client_secret", None),
    ("oauth_issuer", None),
    ("oauth_scope", None),
    ("options", Some("PGOPTIONS")),
    ("passfile", Some("PGPASSFILE")),
    ("password", Some("PGPASSWORD")),
    ("port", Some("PGPORT")),
    ("replication", None),
    ("require_auth", Some("PGREQUIREAUTH")),
    ("requirepeer", Some("PGREQUIREPEER")),
    ("scram_client_key", None),
    ("scram_server_key", None),
    ("service", Some("PGSERVICE")),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION")),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslcertmode", Some("PGSSLCERTMODE")),
    ("sslcompression", None),
    ("sslcrl", Some("PGSSLCRL")),
    ("sslcrldir", Some("PGSSLCRLDIR")),
    ("sslkey", Some("PGSSLKEY")),
    ("sslkeylogfile", None),
    ("sslmode", Some("PGSSLMODE")),
    ("sslnegotiation", Some("PGSSLNEGOTIATION")),
    ("sslpassword", None),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslsni", Some("PGSSLSNI")),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("tcp_user_timeout", None),
    ("tty", None),
    ("user", Some("PGUSER")),
];

pub(super) fn keyword(name: &[u8]) -> Option<&'static str> {
    let mut names = KEYWORDS.iter().map(|(known, _)| *known);
    names.find(|known| known.as_bytes() == name)
}

pub(super) fn is_secret(keyword: &str) -> bool {
    ["password", "secret", "_key"]
        .iter()
        .any(|ending| keyword.ends_with(ending))
}

/// The keywords that were given, with their values. Those are bytes because a password may be in any encoding.
///
/// No error repeats a value: after a slip in quoting, any of them may be part of a password.
#[derive(Default)]
pub(super) struct Keywords {
    values: BTreeMap<&'static str, Vec<u8>>,
    /// A password seems to have run into a name, so even the server's errors may repeat it.
    pub(super) spilled: bool,
}

impl Keywords {
    pub(super) fn set(&mut self, keyword: &'static str, value: Vec<u8>) {
        let holds = |part| memchr::memmem::find(&value.to_ascii_lowercase(), part).is_some();
        self.spilled |= !is_secret(keyword) && (holds(b"password=") || holds(b"://"));
        self.values.insert(keyword, value);
    }

    /// An empty value counts as set, so it hides the service's and the variable's.
    pub(super) fn set_default(&mut self, keyword: &'static str, value: &[u8]) {
        if !self.values.contains_key(keyword) {
            self.set(keyword, value.to_vec());
        }
    }

    pub(super) fn fill_from(&mut self, environment: &Environment) {
        for (keyword, variable) in KEYWORDS {
            if let Some(value) = variable.and_then(|name| environment.get(name)) {
                self.set_default(keyword, value);
            }
        }
        let old_demand = environment.get("PGREQUIRESSL");
        if old_demand.is_some_and(|value| value.starts_with(b"1")) {
            self.set_default("sslmode", b"require");
        }
    }

    pub(super) fn bytes(&self, keyword: &str) -> Option<&[u8]> {
        self.values.get(keyword).map(Vec::as_slice)
    }

    /// The value, unless it is unset or empty.
    pub(super) fn text(&self, keyword: &str) -> Result<Option<String>> {
        let value = self.bytes(keyword).filter(|value| !value.is_empty());
        value
            .map(|value| String::from_utf8(value.to_vec()))
            .transpose()
            .map_err(|_| bad_config(format!("{keyword} is not UTF-8")))
    }

    pub(super) fn list(&self, keyword: &str) -> Result<Vec<String>> {
        let text = self.text(keyword)?;
        let items = text.iter().flat_map(|text| text.split(','));
        Ok(items.map(str::to_owned).collect())
    }

    pub(super) fn integer(&self, keyword: &str) -> Result<Option<i32>> {
        let parse = |value| str::from_utf8(value).ok()?.trim_ascii().parse().ok();
        let wrong = || bad_config(format!("{keyword} must be a whole number"));
        self.bytes(keyword)
            .map(|value| parse(value).ok_or_else(wrong))
            .transpose()
    }

    pub(super) fn choice<T: Copy>(
        &self,
        keyword: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>> {
        let Some(value) = self.bytes(keyword) else {
            return Ok(None);
        };
        let chosen = choices.iter().find(|(name, _)| name.as_bytes() == value);
        chosen.map(|(_, meaning)| Some(*meaning)).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            bad_config(format!("{keyword} must be one of {}", names.join(", ")))
        })
    }
}
