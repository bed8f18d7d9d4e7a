//! What each call of the memory answers.

use std::collections::BTreeSet;
use std::time::Duration;

use neograph_pg::{ErrorKind, ItemQuery, MAX_DEPTH, MAX_KEY_BYTES, PutOptions};

use super::*;
use crate::faults::stage::fails;
use crate::support::pgbouncer::PgBouncer;

/// Labels that a separator, an escape, a pattern or a collation could confuse.
const AWKWARD: [&str; 14] = [
    "", " ", "!", "!20", "\0", "\u{1}", "a", "A", "a b", "a!", "a.b", "ab", "%_", "é",
];

fn check_labels_and_order(store: &Store) {
    let memory = store.memory();
    let pairs = AWKWARD
        .iter()
        .flat_map(|a| ["", "a", " "].map(|b| vec![*a, b]));
    let singles = AWKWARD.map(|label| vec![label]);
    let namespaces = BTreeSet::from_iter(pairs.chain(singles).chain([vec![]]));
    let keys = ["", "\0", "K", "k", "k\0"];
    for namespace in namespaces.iter().rev() {
        keys.iter().for_each(|key| put(store, namespace, key, "1"));
    }
    for prefix in &namespaces {
        let below = namespaces.iter().filter(|it| it.starts_with(prefix));
        let below = Vec::from_iter(below.map(|it| labels(it)));
        assert_eq!(memory.list_namespaces(prefix).wait().unwrap(), below);
        let found = memory.search(under(prefix)).wait().unwrap();
        let expected = below.iter().flat_map(|it| keys.map(|key| (it, key)));
        let found = found.iter().map(|it| (&it.namespace, &*it.key));
        assert!(found.eq(expected), "{prefix:?}");
    }

    let mut paged: Vec<Item> = Vec::new();
    for _ in 0..=(namespaces.len() * keys.len()).div_ceil(7) {
        let query = ItemQuery {
            after: paged
                .last()
                .map(|it| (it.namespace.clone(), it.key.clone())),
            limit: 7,
            ..under(&[])
        };
        paged.extend(memory.search(query).wait().unwrap());
    }
    assert_eq!(paged, all(store));

    assert_eq!(memory.delete_namespace(&["a"]).wait().unwrap(), 20);
    paged.retain(|it| it.namespace.first().is_none_or(|label| label != "a"));
    assert_eq!(all(store), paged);
}

#[test]
fn any_text_is_a_label_and_pages_follow_the_labels_order() {
    for clauses in ["", "TEMPLATE template0 LC_COLLATE 'C.UTF-8'"] {
        check_labels_and_order(&Database::with(clauses).store());
    }
}

#[test]
fn all_of_that_holds_behind_a_pooler() {
    let database = Database::new();
    let pooler = PgBouncer::to(&database.url(), 2);
    check_labels_and_order(&Store::open(pooler.url(), options(Storage::Compatible)).unwrap());
}

#[test]
fn a_value_comes_back_as_it_was_spelled() {
    let (plain, sealed) = (Database::new(), Database::new());
    let deep = "[".repeat(MAX_DEPTH) + &"]".repeat(MAX_DEPTH);
    let values = ["null", r#" { "b":1.0 , "a":"\u0000", "b":1E2 } "#, &deep];
    for store in [plain.store(), keyed(&sealed, &[1])] {
        for value in values {
            put(&store, &ROOT, "k", value);
            assert_eq!(get(&store, &ROOT, "k").unwrap().value.as_str(), value);
        }
    }
}

#[test]
fn a_search_goes_on_past_pages_that_are_full_of_bytes_or_rows() {
    let database = Database::new();
    let store = database.store();
    let large = format!("\"{}\"", "x".repeat(3 << 20));
    for key in ["a", "b", "c", "d", "e"] {
        put(&store, &["large"], key, &large);
    }
    fill(&database, 3, 1100);
    put(&store, &["zebra"], "last", r#"{"n":1}"#);
    let found = all(&store);
    assert_eq!(found.len(), 3306);
    assert!(found[..5].iter().all(|it| it.value.as_str() == large));
    let query = ItemQuery {
        filter: Some(json(r#"{"n":1}"#)),
        limit: 1,
        ..under(&[])
    };
    let found = store.memory().search(query).wait().unwrap();
    assert_eq!(keys_of(&found), ["last"]);
    let erased = store.memory().delete_namespace(&["users"]).wait();
    assert_eq!((erased.unwrap(), rows(&database)), (3300, 6));
}

#[test]
fn what_is_past_a_limit_is_refused_by_name() {
    let database = Database::new();
    let store = database.store();
    let memory = store.memory();
    let refuses = |call: neograph_pg::Call<()>, words: &str| {
        let error = fails(call.wait(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(words), "{error}");
    };
    let (one, plainly) = (json("1"), PutOptions::default());
    let mut random = fastrand::Rng::with_seed(1);
    let longest = String::from_iter((0..MAX_KEY_BYTES - 9).map(|_| random.alphanumeric()));
    put(&store, &["a"], &longest, "1");
    refuses(memory.put(&["ab"], &longest, &one, plainly), "plus key");
    let deep = json(&("[".repeat(MAX_DEPTH + 1) + &"]".repeat(MAX_DEPTH + 1)));
    refuses(memory.put(&["a"], "k", &deep, plainly), "nested deeper");
    let ttl = Some(Duration::ZERO);
    refuses(
        memory.put(&["a"], "k", &one, PutOptions { ttl, ..plainly }),
        "ttl",
    );
    let reader = database.read_only_store();
    refuses(reader.memory().delete_item(&["a"], &longest), "read-only");
    let everything = memory.delete_namespace(&ROOT).wait();
    fails(everything, ErrorKind::InvalidInput);
    assert_eq!(keys_of(&all(&reader)), [longest]);
}

#[test]
fn a_filter_compares_numbers_as_numbers_with_or_without_keys() {
    let (plain, sealed) = (Database::new(), Database::new());
    let values = [
        ("a", r#"{"n":9,"s":"x","in":{"t":true},"tags":["p","q"]}"#),
        ("b", r#"{"n":1e1,"s":"y","in":{},"tags":["q"],"$ref":1}"#),
        ("c", r#"{"n":"10","s":null,"in":3}"#),
        ("d", r#"{"n":9007199254740993}"#),
        ("e", "7"),
    ];
    let cases = [
        ("{}", "abcde"),
        (r#"{"n":10}"#, "b"),
        (r#"{"n":{"$gt":9}}"#, "bd"),
        (r#"{"n":{"$gte":9,"$lt":10.5}}"#, "ab"),
        (r#"{"n":{"$lte":9007199254740992}}"#, "ab"),
        (r#"{"n":{"$ne":9}}"#, "bcd"),
        (r#"{"n":{"$eq":"10"}}"#, "c"),
        (r#"{"s":{"$gt":"x"}}"#, "b"),
        (r#"{"s":null}"#, "c"),
        (r#"{"in":{"t":true},"n":9}"#, "a"),
        (r#"{"in":{"t":true},"n":10}"#, ""),
        (r#"{"in":{}}"#, "ab"),
        (r#"{"tags":["q"]}"#, "ab"),
        (r#"{"$$ref":1}"#, "b"),
        (r#"{"$lt":8}"#, "e"),
    ];
    for store in [plain.store(), keyed(&sealed, &[1])] {
        for (key, value) in values {
            put(&store, &["n"], key, value);
        }
        let search = |filter| {
            let filter = Some(json(filter));
            let query = ItemQuery {
                filter,
                ..under(&[])
            };
            store.memory().search(query).wait()
        };
        for (filter, keys) in cases {
            assert_eq!(keys_of(&search(filter).unwrap()).concat(), keys, "{filter}");
        }
        for filter in [r#"{"n":{"$in":1}}"#, r#"{"n":{"$gt":[1]}}"#] {
            fails(search(filter), ErrorKind::InvalidInput);
        }
    }
}

#[test]
fn an_item_that_has_run_out_is_absent_to_every_call() {
    let database = Database::new();
    let store = database.store();
    let put_with = |ttl, if_version| {
        let options = PutOptions { ttl, if_version };
        store.memory().put(&["n"], "k", &json("1"), options).wait()
    };
    put_with(Some(Duration::MAX), None).unwrap();
    put_with(Some(Duration::from_secs(3600)), None).unwrap();
    let item = get(&store, &["n"], "k").unwrap();
    assert_eq!(item.expires_at, Some(item.updated_at + 3_600_000));

    run_out(&database, "k");
    assert_eq!((get(&store, &["n"], "k"), all(&store)), (None, vec![]));
    let namespaces = store.memory().list_namespaces(&ROOT).wait().unwrap();
    assert!(namespaces.is_empty());
    fails(put_with(None, Some(item.version)), ErrorKind::Conflict);
    put_with(None, Some(0)).unwrap();
    let new = get(&store, &["n"], "k").unwrap();
    assert_eq!((new.created_at, new.expires_at), (new.updated_at, None));
}

#[test]
fn conditional_puts_from_several_stores_lose_no_update() {
    let database = Database::new();
    let stores = [database.store(), database.store()];
    let add_one = |store: &Store| loop {
        let item = get(store, &["n"], "k");
        let count: u32 = (item.as_ref()).map_or(0, |it| it.value.as_str().parse().unwrap());
        let options = PutOptions {
            if_version: Some(item.map_or(0, |it| it.version)),
            ..PutOptions::default()
        };
        let value = json(&(count + 1).to_string());
        match store.memory().put(&["n"], "k", &value, options).wait() {
            Ok(()) => break,
            refused => drop(fails(refused, ErrorKind::Conflict)),
        }
    };
    std::thread::scope(|scope| {
        for store in stores.iter().cycle().take(6) {
            scope.spawn(|| (0..20).for_each(|_| add_one(store)));
        }
    });
    let last = get(&stores[0], &["n"], "k").unwrap();
    assert_eq!(last.value.as_str(), "120");

    // The same value, put again after a deletion, is not the item that was read.
    let memory = stores[0].memory();
    memory.delete_item(&["n"], "k").wait().unwrap();
    put(&stores[0], &["n"], "k", "120");
    let stale = PutOptions {
        if_version: Some(last.version),
        ..PutOptions::default()
    };
    let refused = memory.put(&["n"], "k", &last.value, stale).wait();
    fails(refused, ErrorKind::Conflict);
}

#[test]
fn a_thread_with_a_namespace_s_name_and_its_claim_leave_the_items_alone() {
    let database = Database::new();
    let (store, other) = (database.store(), database.store());
    let _claim = other.claim("memory n ", Default::default()).wait().unwrap();
    put(&store, &["n"], "k", "1");
    other.delete_thread("memory n ").wait().unwrap();
    assert_eq!(keys_of(&all(&store)), ["k"]);
}

#[test]
fn an_encrypted_value_opens_only_in_its_place_and_with_its_key() {
    let database = Database::new();
    let store = keyed(&database, &[1]);
    for (label, key) in [("n", "a"), ("n", "b"), ("m", "a")] {
        put(&store, &[label], key, r#""secret""#);
    }
    let leaks = "SELECT count(*) FROM neograph_pg_memory WHERE position('secret' IN value) > 0";
    assert_eq!(database.number(leaks), 0);

    for stranger in [database.store(), keyed(&database, &[2])] {
        let memory = stranger.memory();
        fails(memory.get(&["n"], "a").wait(), ErrorKind::Key);
        fails(memory.search(under(&[])).wait(), ErrorKind::Key);
        let overwrite = memory.put(&["n"], "a", &json("1"), PutOptions::default());
        fails(overwrite.wait(), ErrorKind::Key);
    }
    put(&database.store(), &["n"], "planted", "1");
    fails(store.memory().get(&["n"], "planted").wait(), ErrorKind::Key);

    let sql = "SELECT value FROM neograph_pg_memory WHERE thread_id = 'memory n ' AND key = 'a'";
    let value: Vec<u8> = database.client().query_one(sql, &[]).unwrap().get(0);
    let copy = "UPDATE neograph_pg_memory SET value = $1";
    database.client().execute(copy, &[&value]).unwrap();
    assert!(get(&store, &["n"], "a").is_some());
    fails(store.memory().get(&["n"], "b").wait(), ErrorKind::Corrupt);
    fails(store.memory().get(&["m"], "a").wait(), ErrorKind::Corrupt);
}

#[test]
#[ignore = "needs Citus; run scripts/test citus"]
fn namespaces_are_spread_over_the_workers_on_citus() {
    let database = Database::new();
    check_labels_and_order(&database.store());
    let sql = "SELECT count(*) FROM run_command_on_shards(
        'neograph_pg_memory', 'SELECT count(*) FROM %s') WHERE result <> '0'";
    assert!(database.number(sql) > 1);
}
