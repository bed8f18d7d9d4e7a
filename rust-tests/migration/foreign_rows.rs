use neograph_pg::Storage;

use crate::support::database::Database;
use crate::support::original::{self, Release};
use crate::support::records::{chat, checkpoint, json, latest, list, save_all};

#[test]
fn a_row_without_a_digest_is_shared_only_if_it_holds_the_same_value() {
    let database = Database::new();
    original::create_tables(&database, Release::V0_12);
    original::fill(&database, 2, 1);
    let store = database.store();
    let before = latest(&store, "t1").unwrap();
    save_all(&store, [checkpoint("t0", "same", &[("n", 1, "1")])]);
    assert_eq!(store.blob_count().wait().unwrap(), 2);
    // Equal as JSONB, but another type to the engine.
    let saved = save_all(&store, [checkpoint("t1", "float", &[("n", 1, "1.0")])]);
    assert_eq!(store.blob_count().wait().unwrap(), 3);
    assert_eq!(list(&store, "t1"), [saved, vec![before]].concat());
}

#[test]
fn a_second_save_by_the_original_overrides_our_columns_and_is_the_latest() {
    let database = Database::new();
    let store = database.store();
    let mut first = checkpoint("t", "a", &[("x", 1, "1")]);
    (first.metadata, first.channel_versions) = (json(r#"{"by":"us"}"#), json("[1]"));
    save_all(&store, [first, checkpoint("t", "b", &[("y", 2, "2")])]);
    database.execute(
        r#"INSERT INTO neograph_checkpoints (thread_id, checkpoint_id) VALUES ('t', 'a')
        ON CONFLICT (thread_id, checkpoint_id) DO UPDATE
        SET channel_versions = '{"y":2}', global_version = 2, metadata = '"them"'"#,
    );
    let mut expected = checkpoint("t", "a", &[("y", 2, "2")]);
    expected.metadata = json(r#""them""#);
    assert_eq!(latest(&store, "t"), Some(expected));
}

#[test]
fn the_exact_columns_and_the_envelope_of_0_16_are_read() {
    let database = Database::new();
    original::create_tables(&database, Release::V0_16);
    original::fill(&database, 1, 1);
    database.execute(
        r#"UPDATE neograph_checkpoint_blobs SET blob_text = '{"z":1,"a":-0.0}';
        UPDATE neograph_checkpoints SET
            checkpoint_shape_text = '{"schema":"neograph.checkpoint-state-shape/v1",'
                '"channel_values":{"channels":{"n":{"version":1,"k":2},"odd":3}},'
                '"channel_versions":{"n":1},"blob_channels":["n"]}',
            metadata_text = '{"_neograph_provider_checkpoint":{"metadata":{"m":1},"state":{"e":[]}}}'"#,
    );
    let loaded = latest(&database.store(), "t0").unwrap();
    assert_eq!(
        loaded.channel_values.as_str(),
        r#"{"channels":{"n":{"value":{"z":1,"a":-0.0},"version":1,"k":2},"odd":3},"e":[]}"#
    );
    assert_eq!(
        (loaded.channel_versions, loaded.metadata),
        (json(r#"{"n":1}"#), json(r#"{"m":1}"#))
    );
}

#[test]
fn a_bulk_load_of_many_threads_does_not_run_out_of_locks() {
    let database = Database::new();
    let store = database.store();
    original::fill(&database, 60_000, 1);
    assert_eq!(latest(&store, "t59999").unwrap().id, "t59999-1");
    database.execute("DELETE FROM neograph_checkpoint_blobs");
    assert_eq!(store.blob_count().wait().unwrap(), 0);
}

#[test]
fn rows_that_were_copied_without_their_sequence_are_overtaken_by_any_store_s_save() {
    let database = Database::new();
    let store = database.store();
    save_all(
        &store,
        ["a", "b", "c", "d"].map(|id| checkpoint("t", id, &[])),
    );
    let rewind = "ALTER SEQUENCE neograph_checkpoints_save_seq RESTART";
    let saves = [
        (
            "e",
            "INSERT INTO neograph_checkpoints (thread_id, checkpoint_id) VALUES ('t', 'e')",
        ),
        (
            "a",
            "INSERT INTO neograph_checkpoints (thread_id, checkpoint_id) VALUES ('t', 'a')
            ON CONFLICT (thread_id, checkpoint_id) DO UPDATE SET channel_versions = '{}'",
        ),
    ];
    for (id, sql) in saves {
        database.execute(rewind);
        database.execute(sql);
        assert_eq!(latest(&store, "t").unwrap().id, id);
    }
    database.execute(rewind);
    save_all(&store, [checkpoint("t", "ours", &[])]);
    database.execute(
        "INSERT INTO neograph_checkpoints (thread_id, checkpoint_id, save_seq, ngpg_saved_at)
        VALUES ('t', 'restored', 1, '2026-01-01')",
    );
    assert_eq!(latest(&store, "t").unwrap().id, "ours");
}

#[test]
fn converting_keeps_the_latest_of_old_rows_that_tie() {
    let database = Database::new();
    original::create_tables(&database, Release::V0_12);
    original::fill(&database, 20, 3);
    database.execute("UPDATE neograph_checkpoints SET timestamp_ms = 1, step = 1");
    let store = database.store();
    let all_latest = || Vec::from_iter((0..20).map(|thread| latest(&store, &format!("t{thread}"))));
    let before = all_latest();
    store.convert(Storage::Compact, drop).wait().unwrap();
    assert_eq!(all_latest(), before);
}

#[test]
fn an_append_whose_spare_row_the_original_rewrote_is_saved() {
    let database = Database::new();
    let store = database.store();
    let turns: Vec<_> = chat("t", 2, 1500).collect();
    save_all(&store, [checkpoint("t", "clash", &[("messages", 3, "0")])]);
    save_all(&store, turns.clone());
    database.execute(
        "UPDATE neograph_checkpoint_blobs
        SET ngpg_digest = NULL, ngpg_base = NULL, ngpg_patch = NULL, ngpg_floor = NULL
        WHERE ngpg_base IS NOT NULL",
    );
    let saved = save_all(&store, turns);
    assert_eq!(latest(&store, "t").as_ref(), saved.first());
}

#[test]
fn a_save_does_not_wait_for_a_row_that_the_original_is_deleting() {
    let database = Database::new();
    original::create_tables(&database, Release::V0_12);
    original::fill(&database, 1, 1);
    let store = database.store();
    let mut deleter = database.client();
    deleter
        .batch_execute("BEGIN; SELECT FROM neograph_checkpoint_blobs FOR UPDATE")
        .unwrap();
    let saved = save_all(&store, [checkpoint("t0", "new", &[("n", 1, "1")])]);
    deleter
        .batch_execute("DELETE FROM neograph_checkpoint_blobs WHERE version = 1; COMMIT")
        .unwrap();
    assert_eq!(latest(&store, "t0").as_ref(), saved.first());
}

#[test]
fn a_delete_in_many_threads_that_cannot_be_checked_as_it_commits_locks_at_once() {
    let database = Database::new();
    let step = |n: u32| checkpoint(&n.to_string(), "a", &[("x", 1, "1")]);
    save_all(&database.store(), (0..70).map(step));
    let mut user = database.client();
    let sql = "BEGIN; SET CONSTRAINTS ALL IMMEDIATE; DELETE FROM neograph_checkpoint_blobs";
    user.batch_execute(sql).unwrap();
    let locks = "SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory'";
    assert_eq!(user.execute(locks, &[]).unwrap(), 1);
}
