//! Encrypted storage.

use std::fs;

use neograph_pg::{
    Checkpoint, ErrorKind, HistoryQuery, Key, Options, Phase, PruneOptions, Result, Storage, Store,
    ThreadQuery,
};

use crate::support::cluster::{Cluster, pg_program};
use crate::support::database::{BOTH_STORAGES, Database, SILENTLY, options};
use crate::support::records::{damage, json, latest, list, pending_write, save_all};
use crate::support::shapes::Shape;

fn key(seed: u8) -> Key {
    Key::new(&[seed; 32]).unwrap()
}

fn keyed(seeds: &[u8]) -> Options {
    Options {
        keys: seeds.iter().copied().map(key).collect(),
        ..options(Storage::Compatible)
    }
}

fn open(database: &Database, seeds: &[u8]) -> Store {
    Store::open(&database.url(), keyed(seeds)).unwrap()
}

/// A thread with metadata and a pending write. Returns its checkpoints, last saved first.
fn fill(store: &Store, thread_id: &str, steps: usize) -> Vec<Checkpoint> {
    let steps = Shape::Window
        .steps(thread_id, steps)
        .into_iter()
        .map(|it| Checkpoint {
            metadata: json(&format!(
                r#"{{"planted":"in metadata","odd":{}}}"#,
                it.step % 2
            )),
            channel_versions: json(r#""planted in versions""#),
            ..it
        });
    let saved = save_all(store, steps);
    let write = pending_write("task", r#""planted in a write""#);
    store
        .put_writes(thread_id, &saved[0].id, write)
        .wait()
        .unwrap();
    saved
}

#[track_caller]
fn fails<T>(result: Result<T>, kind: ErrorKind) -> String {
    let error = result.map(drop).expect_err("the call should fail");
    assert_eq!(error.kind(), kind, "{error}");
    error.to_string()
}

#[test]
fn neither_a_dump_nor_the_log_holds_any_text_key_or_plain_digest() {
    let server = Cluster::builder().start();
    let store = Store::open(&server.url(), keyed(b"K")).unwrap();
    let saved = fill(&store, "visible-thread", 5);
    let keep_last = PruneOptions {
        keep_last: 2,
        ..PruneOptions::default()
    };
    store.prune(keep_last, drop).wait().unwrap();
    assert!(list(&store, "visible-thread") == saved[..2]);

    let dump = pg_program("pg_dump")
        .arg(server.url())
        .output()
        .unwrap()
        .stdout;
    let segments = fs::read_dir(server.data_dir().join("pg_wal")).unwrap();
    let log = segments.flat_map(|it| fs::read(it.unwrap().path()).unwrap_or_default());
    let digest = blake3::hash(saved[0].channel_values.as_str().as_bytes());
    let secrets: [&[u8]; 5] = [
        b"planted",
        b"item 4",
        b"\"large\"",
        &[b'K'; 32],
        digest.as_bytes(),
    ];
    for bytes in [dump, log.collect()] {
        let holds = |text: &[u8]| memchr::memmem::find(&bytes, text).is_some();
        assert!(holds(b"visible-thread"));
        for secret in secrets {
            let hex: String = secret.iter().map(|byte| format!("{byte:02x}")).collect();
            assert!(!holds(secret) && !holds(hex.as_bytes()), "{secret:?}");
        }
    }
}

#[test]
fn a_missing_or_wrong_key_is_named_by_its_id() {
    let database = Database::new();
    let saved = fill(&open(&database, &[1]), "t", 3);
    for store in [database.store(), open(&database, &[2])] {
        let message = fails(store.load_latest("t").wait(), ErrorKind::Key);
        assert!(message.contains(&key(1).id()), "{message}");
        fails(store.get_writes("t", "t-2").wait(), ErrorKind::Key);
        fails(store.convert(Storage::Compact, drop).wait(), ErrorKind::Key);
    }
    fails(database.store().verify(|_, _| ()).wait(), ErrorKind::Key);
    assert!(list(&open(&database, &[2, 1]), "t") == saved);
    assert!(!format!("{:?}", keyed(&[171])).contains("171"));
    fails(Key::new(&[1; 31]), ErrorKind::InvalidInput);
    fails(
        Store::open(&database.url(), options(Storage::Encrypted)),
        ErrorKind::InvalidInput,
    );
}

#[test]
fn a_moved_or_altered_row_throws() {
    let from_other = |table: &str, columns: &str, link: &str| {
        format!(
            "UPDATE neograph_{table} AS r SET ({columns}) = (SELECT {columns} FROM neograph_{table}
                WHERE thread_id = 'other' ORDER BY {link} DESC LIMIT 1) WHERE thread_id = 't'"
        )
    };
    let head = |change: &str| {
        format!("UPDATE neograph_checkpoints SET {change} WHERE checkpoint_id = 't-2'")
    };
    let harms = [
        head("parent_id = 't-0'"),
        head(r#"next_nodes = '["pay"]'"#),
        head("interrupt_phase = 'encrypted:before'"),
        head("current_node = 'pay'"),
        head("checkpoint_id = 'renamed'"),
        head("ngpg_sealed = NULL"),
        head("channel_versions = (SELECT channel_versions FROM neograph_checkpoints WHERE checkpoint_id = 't-1')"),
        from_other("checkpoints", "ngpg_sealed", "step"),
        from_other("checkpoint_blobs", "ngpg_patch", "version"),
        "UPDATE neograph_checkpoint_blobs SET ngpg_patch = NULL, ngpg_base = NULL, blob_text = '{}'".to_owned(),
        ["checkpoints", "checkpoint_blobs"]
            .map(|it| format!("DELETE FROM neograph_{it} WHERE thread_id = 't'; UPDATE neograph_{it} SET thread_id = 't';"))
            .concat(),
    ];
    let database = Database::new();
    let store = open(&database, &[1]);
    let anew = || {
        for thread_id in ["t", "other"] {
            store.delete_thread(thread_id).wait().unwrap();
            fill(&store, thread_id, 3);
        }
    };
    for harm in harms {
        anew();
        database.execute(&format!("{SILENTLY} {harm}"));
        fails(store.load_latest("t").wait(), ErrorKind::Corrupt);
        assert_ne!(damage(&store), [], "{harm}");
    }
    for harm in [
        from_other("checkpoint_writes", "ngpg_sealed", "seq"),
        "UPDATE neograph_checkpoint_writes SET task_id = 'pay'".to_owned(),
        "UPDATE neograph_checkpoint_writes SET parent_checkpoint_id = 't-1'".to_owned(),
    ] {
        anew();
        assert!(
            database
                .client()
                .batch_execute(&harm.replace("ngpg_sealed", "task_path, ngpg_sealed"))
                .is_err()
        );
        database.execute(&format!("{SILENTLY} {harm}"));
        let mut read = ["t-1", "t-2"]
            .into_iter()
            .map(|id| store.get_writes("t", id).wait());
        fails(read.find(Result::is_err).unwrap(), ErrorKind::Corrupt);
    }
}

#[test]
fn a_planted_plain_row_throws_unless_plain_rows_are_accepted() {
    for storage in BOTH_STORAGES {
        let database = Database::new();
        let store = open(&database, &[1]);
        fill(&store, "t", 2);
        // A store without the key adds to the thread only once the encrypted checkpoints are gone.
        database.execute("DELETE FROM neograph_checkpoints");
        let planted = fill(&database.store_in(storage), "t", 3).remove(0);
        let message = fails(store.load_latest("t").wait(), ErrorKind::Key);
        assert!(message.contains("not encrypted"), "{message}");
        fails(store.get_writes("t", "t-2").wait(), ErrorKind::Key);
        let rotation = open(&database, &[2, 1])
            .convert(Storage::Encrypted, drop)
            .wait();
        fails(rotation, ErrorKind::Key);

        let lenient = Options {
            accept_plain: true,
            ..keyed(&[1])
        };
        let lenient = Store::open(&database.url(), lenient).unwrap();
        assert!(latest(&lenient, "t") == Some(planted));
        assert_eq!(lenient.get_writes("t", "t-2").wait().unwrap().len(), 1);
    }
}

#[test]
fn converting_encrypts_rotates_and_decrypts() {
    let database = Database::new();
    let threads =
        [("short", 2), ("long", 60)].map(|(id, steps)| fill(&database.store(), id, steps));
    let write = database
        .store()
        .get_writes("long", "long-59")
        .wait()
        .unwrap();
    let stages: [(&[u8], Storage, &[u8]); 4] = [
        (&[1], Storage::Encrypted, &[1]),
        (&[2, 1], Storage::Encrypted, &[2]),
        (&[2], Storage::Compatible, &[]),
        (&[3], Storage::Encrypted, &[3]),
    ];
    for (keys, to, needed) in stages {
        for expected in [62, 0] {
            let converted = open(&database, keys).convert(to, drop).wait().unwrap();
            assert_eq!((converted.checkpoints, converted.skipped), (expected, 0));
        }
        let reader = open(&database, needed);
        for saved in &threads {
            assert!(list(&reader, &saved[0].thread_id) == *saved);
        }
        assert_eq!(reader.get_writes("long", "long-59").wait().unwrap(), write);
        let in_use = database.store().status().wait().unwrap().keys;
        let ids = Vec::from_iter(needed.iter().map(|&seed| key(seed).id()));
        assert_eq!(Vec::from_iter(in_use.into_iter().map(|it| it.id)), ids);
        let readable = "SELECT count(*) FROM neograph_checkpoint_blobs WHERE version >= 0";
        assert_eq!(database.number(readable) > 0, needed.is_empty());
    }
}

#[test]
fn upkeep_works_without_a_key() {
    let database = Database::new();
    let (store, keyless) = (open(&database, &[1]), database.store());
    let mut saved = fill(&store, "t", 30);
    // A pause, and an edit that stands in for it.
    for (id, interrupt_phase) in [("paused", Phase::NodeInterrupt), ("edited", Phase::Updated)] {
        let next = Checkpoint {
            id: id.to_owned(),
            parent_id: saved[0].id.clone(),
            interrupt_phase,
            metadata: json(r#"{"_neograph":{"admin_resume_phase":"node_interrupt"}}"#),
            ..saved[0].clone()
        };
        saved.splice(..0, save_all(&store, [next]));
    }
    let filtered = HistoryQuery {
        metadata: Some(json(r#"{"odd":1}"#)),
        limit: 2,
        ..HistoryQuery::new("t")
    };
    fails(keyless.history(filtered.clone()).wait(), ErrorKind::Key);
    let found = store.history(filtered).wait().unwrap();
    assert_eq!(
        Vec::from_iter(
            found
                .iter()
                .map(|it| (&*it.id, it.changed_channels.concat()))
        ),
        [("t-29", "x".into()), ("t-27", "x".to_owned())]
    );
    assert_eq!(
        keyless
            .history(HistoryQuery::new("t"))
            .wait()
            .unwrap()
            .len(),
        32
    );
    assert!(keyless.threads(ThreadQuery::default()).wait().unwrap()[0].interrupted);

    let keep_last = PruneOptions {
        keep_last: 1,
        ..PruneOptions::default()
    };
    assert_eq!(
        keyless
            .prune(keep_last.clone(), drop)
            .wait()
            .unwrap()
            .checkpoints,
        29
    );
    assert!(list(&store, "t") == saved[..3]);
    // Only with the key can the last value do without those that it is a patch on.
    store.prune(keep_last, drop).wait().unwrap();
    assert_eq!(store.blob_count().wait().unwrap(), 1);
    assert!(list(&store, "t") == saved[..3]);
    keyless.delete_thread("t").wait().unwrap();
    assert_eq!(store.blob_count().wait().unwrap(), 0);
}

#[test]
fn a_store_that_lacks_a_thread_s_key_cannot_add_to_it() {
    let database = Database::new();
    let owner = open(&database, &[1]);
    let saved = fill(&owner, "t", 3);
    let afresh = || Checkpoint {
        id: "afresh".into(),
        parent_id: String::new(),
        ..saved[0].clone()
    };
    for seeds in [&[2][..], &[]] {
        let store = open(&database, seeds);
        let put = store.put_writes("t", "", pending_write("task", "1"));
        for error in [store.save(afresh()), put].map(|call| call.wait().unwrap_err()) {
            assert_eq!(error.kind(), ErrorKind::Key, "{error}");
            assert!(error.to_string().contains(&key(1).id()), "{error}");
        }
    }
    assert_eq!(list(&owner, "t"), saved);

    // During a rotation it has both keys. The thread is then under the one that the owner lacks.
    open(&database, &[2, 1]).save(afresh()).wait().unwrap();
    let next = Checkpoint {
        id: "next".into(),
        parent_id: saved[0].id.clone(),
        ..saved[0].clone()
    };
    assert_eq!(owner.save(next).wait().unwrap_err().kind(), ErrorKind::Key);
}

#[test]
fn the_filter_on_encrypted_metadata_decides_as_the_server_does() {
    let database = Database::new();
    let store = open(&database, &[1]);
    let deep = |core: &str| format!("{}{core}{}", r#"{"k":["#.repeat(200), "]}".repeat(200));
    let shallow = [
        r#"{"a":1.0,"b":[1,[2,3],{"c":null}]}"#,
        r#"{"a":1}"#,
        r#"{"\u0061":"1"}"#,
        r#"{"b":1}"#,
        r#"{"b":[[3],{}]}"#,
        r#"["x",1]"#,
        r#""x""#,
        "{}",
        "[]",
    ];
    let texts = [&shallow.map(str::to_owned)[..], &[deep("1"), deep("1,2")]].concat();
    let mut client = database.client();
    for (whole, step) in texts.iter().zip(Shape::Window.steps("t", texts.len())) {
        let (thread_id, metadata) = (step.id.clone(), json(whole));
        let checkpoint = Checkpoint {
            thread_id: thread_id.clone(),
            metadata,
            ..step
        };
        store.save(checkpoint).wait().unwrap();
        for part in &texts {
            let query = HistoryQuery {
                metadata: Some(json(part)),
                ..HistoryQuery::new(&thread_id)
            };
            let sql = "SELECT $1::text::jsonb @> $2::text::jsonb";
            let contains: bool = client.query_one(sql, &[whole, part]).unwrap().get(0);
            let found = store.history(query).wait().unwrap();
            assert_eq!(found.len(), usize::from(contains), "{whole} and {part}");
        }
    }
}
