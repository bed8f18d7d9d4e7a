//! Gives one string to libpq and to this crate.

use std::sync::LazyLock;

use neograph_pg::{Result, ServerInfo, probe_with_env};

use crate::support::cluster::pg_program;

pub type Variables = Vec<(String, String)>;

/// The major version of the libpq and the server under test.
pub static VERSION: LazyLock<u32> = LazyLock::new(|| {
    let output = pg_program("psql").arg("--version").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let mut numbers = text.split(|c: char| !c.is_ascii_digit());
    numbers.find_map(|it| it.parse().ok()).unwrap()
});

const DESCRIBE: &str = "SELECT inet_server_port(), session_user, current_database(), \
    current_setting('search_path'), \
    regexp_replace(current_setting('application_name'), '^psql$', 'neograph-pg'), \
    (SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid())";

fn describe(info: &ServerInfo) -> String {
    let port = info.address.rsplit_once(':').map_or("", |(_, port)| port);
    let tls = info.tls.as_deref().and_then(|tls| tls.split(' ').next());
    format!(
        "{port}|{}|{}|{}|{}|{}\n",
        info.user,
        info.database,
        info.search_path,
        info.application_name,
        tls.unwrap_or_default()
    )
}

/// Before 15, libpq ignores `HOME`, so it has to be told where the default files are.
fn default_files(variables: &Variables) -> Variables {
    let (_, home) = variables.iter().rfind(|(name, _)| name == "HOME").unwrap();
    let files = [
        ("PGPASSFILE", ".pgpass"),
        ("PGSERVICEFILE", ".pg_service.conf"),
        ("PGSSLROOTCERT", ".postgresql/root.crt"),
        ("PGSSLCRL", ".postgresql/root.crl"),
        ("PGSSLCERT", ".postgresql/postgresql.crt"),
        ("PGSSLKEY", ".postgresql/postgresql.key"),
    ];
    let needed = files.into_iter().filter(|_| *VERSION < 15);
    needed
        .map(|(name, file)| (name.to_owned(), format!("{home}/{file}")))
        .collect()
}

/// The session that libpq gets, or its complaint.
fn libpq(conninfo: &str, variables: &Variables) -> std::result::Result<String, String> {
    let output = pg_program("psql")
        .envs(default_files(variables))
        .envs(variables.clone())
        .args(["-XAtw", "-c", DESCRIBE, "-d", conninfo])
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr))
    }
}

/// Our outcome, which libpq of version `since` or later has to share.
pub fn agreed(since: u32, conninfo: &str, variables: &Variables) -> Result<ServerInfo> {
    let ours = probe_with_env(conninfo, variables.clone());
    if *VERSION >= since {
        let theirs = libpq(conninfo, variables);
        assert!(
            ours.as_ref().ok().map(describe).as_ref() == theirs.as_ref().ok(),
            "{conninfo:?} with {variables:?}\nours:  {ours:?}\nlibpq: {theirs:?}"
        );
    }
    ours
}

#[track_caller]
pub fn assert_refused(outcome: Result<ServerInfo>, cause: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(cause), "{cause:?} is not in: {message}");
}
