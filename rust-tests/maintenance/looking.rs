//! Threads, history and status.

use neograph_pg::{Checkpoint, ErrorKind, HistoryEntry, HistoryQuery, Phase, Store, ThreadQuery};

use super::{prune, step};
use crate::support::database::Database;
use crate::support::original::{self, Release};
use crate::support::records::{chat, checkpoint, json, list, pending_write, save_all};

/// The ids under a prefix, fetched two at a time.
fn paged_threads(store: &Store, prefix: &str) -> Vec<String> {
    let mut ids: Vec<String> = Vec::new();
    loop {
        let query = ThreadQuery {
            prefix: prefix.into(),
            after: ids.last().cloned(),
            limit: 2,
            ..ThreadQuery::default()
        };
        let page = store.threads(query).wait().unwrap();
        if page.is_empty() {
            return ids;
        }
        assert!(page.len() <= 2);
        ids.extend(page.into_iter().map(|thread| thread.thread_id));
    }
}

fn paged_history(store: &Store, query: HistoryQuery, limit: usize) -> Vec<HistoryEntry> {
    let mut entries: Vec<HistoryEntry> = Vec::new();
    loop {
        let before = entries.last().map(|entry| entry.id.clone());
        let page = store
            .history(HistoryQuery {
                before,
                limit,
                ..query.clone()
            })
            .wait()
            .unwrap();
        if page.is_empty() {
            return entries;
        }
        entries.extend(page);
    }
}

fn ids<'a>(entries: impl IntoIterator<Item = &'a HistoryEntry>) -> Vec<&'a str> {
    entries.into_iter().map(|entry| entry.id.as_str()).collect()
}

#[test]
fn threads_page_by_prefix_in_any_collation() {
    let all = [
        "", "A1", "a", "a%", "a-1", "a-2", "a1", "a\\", "a_", "ab", "B", "b", "é", "ä1",
    ];
    for collation in [r#""C""#, "dictionary"] {
        let database = Database::new();
        original::create_tables(&database, Release::V0_12);
        // Like most systems' en_US, it interleaves the cases and looks at punctuation last. A server
        // built without ICU gets one of its system's, which no more lets a prefix use the index.
        database.execute(
            "DO $$ BEGIN
                CREATE COLLATION dictionary (provider = icu, locale = 'en-u-ka-shifted');
                PERFORM 'a' < 'b' COLLATE dictionary;
            EXCEPTION WHEN feature_not_supported THEN
                EXECUTE format('CREATE COLLATION dictionary FROM %I', (
                    SELECT max(collname) FROM pg_collation
                    WHERE collprovider = 'c' AND collencoding = pg_char_to_encoding('UTF8')
                        AND collcollate <> 'C'
                ));
            END $$",
        );
        for table in ["checkpoints", "checkpoint_blobs", "checkpoint_writes"] {
            database.execute(&format!(
                "ALTER TABLE neograph_{table} ALTER thread_id TYPE text COLLATE {collation}"
            ));
        }
        let store = database.store();
        save_all(
            &store,
            all[1..]
                .iter()
                .map(|id| step(id, "a", "", Phase::Completed)),
        );
        store
            .put_writes(all[0], "", pending_write("a", "1"))
            .wait()
            .unwrap();

        let sort = format!(
            "SELECT array_agg(id ORDER BY id COLLATE {collation})
            FROM unnest($1::text[]) AS id"
        );
        let ordered: Vec<String> = database
            .client()
            .query_one(&sort, &[&&all[..]])
            .unwrap()
            .get(0);
        for prefix in ["", "a", "a-", "a%", "a_", "a\\", "A", "é", "z"] {
            let mut expected = ordered.clone();
            expected.retain(|id| id.starts_with(prefix));
            assert_eq!(
                paged_threads(&store, prefix),
                expected,
                "{collation} {prefix}"
            );
        }
    }
}

#[test]
fn status_counts_everything_and_ranks_the_threads() {
    let database = Database::new();
    let store = database.store();
    assert_eq!(store.status().wait().unwrap().largest_threads, []);
    for n in 1..=7 {
        save_all(&store, chat(&format!("t{n}"), 2, n * 100));
    }
    store
        .put_writes("t1", "t1-1", pending_write("a", "1"))
        .wait()
        .unwrap();
    let status = store.status().wait().unwrap();
    let counts = (
        status.threads,
        status.checkpoints,
        status.values,
        status.pending_writes,
    );
    assert_eq!(counts, (7, 14, 21, 1));
    let largest = status
        .largest_threads
        .iter()
        .map(|it| (&*it.thread_id, it.checkpoints));
    assert!(largest.eq(["t7", "t6", "t5", "t4", "t3"].map(|id| (id, 2))));
}

#[test]
fn history_pages_through_old_and_new_rows_in_the_order_of_list() {
    let database = Database::new();
    original::create_tables(&database, Release::V0_12);
    original::fill(&database, 2, 5);
    let store = database.store();
    save_all(
        &store,
        chat("t0", 4, 10).map(|it| Checkpoint {
            id: it.id + "x",
            timestamp: 0,
            ..it
        }),
    );
    let listed: Vec<_> = list(&store, "t0").into_iter().map(|it| it.id).collect();
    assert_eq!(listed.len(), 9);
    for limit in [1, 2, 4, 100] {
        assert_eq!(
            ids(&paged_history(&store, HistoryQuery::new("t0"), limit)),
            listed
        );
    }
    let lost = HistoryQuery {
        before: Some("t1-1".into()),
        ..HistoryQuery::new("t0")
    };
    assert_eq!(
        store.history(lost).wait().unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
}

#[test]
fn branches_are_found_across_pages_the_migration_and_pruning() {
    let tree = [
        ("a", ""),
        ("b", "a"),
        ("c", "b"),
        ("d", "a"),
        ("e", "c"),
        ("f", "b"),
        ("g", ""),
    ];
    // The first `old` checkpoints are from before the migration.
    for old in [0, 3, 7] {
        let database = Database::new();
        original::create_tables(&database, Release::V0_12);
        for (time, (id, parent)) in tree[..old].iter().enumerate() {
            database.execute(&format!(
                "INSERT INTO neograph_checkpoints
                    (thread_id, checkpoint_id, parent_id, timestamp_ms)
                VALUES ('t', '{id}', '{parent}', {time})"
            ));
        }
        let store = database.store();
        save_all(
            &store,
            tree[old..]
                .iter()
                .map(|(id, parent)| step("t", id, parent, Phase::Completed)),
        );
        for keep_last in [7, 6] {
            prune(&store, keep_last);
            for limit in [1, 3, 100] {
                let history = paged_history(&store, HistoryQuery::new("t"), limit);
                assert_eq!(
                    ids(history.iter().filter(|it| it.starts_branch)),
                    ["f", "d"]
                );
            }
        }
    }
}

#[test]
fn history_names_the_channels_that_changed() {
    let database = Database::new();
    let store = database.store();
    let first = checkpoint("t", "a", &[("x", 1, "1"), ("y", 1, "1")]);
    let after_first = |id, channels| Checkpoint {
        parent_id: "a".into(),
        ..checkpoint("t", id, channels)
    };
    let added = after_first("b", &[("x", 1, "1"), ("y", 2, "2"), ("z", 1, "1")]);
    let same_version = after_first("c", &[("x", 1, "5"), ("y", 1, "1")]);
    save_all(&store, [first, added, same_version]);
    let history = store.history(HistoryQuery::new("t")).wait().unwrap();
    let changed: Vec<_> = history
        .iter()
        .map(|it| it.changed_channels.join(" "))
        .collect();
    assert_eq!(changed, ["x", "y z", "x y"]);
}

#[test]
fn history_filters_on_metadata_and_gives_it_back_exactly() {
    let database = Database::new();
    let store = database.store();
    let text = |step: i64| format!(r#"{{"z":1.50, "odd":{}}}"#, step % 2 == 1);
    save_all(
        &store,
        chat("t", 5, 10).map(|it| Checkpoint {
            metadata: json(&text(it.step)),
            ..it
        }),
    );
    database.execute(
        r#"INSERT INTO neograph_checkpoints (thread_id, checkpoint_id, metadata) VALUES
        ('t', 'wrapped',
        '{"_neograph_provider_checkpoint":{"state":{"k":1},"metadata":{"odd":true}}}')"#,
    );
    let odd = HistoryQuery {
        metadata: Some(json(r#"{"odd":true}"#)),
        ..HistoryQuery::new("t")
    };
    let found = paged_history(&store, odd, 1);
    assert_eq!(ids(&found), ["wrapped", "t-3", "t-1"]);
    assert_eq!(found[0].metadata.as_str(), r#"{"odd": true}"#);
    assert_eq!(found[1].metadata.as_str(), text(3));
}

#[test]
fn an_id_that_two_threads_share_loads_from_the_one_named() {
    let database = Database::new();
    let store = database.store();
    let saved = ["t", "u"].map(|thread_id| step(thread_id, "same", "", Phase::Completed));
    save_all(&store, saved.clone());
    let load = |thread_id| store.load_in_thread(thread_id, "same").wait().unwrap();
    assert_eq!(["t", "u"].map(load), saved.map(Some));
    assert_eq!(load("v"), None);
}
