//! Damage is found, by a load and by `verify` alike, and does not spread.

use neograph_pg::{Checkpoint, ErrorKind, Storage};

use crate::support::database::{BOTH_STORAGES, Database, SILENTLY};
use crate::support::records::{damage, json, latest, pending_write, save_all};
use crate::support::shapes::Shape;

const SPOIL_A_PATCH: &str = "UPDATE neograph_checkpoint_blobs
    SET ngpg_patch = set_byte(ngpg_patch, 40, get_byte(ngpg_patch, 40) # 1)
    WHERE version = (SELECT version FROM neograph_checkpoint_blobs
        WHERE ngpg_base IS NOT NULL ORDER BY version OFFSET 1 LIMIT 1)";

/// Changes to a checkpoint's row, and to a value's.
const TO_HEADS: [&str; 12] = [
    r#"metadata_text = '{"by":"them"}'"#,
    "metadata_text = '{'",
    "ngpg_versions = '[2]'",
    "ngpg_shape = ngpg_shape || ' '",
    "ngpg_digest = '\\x00'",
    "next_nodes = '[]'",
    "next_nodes = '7'",
    "parent_id = 'other'",
    "step = 99",
    "interrupt_phase = 'odd'",
    "channel_versions = '[]'",
    "channel_versions = (SELECT channel_versions FROM neograph_checkpoints
        WHERE thread_id = 't' AND step = 0)",
];
const TO_VALUES: [&str; 9] = [
    "blob_text = NULL, ngpg_patch = NULL",
    "blob_text = '[0]', ngpg_patch = ngpg_patch || '\\x00'",
    "blob_text = replace(blob_text, 'a', 'b'), ngpg_patch = ''",
    "ngpg_digest = NULL",
    "ngpg_digest = sha256('x')",
    "ngpg_base = version",
    "ngpg_base = 12345",
    "version = version - 1000000",
    "ngpg_floor = NULL",
];

#[test]
fn verify_fails_exactly_where_a_load_does_and_no_load_is_wrong() {
    let heads = TO_HEADS.map(|it| {
        format!("UPDATE neograph_checkpoints SET {it} WHERE thread_id = 't' AND step = 2")
    });
    let values = TO_VALUES.into_iter().flat_map(|change| {
        [0, 2].map(|step| {
            format!(
                "UPDATE neograph_checkpoint_blobs AS b SET {change} FROM neograph_checkpoints AS c
                WHERE c.step = {step} AND c.channel_versions ->> b.channel = b.version::text
                    AND b.channel <> 'model' AND b.thread_id = 't' AND c.thread_id = 't'"
            )
        })
    });
    let harms = Vec::from_iter(heads.into_iter().chain(values));
    for storage in BOTH_STORAGES {
        let database = Database::new();
        let store = database.store_in(storage);
        for harm in &harms {
            let steps = Shape::Window.steps("t", 4).into_iter();
            let saved = save_all(
                &store,
                steps.map(|it| Checkpoint {
                    metadata: json(r#"{"by":"us"}"#),
                    ..it
                }),
            );
            database.execute(&format!("{SILENTLY} {harm}"));
            let mut failed = Vec::new();
            for saved in saved.iter().rev() {
                match store.load_by_id(&saved.id).wait() {
                    Ok(loaded) => assert!(loaded.as_ref() == Some(saved), "{storage:?} {harm}"),
                    Err(error) => {
                        assert_eq!(
                            error.kind(),
                            ErrorKind::Corrupt,
                            "{storage:?} {harm}: {error}"
                        );
                        failed.push((saved.id.clone(), error.to_string()));
                    }
                }
            }
            let found = damage(&store)
                .into_iter()
                .map(|it| (it.checkpoint_id, it.problem));
            assert_eq!(Vec::from_iter(found), failed, "{storage:?} {harm}");
            // A floor only makes a load quicker.
            assert_eq!(
                failed.is_empty(),
                harm.contains("ngpg_floor"),
                "{storage:?} {harm}"
            );
            store.delete_thread("t").wait().unwrap();
        }
    }
}

#[test]
fn an_altered_pending_write_throws_and_is_reported() {
    let database = Database::new();
    let store = database.store();
    for change in [
        "ngpg_writes = '[]'",
        "ngpg_sends = '[1]'",
        "ngpg_command = '{'",
        "step = 9",
    ] {
        store
            .put_writes("t", "a", pending_write("task", "1"))
            .wait()
            .unwrap();
        database.execute(&format!(
            "{SILENTLY} UPDATE neograph_checkpoint_writes SET {change}"
        ));
        let error = store.get_writes("t", "a").wait().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt);
        assert_eq!(damage(&store)[0].problem, error.to_string());
        store.clear_writes("t", "a").wait().unwrap();
    }
}

#[test]
fn a_replay_after_damage_loads() {
    for storage in BOTH_STORAGES {
        for (silently, anew, loads_first) in
            (0..8).map(|bits| (bits & 1 > 0, bits & 2 > 0, bits & 4 > 0))
        {
            let database = Database::new();
            let (mut store, steps) = (database.store_in(storage), Shape::Growing.steps("t", 6));
            save_all(&store, steps.clone());
            database.execute(&[if silently { SILENTLY } else { "" }, SPOIL_A_PATCH].concat());
            if anew {
                store = database.store_in(storage);
            }
            if loads_first {
                store.load_by_id("t-1").wait().unwrap();
            }
            for (nth, step) in steps.into_iter().enumerate().skip(2) {
                let again = Checkpoint {
                    id: format!("{}'", step.id),
                    parent_id: format!("{}{}", step.parent_id, if nth > 2 { "'" } else { "" }),
                    ..step
                };
                let saved = save_all(&store, [again]).pop();
                assert!(latest(&database.store(), "t") == saved, "{storage:?} {nth}");
            }
        }
    }
}

#[test]
fn a_store_that_goes_on_after_damage_by_sql_saves_a_whole_value() {
    for storage in [Storage::Compatible, Storage::Compact] {
        let database = Database::new();
        let (store, mut steps) = (database.store_in(storage), Shape::Growing.steps("t", 6));
        let next = steps.pop();
        save_all(&store, steps);
        database.execute(SPOIL_A_PATCH);
        assert!(save_all(&store, next).pop() == latest(&database.store(), "t"));
    }
}
