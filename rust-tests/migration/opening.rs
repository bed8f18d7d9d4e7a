use std::sync::Barrier;
use std::time::Duration;

use neograph_pg::{ErrorKind, FORMAT_VERSION, Options, Storage, Store};

use crate::support::database::{Database, options, with_settings};
use crate::support::original::{self, Release};
use crate::support::records::{checkpoint, latest, list, pending_write, save_all};

const FILES: &str = "SELECT sum(relfilenode::bigint)::bigint FROM pg_class
    WHERE relname ~ '^neograph_checkpoint(s|_blobs|_writes)$'";

fn stamp(database: &Database, comment: &str) {
    database.execute(&format!(
        "COMMENT ON COLUMN neograph_checkpoints.ngpg_shape IS {comment}"
    ));
}

#[test]
fn each_release_s_database_opens_whole_with_no_table_rewritten() {
    for release in [Release::V0_1, Release::V0_12, Release::V0_16] {
        let database = Database::new();
        original::create_tables(&database, release);
        original::fill(&database, 2, 3);
        database.execute(
            "INSERT INTO neograph_checkpoint_writes (thread_id, parent_checkpoint_id, seq, task_id)
            VALUES ('t0', 't0-3', 0, 'old')",
        );
        let (files, before) = (
            database.number(FILES),
            list(&database.read_only_store(), "t0"),
        );
        let ids: Vec<_> = before
            .iter()
            .map(|checkpoint| checkpoint.id.as_str())
            .collect();
        assert_eq!(ids, ["t0-3", "t0-2", "t0-1"]);
        assert_eq!(
            before[0].channel_values,
            checkpoint("", "", &[("n", 3, "3")]).channel_values
        );

        let store = database.store();
        assert_eq!(database.number(FILES), files, "{release:?}");
        assert_eq!(list(&store, "t0"), before);
        let saved = save_all(&store, [checkpoint("t0", "new", &[("n", 1, "99")])]);
        assert_eq!(list(&store, "t0"), [saved, before].concat());
        store
            .put_writes("t0", "t0-3", pending_write("new", "1"))
            .wait()
            .unwrap();
        let writes = store.get_writes("t0", "t0-3").wait().unwrap();
        assert_eq!(
            writes
                .iter()
                .map(|write| &write.task_id)
                .collect::<Vec<_>>(),
            ["old", "new"]
        );
        let status = store.status().wait().unwrap();
        assert_eq!(
            (status.format, status.missing_indexes),
            (FORMAT_VERSION, vec![])
        );
    }
}

#[test]
fn eight_stores_open_an_empty_database_at_once() {
    for _ in 0..3 {
        let (database, start) = (Database::new(), Barrier::new(8));
        std::thread::scope(|scope| {
            for index in 0..8 {
                let (database, start) = (&database, &start);
                scope.spawn(move || {
                    start.wait();
                    save_all(
                        &database.store(),
                        [checkpoint("t", &index.to_string(), &[])],
                    );
                });
            }
        });
        assert_eq!(list(&database.store(), "t").len(), 8);
    }
}

#[test]
fn opening_a_current_database_runs_no_ddl_and_waits_for_no_lock() {
    let database = Database::new();
    drop(database.store());
    database.execute(
        "CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql
            AS $$ BEGIN RAISE 'DDL was run'; END $$;
        CREATE EVENT TRIGGER no_ddl ON ddl_command_start EXECUTE FUNCTION refuse()",
    );
    let mut other = database.client();
    other
        .batch_execute("BEGIN; LOCK neograph_checkpoints, neograph_checkpoint_blobs, neograph_checkpoint_writes")
        .unwrap();
    assert_eq!(database.store().stats().errors, 0);
}

#[test]
fn a_migration_can_run_again() {
    let database = Database::new();
    let saved = save_all(
        &database.store(),
        [checkpoint("t", "a", &[("x", 1, "-0.0")])],
    );
    // As after a restore without comments.
    stamp(&database, "NULL");
    assert_eq!(list(&database.store(), "t"), saved);
}

#[test]
fn a_newer_format_opens_only_if_it_says_that_it_is_compatible() {
    let database = Database::new();
    let saved = save_all(&database.store(), [checkpoint("t", "a", &[])]);
    stamp(
        &database,
        r#"'{"format":7,"compatible_with":1,"more":true}'"#,
    );
    assert_eq!(list(&database.store(), "t"), saved);
    stamp(&database, r#"'{"format":7,"compatible_with":7}'"#);
    let error = Store::open(&database.url(), Options::default())
        .err()
        .unwrap();
    assert_eq!(error.kind(), ErrorKind::Schema);
    assert!(error.to_string().contains("format 7"), "{error}");
}

#[test]
fn an_upgrade_that_cannot_get_its_locks_says_why_and_changes_nothing() {
    let database = Database::new();
    original::create_tables(&database, Release::V0_12);
    let mut other = database.client();
    other
        .batch_execute("BEGIN; DELETE FROM neograph_checkpoint_writes")
        .unwrap();
    let options = Options {
        timeout: Duration::from_secs(2),
        ..options(Storage::Compatible)
    };
    let error = Store::open(&database.url(), options).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Timeout, "{error}");
    other.batch_execute("COMMIT").unwrap();
    assert_eq!(
        database.read_only_store().status().wait().unwrap().format,
        0
    );
}

#[test]
fn an_administrator_s_migration_leaves_everything_to_the_tables_owner() {
    let database = Database::new();
    original::create_tables(&database, Release::V0_12);
    // A role that every server has, so that the test leaves none behind.
    database.execute(
        "GRANT CREATE ON SCHEMA public TO pg_monitor;
        ALTER TABLE neograph_checkpoints OWNER TO pg_monitor;
        ALTER TABLE neograph_checkpoint_blobs OWNER TO pg_monitor;
        ALTER TABLE neograph_checkpoint_writes OWNER TO pg_monitor",
    );
    drop(database.store());
    let strangers = "SELECT count(*) FROM (
            SELECT relname, relowner FROM pg_class UNION ALL SELECT proname, proowner FROM pg_proc
        ) AS objects WHERE relname LIKE 'neograph%' AND relowner <> 'pg_monitor'::regrole";
    assert_eq!(database.number(strangers), 0);
}

#[test]
fn two_schemas_in_one_database_stay_apart() {
    let database = Database::new();
    let in_public = database.store();
    database.execute(r#"CREATE SCHEMA "Tenant"; CREATE TABLE checkpoints (langgraph int)"#);
    let url = with_settings(
        &database.url(),
        "options=-csearch_path%3D%22Tenant%22,public",
    );
    let in_tenant = Store::open(&url, options(Storage::Compatible)).unwrap();
    let public = save_all(&in_public, [checkpoint("t", "a", &[("x", 1, "1")])]);
    let tenant = save_all(&in_tenant, [checkpoint("t", "a", &[("x", 1, "2")])]);
    assert_eq!(list(&in_tenant, "t"), tenant);
    in_tenant.drop_schema().wait().unwrap();
    assert_eq!(latest(&in_tenant, "t"), None);
    assert_eq!(list(&in_public, "t"), public);
    assert_eq!(database.number("SELECT count(*) FROM checkpoints"), 0);
}

#[test]
fn tables_that_are_recreated_bare_are_upgraded_again() {
    let database = Database::new();
    let (store, reader) = (database.store(), database.read_only_store());
    let saved = save_all(&store, [checkpoint("t", "a", &[("x", 1, "1")])]);
    assert_eq!(list(&reader, "t"), saved);
    database.execute(
        "DROP TABLE neograph_checkpoints, neograph_checkpoint_blobs, neograph_checkpoint_writes",
    );
    original::create_tables(&database, Release::V0_12);
    assert_eq!(latest(&reader, "t"), None);
    let saved = save_all(&store, [checkpoint("t", "b", &[("x", 1, "-0.0")])]);
    assert_eq!(list(&reader, "t"), saved);
}

#[test]
fn functions_and_triggers_that_a_dump_of_the_tables_left_out_are_made_again() {
    for lost in [
        "FUNCTION neograph_pg_load_v2",
        "TRIGGER neograph_pg_rebase ON neograph_checkpoint_blobs",
    ] {
        let database = Database::new();
        let saved = save_all(&database.store(), [checkpoint("t", "a", &[("x", 1, "1")])]);
        database.execute(&format!("DROP {lost}"));
        let reader = database.read_only_store();
        assert_eq!(latest(&reader, "t").as_ref(), saved.first());
        drop(database.store());
        // It can be dropped only if it is back.
        database.execute(&format!("DROP {lost}"));
    }
}

#[test]
fn a_store_opens_even_if_the_server_refuses_to_build_an_index() {
    let database = Database::new();
    let saved = save_all(&database.store(), [checkpoint("t", "a", &[])]);
    database.execute(
        "DROP INDEX neograph_checkpoints_save_order;
        CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql
            AS $$ BEGIN RAISE 'no room'; END $$;
        CREATE EVENT TRIGGER no_ddl ON ddl_command_start EXECUTE FUNCTION refuse()",
    );
    let store = database.store();
    let later = save_all(&store, [checkpoint("t", "b", &[])]);
    assert_eq!(list(&store, "t"), [later, saved].concat());
}
