use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use neograph_pg::{Options, Storage, Store};

use crate::support::cluster::wait_until;
use crate::support::database::{Database, options};
use crate::support::original::{self, Release};
use crate::support::records::{latest, list};

const BUILDS: &str = "SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND query LIKE '/*%*/CREATE INDEX CONCURRENTLY%' AND state = 'active'";

/// Takes the tables in the order that the original's save does.
fn insert(id: usize) -> String {
    format!(
        "WITH value AS (INSERT INTO neograph_checkpoint_blobs VALUES ('live', 'n', {id}, '0'))
        INSERT INTO neograph_checkpoints (thread_id, checkpoint_id) VALUES ('live', '{id}')"
    )
}

fn missing_indexes(store: &Store) -> Vec<String> {
    store.status().wait().unwrap().missing_indexes
}

#[test]
fn a_million_rows_are_upgraded_beside_a_live_writer() {
    let database = Database::new();
    original::create_tables(&database, Release::V0_12);
    original::fill(&database, 1000, 1000);
    let done = AtomicBool::new(false);
    let (written, during_builds) = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut client = database.client();
            // Indexing under a lock would take longer than this, and fail the insert.
            client.batch_execute("SET lock_timeout = '1s'").unwrap();
            let (mut written, mut during_builds) = (0, 0);
            while !done.load(Ordering::SeqCst) {
                client.batch_execute(&insert(written)).unwrap();
                written += 1;
                during_builds += client.query_one(BUILDS, &[]).unwrap().get::<_, i64>(0);
            }
            (written, during_builds)
        });
        let open = || Store::open(&database.url(), options(Storage::Compatible)).map(drop);
        let opened = [scope.spawn(open), scope.spawn(open)].map(|opener| opener.join());
        done.store(true, Ordering::SeqCst);
        opened
            .into_iter()
            .for_each(|opened| opened.unwrap().unwrap());
        writer.join().unwrap()
    });
    assert!(during_builds > 0);
    let store = database.store();
    assert_eq!(missing_indexes(&store), [""; 0]);
    assert_eq!(list(&store, "live").len(), written);
    assert_eq!(latest(&store, "t999").unwrap().id, "t999-1000");
}

#[test]
fn an_interrupted_index_build_is_finished_by_the_next_open() {
    let database = Database::new();
    drop(database.store());
    database.execute("DROP INDEX neograph_checkpoints_ngpg_id");
    // A build waits for open transactions, which gives time to interrupt it.
    let mut other = database.client();
    other
        .batch_execute(&format!("BEGIN; {}", insert(0)))
        .unwrap();
    std::thread::scope(|scope| {
        let first = scope.spawn(|| Store::open(&database.url(), options(Storage::Compatible)));
        wait_until("the build to start", || database.number(BUILDS) == 1);
        let options = Options {
            timeout: Duration::from_secs(60),
            ..options(Storage::Compatible)
        };
        let meanwhile = Store::open(&database.url(), options).unwrap();
        assert_eq!(
            missing_indexes(&meanwhile),
            ["neograph_checkpoints_ngpg_id"]
        );
        database.number(&BUILDS.replace("count(*)", "count(pg_terminate_backend(pid))"));
        let first = first.join().unwrap().unwrap();
        assert_eq!(missing_indexes(&first), ["neograph_checkpoints_ngpg_id"]);
    });
    other.batch_execute("COMMIT").unwrap();
    let locks = "SELECT count(*) FROM pg_locks JOIN pg_database AS d ON d.oid = database
        WHERE locktype = 'advisory' AND d.datname = current_database()";
    wait_until("the first opener's lock to go", || {
        database.number(locks) == 0
    });
    assert_eq!(missing_indexes(&database.store()), [""; 0]);
}
