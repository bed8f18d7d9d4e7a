//! The restores and the replication that `docs/backups.md` describes.

use std::io::Write;

use neograph_pg::{Storage, Store, migration_sql};

use crate::support::cluster::{Cluster, pg_program, psql, wait_until};
use crate::support::database::{BOTH_STORAGES, Database, options};
use crate::support::original::{self, Release};
use crate::support::records::{chat, checkpoint, damage, latest, list, save_all};

fn dump(database: &Database, arguments: &[&str]) -> String {
    let mut command = pg_program("pg_dump");
    let output = command
        .args(arguments)
        .arg(database.url())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn ids(store: &Store, thread_id: &str) -> Vec<String> {
    list(store, thread_id).into_iter().map(|it| it.id).collect()
}

/// Rows as 0.12 saves them, in this order. Each one's id is its timestamp.
fn insert(thread_id: &str, timestamps: &[u32]) -> String {
    format!(
        "INSERT INTO neograph_checkpoints (thread_id, checkpoint_id, timestamp_ms)
        SELECT '{thread_id}', n, n FROM unnest(ARRAY{timestamps:?}) AS n;"
    )
}

#[test]
fn a_dump_of_the_tables_alone_restores_into_a_migrated_database() {
    let source = Database::new();
    let saved = BOTH_STORAGES.map(|storage| {
        let store = source.store_in(storage);
        save_all(&store, chat(&format!("{storage:?}"), 4, 1500))
    });
    source.execute(&insert("Compatible", &[1]));
    let expected = list(&source.store(), "Compatible");
    assert_eq!(expected[1..], saved[0]);

    let script = dump(&source, &["-t", "neograph_*", "--clean", "--if-exists"]);
    let target = Database::new();
    psql(&target.url(), &migration_sql(None));
    psql(&target.url(), &script);
    let store = target.store();
    assert_eq!(list(&store, "Compatible"), expected);
    assert_eq!(
        (list(&store, "Compact"), damage(&store)),
        (saved[1].clone(), vec![])
    );
    let next = save_all(&store, [checkpoint("Compact", "next", &[])]).pop();
    assert_eq!(latest(&store, "Compact"), next);
}

#[test]
fn a_data_only_restore_keeps_the_order_of_history() {
    let styles: [&[&str]; 3] = [&[], &["--disable-triggers"], &["--column-inserts"]];
    for (release, expected) in [
        (Release::V0_12, ["3", "2", "1"]),
        // It numbers its saves, and the number wins over the timestamp.
        (Release::V0_16, ["2", "1", "3"]),
    ] {
        let source = Database::new();
        original::create_tables(&source, release);
        source.execute(&insert("t", &[3, 1, 2]));
        if release == Release::V0_16 {
            source.execute("UPDATE neograph_checkpoints SET metadata_text = '{}'");
        }
        for style in styles {
            let target = Database::new();
            let store = target.store();
            psql(
                &target.url(),
                &dump(&source, &[style, &["--data-only"]].concat()),
            );
            assert_eq!(ids(&store, "t"), expected, "{release:?} {style:?}");
        }
    }
}

#[test]
fn rows_of_0_12_that_are_loaded_in_any_order_go_by_their_timestamps() {
    let database = Database::new();
    let store = database.store();
    let copy = |thread_id: &str, timestamps: &[i64]| {
        let mut client = database.client();
        let sql = "COPY neograph_checkpoints (thread_id, checkpoint_id, timestamp_ms) FROM STDIN";
        let mut writer = client.copy_in(sql).unwrap();
        for n in timestamps {
            writeln!(writer, "{thread_id}\t{n}\t{n}").unwrap();
        }
        writer.finish().unwrap();
    };
    for (thread_id, order) in [("a", [3, 2, 1]), ("b", [1, 3, 2]), ("c", [2, 3, 1])] {
        copy(thread_id, &order);
        assert_eq!(ids(&store, thread_id), ["3", "2", "1"]);
    }
    database.execute(&insert("selected", &[3, 1, 2]));
    assert_eq!(ids(&store, "selected"), ["3", "2", "1"]);

    let later = save_all(&store, [checkpoint("live", "ours", &[])])[0].timestamp + 1;
    copy("live", &[1, later, 2]);
    assert_eq!(ids(&store, "live"), [&later.to_string(), "ours", "2", "1"]);
}

#[test]
fn a_subscriber_that_is_upgraded_first_has_the_same_latest_throughout() {
    let publisher = Cluster::builder().setting("wal_level", "logical").start();
    let subscriber = Cluster::start();
    let template = Database::new();
    original::create_tables(&template, Release::V0_12);
    let tables = dump(&template, &["--no-owner"]);
    let open =
        |cluster: &Cluster| Store::open(&cluster.url(), options(Storage::Compatible)).unwrap();
    let publish = |sql: &str| psql(&publisher.url(), sql);
    publish(&tables);
    publish(&insert("t", &[2, 1]));
    publish(
        "CREATE PUBLICATION agents
        FOR TABLE neograph_checkpoints, neograph_checkpoint_blobs, neograph_checkpoint_writes",
    );
    let subscribe = format!(
        "CREATE SUBSCRIPTION agents CONNECTION '{}' PUBLICATION agents",
        publisher.url()
    );
    psql(&subscriber.url(), &tables);
    psql(&subscriber.url(), &subscribe);

    let copy = open(&subscriber);
    publish(&insert("t", &[5, 3, 4]));
    wait_until("the old rows arrive", || list(&copy, "t").len() == 5);
    assert_eq!(ids(&copy, "t"), ["5", "4", "3", "2", "1"]);

    let store = open(&publisher);
    publish(
        "ALTER PUBLICATION agents ADD TABLE neograph_checkpoint_managed_budget_obligations,
            neograph_checkpoint_managed_budget_heads, neograph_checkpoint_managed_budget_effects",
    );
    psql(
        &subscriber.url(),
        "ALTER SUBSCRIPTION agents REFRESH PUBLICATION",
    );
    save_all(&store, chat("t", 3, 1500));
    publish(&insert("t", &[6]));
    wait_until("the new rows arrive", || list(&copy, "t").len() == 9);
    assert_eq!(latest(&copy, "t").unwrap().id, "6");
    assert_eq!(list(&copy, "t"), list(&store, "t"));

    // The sequence is not replicated, yet a save on the subscriber comes after every row.
    let saved = save_all(&copy, [checkpoint("t", "promoted", &[])]).pop();
    assert_eq!(latest(&copy, "t"), saved);
}
