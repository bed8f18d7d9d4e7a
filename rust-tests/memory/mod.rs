//! Long-term memory.

mod costs;
mod faults;
mod items;
mod upkeep;

use neograph_pg::{Item, ItemQuery, Key, Options, PutOptions, Storage, Store};

use crate::support::database::{Database, options};
use crate::support::records::json;

pub const ROOT: [&str; 0] = [];

pub fn labels(namespace: &[&str]) -> Vec<String> {
    namespace.iter().map(|&label| label.to_owned()).collect()
}

pub fn put(store: &Store, namespace: &[&str], key: &str, value: &str) {
    let call = (store.memory()).put(namespace, key, &json(value), PutOptions::default());
    call.wait().unwrap();
}

pub fn get(store: &Store, namespace: &[&str], key: &str) -> Option<Item> {
    store.memory().get(namespace, key).wait().unwrap()
}

pub fn under(prefix: &[&str]) -> ItemQuery {
    ItemQuery {
        prefix: labels(prefix),
        limit: usize::MAX,
        ..ItemQuery::default()
    }
}

pub fn all(store: &Store) -> Vec<Item> {
    store.memory().search(under(&[])).wait().unwrap()
}

pub fn keys_of(items: &[Item]) -> Vec<&str> {
    items.iter().map(|item| &*item.key).collect()
}

pub fn rows(database: &Database) -> i64 {
    database.number("SELECT count(*) FROM neograph_pg_memory")
}

/// Makes the items with this key run out, as if their time had passed.
pub fn run_out(database: &Database, key: &str) {
    database.execute(&format!(
        "UPDATE neograph_pg_memory SET created_ms = 1, expires_ms = 2 WHERE key = '{key}'"
    ));
}

/// Adds `each` items to each of the namespaces `["users", "1"]` and so on, all with one value.
pub fn fill(database: &Database, namespaces: usize, each: usize) {
    database.execute(&format!(
        "INSERT INTO neograph_pg_memory (thread_id, key, value, version, created_ms, updated_ms)
        SELECT 'memory users ' || n || ' ', convert_to(k::text, 'UTF8'), '{{}}', 1, 1, 1
        FROM generate_series(1, {namespaces}) AS n, generate_series(1, {each}) AS k"
    ));
}

/// A store with a key made of each of the `seeds`.
pub fn keyed(database: &Database, seeds: &[u8]) -> Store {
    let options = Options {
        keys: Vec::from_iter(seeds.iter().map(|&seed| Key::new(&[seed; 32]).unwrap())),
        ..options(Storage::Compatible)
    };
    Store::open(&database.url(), options).unwrap()
}
