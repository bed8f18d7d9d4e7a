//! Only what changed is stored.

use neograph_pg::{Checkpoint, Options, Storage, Store};

use crate::support::database::{BOTH_STORAGES, Database, options};
use crate::support::records::{chat, checkpoint, latest, list, save_all, words};
use crate::support::shapes::{ITEM_BYTES, Shape};

const PATCHES: &str = "SELECT count(ngpg_base) FROM neograph_checkpoint_blobs";
const EXACT_BYTES: &str = "SELECT sum(coalesce(length(ngpg_patch), length(blob_text)))
    FROM neograph_checkpoint_blobs";

#[test]
fn any_kind_of_change_takes_room_in_proportion_to_what_is_new() {
    for storage in BOTH_STORAGES {
        for shape in Shape::ALL {
            let database = Database::new();
            let saved = save_all(&database.store_in(storage), shape.steps("t", 100));
            let distinct = 120 * ITEM_BYTES as i64;
            let stored = database.number(EXACT_BYTES);
            assert!(stored < 5 * distinct / 2, "{storage:?} {shape:?}: {stored}");
            assert!(
                list(&database.store(), "t") == saved,
                "{storage:?} {shape:?}"
            );
        }
    }
}

#[test]
fn compact_storage_stays_small_whatever_the_store_remembers() {
    let database = Database::new();
    let forgetful = Options {
        cache_bytes: 0,
        ..options(Storage::Compact)
    };
    let store = Store::open(&database.url(), forgetful).unwrap();
    let steps = Shape::Nested.steps("t", 20);
    // A second run, which starts from much the same state, and branches from one checkpoint.
    let others = ["", "t-5", "t-5", "t-5"].into_iter().zip(&steps[6..]);
    let others = Vec::from_iter(others.map(|(parent_id, step)| Checkpoint {
        id: format!("{}'", step.id),
        parent_id: parent_id.to_owned(),
        ..step.clone()
    }));
    let saved = save_all(&store, [&steps[..6], &others, &steps[6..]].concat());
    assert!(list(&store, "t") == saved);
    // Two branches in 4,096 pick one number, and the second is then stored whole.
    assert!(database.number(PATCHES) >= 22);
}

#[test]
fn a_value_that_is_replaced_again_and_again_is_compressed_and_a_later_edit_is_a_patch() {
    let database = Database::new();
    let (store, mut random) = (database.store(), fastrand::Rng::with_seed(1));
    let mut texts = Vec::from_iter((0..3).map(|_| words(&mut random, 9000)));
    texts.extend(["a", "b"].map(|start| format!("{start}{}", texts[2])));
    let steps = texts.iter().zip(1..).map(|(text, version)| {
        checkpoint(
            "t",
            &version.to_string(),
            &[("x", version, &format!("{text:?}"))],
        )
    });
    assert_eq!(save_all(&store, steps), list(&database.store(), "t"));
    let packed = "SELECT count(ngpg_patch) FROM neograph_checkpoint_blobs WHERE ngpg_base IS NULL";
    assert_eq!((database.number(packed), database.number(PATCHES)), (2, 1));
}

#[test]
fn after_1500_appends_the_tenth_and_the_last_are_exact() {
    for storage in BOTH_STORAGES {
        let database = Database::new();
        let saved = save_all(&database.store_in(storage), chat("t", 1500, 20));
        let reader = database.store();
        assert_eq!(
            reader.load_by_id("t-9").wait().unwrap().as_ref(),
            saved.get(1490)
        );
        assert_eq!(latest(&reader, "t").as_ref(), saved.first());
        // Short appends start a new chain now and then, at about 512 bytes for each.
        assert!((1200..1500).contains(&database.number(PATCHES)));
        assert!(database.number(EXACT_BYTES) < 1500 * 700);
    }
}

#[test]
fn a_compact_chat_takes_room_in_proportion_to_its_final_size() {
    let database = Database::new();
    let store = database.store_in(Storage::Compact);
    let saved = save_all(&store, chat("t", 300, 1500));
    let final_size = saved[0].channel_values.as_str().len() as u64;
    let status = store.status().wait().unwrap();
    assert!(status.value_bytes < 2 * final_size, "{status:?}");
    assert!(store.stats().bytes_sent < 2 * final_size);
    assert_eq!(list(&database.store(), "t"), saved);
}

#[test]
fn arrays_objects_and_strings_are_extended_and_so_are_their_mirrors() {
    let pad = "x".repeat(2000);
    let steps = [
        [
            format!(r#"["{pad}",1]"#),
            format!(r#"["{pad}",1,[2],"\u0000"]"#),
        ],
        [
            format!(r#"{{"z":"{pad}"}}"#),
            format!(r#"{{"z":"{pad}","a":{{}}}}"#),
        ],
        [format!(r#""{pad}\\""#), format!(r#""{pad}\\\" é""#)],
        [format!(r#"["{pad}"]"#), format!(r#"["{pad}"]"#)],
    ];
    for [before, after] in steps {
        let database = Database::new();
        let store = database.store();
        let saved = save_all(
            &store,
            [
                checkpoint("t", "a", &[("x", 1, &before)]),
                checkpoint("t", "b", &[("x", 2, &after)]),
            ],
        );
        assert_eq!(list(&store, "t"), saved);
        assert_eq!(database.number(PATCHES), 1);
        let sql =
            "SELECT blob_data = $1::text::jsonb FROM neograph_checkpoint_blobs WHERE version = 2";
        let expected = after.replace(r"\u0000", r"\ufffd");
        assert!(
            database
                .client()
                .query_one(sql, &[&expected])
                .unwrap()
                .get::<_, bool>(0)
        );
    }
}

#[test]
fn a_longer_last_number_is_not_an_append() {
    let database = Database::new();
    let store = database.store();
    let list_ending = |last| format!("[{}{last}]", "0,".repeat(1000));
    let saved = save_all(
        &store,
        [
            checkpoint("t", "a", &[("x", 1, &list_ending(1))]),
            checkpoint("t", "b", &[("x", 2, &list_ending(12))]),
        ],
    );
    assert_eq!(list(&store, "t"), saved);
    let last = "SELECT (blob_data ->> -1)::bigint FROM neograph_checkpoint_blobs WHERE version = 2";
    assert_eq!(database.number(last), 12);
}

#[test]
fn a_worker_that_loads_before_it_saves_sends_only_the_new_turn() {
    let database = Database::new();
    let mut turns: Vec<_> = chat("t", 20, 1500).collect();
    let next = turns.pop().unwrap();
    save_all(&database.store(), turns);
    let worker = database.store();
    latest(&worker, "t");
    worker.save(next.clone()).wait().unwrap();
    let stats = worker.stats();
    assert!(
        stats.bytes_sent < 2000 && stats.bytes_saved > 19 * 1500,
        "{stats:?}"
    );
    assert_eq!(latest(&database.store(), "t"), Some(next));
}

#[test]
fn what_another_client_erased_or_replaced_is_sent_again() {
    for storage in BOTH_STORAGES {
        let database = Database::new();
        let (store, other) = (database.store_in(storage), database.store_in(storage));
        let mut turns = chat("t", 3, 1500);
        save_all(&store, turns.by_ref().take(2));
        other.delete_thread("t").wait().unwrap();
        save_all(
            &other,
            [checkpoint(
                "t",
                "other",
                &[("messages", 3, "[1]"), ("model", 1, "2")],
            )],
        );
        let saved = save_all(&store, turns).pop();
        assert_eq!(latest(&other, "t"), saved);
        assert_eq!(store.stats().retries, 1);
    }
}

#[test]
fn hints_beyond_the_cap_are_forgotten() {
    let database = Database::new();
    let options = Options {
        cache_bytes: 4096,
        ..options(Storage::Compatible)
    };
    let store = Store::open(&database.url(), options).unwrap();
    let save = |thread: usize, id| {
        save_all(
            &store,
            [checkpoint(&thread.to_string(), id, &[("x", 1, "12345")])],
        )
    };
    (0..100).for_each(|thread| drop(save(thread, "a")));
    save(99, "b");
    assert_eq!(store.stats().bytes_saved, 5);
    save(0, "b");
    assert_eq!(store.stats().bytes_saved, 5);
}
