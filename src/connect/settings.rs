//! A connection string with its defaults filled in, checked and typed.

use std::time::Duration;

use postgres::config::ChannelBinding;

use super::environment::{Environment, own_account};
use super::greeting::METHODS;
use super::hosts::{Host, hosts};
use super::keywords::Keywords;
use super::tls_settings::Tls;
use super::{bad_config, conninfo, passfile, service};
use crate::{Error, Result};

/// A link with nothing in flight is given up after 10 + 3 × 3 = 19 s of silence, and one with
/// unacknowledged data after 20 s: both inside a call's default deadline.
const KEEPALIVE_IDLE_SECONDS: u32 = 10;
const KEEPALIVE_INTERVAL_SECONDS: u32 = 3;
const KEEPALIVE_COUNT: u32 = 3;
const USER_TIMEOUT_MILLISECONDS: i32 = 20_000;

/// `target_session_attrs`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

const TARGETS: [(&str, Target); 6] = [
    ("any", Target::Any),
    ("read-write", Target::ReadWrite),
    ("read-only", Target::ReadOnly),
    ("primary", Target::Primary),
    ("standby", Target::Standby),
    ("prefer-standby", Target::PreferStandby),
];

/// A password, and a note on the password file if that was searched.
pub(super) type Password = (Option<Vec<u8>>, Option<String>);

/// Not `Debug`, since it holds passwords.
pub(super) struct Settings {
    pub(super) hosts: Vec<Host>,
    /// All that the client handles itself, and that is the same for every host.
    pub(super) login: postgres::Config,
    pub(super) connect_timeout: Option<Duration>,
    pub(super) target: Target,
    pub(super) shuffle: bool,
    pub(super) forbidden_methods: Vec<&'static str>,
    pub(super) peer: Option<String>,
    pub(super) tls: Tls,
    password: Option<Vec<u8>>,
    passfile: Option<String>,
    /// See [`Keywords::spilled`].
    pub(super) spilled: bool,
}

impl Settings {
    /// The string wins over its service, and the service over the variables.
    pub(super) fn resolve(conninfo: &str, environment: &Environment) -> Result<Self> {
        let mut given = conninfo::parse(conninfo)?;
        service::fill(&mut given, environment).map_err(|error| censor(error, given.spilled))?;
        given.fill_from(environment);
        refuse_the_unsupported(&given)?;

        let password = given.bytes("password").filter(|it| !it.is_empty());
        let passfile = given.text("passfile")?;
        let balancing = [("disable", false), ("random", true)];
        let target = given.choice("target_session_attrs", &TARGETS)?;
        Ok(Self {
            hosts: hosts(&given)?,
            login: login(&given)?,
            connect_timeout: positive(&given, "connect_timeout")?.map(seconds),
            target: target.unwrap_or(Target::Any),
            shuffle: given.choice("load_balance_hosts", &balancing)? == Some(true),
            forbidden_methods: forbidden_methods(&given)?,
            peer: given.text("requirepeer")?,
            tls: Tls::resolve(&given, environment)?,
            password: password.map(<[u8]>::to_vec),
            passfile: passfile.or_else(|| environment.in_home(".pgpass")),
            spilled: given.spilled,
        })
    }

    pub(super) fn password_for(&self, host: &Host) -> Password {
        let (None, Some(path)) = (&self.password, &self.passfile) else {
            return (self.password.clone(), None);
        };
        let database = self.login.get_dbname().unwrap_or_default();
        let user = self.login.get_user().unwrap_or_default();
        let wanted = [&host.alias, &host.port.to_string(), database, user];
        let (password, note) = passfile::find(path, wanted);
        (password, Some(note))
    }
}

/// `error`, unless it might repeat a password that has `spilled` into another value.
pub(super) fn censor(error: Error, spilled: bool) -> Error {
    if !spilled {
        return error;
    }
    let message = "cannot connect, and the reason is withheld because a password seems to have \
                   run into another value: in a URI write @ as %40 and / as %2F; in keyword=value \
                   form separate settings by spaces and write an empty value as ''";
    Error::new(error.kind(), message)
}

fn positive(given: &Keywords, keyword: &str) -> Result<Option<u32>> {
    let number = given.integer(keyword)?;
    Ok(number.filter(|&it| it > 0).map(i32::unsigned_abs))
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

fn login(given: &Keywords) -> Result<postgres::Config> {
    let mut config = postgres::Config::new();
    let user = given
        .text("user")?
        .or_else(|| Some(own_account()?.name))
        .ok_or_else(|| bad_config("user is not set, and this process's account has no name"))?;
    config.user(&user);
    config.dbname(&given.text("dbname")?.unwrap_or(user));

    let options = given.text("options")?;
    let name = match given.bytes("application_name") {
        Some(_) => given.text("application_name")?,
        None => given.text("fallback_application_name")?.or_else(|| {
            // The parameter would win over the option.
            let named = options.iter().any(|it| it.contains("application_name"));
            (!named).then(|| env!("CARGO_PKG_NAME").to_owned())
        }),
    };
    if let Some(name) = name {
        config.application_name(&name);
    }
    if let Some(options) = options {
        config.options(&options);
    }

    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    if let Some(binding) = given.choice("channel_binding", &bindings)? {
        config.channel_binding(binding);
    }

    let or = |keyword, default| positive(given, keyword).map(|it| it.unwrap_or(default));
    config
        .keepalives(given.integer("keepalives")? != Some(0))
        .keepalives_idle(seconds(or("keepalives_idle", KEEPALIVE_IDLE_SECONDS)?))
        .keepalives_interval(seconds(or(
            "keepalives_interval",
            KEEPALIVE_INTERVAL_SECONDS,
        )?))
        .keepalives_retries(or("keepalives_count", KEEPALIVE_COUNT)?);
    let timeout = given.integer("tcp_user_timeout")?;
    if let Ok(timeout @ 1..) = timeout.unwrap_or(USER_TIMEOUT_MILLISECONDS).try_into() {
        config.tcp_user_timeout(Duration::from_millis(timeout));
    }
    Ok(config)
}

/// `require_auth` lists either the methods to allow or, each after a `!`, those to forbid.
fn forbidden_methods(given: &Keywords) -> Result<Vec<&'static str>> {
    let items = given.list("require_auth")?;
    let Some(negated) = items.first().map(|item| item.starts_with('!')) else {
        return Ok(Vec::new());
    };
    let mark = if negated { "!" } else { "" };
    let (listed, others): (Vec<_>, Vec<_>) = METHODS
        .into_iter()
        .partition(|method| items.contains(&format!("{mark}{method}")));
    if listed.len() != items.len() {
        return Err(bad_config(format!(
            "require_auth must list some of {}, once each, with \"!\" before all or none",
            METHODS.join(", ")
        )));
    }
    Ok(if negated { listed } else { others })
}

/// Demands that cannot be met. To connect anyway would give less than the user asked for.
fn refuse_the_unsupported(given: &Keywords) -> Result<()> {
    let refuse = |demand: &str| Err(bad_config(format!("{demand} is not supported")));
    let gss = [("disable", false), ("prefer", false), ("require", true)];
    if given.choice("gssencmode", &gss)? == Some(true) {
        return refuse("gssencmode=require");
    }
    let newer = [("3.0", false), ("3.2", true), ("latest", true)];
    given.choice("max_protocol_version", &newer)?;
    if given.choice("min_protocol_version", &newer)? == Some(true) {
        return refuse("min_protocol_version above 3.0");
    }
    let replication = given.text("replication")?.map(|it| it.to_lowercase());
    if replication.is_some_and(|it| !["0", "false", "no", "off"].contains(&it.as_str())) {
        return refuse("replication");
    }
    for keyword in ["scram_client_key", "scram_server_key"] {
        if given.bytes(keyword).is_some() {
            return refuse(keyword);
        }
    }
    Ok(())
}
