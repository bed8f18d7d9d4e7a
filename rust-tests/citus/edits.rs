//! Other clients' statements, which fire the triggers on each shard.

use crate::support::database::{BOTH_STORAGES, Database};
use crate::support::records::{chat, checkpoint, latest, save_all};

const THREADS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

#[test]
#[ignore = "needs Citus"]
fn a_clean_up_of_every_shard_leaves_the_kept_checkpoints_whole() {
    for storage in BOTH_STORAGES {
        let database = Database::new();
        let store = database.store_in(storage);
        let saved = THREADS.map(|id| save_all(&store, chat(id, 6, 2000)));
        let patches = "SELECT count(ngpg_base) FROM neograph_checkpoint_blobs";
        assert!(database.number(patches) > 0);
        let mut client = database.client();
        let old = "DELETE FROM neograph_checkpoints WHERE step < $1";
        client.execute(old, &[&saved[0][0].step]).unwrap();
        let unnamed = "DELETE FROM neograph_checkpoint_blobs AS b WHERE NOT EXISTS (
            SELECT FROM neograph_checkpoints AS c
            WHERE c.thread_id = b.thread_id AND c.channel_versions ->> b.channel = b.version::text)";
        assert!(client.execute(unnamed, &[]).unwrap() > 0);
        for (id, saved) in THREADS.into_iter().zip(saved) {
            assert_eq!(latest(&store, id).as_ref(), saved.first());
        }
    }
}

#[test]
#[ignore = "needs Citus"]
fn a_redaction_on_every_shard_is_what_loads_or_is_refused() {
    let database = Database::new();
    let [store, compact] = BOTH_STORAGES.map(|storage| database.store_in(storage));
    let secret = |id| checkpoint(id, id, &[("note", 1, r#""a secret""#)]);
    save_all(&store, THREADS.map(secret));
    let redact = r#"UPDATE neograph_checkpoint_blobs SET blob_data = '"gone"'"#;
    database.execute(redact);
    for id in THREADS {
        let state = latest(&store, id).unwrap().channel_values;
        assert_eq!(state.channel("note"), Some(r#""gone""#));
    }
    save_all(&compact, [secret("compact")]);
    let refusal = database.client().batch_execute(redact).unwrap_err();
    let refusal = refusal.as_db_error().unwrap().message();
    assert!(refusal.contains("cannot be updated"), "{refusal}");
}

/// The coordinator numbers such a row, from a lower range than any worker's.
#[test]
#[ignore = "needs Citus"]
fn a_save_by_neographs_own_store_becomes_the_latest() {
    let database = Database::new();
    let store = database.store();
    save_all(&store, chat("t", 3, 100));
    database.execute(
        "WITH value AS (
            INSERT INTO neograph_checkpoint_blobs (thread_id, channel, version, blob_data)
            VALUES ('t', 'n', 9, '1') ON CONFLICT DO NOTHING RETURNING 1
        )
        INSERT INTO neograph_checkpoints (thread_id, checkpoint_id, channel_versions)
        VALUES ('t', 'theirs', '{\"n\":9}')",
    );
    assert_eq!(latest(&store, "t").unwrap().id, "theirs");
}

/// Each shard then takes one lock for all its threads, beside the other shards of its worker.
#[test]
#[ignore = "needs Citus"]
fn a_redaction_of_many_threads_on_each_shard_does_not_wait_for_itself() {
    let database = Database::new();
    drop(database.store());
    database.execute(
        "INSERT INTO neograph_checkpoint_blobs (thread_id, channel, version, blob_data, ngpg_digest)
        SELECT 't' || n, 'note', 1, '1', '' FROM generate_series(1, 600) AS n",
    );
    let mut client = database.client();
    (client.batch_execute("SET citus.force_max_query_parallelization = on")).unwrap();
    let redact = "UPDATE neograph_checkpoint_blobs SET blob_data = '2'";
    assert_eq!(client.execute(redact, &[]).unwrap(), 600);
}
