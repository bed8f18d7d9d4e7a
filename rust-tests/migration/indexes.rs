//! Building the indexes: on partitions, under time limits, and for other collations.

use neograph_pg::{ErrorKind, Storage, Store, migration_sql};

use crate::support::cluster::{psql, wait_until};
use crate::support::database::{Database, options};
use crate::support::original::{self, Release};
use crate::support::pgbouncer::PgBouncer;
use crate::support::records::{chat, damage, latest, list, save_all};

const TABLES: [&str; 3] = ["checkpoints", "checkpoint_blobs", "checkpoint_writes"];

fn missing(store: &Store) -> Vec<String> {
    store.status().wait().unwrap().missing_indexes
}

/// 0.12's tables, each in two partitions that are in a schema of their own. PostgreSQL 12
/// cannot put our triggers on them, so there this checks that they are refused, and gives `None`.
fn partitioned() -> Option<Database> {
    let database = Database::new();
    original::create_tables(&database, Release::V0_12);
    database.execute("CREATE SCHEMA parts");
    for table in TABLES {
        database.execute(&format!(
            "ALTER TABLE neograph_{table} SET SCHEMA parts;
            CREATE TABLE neograph_{table} (LIKE parts.neograph_{table} INCLUDING ALL)
                PARTITION BY HASH (thread_id);
            DROP TABLE parts.neograph_{table};
            CREATE TABLE parts.{table}_0 PARTITION OF neograph_{table}
                FOR VALUES WITH (MODULUS 2, REMAINDER 0);
            CREATE TABLE parts.{table}_1 PARTITION OF neograph_{table}
                FOR VALUES WITH (MODULUS 2, REMAINDER 1)"
        ));
    }
    if database.number("SELECT current_setting('server_version_num')::bigint") >= 130_000 {
        return Some(database);
    }
    let opened = Store::open(&database.url(), options(Storage::Compatible));
    assert_eq!(opened.map(drop).unwrap_err().kind(), ErrorKind::Schema);
    None
}

#[test]
fn large_partitioned_tables_are_indexed_concurrently_by_a_store_and_by_the_printed_sql() {
    for is_printed in [false, true] {
        let Some(database) = partitioned() else {
            return;
        };
        original::fill(&database, 300, 100);
        // Notes each build that has to read a partition's rows.
        database.execute(
            "CREATE TABLE builds (statement text);
            CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
                INSERT INTO builds SELECT current_query() FROM pg_event_trigger_ddl_commands()
                WHERE schema_name = 'parts';
            END $$;
            CREATE EVENT TRIGGER note ON ddl_command_end WHEN TAG IN ('CREATE INDEX')
                EXECUTE FUNCTION note()",
        );
        match is_printed {
            true => psql(&database.url(), &migration_sql(None)),
            false => drop(database.store()),
        }
        let status = database.read_only_store().status().wait().unwrap();
        assert_eq!(status.missing_indexes, [""; 0]);
        assert!(status.checkpoint_bytes > 4 << 20);
        let concurrent = "SELECT count(*) FROM builds WHERE statement LIKE '%CONCURRENTLY%'";
        let ours = "SELECT count(*) FROM pg_inherits
            WHERE inhparent::regclass::text ~ '_ngpg_|_save_order'";
        let unattached = "SELECT count(*) FROM pg_class
            WHERE relkind = 'i' AND relnamespace = 'parts'::regnamespace AND NOT relispartition";
        assert_eq!(database.number(concurrent), database.number(ours));
        assert_eq!(database.number(unattached), 0);
        assert_eq!(latest(&database.store(), "t299").unwrap().id, "t299-100");
    }
}

#[test]
fn a_statement_that_names_a_partition_leaves_the_other_rows_whole() {
    let Some(database) = partitioned() else {
        return;
    };
    let store = database.store();
    assert_eq!(missing(&store), [""; 0]);
    let saved = save_all(&store, chat("t", 3, 1500));
    database.execute(
        "DELETE FROM neograph_checkpoints WHERE step = 0;
        DELETE FROM parts.checkpoint_blobs_0 WHERE version = 2;
        DELETE FROM parts.checkpoint_blobs_1 WHERE version = 2",
    );
    assert_eq!(
        (list(&store, "t"), damage(&store)),
        (saved[..2].into(), vec![])
    );
    database
        .execute("INSERT INTO neograph_checkpoints (thread_id, checkpoint_id) VALUES ('t', 'a')");
    assert_eq!(latest(&store, "t").unwrap().id, "a");
    store.drop_schema().wait().unwrap();
    assert_eq!(
        database.number("SELECT count(*) FROM parts.checkpoints_0"),
        0
    );
}

#[test]
fn ids_that_do_not_compare_by_bytes_get_indexes_that_do() {
    let for_prefixes =
        r#"SELECT count(*) FROM pg_indexes WHERE indexdef LIKE '%(thread_id COLLATE "C")'"#;
    // Servers are built with and without ICU, and with different locales.
    let any_other = "SELECT min(collname::text) FROM pg_collation
        WHERE collname IN ('und-x-icu', 'en_US.utf8', 'C.utf8', 'C.UTF-8')";
    let other = Database::new().client().query_one(any_other, &[]).unwrap();
    for (collation, indexes) in [("POSIX", 0), (other.get(0), 5)] {
        let database = Database::new();
        original::create_tables(&database, Release::V0_12);
        for table in TABLES {
            database.execute(&format!(
                r#"ALTER TABLE neograph_{table} ALTER thread_id TYPE text COLLATE "{collation}""#
            ));
        }
        assert_eq!(missing(&database.store()), [""; 0]);
        assert_eq!(database.number(for_prefixes), indexes);
        let collations = "SELECT count(DISTINCT attcollation) FROM pg_attribute
            WHERE attname = 'thread_id' AND attrelid = ANY (
                '{neograph_checkpoints, neograph_pg_jobs, neograph_pg_labels}'::regclass[]
            )";
        assert_eq!(database.number(collations), 1);
    }
}

#[test]
fn a_build_that_a_time_limit_ends_behind_a_pooler_is_left_to_a_direct_connection() {
    let limits = "SELECT name FROM pg_settings
        WHERE name IN ('statement_timeout', 'transaction_timeout')";
    let limits = Database::new().client().query(limits, &[]).unwrap();
    for limit in limits {
        build_under(limit.get(0));
    }
}

fn build_under(limit: &str) {
    let name = "neograph_checkpoints_ngpg_id";
    let database = Database::new();
    drop(database.store());
    let mut other = database.client();
    database.execute(&format!(
        "DROP INDEX {name}; ALTER DATABASE {} SET {limit} = '2s'",
        database.name()
    ));
    // A build waits for this transaction.
    let write = "BEGIN; DELETE FROM neograph_checkpoints";
    other.batch_execute(write).unwrap();
    let pooler = PgBouncer::to(&database.url(), 4);
    let open = |url: &str| Store::open(url, options(Storage::Compatible)).unwrap();
    let attempt = format!("SELECT '{name}'::regclass::oid::bigint");

    assert_eq!(missing(&open(pooler.url())), [name]);
    let first = database.number(&attempt);
    other.batch_execute("COMMIT").unwrap();
    assert_eq!(missing(&open(pooler.url())), [name]);
    assert_eq!(database.number(&attempt), first);

    other.batch_execute(write).unwrap();
    std::thread::scope(|scope| {
        let direct = scope.spawn(|| open(&database.url()));
        let overdue = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
            AND state = 'active' AND query_start < now() - interval '2.5s'";
        wait_until("the build outlasts the limit", || {
            database.number(overdue) == 1
        });
        other.batch_execute("COMMIT").unwrap();
        assert_eq!(missing(&direct.join().unwrap()), [""; 0]);
    });
}
