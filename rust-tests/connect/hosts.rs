//! The choice among several servers.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::TcpListener;

use neograph_pg::{ErrorKind, probe_with_env};

use super::oracle::{agreed, assert_refused};
use super::site::Site;
use crate::support::cluster::Cluster;

fn hosts(ports: &[u16]) -> String {
    let servers: Vec<_> = ports.iter().map(|it| format!("127.0.0.1:{it}")).collect();
    format!("postgresql://postgres@{}/postgres", servers.join(","))
}

fn port_of(outcome: neograph_pg::Result<neograph_pg::ServerInfo>) -> Option<u16> {
    outcome.ok()?.address.rsplit_once(':')?.1.parse().ok()
}

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[test]
fn target_session_attrs_chooses_between_a_primary_and_its_standby() {
    let site = Site::shared();
    let variables = site.variables("");
    let mut primary = Cluster::start();
    let standby = primary.replica();
    let (p, s) = (primary.port(), standby.port());
    let frozen = "&options=-cdefault_transaction_read_only%3Don";
    for (since, ports, target, more, expected) in [
        (12, &[s, p][..], "read-write", "", Some(p)),
        (12, &[s], "read-write", "", None),
        (12, &[s, p], "read-write", frozen, None),
        (12, &[s], "any", "", Some(s)),
        (12, &[p, s], "any", "", Some(p)),
        (14, &[p, s], "read-only", "", Some(s)),
        (14, &[p, s], "read-only", frozen, Some(p)),
        (14, &[p], "read-only", "", None),
        (14, &[s, p], "primary", frozen, Some(p)),
        (14, &[s], "primary", "", None),
        (14, &[p, s], "standby", frozen, Some(s)),
        (14, &[p], "standby", "", None),
        (14, &[p, s], "prefer-standby", "", Some(s)),
        (14, &[p], "prefer-standby", "", Some(p)),
    ] {
        let url = format!("{}?target_session_attrs={target}{more}", hosts(ports));
        assert_eq!(port_of(agreed(since, &url, &variables)), expected, "{url}");
    }

    // Unlike libpq, a list of hosts with no target means the one that takes writes.
    let unset = || probe_with_env(&hosts(&[s, p]), variables.clone());
    assert_eq!(port_of(unset()), Some(p));
    primary.stop();
    assert_refused(unset(), &format!("{s}: the session is read-only"));
    assert_refused(unset(), &format!("127.0.0.1:{p}: "));
    standby.promote();
    assert_eq!(port_of(unset()), Some(s));
}

#[test]
fn random_load_balancing_reaches_every_host() {
    let site = Site::shared();
    let conninfo = site.expand("host=127.0.0.1,{sockets} load_balance_hosts=random");
    let mut seen = HashSet::new();
    let reached_both = (0..64).any(|_| {
        let info = probe_with_env(&conninfo, site.variables("")).unwrap();
        seen.insert(info.address);
        seen.len() == 2
    });
    assert!(reached_both);
}

#[test]
fn connect_timeout_ends_a_silent_handshake_and_the_next_host_is_tried() {
    let site = Site::shared();
    let (_silent, port) = listener();
    let url = hosts(&[port, site.cluster.port()]) + "?connect_timeout=1";
    let outcome = probe_with_env(&url, site.variables(""));
    assert_eq!(port_of(outcome), Some(site.cluster.port()));

    let url = hosts(&[port]) + "?connect_timeout=1&sslmode=disable";
    let error = probe_with_env(&url, site.variables("")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Connection);
    assert!(error.to_string().ends_with("timed out"), "{error}");
}

#[test]
fn a_refused_login_is_not_repeated_at_the_next_host() {
    let site = Site::shared();
    let (next, port) = listener();
    let url = hosts(&[site.cluster.port(), port]) + "?user=app&password=wrong";
    let error = agreed(12, &url, &site.variables("")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Connection);
    assert_eq!(error.sqlstate(), Some("28P01"));
    next.set_nonblocking(true).unwrap();
    assert!(next.accept().is_err());
}

#[test]
fn an_answer_that_cannot_be_used_is_named_and_gets_no_password() {
    let site = Site::shared();
    for (answer, more, cause) in [
        (&b"HTTP/1.1 400\r\n"[..], "", "not from a PostgreSQL server"),
        (b"R\0\0\0\x08\0\0\0\x07", "", "\"gss\", which is not supp"),
        (b"R\0\0\0\x08\0\0\0\x03", "&require_auth=md5", "forbids"),
    ] {
        let (mock, port) = listener();
        let server = std::thread::spawn(move || {
            let (mut socket, _) = mock.accept().unwrap();
            socket.write_all(answer).unwrap();
            let mut heard = Vec::new();
            socket.read_to_end(&mut heard).unwrap();
            heard.escape_ascii().to_string()
        });
        let url = hosts(&[port]) + "?sslmode=disable&password=s3cret" + more;
        assert_refused(probe_with_env(&url, site.variables("")), cause);
        assert!(!server.join().unwrap().contains("s3cret"));
    }
}
