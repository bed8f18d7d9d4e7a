use neograph_pg::{Checkpoint, Converted, Phase, Storage, Store, ThreadQuery};

use super::{age, assert_sound_and_tidy, cancel_after_one_batch, step};
use crate::support::database::Database;
use crate::support::original::{self, Release};
use crate::support::records::{chat, checkpoint, json, list, save_all};

/// The checkpoints converted, and those skipped.
fn convert(store: &Store, to: Storage) -> (u64, u64) {
    let Converted {
        checkpoints,
        skipped,
        ..
    } = store.convert(to, drop).wait().unwrap();
    (checkpoints, skipped)
}

fn compact_checkpoints(store: &Store) -> u64 {
    store.status().wait().unwrap().compact_checkpoints
}

/// NeoGraph's own store knows the phase, and finds each value in the JSONB column.
fn assert_the_original_reads(database: &Database, saved: &[Checkpoint]) {
    let mut client = database.client();
    let sql = "SELECT c.interrupt_phase = $3 AND bool_and(
            b.blob_data = $4::text::jsonb -> 'channels' -> b.channel -> 'value')
        FROM neograph_checkpoints AS c JOIN neograph_checkpoint_blobs AS b
        ON b.thread_id = c.thread_id AND b.version = (c.channel_versions ->> b.channel)::bigint
        WHERE c.thread_id = $1 AND c.checkpoint_id = $2 GROUP BY c.interrupt_phase";
    for it in saved {
        let (phase, state) = (it.interrupt_phase.as_str(), it.channel_values.as_str());
        let row = client.query_one(sql, &[&it.thread_id, &it.id, &phase, &state]);
        assert!(row.unwrap().get::<_, bool>(0), "{}", it.id);
    }
}

#[test]
fn several_channels_that_grow_at_once_get_their_mirrors() {
    let database = Database::new();
    let store = database.store_in(Storage::Compact);
    let steps = (1..4).map(|version| {
        let text = format!("{:?}", "long ".repeat(500 * version as usize));
        let channels = [
            ("a", version, "1"),
            ("b", version, &*text),
            ("c", version, &*text),
        ];
        checkpoint("t", &version.to_string(), &channels)
    });
    let saved = save_all(&store, steps);
    assert_eq!(convert(&store, Storage::Compatible), (3, 0));
    let patches = "SELECT count(ngpg_base) FROM neograph_checkpoint_blobs";
    assert_eq!(database.number(patches), 4);
    assert_the_original_reads(&database, &saved);
}

#[test]
fn there_and_back_changes_no_checkpoint_order_or_activity() {
    let database = Database::new();
    let store = database.store();
    let odd = Checkpoint {
        metadata: json(r#"{"z":1, "a":-0.0}"#),
        ..checkpoint("odd", "a", &[("x", 1, r#"{"zebra":1.50,"a":2}"#)])
    };
    // Each of these has its own value under the same version.
    let clashing = ["a", "b", "c"].map(|id| step("clash", id, "", Phase::Before));
    let threads = [
        save_all(&store, chat("long", 40, 2000)),
        save_all(&store, chat("short", 5, 700)),
        save_all(&store, clashing),
        save_all(&store, [odd]),
    ];
    age(&database);
    let summaries = || store.threads(ThreadQuery::default()).wait().unwrap();
    let before = summaries();

    for to in [Storage::Compact, Storage::Compatible] {
        assert_eq!(convert(&store, to), (49, 0));
        assert_eq!(convert(&store, to), (0, 0));
        for saved in &threads {
            assert_eq!(&list(&store, &saved[0].thread_id), saved);
        }
        for (now, then) in summaries().iter().zip(&before) {
            assert_eq!(
                (now.last_activity, now.interrupted),
                (then.last_activity, then.interrupted)
            );
            if now.thread_id == "long" {
                assert_eq!(now.bytes < then.bytes / 5, to == Storage::Compact);
            }
        }
        assert_sound_and_tidy(&database, &store);
    }
    assert_the_original_reads(&database, &threads.concat());
}

#[test]
fn the_originals_rows_convert_and_keep_their_order() {
    for release in [Release::V0_1, Release::V0_12, Release::V0_16] {
        let database = Database::new();
        original::create_tables(&database, release);
        original::fill(&database, 70, 3);
        let store = database.store();
        save_all(
            &store,
            [Checkpoint {
                timestamp: 0,
                ..step("t9", "new", "", Phase::Completed)
            }],
        );
        let before = list(&store, "t9");
        for to in [Storage::Compact, Storage::Compatible] {
            assert_eq!(convert(&store, to), (211, 0));
            assert_eq!(list(&store, "t9"), before);
            assert_sound_and_tidy(&database, &store);
        }
        assert_the_original_reads(&database, &before);
    }
}

#[test]
fn an_interrupted_conversion_is_finished_by_the_next() {
    let database = Database::new();
    let store = database.store();
    let saved = save_all(&store, chat("t", 90, 9000));
    // A transaction ends with the 86th state, with which they pass 32 MiB.
    for (to, compact_midway) in [(Storage::Compact, 86), (Storage::Compatible, 4)] {
        cancel_after_one_batch(|progress| store.convert(to, progress));
        assert_eq!(compact_checkpoints(&store), compact_midway);
        assert_eq!(list(&store, "t"), saved);
        assert_eq!(convert(&store, to), (4, 0));
        assert_eq!(list(&store, "t"), saved);
        assert_sound_and_tidy(&database, &store);
    }
}

#[test]
fn a_checkpoint_that_cannot_be_rewritten_is_counted_and_left() {
    let database = Database::new();
    let store = database.store();
    save_all(&store, chat("t", 3, 10));
    database.execute(
        r#"DELETE FROM neograph_checkpoint_blobs WHERE version = 3;
        INSERT INTO neograph_checkpoints (thread_id, checkpoint_id, metadata) VALUES
        ('u', 'wrapped', '{"_neograph_provider_checkpoint":{"state":{"k":1},"metadata":{}}}')"#,
    );
    let wrapped = list(&store, "u");
    assert_eq!(convert(&store, Storage::Compact), (3, 1));
    assert_eq!(compact_checkpoints(&store), 3);
    assert_eq!(list(&store, "u"), wrapped);
}
