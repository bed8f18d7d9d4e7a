use neograph_pg::{Checkpoint, ErrorKind, PendingWrite, Phase};

use crate::support::database::{BOTH_STORAGES, Database};
use crate::support::records::{checkpoint, json, latest, list, pending_write, save_all, words};

const AWKWARD: [&str; 10] = [
    r#"{"zebra":1,"a":2}"#,
    r#""a\u0000b""#,
    r#"{"a\u0000b":1}"#,
    r#""\\u0000 and \\\u0000""#,
    r#""[^\\ud800-\\udfff]""#,
    "-0.0",
    "18446744073709551615",
    "[1.0,1e+300,5e-324]",
    r#"{"a":1,"a":2}"#,
    r#""한글 😀 '); DROP TABLE neograph_checkpoints; --""#,
];

#[test]
fn awkward_json_comes_back_byte_for_byte_wherever_it_is() {
    let database = Database::new();
    for storage in BOTH_STORAGES {
        let (writer, reader) = (database.store_in(storage), database.store());
        for (index, text) in AWKWARD.iter().enumerate() {
            let id = format!("{storage:?}{index}");
            let saved = Checkpoint {
                metadata: json(text),
                channel_versions: json(text),
                ..checkpoint("t", &id, &[("x", 1, text)])
            };
            let write = PendingWrite {
                command: json(text),
                sends: json(text),
                ..pending_write("task", text)
            };
            writer.save(saved.clone()).wait().unwrap();
            writer.put_writes("t", &id, write.clone()).wait().unwrap();
            assert_eq!(latest(&reader, "t"), Some(saved));
            assert_eq!(reader.get_writes("t", &id).wait().unwrap(), [write]);
        }
    }
}

#[test]
fn the_mirror_replaces_nul_and_nothing_else() {
    let database = Database::new();
    save_all(
        &database.store(),
        [checkpoint("t", "a", &[("x", 1, AWKWARD[3])])],
    );
    let sql = "SELECT blob_data #>> '{}' FROM neograph_checkpoint_blobs";
    let mirror: String = database.client().query_one(sql, &[]).unwrap().get(0);
    assert_eq!(mirror, "\\u0000 and \\\u{fffd}");
}

#[test]
fn a_state_of_any_shape_comes_back() {
    let states = [
        "null",
        "[1,2]",
        "{}",
        r#"{"channels":7,"global_version":"x"}"#,
        r#"{"extra":{"b":1,"a":2},"channels":{"x":{"version":1,"note":true,"value":3}}}"#,
        r#"{"channels":{"no value":{"version":1},"no version":{"value":1},"bare":5}}"#,
        r#"{"channels":{"a":{"value":1,"version":-1},"b":{"value":2,"version":1.5}}}"#,
        r#"{"channels":{"x":{"value":1,"version":18446744073709551615}}}"#,
        r#"{"channels":{"x":{"value":1,"version":1},"x":{"value":2,"version":1}}}"#,
        r#"{"channels":{"a\u0000b":{"value":1,"version":1},"a":{"value":2,"version":1}}}"#,
        r#"{"channels":{"\"q\"\n\u00e9":{"value":1,"version":1},"":{"value":null,"version":0}}}"#,
        " { \"channels\" : {\r\n \"x\" : { \"value\" : [ 1 , 2 ] , \"version\" : 3 } } } ",
    ];
    let database = Database::new();
    let store = database.store();
    for state in states {
        let saved = Checkpoint {
            channel_values: json(state),
            ..checkpoint("t", "a", &[])
        };
        store.save(saved.clone()).wait().unwrap();
        assert_eq!(latest(&store, "t"), Some(saved));
    }
}

#[test]
fn every_field_comes_back() {
    let database = Database::new();
    for storage in BOTH_STORAGES {
        let store = database.store_in(storage);
        for phase in Phase::ALL {
            let saved = Checkpoint {
                parent_id: "parent".into(),
                next_nodes: vec!["z".into(), "a\"".into(), "z".into()],
                interrupt_phase: phase,
                barrier_state: [("join".into(), ["b".into(), "a".into()].into())].into(),
                step: i64::MIN,
                timestamp: i64::MAX,
                schema_version: u32::MAX,
                ..checkpoint("", "", &[("x", 1, "1")])
            };
            store.save(saved.clone()).wait().unwrap();
            assert_eq!(store.load_by_id("").wait().unwrap(), Some(saved));
        }
    }
}

#[test]
fn equal_versions_with_different_values_each_load_their_own() {
    let database = Database::new();
    let requests = [r#""pay 10""#, r#""pay 999""#, r#""pay 10""#, r#""pay 999""#];
    let runs = requests
        .iter()
        .enumerate()
        .map(|(run, request)| checkpoint("t", &run.to_string(), &[("request", 1, request)]));
    // A new store for each, so that no hint helps.
    let mut saved: Vec<_> = runs
        .flat_map(|run| save_all(&database.store(), [run]))
        .collect();
    saved.reverse();
    let store = database.store();
    assert_eq!(list(&store, "t"), saved);
    assert_eq!(store.blob_count().wait().unwrap(), 2);
}

#[test]
fn latest_means_last_saved() {
    let database = Database::new();
    let store = database.store();
    let at = |id, timestamp| Checkpoint {
        timestamp,
        step: timestamp,
        ..checkpoint("t", id, &[])
    };
    save_all(&store, [at("first", 9), at("second", 1)]);
    assert_eq!(latest(&store, "t").unwrap().id, "second");
    save_all(&store, [at("first", 0)]);
    assert_eq!(list(&store, "t"), [at("first", 0), at("second", 1)]);
}

#[test]
fn a_nul_in_an_id_is_refused_and_never_reaches_another_thread() {
    let database = Database::new();
    let store = database.store();
    let saved = save_all(&store, [checkpoint("a", "one", &[("x", 1, "1")])]);
    let errors = [
        store
            .save(checkpoint("a\0b", "two", &[]))
            .wait()
            .unwrap_err(),
        store.load_latest("a\0b").wait().unwrap_err(),
        store.load_by_id("one\0").wait().unwrap_err(),
        store.delete_thread("a\0b").wait().unwrap_err(),
        store.get_writes("a\0b", "").wait().unwrap_err(),
    ];
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains("NUL"), "{error}");
    }
    assert_eq!(list(&store, "a"), saved);
}

#[test]
fn a_missing_or_altered_row_is_an_error_that_names_the_channel() {
    let damage = [
        ("DELETE FROM neograph_checkpoint_blobs", "is missing"),
        (
            "UPDATE neograph_checkpoint_blobs SET blob_text = '10'",
            "does not match its digest",
        ),
    ];
    for (sql, problem) in damage {
        let database = Database::new();
        let store = database.store();
        save_all(&store, [checkpoint("t", "a", &[("amount", 3, "999")])]);
        database.execute(sql);
        let error = store.load_latest("t").wait().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt);
        let message = error.to_string();
        assert!(
            message.contains(r#"channel "amount""#) && message.contains(problem),
            "{message}"
        );
    }
}

#[test]
fn a_value_of_100_mb_comes_back() {
    let database = Database::new();
    let store = database.store();
    let value = format!(
        "\"{}\"",
        words(&mut fastrand::Rng::with_seed(1), 1000).repeat(100_000)
    );
    let saved = save_all(&store, [checkpoint("t", "a", &[("x", 1, &value)])]).pop();
    assert!(latest(&store, "t") == saved);
    assert_eq!(store.stats().reconnects, 0);
}
