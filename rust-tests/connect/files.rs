//! Password and service files as people save them.

use neograph_pg::probe_with_env;

use super::oracle::{agreed, assert_refused};
use super::site::{ODD_PASSWORD, Site};

/// `text` with other line endings, a byte order mark, blank lines or a comment in Latin-1.
fn as_saved(text: &str) -> [Vec<u8>; 5] {
    [
        text.replace('\n', "\r\n").into(),
        text.trim_end().into(),
        format!("\u{feff}{text}").into(),
        text.replace('\n', "\n\n \t\n").into(),
        [b"# caf\xe9\n", text.as_bytes()].concat(),
    ]
}

#[test]
fn a_password_file_reads_the_same_however_it_was_saved() {
    let site = Site::shared();
    for content in as_saved("*:*:*:app:s3cret\n") {
        let path = site.write("saved.pgpass", 0o600, content);
        let conninfo = format!("user=app dbname=shop passfile={path}");
        let info = probe_with_env(&conninfo, site.variables("")).unwrap();
        assert_eq!(info.user, "app");
    }
}

#[test]
fn a_service_file_reads_the_same_however_it_was_saved() {
    let site = Site::shared();
    let clean = "[shop]\nuser=app\npassword=s3cret\ndbname=shop\n";
    let spaced = clean.replace('=', " = ").replace('\n', " \n\t");
    for content in as_saved(clean).into_iter().chain([spaced.into()]) {
        let path = site.write("saved.conf", 0o644, content);
        let variables = site.variables(&format!("PGSERVICEFILE={path}"));
        let info = probe_with_env("service=shop", variables).unwrap();
        assert_eq!((&*info.user, &*info.database), ("app", "shop"));
    }
}

#[test]
fn password_file_escapes_are_libpq_s() {
    let site = Site::shared();
    let escaped = ODD_PASSWORD.replace('\\', r"\\").replace(':', r"\:");
    let content = format!("\\*:*:*:*:wrong\n*:*:my db/é:odd\\@corp:{escaped}:ignored\n");
    let path = site.write("escapes.pgpass", 0o600, content);
    let conninfo = format!("user=odd@corp dbname='my db/é' passfile={path}");
    let info = agreed(12, &conninfo, &site.variables("")).unwrap();
    assert_eq!(info.user, "odd@corp");
}

#[test]
fn a_password_file_that_does_not_work_is_explained() {
    let site = Site::shared();
    let utf16 = "*:*:*:app:s3cret".encode_utf16().flat_map(u16::to_le_bytes);
    for (content, cause) in [
        ("*:*:*:app:s3cret \n".into(), "with the spaces around it"),
        ("  *:*:*:app:s3cret\n".into(), "without the spaces"),
        ("*:*:app:s3cret\n".into(), "fewer than five fields"),
        ("# mine\r*:*:*:app:s3cret\r".into(), "lines end in CR"),
        (Vec::from_iter(utf16), "save it as UTF-8"),
    ] {
        let path = site.write("faulty.pgpass", 0o600, content);
        let conninfo = format!("user=app dbname=shop passfile={path}");
        assert_refused(agreed(12, &conninfo, &site.variables("")), cause);
    }
}

#[test]
fn a_service_that_needs_ldap_is_refused_by_name() {
    let site = Site::shared();
    let path = site.write("ldap.conf", 0o644, "[shop]\nldap://directory.test/\n");
    let variables = site.variables(&format!("PGSERVICEFILE={path}"));
    assert_refused(probe_with_env("service=shop", variables), "LDAP");
}
