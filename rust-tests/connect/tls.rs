//! TLS cases that need a server or a process of their own.

use std::process::Command;

use neograph_pg::{ErrorKind, probe, probe_with_env};

use super::oracle::{VERSION, agreed, assert_refused};
use super::site::Site;
use crate::support::cluster::Cluster;

#[test]
fn a_server_without_tls_serves_only_the_three_weak_modes() {
    let site = Site::shared();
    let cluster = Cluster::start();
    let variables = site.variables("HOME={files}/home");
    let with = |mode| agreed(12, &format!("{}?sslmode={mode}", cluster.url()), &variables);
    for mode in ["disable", "allow", "prefer"] {
        assert_eq!(with(mode).unwrap().tls, None);
    }
    for mode in ["require", "verify-ca", "verify-full"] {
        assert_refused(with(mode), "the server has none");
    }
}

#[test]
fn the_common_name_counts_only_without_an_alternative_name_of_the_host_s_kind() {
    let site = Site::shared();
    let variables = site.variables("HOME={files}/home PGSSLMODE=verify-full PGHOSTADDR=127.0.0.1");
    let mut cluster = Cluster::builder().start();
    cluster.write("postgresql.auto.conf", "ssl = on");
    for (since, common_name, others, host, accepted) in [
        (12, "db.test", &[][..], "db.test", true),
        (12, "127.0.0.1", &["db.test"], "db.test", true),
        (15, "127.0.0.1", &["db.test"], "127.0.0.1", true),
        (15, "127.0.0.1", &["127.0.0.2"], "127.0.0.1", false),
        (12, "d*.db.test", &[], "db.db.test", false),
    ] {
        let identity = site.authority.issue(common_name, others);
        cluster.write("server.crt", identity.certificate_pem());
        cluster.write("server.key", identity.key_pem());
        cluster.restart();
        let outcome = agreed(since, &format!("{}?host={host}", cluster.url()), &variables);
        assert_eq!(outcome.is_ok(), accepted, "{common_name}: {outcome:?}");
    }
}

#[test]
fn direct_negotiation_works_where_the_server_has_it() {
    let site = Site::shared();
    let conninfo = "sslmode=require sslnegotiation=direct";
    let outcome = agreed(17, conninfo, &site.variables(""));
    assert_eq!(outcome.is_ok(), *VERSION >= 17, "{outcome:?}");
}

#[test]
fn a_file_that_cannot_be_used_is_a_configuration_error() {
    let site = Site::shared();
    let outcome = probe_with_env("sslmode=verify-ca", site.variables(""));
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Config);
}

/// OpenSSL finds the system's roots through the process's own variables, so this runs itself again.
#[test]
fn sslrootcert_system_trusts_the_system_s_roots() {
    const IS_CHILD: &str = "NEOGRAPH_TEST_SYSTEM_ROOTS";
    if std::env::var_os(IS_CHILD).is_some() {
        assert!(probe("sslrootcert=system").unwrap().tls.is_some());
        let misnamed = probe("sslrootcert=system host=wrong.test hostaddr=127.0.0.1");
        return assert_refused(misnamed, "not for the host");
    }
    let site = Site::shared();
    let output = Command::new(std::env::current_exe().unwrap())
        .arg("sslrootcert_system_trusts_the_system_s_roots")
        .env_clear()
        .envs(site.variables("SSL_CERT_FILE={files}/root.crt"))
        .env(IS_CHILD, "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
}
