//! Roles and database settings that the store does not choose.

use std::io::Write as _;
use std::process::Stdio;
use std::thread;

use neograph_pg::{ErrorKind, PruneOptions, Storage, Store, migration_sql};

use super::claims::take;
use super::stage::*;
use crate::storage::model::check_against_model;
use crate::support::cluster::{Cluster, pg_program};
use crate::support::database::{Database, with_settings};
use crate::support::original::{self, Release};
use crate::support::records::{checkpoint, list, pending_write, save_all};

/// A role that can log in and no more. It has to outlive the databases that it has rights in.
struct Role {
    name: String,
    password: String,
}

impl Role {
    fn new() -> Self {
        let [name, password] = [(); 2].map(|()| format!("Role-{:016x}", fastrand::u64(..)));
        on_server(&format!(
            "CREATE ROLE \"{name}\" LOGIN PASSWORD '{password}'"
        ));
        Self { name, password }
    }

    fn url(&self, database: &Database) -> String {
        // Before version 15, everyone may create tables there.
        database.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC");
        let Self { name, password } = self;
        with_settings(&database.url(), &format!("user={name}&password={password}"))
    }
}

impl Drop for Role {
    fn drop(&mut self) {
        on_server(&format!("DROP ROLE \"{}\"", self.name));
    }
}

fn on_server(sql: &str) {
    Database::new().execute(sql);
}

fn psql(database: &Database, script: &str) {
    let mut psql = pg_program("psql")
        .args(["--no-psqlrc", "--set=ON_ERROR_STOP=1", &database.url()])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let written = psql.stdin.take().unwrap().write_all(script.as_bytes());
    let output = psql.wait_with_output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && written.is_ok(), "{errors}");
}

fn set_default(database: &Database, setting: &str) {
    database.execute(&format!("ALTER DATABASE {} SET {setting}", database.name()));
}

fn check_every_write(store: &Store) {
    let claim = take(store, "Save");
    claim.check().wait().unwrap();
    for write in Write::ALL {
        let thread_id = format!("{write:?}");
        let (call, after) = write.on(store, &thread_id, &fill(store, &thread_id));
        call.wait().unwrap();
        assert_eq!(contents(store, &thread_id), after);
    }
    claim.release().wait().unwrap();
}

#[test]
fn a_role_with_only_dml_rights_works_once_a_dba_has_run_the_printed_sql() {
    let role = Role::new();
    let database = Database::new();
    database.execute("ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC");
    psql(&database, &migration_sql(Some(&role.name)));
    let url = role.url(&database);
    check_against_model(&database, &url, 101);
    check_every_write(&open(&url, 1));
    let error = fails(open(&url, 1).drop_schema().wait(), ErrorKind::Database);
    assert_eq!(error.sqlstate(), Some("42501"));
}

#[test]
fn a_role_with_only_dml_rights_is_told_what_to_run_on_an_unprepared_database() {
    let role = Role::new();
    let database = Database::new();
    let url = role.url(&database);
    let assert_refused = || {
        let error = fails(Store::open(&url, sized(1)), ErrorKind::Schema);
        assert!(
            error.to_string().contains("`neograph-pg migrate`"),
            "{error}"
        );
    };
    assert_refused();
    original::create_tables(&database, Release::V0_12);
    let grant = "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO";
    database.execute(&format!("{grant} \"{}\"", role.name));
    assert_refused();

    // The grants that it had on NeoGraph's tables are enough once their owner has opened a store.
    drop(database.store());
    check_every_write(&open(&url, 1));
}

#[test]
fn a_store_opens_when_there_is_no_second_connection_for_building_an_index() {
    let role = Role::new();
    let database = Database::new();
    let (url, name) = (role.url(&database), &role.name);
    database.execute(&format!("GRANT CREATE ON SCHEMA public TO \"{name}\""));
    drop(open(&url, 1));
    wait_for_sessions(&database, "application_name = 'neograph-pg'", 0);
    database.execute(&format!(
        "DROP INDEX neograph_checkpoints_save_order; ALTER ROLE \"{name}\" CONNECTION LIMIT 1"
    ));
    let store = open(&url, 1);
    check_every_write(&store);
    assert_eq!(store.status().wait().unwrap().missing_indexes.len(), 1);
}

#[test]
fn tables_that_are_dropped_under_an_open_store_stay_dropped() {
    let database = Database::new();
    let (store, reader) = (database.store(), database.read_only_store());
    let before = fill(&store, "t");
    let tables = "neograph_checkpoints, neograph_checkpoint_blobs, neograph_checkpoint_writes";
    database.execute(&format!("DROP TABLE {tables} CASCADE"));
    for store in [&store, &reader] {
        fails(store.load_latest("t").wait(), ErrorKind::Schema);
        fails(store.get_writes("t", "parent").wait(), ErrorKind::Schema);
        fails(store.blob_count().wait(), ErrorKind::Schema);
    }
    for write in Write::ALL {
        fails(write.on(&store, "t", &before).0.wait(), ErrorKind::Schema);
    }
    let count = "SELECT count(*) FROM pg_tables WHERE tablename = 'neograph_checkpoints'";
    assert_eq!(database.number(count), 0);

    drop(database.store());
    check_every_write(&store);
}

#[test]
fn a_default_of_asynchronous_commit_is_overridden_for_every_write() {
    let database = Database::new();
    set_default(&database, "synchronous_commit = off");
    let store = open(&database.url(), 1);
    let insist = "ASSERT current_setting('synchronous_commit') = 'on'";
    for table in ["checkpoints", "checkpoint_blobs", "checkpoint_writes"] {
        at_commit(&database, &format!("neograph_{table}"), insist);
    }
    check_every_write(&store);
    store.convert(Storage::Compact, drop).wait().unwrap();
    let options = PruneOptions {
        prefix: String::new(),
        keep_last: 1,
        thread_id: None,
        dry_run: false,
    };
    assert_eq!(store.prune(options, drop).wait().unwrap().checkpoints, 1);
    let plain = database
        .client()
        .batch_execute("DELETE FROM neograph_checkpoints");
    assert!(plain.is_err(), "the check should catch an ordinary write");
}

#[test]
fn a_default_of_serializable_gives_right_results_under_contention() {
    let database = Database::new();
    set_default(&database, "default_transaction_isolation = serializable");
    thread::scope(|scope| {
        for writer in 0..4 {
            let database = &database;
            scope.spawn(move || {
                let store = open(&database.url(), 1);
                for number in 0..20 {
                    // Every writer has its own value for each version.
                    let (id, value) = (format!("{writer}-{number}"), writer.to_string());
                    save_all(&store, [checkpoint("t", &id, &[("n", number, &value)])]);
                    let put = store.put_writes("t", "parent", pending_write("task", &value));
                    put.wait().unwrap();
                }
            });
        }
    });
    let (checkpoints, writes) = contents(&database.store(), "t");
    assert_eq!((checkpoints.len(), writes.len()), (80, 80));
    for saved in checkpoints {
        assert_eq!(saved.channel_values.channel("n"), Some(&saved.id[..1]));
    }
    check_against_model(&database, &database.url(), 102);
    check_every_write(&database.store());
}

fn encoded(encoding: &str) -> Database {
    Database::with(&format!(
        "ENCODING '{encoding}' LC_COLLATE 'C' LC_CTYPE 'C' TEMPLATE template0"
    ))
}

#[test]
fn a_latin1_database_is_refused_at_open_and_left_untouched() {
    let database = encoded("LATIN1");
    let error = fails(Store::open(&database.url(), sized(1)), ErrorKind::Schema).to_string();
    assert!(
        error.contains("LATIN1") && error.contains("UTF8"),
        "{error}"
    );
    let tables = "SELECT count(*) FROM pg_class WHERE relname LIKE 'neograph%'";
    assert_eq!(database.number(tables), 0);
}

#[test]
fn a_sql_ascii_database_keeps_every_character() {
    let database = encoded("SQL_ASCII");
    let store = open(&database.url(), 1);
    for value in [r#""한글 😀""#, r#""a\u0000b""#] {
        let saved = checkpoint("실", "é", &[("채널", 1, value)]);
        let write = pending_write("일", value);
        store.save(saved.clone()).wait().unwrap();
        store
            .put_writes("실", "parent", write.clone())
            .wait()
            .unwrap();
        assert_eq!(contents(&store, "실"), (vec![saved], vec![write]));
        store.delete_thread("실").wait().unwrap();
    }
    // JSONB cannot resolve this escape there. NeoGraph never writes one.
    let escaped = checkpoint("t", "c", &[("n", 1, r#""\u00e9""#)]);
    let error = fails(store.save(escaped).wait(), ErrorKind::Database);
    assert_eq!(list(&store, "t"), [], "{error}");
}

#[test]
fn a_default_lock_timeout_fails_the_write_with_nothing_stored() {
    let database = Database::new();
    drop(database.store());
    set_default(&database, "lock_timeout = '50ms'");
    let store = open(&database.url(), 1);
    let lock = Lock::thread(&database, "t");
    let error = fails(store.save(step("t", 1)).wait(), ErrorKind::Database);
    assert_eq!(error.sqlstate(), Some("55P03"));
    drop(lock);
    assert_eq!(list(&store, "t"), []);
    assert_eq!(store.stats().reconnects, 0);
}

#[test]
fn a_refused_login_hides_the_password_and_so_does_a_malformed_uri() {
    let server = Cluster::builder()
        .hba("host all all all scram-sha-256")
        .start();
    let port = server.port();
    let refused = format!("postgresql://postgres:hunter2@127.0.0.1:{port}/postgres");
    let malformed = [
        "[::1/db",
        "127.0.0.1:port/db",
        "127.0.0.1/db?oops",
        "127.0.0.1/%zz",
    ];
    let malformed = malformed.map(|rest| {
        (
            format!("postgresql://app:hunter2@{rest}"),
            ErrorKind::Config,
        )
    });
    for (url, kind) in malformed
        .into_iter()
        .chain([(refused, ErrorKind::Connection)])
    {
        let error = fails(Store::open(&url, sized(1)), kind);
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}
