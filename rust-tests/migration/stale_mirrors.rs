//! Edits that were made while the triggers were off.

use neograph_pg::{Checkpoint, Store};

use crate::support::database::{Database, SILENTLY};
use crate::support::records::{chat, checkpoint, damage, json, list, pending_write, save_all};
use crate::support::shapes::Shape;

const MIRRORS: [(&str, &str); 3] = [
    ("checkpoint_blobs", "blob_data"),
    ("checkpoints", "metadata"),
    ("checkpoint_writes", "writes_json"),
];

/// The ids of the checkpoints that `verify` names.
fn named(store: &Store) -> Vec<String> {
    let mut ids = Vec::from_iter(damage(store).into_iter().map(|it| {
        assert!(it.problem.contains("while a trigger was missing"), "{it:?}");
        it.checkpoint_id
    }));
    ids.sort();
    ids
}

fn redact_without_triggers(database: &Database, secret: &str) {
    for (table, column) in MIRRORS {
        database.execute(&format!(
            "{SILENTLY}
            UPDATE neograph_{table} SET {column} = replace({column}::text, '{secret}', 'X')::jsonb"
        ));
    }
}

#[test]
fn verify_names_each_kind_of_row_that_was_edited_meanwhile_until_it_is_edited_again() {
    let database = Database::new();
    let store = database.store();
    let long = |text: &str| format!(r#""{}""#, text.repeat(600));
    let mut turns = Vec::from_iter(chat("t", 3, 1500));
    let list_of = |it: &Checkpoint| it.channel_values.channel("messages").unwrap().to_owned();
    let branch = list_of(&turns[1]).replace("}]", r#"},"4111"]"#);
    turns.push(checkpoint("t", "patched", &[("messages", 9, &branch)]));
    turns.extend([
        checkpoint("whole", "whole", &[("card", 1, r#""4111""#)]),
        checkpoint("page", "sound", &[("page", 1, &long("abcd"))]),
        checkpoint("page", "compressed", &[("page", 2, &long("4111"))]),
        checkpoint("page", "sound too", &[("page", 3, &long("wxyz"))]),
        Checkpoint {
            metadata: json(r#"{"z":"4111","a":"\u0000"}"#),
            ..checkpoint("metadata", "metadata", &[])
        },
    ]);
    // So that the branch is a patch on the second turn, as the third turn is.
    let later = turns.split_off(3);
    save_all(&store, turns);
    store.load_by_id("t-1").wait().unwrap();
    save_all(&store, later);
    let write = pending_write("task", r#""4111""#);
    store.put_writes("t", "t-0", write).wait().unwrap();
    let packed = "SELECT count(ngpg_patch) FROM neograph_checkpoint_blobs";
    assert_eq!((database.number(packed), named(&store)), (5, vec![]));

    redact_without_triggers(&database, "4111");
    let expected = ["compressed", "metadata", "patched", "t-0", "whole"];
    assert_eq!(named(&database.read_only_store()), expected);
    let store = database.store();
    assert_eq!(named(&store), expected);

    for (table, column) in MIRRORS {
        database.execute(&format!(
            "BEGIN;
            UPDATE neograph_{table} SET {column} = ('[' || {column}::text || ']')::jsonb;
            UPDATE neograph_{table} SET {column} = {column} -> 0;
            COMMIT"
        ));
    }
    assert_eq!(named(&store), [""; 0]);
    let loaded = ["t", "whole", "page", "metadata"].map(|id| list(&store, id));
    let loaded = format!("{loaded:?} {:?}", store.get_writes("t", "t-0").wait());
    assert!(!loaded.contains("4111"));
}

#[test]
fn verify_names_just_the_edited_values_however_they_are_patched() {
    let secret = "item 3:";
    for shape in Shape::ALL {
        let database = Database::new();
        let store = database.store();
        let saved = save_all(&store, shape.steps("t", 12));
        redact_without_triggers(&database, secret);
        let edited = saved
            .iter()
            .filter(|it| it.channel_values.as_str().contains(secret));
        let mut edited = Vec::from_iter(edited.map(|it| it.id.clone()));
        edited.sort();
        assert_eq!(named(&store), edited, "{shape:?}");
    }
}
