//! What loads is what the user's own SQL made of it, or the statement is refused.

use neograph_pg::{Checkpoint, PendingWrite, Storage};

use crate::support::database::{BOTH_STORAGES, Database};
use crate::support::records::{
    chat, checkpoint, damage, json, latest, list, pending_write, save_all,
};
use crate::support::shapes::Shape;

const DELETE_UNNAMED: &str = "SET search_path = pg_catalog;
    DELETE FROM public.neograph_checkpoint_blobs AS b WHERE NOT EXISTS (
        SELECT FROM public.neograph_checkpoints AS c
        WHERE c.thread_id = b.thread_id AND c.channel_versions ->> b.channel = b.version::text)";

/// How many rows hold `text` in any column, as text or as bytes.
fn copies(database: &Database, text: &str) -> i64 {
    let hex: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
    let tables = ["checkpoints", "checkpoint_blobs", "checkpoint_writes"];
    let count = |table| {
        database.number(&format!(
            "SELECT count(*) FROM neograph_{table} AS r WHERE r::text ~ '{text}|{hex}'"
        ))
    };
    tables.into_iter().map(count).sum()
}

fn redact(table: &str, column: &str, secret: &str) -> String {
    format!(
        "UPDATE neograph_{table} SET {column} = replace({column}::text, '{secret}', 'XXXX')::jsonb"
    )
}

#[track_caller]
fn assert_refused(database: &Database, sql: &str) {
    let error = database.client().batch_execute(sql).unwrap_err();
    assert_eq!(error.code().map(|it| it.code()), Some("0A000"), "{error:?}");
}

fn parsed(checkpoint: &Checkpoint, secret: &str) -> serde_json::Value {
    serde_json::from_str(&checkpoint.channel_values.as_str().replace(secret, "XXXX")).unwrap()
}

#[test]
fn a_redacted_value_loads_redacted_and_the_others_stay_exact() {
    let secret = "item 3:";
    for shape in Shape::ALL {
        let database = Database::new();
        let (store, mut steps) = (database.store(), shape.steps("t", 31));
        let next = steps.pop().unwrap();
        let saved = save_all(&store, steps);
        database.execute(&redact("checkpoint_blobs", "blob_data", secret));

        assert_eq!(copies(&database, secret), 0, "{shape:?}");
        let loaded = list(&database.store(), "t");
        for (loaded, saved) in loaded.iter().zip(&saved) {
            match saved.channel_values.as_str().contains(secret) {
                true => assert_eq!(parsed(loaded, secret), parsed(saved, secret)),
                false => assert!(loaded == saved, "{shape:?} {}", saved.id),
            }
        }
        assert_eq!(damage(&store), []);
        // The store still remembers the old text, and must not build on it.
        assert!(save_all(&store, [next]).pop() == latest(&database.store(), "t"));
    }
}

#[test]
fn rows_that_rest_on_an_edited_one_stay_whole() {
    for shape in Shape::ALL {
        let database = Database::new();
        let saved = save_all(&database.store(), shape.steps("t", 8));
        database.execute(
            "UPDATE neograph_checkpoint_blobs SET blob_data = '7' WHERE version IN (2, 5)",
        );
        for (loaded, saved) in list(&database.store(), "t").iter().zip(&saved) {
            match saved.step {
                0 | 3 => assert_eq!(loaded.channel_values.channel("x"), Some("7")),
                _ => assert!(loaded == saved, "{shape:?} {}", saved.id),
            }
        }
    }
}

#[test]
fn a_value_that_was_redacted_can_be_saved_again() {
    let database = Database::new();
    let store = database.store();
    for round in 0..4 {
        let saved = checkpoint("t", &round.to_string(), &[("card", 1, r#""4111 1111""#)]);
        assert_eq!(save_all(&store, [saved]).pop(), latest(&store, "t"));
        database.execute(&redact("checkpoint_blobs", "blob_data", "4111"));
    }
    save_all(
        &store,
        [checkpoint(
            "t",
            "as redacted",
            &[("card", 1, r#""XXXX 1111""#)],
        )],
    );
    assert_eq!((damage(&store), copies(&database, "4111 ")), (vec![], 0));
}

#[test]
fn redacted_metadata_provider_state_and_pending_writes_load_redacted() {
    let secret = "4111 1111";
    for storage in BOTH_STORAGES {
        let database = Database::new();
        let store = database.store_in(storage);
        let extra = if storage == Storage::Compatible {
            secret
        } else {
            ""
        };
        let state = |extra| json(&format!(r#"{{"channels":{{}},"provider":["{extra}"]}}"#));
        let with_secret = |id, channel_values| Checkpoint {
            metadata: json(&format!(r#""{secret}""#)),
            channel_values,
            ..checkpoint("t", id, &[])
        };
        save_all(
            &store,
            [
                with_secret("plain", json("{}")),
                with_secret("wrapped", state(extra)),
            ],
        );
        let write = |text: &str| PendingWrite {
            writes: json(&format!(r#""{text}""#)),
            command: json(r#"{"z":1,"a":2}"#),
            ..pending_write("task", "1")
        };
        store.put_writes("t", "a", write(secret)).wait().unwrap();
        database.execute(&redact("checkpoints", "metadata", secret));
        database.execute(&redact("checkpoint_writes", "writes_json", secret));

        assert_eq!(copies(&database, secret), 0);
        let loaded = list(&store, "t");
        assert!(loaded.iter().all(|it| it.metadata == json(r#""XXXX""#)));
        assert_eq!(
            loaded[0].channel_values,
            state(&extra.replace(secret, "XXXX"))
        );
        assert_eq!(store.get_writes("t", "a").wait().unwrap(), [write("XXXX")]);
        assert_eq!(damage(&store), []);
    }
}

#[test]
fn edits_of_a_checkpoint_s_routing_load() {
    for storage in BOTH_STORAGES {
        let database = Database::new();
        let store = database.store_in(storage);
        let mut saved = save_all(&store, chat("t", 2, 1500));
        database
            .execute(r#"UPDATE neograph_checkpoints SET next_nodes = '["other"]' WHERE step = 0"#);
        saved[1].next_nodes = vec!["other".into()];
        assert_eq!(list(&store, "t"), saved);
    }
}

#[test]
fn edits_that_compact_storage_cannot_honour_are_refused() {
    let database = Database::new();
    let store = database.store_in(Storage::Compact);
    let saved = save_all(&store, chat("t", 3, 1500));
    assert_refused(&database, &redact("checkpoint_blobs", "blob_data", "user"));
    assert_refused(
        &database,
        "UPDATE neograph_checkpoints SET channel_versions = '{}'",
    );
    assert_refused(
        &database,
        "UPDATE neograph_checkpoints SET interrupt_phase = 'before'",
    );
    assert_eq!(list(&store, "t"), saved);
}

#[test]
fn deleting_unnamed_rows_by_hand_leaves_the_rest_whole() {
    for (storage, shape) in BOTH_STORAGES
        .into_iter()
        .flat_map(|it| Shape::ALL.map(|shape| (it, shape)))
    {
        let database = Database::new();
        let store = database.store_in(storage);
        let mut saved = save_all(&store, shape.steps("t", 40));
        database.execute("DELETE FROM neograph_checkpoints WHERE step % 5 <> 3 OR step < 25");
        database.execute(DELETE_UNNAMED);
        saved.retain(|checkpoint| checkpoint.step % 5 == 3 && checkpoint.step >= 25);
        assert!(list(&store, "t") == saved, "{storage:?} {shape:?}");
        if storage == Storage::Compatible {
            assert_eq!(store.blob_count().wait().unwrap(), 4);
            assert_eq!(
                copies(&database, "item 1:") == 0,
                !saved[2].channel_values.as_str().contains("item 1:")
            );
        }
        // The value that this extends went with its checkpoint.
        let next = save_all(&store, shape.steps("t", 41).pop());
        assert!(latest(&store, "t") == next.into_iter().next());
    }
}

#[test]
fn deleting_compact_rows_in_batches_comes_to_an_end() {
    let database = Database::new();
    let store = database.store_in(Storage::Compact);
    save_all(&store, chat("t", 12, 1500));
    database.execute("DELETE FROM neograph_checkpoints");
    for left in [7, 2, 0] {
        database.execute(
            "DELETE FROM neograph_checkpoint_blobs WHERE thread_id = 't' AND version IN (
                SELECT version FROM neograph_checkpoint_blobs WHERE thread_id = 't'
                ORDER BY 1 LIMIT 5)",
        );
        assert_eq!(store.blob_count().wait().unwrap(), left);
    }
}

#[test]
fn dropping_a_channel_from_the_maps_keeps_the_order_of_history() {
    let database = Database::new();
    let store = database.store();
    let step = |n: u64| checkpoint("t", &n.to_string(), &[("a", n, "1"), ("secret", 1, "2")]);
    let saved = save_all(&store, (1..7).map(step));
    database.execute("UPDATE neograph_checkpoints SET channel_versions = channel_versions");
    assert_eq!(list(&store, "t"), saved);
    for Checkpoint { id, .. } in &saved {
        database.execute(&format!(
            "UPDATE neograph_checkpoints SET channel_versions = channel_versions - 'secret'
            WHERE checkpoint_id = '{id}'"
        ));
    }
    for (loaded, saved) in list(&store, "t").iter().zip(&saved) {
        assert_eq!(loaded.id, saved.id);
        assert_eq!(loaded.channel_values.channel("secret"), None);
    }
}

#[test]
fn a_redaction_from_an_old_snapshot_is_refused() {
    let database = Database::new();
    save_all(&database.store(), chat("t", 2, 1500));
    let redaction = redact("checkpoint_blobs", "blob_data", "user");
    let sql = format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {redaction}");
    assert_refused(&database, &sql);
}

/// Runs `work` while `edits` are uncommitted, and commits them once it waits for them.
fn beside(database: &Database, edits: &str, work: impl FnOnce() + Send) {
    let mut user = database.client();
    user.batch_execute(&format!("BEGIN; {edits}")).unwrap();
    std::thread::scope(|scope| {
        let work = scope.spawn(work);
        let waiting = format!(
            "SELECT count(*) FROM {} WHERE datname = current_database()
                AND wait_event_type = 'Lock'",
            database.activity()
        );
        while database.number(&waiting) == 0 && !work.is_finished() {}
        user.batch_execute("COMMIT").unwrap();
    });
}

#[test]
fn a_save_beside_a_redaction_of_many_threads_is_sound() {
    let database = Database::new();
    let store = database.store();
    let step = |n: u32, id| checkpoint(&format!("t{n:02}"), id, &[("card", 1, r#""4111""#)]);
    save_all(&store, (0..70).map(|n| step(n, "a")));
    let redaction = redact("checkpoint_blobs", "blob_data", "4111");
    beside(&database, &redaction, || {
        save_all(&store, [step(69, "b")]);
    });
    assert_eq!(latest(&store, "t69"), Some(step(69, "b")));
}

#[test]
fn converting_does_not_undo_a_redaction_under_way() {
    let database = Database::new();
    let store = database.store();
    save_all(
        &store,
        [checkpoint("t", "a", &[("card", 1, r#""1 4111""#)])],
    );
    // Now it is a row like the original's, whose edits take no thread's lock.
    database.execute(&redact("checkpoint_blobs", "blob_data", "1 "));
    beside(
        &database,
        &redact("checkpoint_blobs", "blob_data", "4111"),
        || {
            store.convert(Storage::Compact, drop).wait().unwrap();
        },
    );
    let state = latest(&store, "t").unwrap().channel_values;
    assert_eq!(state.channel("card"), Some(r#""XXXXXXXX""#));
}
