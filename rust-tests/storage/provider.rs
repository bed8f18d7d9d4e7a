//! State beside the channels, which is most of a model chat on NeoGraph 0.16.

use neograph_pg::{Checkpoint, HistoryQuery, MAX_DEPTH, Storage};
use serde_json::{Value, json as value};

use crate::support::database::Database;
use crate::support::records::{checkpoint, json, latest, save_all, words};

fn with_provider_state(step: usize, histories: &str) -> Checkpoint {
    let channels = format!(r#"{{"turn":{{"value":{step},"version":{step}}}}}"#);
    Checkpoint {
        channel_values: json(&format!(
            r#"{{"channels":{channels},"global_version":{step},"provider_histories":{histories},"provider_outcomes":{histories}}}"#
        )),
        metadata: json(r#"{"z":1,"a":2}"#),
        ..checkpoint("t", &step.to_string(), &[])
    }
}

#[test]
fn it_is_stored_where_neograph_0_16_looks_for_it_whatever_wrote_it_first() {
    let expected = r#"{"_neograph_provider_checkpoint":{"schema":"neograph.checkpoint-provider-state/v1","metadata":{"z":1,"a":2},"state":{"provider_histories":{"b":-0.0,"a":1},"provider_outcomes":{"b":-0.0,"a":1}}}}"#;
    for storage in [Storage::Compatible, Storage::Compact] {
        let database = Database::new();
        let store = database.store_in(storage);
        let saved = save_all(&store, [with_provider_state(3, r#"{"b":-0.0,"a":1}"#)]).pop();
        store.convert(Storage::Compatible, drop).wait().unwrap();
        assert_eq!(latest(&store, "t"), saved);

        let sql = "SELECT metadata_text, checkpoint_shape_text FROM neograph_checkpoints";
        let row = database.client().query_one(sql, &[]).unwrap();
        assert_eq!(row.get::<_, &str>(0), expected);
        assert_eq!(
            serde_json::from_str::<Value>(row.get(1)).unwrap(),
            value!({
                "schema": "neograph.checkpoint-state-shape/v1",
                "channel_values": {"channels": {"turn": {"version": 3}}, "global_version": 3},
                "channel_versions": null,
                "blob_channels": ["turn"],
            })
        );
        let query = HistoryQuery {
            metadata: Some(json(r#"{"a":2}"#)),
            ..HistoryQuery::new("t")
        };
        assert_eq!(
            store.history(query).wait().unwrap()[0].metadata,
            json(r#"{"z":1,"a":2}"#)
        );
    }
}

#[test]
fn metadata_that_looks_like_an_envelope_is_not_taken_for_one() {
    let database = Database::new();
    let saved = Checkpoint {
        metadata: json(r#"{"_neograph_provider_checkpoint":{"metadata":1,"state":{"x":2}}}"#),
        ..checkpoint("t", "a", &[("x", 1, "1")])
    };
    let store = database.store();
    assert_eq!(save_all(&store, [saved]).pop(), latest(&store, "t"));
}

#[test]
fn compact_storage_keeps_less_of_a_chat_than_its_last_state() {
    let database = Database::new();
    let (store, mut random) = (
        database.store_in(Storage::Compact),
        fastrand::Rng::with_seed(1),
    );
    let mut turns = Vec::new();
    let steps = (0..40).map(|step| {
        turns.push(format!(r#"{{"text":"{}"}}"#, words(&mut random, 3000)));
        with_provider_state(step, &format!("[{}]", turns.join(",")))
    });
    let last = save_all(&store, steps).remove(0);
    let stored = database.number("SELECT sum(length(ngpg_patch)) FROM neograph_checkpoint_blobs");
    assert!(
        (stored as usize) < last.channel_values.as_str().len() / 2,
        "{stored}"
    );
    assert!(latest(&database.store(), "t") == Some(last));
}

#[test]
fn the_envelope_keeps_the_deepest_json_and_the_space_around_metadata() {
    let deep = "[".repeat(MAX_DEPTH) + &"]".repeat(MAX_DEPTH);
    let database = Database::new();
    let store = database.store();
    for metadata in [deep.as_str(), " {\"a\": 1}\n", "\t7 "] {
        let checkpoint = Checkpoint {
            metadata: json(metadata),
            ..with_provider_state(1, &deep)
        };
        assert!(save_all(&store, [checkpoint]).pop() == latest(&store, "t"));
    }
}
