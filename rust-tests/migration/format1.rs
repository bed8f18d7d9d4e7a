//! A database that the release of format 1 filled: both storages, tails, branches and pending
//! writes. `format1.jsonl` has what that release loaded from it.

use neograph_pg::{Checkpoint, PruneOptions, Storage, Store, migration_sql};
use serde_json::{Value, json};

use crate::support::database::Database;
use crate::support::records::{checkpoint, damage, latest, list, save_all};

const THREADS: [&str; 4] = ["compatible", "compatible odd", "compact", "compact odd"];

fn restored() -> Database {
    let database = Database::new();
    database.execute(include_str!("format1.dump"));
    database
}

fn expected() -> Vec<Value> {
    let lines = include_str!("format1.jsonl").lines();
    lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn contents(store: &Store) -> Vec<Value> {
    let describe = |it: Checkpoint| {
        let writes = store.get_writes(&it.thread_id, &it.id).wait().unwrap();
        let writes = Vec::from_iter(
            writes
                .iter()
                .map(|it| format!("{} {}", it.task_id, it.writes)),
        );
        let [metadata, versions, state] =
            [&it.metadata, &it.channel_versions, &it.channel_values].map(|it| it.as_str());
        let phase = it.interrupt_phase.as_str();
        json!([
            it.thread_id,
            it.id,
            it.parent_id,
            phase,
            it.barrier_state,
            it.step,
            metadata,
            versions,
            writes,
            state
        ])
    };
    THREADS
        .iter()
        .flat_map(|id| list(store, id))
        .map(describe)
        .collect()
}

#[test]
fn it_opens_whole_before_and_after_its_upgrade_with_no_table_rewritten() {
    let database = restored();
    assert_eq!(contents(&database.read_only_store()), expected());
    let file = "SELECT pg_relation_filenode('neograph_checkpoint_blobs')::bigint";
    let before = database.number(file);
    let store = database.store();
    assert_eq!((contents(&store), damage(&store)), (expected(), vec![]));
    assert_eq!(database.number(file), before);
}

#[test]
fn convert_brings_every_row_forward() {
    for to in [Storage::Compatible, Storage::Compact] {
        let database = restored();
        let store = database.store();
        assert_eq!(store.convert(to, drop).wait().unwrap().checkpoints, 22);
        assert_eq!((contents(&store), damage(&store)), (expected(), vec![]));
        assert_eq!(
            database.number("SELECT count(ngpg_tail) FROM neograph_checkpoint_blobs"),
            0
        );
    }
}

#[test]
fn its_threads_go_on_and_are_pruned() {
    for storage in [Storage::Compatible, Storage::Compact] {
        let database = restored();
        let store = database.store_in(storage);
        for thread_id in ["compatible", "compact"] {
            let last = latest(&store, thread_id).unwrap();
            let messages = last
                .channel_values
                .channel("messages")
                .unwrap()
                .replace("way\"}]", "way\"},1]");
            let next = Checkpoint {
                parent_id: last.id.clone(),
                ..checkpoint(thread_id, "next", &[("messages", 9, &messages)])
            };
            let kept = [save_all(&store, [next]), vec![last]].concat();
            let options = PruneOptions {
                keep_last: 2,
                thread_id: Some(thread_id.into()),
                ..PruneOptions::default()
            };
            store.prune(options, drop).wait().unwrap();
            assert_eq!(list(&store, thread_id), kept);
        }
    }
}

#[test]
fn deleting_its_unnamed_rows_by_hand_leaves_the_rest_whole() {
    let database = restored();
    let store = database.store();
    database.execute(
        "DELETE FROM neograph_checkpoints WHERE checkpoint_id ~ '-[013]$';
        DELETE FROM neograph_checkpoint_blobs AS b WHERE NOT EXISTS (
            SELECT FROM neograph_checkpoints AS c
            WHERE c.thread_id = b.thread_id AND c.channel_versions ->> b.channel = b.version::text)",
    );
    let mut kept = expected();
    kept.retain(|it| !it[1].as_str().unwrap().ends_with(['0', '1', '3']));
    assert_eq!(contents(&store), kept);
}

/// Databases are upgraded only when their stamp is older, so SQL that changes under one stamp would
/// never reach them. To change it, raise `REVISION` and add a line here.
#[test]
fn released_sql_is_frozen() {
    let released = [
        (r#""format":2,"revision":1,"#, "e64163b11886babe"),
        (r#""format":2,"revision":2,"#, "5e0d71ab3199799d"),
        (r#""format":2,"revision":3,"#, "96990220cb654020"),
    ];
    let sql = migration_sql(None);
    let (stamp, digest) = released[released.len() - 1];
    assert!(sql.contains(stamp));
    assert_eq!(&blake3::hash(sql.as_bytes()).to_hex()[..16], digest);
}

#[test]
fn a_fix_to_a_function_reaches_a_database_with_an_older_stamp_and_is_never_undone() {
    for (revision, is_replaced) in [(0, true), (999, false)] {
        let database = Database::new();
        drop(database.store());
        database.execute(&format!(
            r#"COMMENT ON COLUMN neograph_checkpoints.ngpg_shape
                IS '{{"format":2,"revision":{revision},"compatible_with":2}}';
            CREATE OR REPLACE FUNCTION neograph_pg_without_nul_v2(exact text) RETURNS text
            LANGUAGE sql AS $$ SELECT 'other' $$"#
        ));
        drop(database.store());
        let others = "SELECT count(*) WHERE neograph_pg_without_nul_v2('1') = 'other'";
        assert_eq!(database.number(others) == 0, is_replaced);
    }
}
