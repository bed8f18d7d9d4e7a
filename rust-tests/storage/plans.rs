//! A connection keeps the plans that it made while the tables were empty.

use neograph_pg::{Options, Storage, Store};

use crate::faults::stage::Plug;
use crate::support::cluster::wait_until;
use crate::support::database::{Database, options};
use crate::support::original;
use crate::support::records::{chat, checkpoint, latest, pending_write, save_all};
use crate::support::started::start;

const ROWS_READ: &str = "SELECT (
    (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)
    + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes))::bigint";

fn use_every_operation(store: &Store, thread_id: &str) {
    save_all(store, chat(thread_id, 3, 1500));
    let id = latest(store, thread_id).unwrap().id;
    assert!(store.load_by_id(&id).wait().unwrap().is_some());
    assert_eq!(store.list(thread_id, 2).wait().unwrap().len(), 2);
    store
        .put_writes(thread_id, &id, pending_write("task", "1"))
        .wait()
        .unwrap();
    assert_eq!(store.get_writes(thread_id, &id).wait().unwrap().len(), 1);
    store.clear_writes(thread_id, &id).wait().unwrap();
    store.delete_thread("absent").wait().unwrap();
}

#[test]
fn plans_made_on_empty_tables_read_few_rows_of_full_ones() {
    // The planner assumes ten pages until a table has been analyzed, and then believes it is empty.
    for preparation in ["", "ANALYZE"] {
        let database = Database::new();
        let options = Options {
            pool_size: 1,
            ..options(Storage::Compatible)
        };
        let store = Store::open(&database.url(), options).unwrap();
        database.execute(&format!(
            "ALTER TABLE neograph_checkpoints SET (autovacuum_enabled = off);
            ALTER TABLE neograph_checkpoint_blobs SET (autovacuum_enabled = off);
            ALTER TABLE neograph_checkpoint_writes SET (autovacuum_enabled = off); {preparation}"
        ));
        use_every_operation(&store, "first");
        original::fill(&database, 2, 3000);
        database.execute(
            "INSERT INTO neograph_checkpoint_writes (thread_id, parent_checkpoint_id, seq, task_id)
            SELECT 't0', s, 0, 'task' FROM generate_series(1, 3000) AS s",
        );
        use_every_operation(&store, "t0");
        drop(store);
        let cleared = "SELECT sum(n_tup_del)::bigint FROM pg_stat_user_tables";
        wait_until("the backend reports", || database.number(cleared) == 2);
        let read = database.number(ROWS_READ);
        assert!(read < 300, "{read} rows read after {preparation:?}");
    }
}

#[test]
fn a_wide_fan_out_reads_rows_in_proportion_to_its_width() {
    let database = Database::new();
    let store = database.store();
    for task in 0..300 {
        store
            .put_writes("t", "parent", pending_write(&format!("task{task}"), "1"))
            .wait()
            .unwrap();
    }
    drop(store);
    let added = "SELECT n_tup_ins FROM pg_stat_user_tables WHERE relname LIKE '%_writes'";
    wait_until("the backends report", || database.number(added) == 300);
    assert!(database.number(ROWS_READ) < 1200);
}

#[test]
fn saves_that_share_a_statement_read_few_rows_of_long_threads() {
    let database = Database::new();
    let options = Options {
        pool_size: 1,
        ..options(Storage::Compatible)
    };
    let store = Store::open(&database.url(), options).unwrap();
    database.execute("ALTER TABLE neograph_checkpoints SET (autovacuum_enabled = off)");
    let save_together = |thread_ids: [&str; 2]| {
        let plug = Plug::new(&database, &store);
        let saves = thread_ids.map(|id| start(store.save(checkpoint(id, "new", &[]))));
        plug.pull();
        saves.into_iter().for_each(|save| save.result().unwrap());
        let loaded = store.load_in_thread(thread_ids[0], "new").wait().unwrap();
        assert!(loaded.is_some());
    };
    save_together(["a", "b"]);
    database.execute(
        "INSERT INTO neograph_checkpoints (thread_id, checkpoint_id, ngpg_token)
        SELECT thread_id, n, 1 FROM unnest('{c,d}'::text[]) AS thread_id, generate_series(1, 3000) AS n",
    );
    save_together(["c", "d"]);
    assert_eq!(store.stats().largest_batch, 2);
    drop(store);
    let added = "SELECT n_tup_ins FROM pg_stat_user_tables WHERE relname = 'neograph_checkpoints'";
    wait_until("the backends report", || database.number(added) == 6004);
    let read = database.number(ROWS_READ);
    assert!(read < 300, "{read} rows read");
}
