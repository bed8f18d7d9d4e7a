//! Values that are large, and a disk that is full.

use neograph_pg::{ErrorKind, Storage};

use super::{assert_sound_and_tidy, keep, prune, removed};
use crate::support::database::{BOTH_STORAGES, Database};
use crate::support::process::{isolated, status};
use crate::support::records::{checkpoint, damage, list, save_all, words};
use crate::support::shapes::Shape;

/// Makes each `event` on a table fail as on a full disk, for rows that meet a `condition`.
fn fill_disk(database: &Database, event: &str, table: &str, condition: &str) {
    database.execute(&format!(
        "DO $do$ BEGIN
        SET LOCAL citus.propagate_set_commands = 'local';
        SET LOCAL citus.enable_unsafe_triggers = on;
        CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN RAISE disk_full; END $$;
        CREATE TRIGGER no_room BEFORE {event} ON {table} FOR EACH ROW WHEN ({condition})
        EXECUTE FUNCTION no_room();
        END $do$"
    ));
}

#[test]
fn on_a_full_disk_prune_frees_what_it_can_and_says_what_is_left() {
    for storage in BOTH_STORAGES {
        let database = Database::new();
        let store = database.store_in(storage);
        let threads = ["a", "b"].map(|id| save_all(&store, Shape::Window.steps(id, 44)));
        fill_disk(
            &database,
            "INSERT OR UPDATE",
            "neograph_checkpoint_blobs",
            "true",
        );
        let error = store.prune(keep(1), drop).wait().unwrap_err();
        let message = error.to_string();
        assert_eq!(error.sqlstate(), Some("53100"));
        assert!(
            message.contains("deleting 86 checkpoints of 2 threads"),
            "{message}"
        );
        assert!(
            message.contains("2 threads still hold old values"),
            "{message}"
        );
        assert!(store.blob_count().wait().unwrap() < 44);

        database.execute("DROP FUNCTION no_room CASCADE");
        assert_eq!(prune(&store, 1), removed(0, 0));
        assert!(
            threads
                .iter()
                .all(|saved| list(&store, &saved[0].thread_id) == saved[..1])
        );
        assert_sound_and_tidy(&database, &store);
    }
}

#[test]
fn a_removal_that_fails_midway_says_what_went() {
    let database = Database::new();
    let store = database.store();
    for thread_id in ["a", "b"] {
        save_all(&store, Shape::Growing.steps(thread_id, 3));
    }
    fill_disk(
        &database,
        "DELETE",
        "neograph_checkpoints",
        "old.thread_id = 'b'",
    );
    let error = store.prune(keep(1), drop).wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Database);
    assert!(
        error
            .to_string()
            .starts_with("stopped after deleting 2 checkpoints of 1 threads")
    );
}

#[test]
fn a_value_that_jsonb_refuses_is_named_and_skipped() {
    let database = Database::new();
    let store = database.store_in(Storage::Compact);
    // JSONB's numbers stop at 16,383 digits after the point.
    let values = [("a", "1"), ("b", "1e-999999"), ("c", "3")];
    let saved = save_all(
        &store,
        values.map(|(id, value)| checkpoint("t", id, &[("x", 1, value)])),
    );
    let (sender, skipped) = std::sync::mpsc::channel();
    let report = move |_, skipped| sender.send(skipped).unwrap();
    let converted = store
        .convert_each(Storage::Compatible, report)
        .wait()
        .unwrap();
    assert_eq!((converted.checkpoints, converted.skipped), (2, 1));
    assert_eq!(
        Vec::from_iter(skipped.try_iter().flatten().map(|it| it.checkpoint_id)),
        ["b"]
    );
    assert_eq!(list(&store, "t"), saved);
}

#[test]
fn verify_and_convert_hold_few_of_a_thread_s_large_values_at_once() {
    isolated(|| {
        let database = Database::new();
        let store = database.store();
        let text = words(&mut fastrand::Rng::with_seed(1), 1000).repeat(1000);
        for step in 0..170 {
            let value = if step < 70 {
                "1".to_owned()
            } else {
                format!("\"{step}{text}\"")
            };
            // Without hints, each is stored whole.
            let saved = neograph_pg::Checkpoint {
                parent_id: "elsewhere".into(),
                ..checkpoint("t", &step.to_string(), &[("x", step, &value)])
            };
            store.save(saved).wait().unwrap();
        }
        let peak = || status(std::process::id(), "VmHWM") >> 10;
        let before = peak();
        assert_eq!(damage(&store), []);
        assert_eq!(
            store
                .convert(Storage::Compact, drop)
                .wait()
                .unwrap()
                .checkpoints,
            170
        );
        assert!(peak() < before + 50, "{before} MB, then {}", peak());
    });
}
