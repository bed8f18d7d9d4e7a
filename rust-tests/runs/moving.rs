//! What an export holds, and what an import makes of it.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use neograph_pg::{
    BudgetChange, Checkpoint, Decision, ErrorKind, ExportOptions, Imported, Key, Options,
    PendingWrite, Phase, Storage, Store, ThreadQuery,
};

use super::{ended, export, export_with, import, subgraph, with_prefix};
use crate::maintenance::step;
use crate::support::database::{Database, options};
use crate::support::original::{self, Release};
use crate::support::records::{chat, checkpoint, json, latest, list, pending_write, save_all};

fn open(database: &Database, storage: Storage) -> Store {
    let key = (storage == Storage::Encrypted).then(|| Key::new(&[7; 32]).unwrap());
    let options = Options {
        keys: key.into_iter().collect(),
        ..options(storage)
    };
    Store::open(&database.url(), options).unwrap()
}

/// Short threads and a long one, with subgraphs, odd text and pending writes.
fn fill(store: &Store) {
    let odd = Checkpoint {
        metadata: json(" {\"z\": 1.50,\r\n\t\"a\":\"\\u0000\u{2028}\"}\n"),
        channel_versions: json("[ ]"),
        barrier_state: [("join".into(), ["a\n".into()].into())].into(),
        timestamp: i64::MIN,
        schema_version: u32::MAX,
        ..checkpoint("odd \"\n", "é", &[("n", 1, "[ -0.0,\n1e300 ]")])
    };
    let inner = subgraph("short", "inner");
    let others = [
        odd,
        step("short", "branch", "short-0", Phase::NodeInterrupt),
        step(&inner, "a", "", Phase::Before),
        ended(&subgraph(&inner, "deeper"), "a"),
        ended(&subgraph("gone", "inner"), "a"),
    ];
    let chats = chat("short", 3, 10).chain(chat("long", 12, 30_000));
    save_all(store, chats.chain(others));
    for (thread_id, parent_id) in [("short", "branch"), ("long", "long-11"), ("begun", "")] {
        for task in ["z", "a", "z"] {
            let write = PendingWrite {
                command: json("{\n}"),
                ..pending_write(task, "1.0")
            };
            store
                .put_writes(thread_id, parent_id, write)
                .wait()
                .unwrap();
        }
    }
}

/// All that the store shows of every thread.
fn contents(store: &Store) -> Vec<impl PartialEq + std::fmt::Debug + use<>> {
    let threads = store.threads(ThreadQuery::default()).wait().unwrap();
    let each = threads.into_iter().map(|thread| {
        let writes = |parent| store.get_writes(&thread.thread_id, parent).wait().unwrap();
        let writes = ["", "branch", "long-11"].map(writes);
        let history = list(store, &thread.thread_id);
        (thread.thread_id, thread.last_activity, history, writes)
    });
    each.collect()
}

#[test]
fn families_move_exactly_through_every_storage() {
    let first = Database::new();
    let store = first.store();
    fill(&store);
    first.execute(
        "UPDATE neograph_checkpoints SET ngpg_saved_at = to_timestamp(1.7e9 - step);
        UPDATE neograph_checkpoint_writes SET ngpg_saved_at = to_timestamp(1.7e9 + seq * 0.5)",
    );
    let (expected, text) = (contents(&store), export(&store));
    for storage in [Storage::Compact, Storage::Encrypted, Storage::Compatible] {
        let database = Database::new();
        let store = open(&database, storage);
        let all = Imported {
            families: 5,
            checkpoints: 20,
            pending_writes: 9,
            unchanged: 0,
            items: 0,
        };
        assert_eq!(import(&store, &text).unwrap(), all);
        assert!(contents(&store) == expected, "{storage:?}");
        assert!(export(&store) == text, "{storage:?}");
        let again = import(&store, &text.repeat(2)).unwrap();
        assert_eq!((again.families, again.unchanged), (0, 10));
        let status = store.status().wait().unwrap();
        assert_eq!(
            [status.compact_checkpoints, status.encrypted_checkpoints],
            [Storage::Compact, Storage::Encrypted].map(|it| 20 * u64::from(it == storage))
        );
    }
}

#[test]
fn any_member_or_a_prefix_of_the_root_names_a_family() {
    let database = Database::new();
    let store = database.store();
    fill(&store);
    let named = |ids: &[&str]| {
        let options = ExportOptions {
            thread_ids: ids.iter().map(|&id| id.to_owned()).collect(),
            prefix: None,
            namespace: None,
        };
        export_with(&store, options, || ())
    };
    let short = export_with(&store, with_prefix("s"), || ()).unwrap();
    assert_eq!(short.lines().count(), 3 + 6 + 3);
    assert_eq!(
        named(&[&subgraph("short", "inner"), "short"]).unwrap(),
        short
    );
    let gone = export_with(&store, with_prefix("g"), || ()).unwrap();
    assert_eq!((gone.lines().count(), named(&["gone"]).unwrap()), (4, gone));
    for ids in [&["short", "none"][..], &[]] {
        assert_eq!(named(ids).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn old_rows_that_tie_keep_their_latest() {
    let (old, new) = (Database::new(), Database::new());
    original::create_tables(&old, Release::V0_12);
    original::fill(&old, 2, 5);
    // The second thread is long enough to be read in steps.
    old.execute(
        "UPDATE neograph_checkpoints SET timestamp_ms = 1, step = 1;
        INSERT INTO neograph_checkpoint_blobs
        SELECT 't1', 'unused', n, '0' FROM generate_series(1, 5000) AS n",
    );
    let (from, to) = (old.read_only_store(), new.store());
    let text = export(&from);
    assert_eq!(import(&to, &text).unwrap().checkpoints, 10);
    for thread_id in ["t0", "t1"] {
        assert_eq!(latest(&to, thread_id), latest(&from, thread_id));
    }
    let threads = to.threads(ThreadQuery::default()).wait().unwrap();
    assert!(threads.iter().all(|it| it.last_activity == 1));
    assert_eq!(import(&to, &text).unwrap().unchanged, 2);
}

#[test]
fn an_export_is_of_one_moment_however_long_its_reader_takes() {
    let database = Database::new();
    let writer = Arc::new(database.store());
    fill(&writer);
    let before = export(&writer);
    let timeout = Duration::from_secs(2);
    let impatient = Options {
        timeout,
        ..options(Storage::Compatible)
    };
    let store = Store::open(&database.url(), impatient).unwrap();
    let mut once = Some(Arc::clone(&writer));
    let meanwhile = move || {
        if let Some(writer) = once.take() {
            writer.delete_thread("short").wait().unwrap();
            save_all(&writer, [ended("long", "late"), ended("new", "a")]);
            // This is the input: a reader that takes longer than the store's deadline.
            std::thread::sleep(timeout);
        }
    };
    assert!(export_with(&store, with_prefix(""), meanwhile).unwrap() == before);
    assert!(export(&writer) != before);
}

/// Records a call to a model, and the budget's new total.
fn spend(store: &Store, effect_id: &str, total: u32) {
    let change = BudgetChange {
        thread_id: "t".into(),
        effect: Some(("first".into(), effect_id.into())),
        ..BudgetChange::default()
    };
    let decision = Decision {
        head: json(&format!(r#"{{"spent":{total}}}"#)),
        effect: json(r#"{"state":"settled","outcome":{"reply":"private"}}"#),
    };
    let call = store.change_budget(change, move |_| Ok(decision.clone()));
    call.wait().unwrap();
}

#[test]
fn a_budget_moves_with_its_thread_and_is_never_renewed() {
    let database = Database::new();
    let store = database.store();
    save_all(&store, chat("t", 2, 10));
    store.save_obliged(ended("u", "a")).wait().unwrap();
    (0..70).for_each(|n| spend(&store, &n.to_string(), n));
    let text = export(&store);

    for (storage, replies) in [(Storage::Compact, 70), (Storage::Encrypted, 0)] {
        let database = Database::new();
        let store = open(&database, storage);
        import(&store, &text).unwrap();
        let count = |rows: &str| {
            database.number(&format!(
                "SELECT count(*) FROM neograph_checkpoint_managed_budget_{rows}"
            ))
        };
        assert_eq!(count("heads WHERE head_json = '{\"spent\":69}'"), 1);
        assert_eq!([count("obligations"), count("effects")], [2, 70]);
        assert_eq!(
            count("effects WHERE effect_json::text ~ 'private'"),
            replies
        );
        assert_eq!(import(&store, &text).unwrap().unchanged, 2);
    }

    store.delete_thread("t").wait().unwrap();
    assert_eq!(import(&store, &text).unwrap().families, 1);
    spend(&store, "more", 500);
    store.delete_thread("t").wait().unwrap();
    let (sender, arrivals) = mpsc::channel();
    let report = move |root: &str, arrival| sender.send(format!("{root} {arrival:?}")).unwrap();
    let refused = store.import(std::io::Cursor::new(text), report).wait();
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Conflict);
    assert!(arrivals.try_iter().eq(["t Differs", "u Unchanged"]));
    assert_eq!(latest(&store, "t"), None);
}
