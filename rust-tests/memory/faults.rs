//! The memory's writes when their replies are lost, and when they share a commit.

use std::fmt::Debug;

use neograph_pg::{Call, ErrorKind, PutOptions};

use super::*;
use crate::faults::stage::{Lock, Plug, at_commit, fails, open, wait_for_blocked};
use crate::support::cluster::wait_until;
use crate::support::proxy::{Proxy, Way};
use crate::support::started::start;

fn put_call(store: &Store, key: &str, value: &str, if_version: Option<i64>) -> Call<()> {
    let options = PutOptions {
        if_version,
        ..PutOptions::default()
    };
    store.memory().put(&["n"], key, &json(value), options)
}

/// Loses the reply to a call's commit, and has another store put the item `k` before the retry.
/// The retry must leave that alone. Returns what the call gave.
pub fn with_its_reply_lost<T: Debug + Send + 'static>(
    set_up: impl FnOnce(&Database, &Store),
    call: impl FnOnce(&Store) -> Call<T>,
) -> T {
    let database = Database::new();
    let (other, proxy) = (database.store(), Proxy::to(&database.url()));
    let store = open(proxy.url(), 1);
    set_up(&database, &other);
    // Stops the change when only its commit is left. It must not give way.
    let wait = "SET LOCAL lock_timeout = 0; PERFORM pg_advisory_xact_lock_shared(1, 1)";
    at_commit(&database, "neograph_pg_memory", wait);
    let commits = Lock::take(&database, "SELECT pg_advisory_xact_lock(1, 1)");
    let answer = start(call(&store));
    wait_for_blocked(&database, 1);
    proxy.hold(Way::Reply);
    drop(commits);
    wait_until("its reply is on the way", || proxy.is_holding());
    put(&other, &["n"], "k", r#""theirs""#);
    let expected = all(&other);
    proxy.hang_up();
    let result = answer.result().unwrap();
    assert_eq!(all(&other), expected);
    result
}

#[test]
fn a_write_whose_reply_is_lost_takes_effect_once() {
    let existing = |_: &Database, store: &Store| put(store, &["n"], "k", "0");
    with_its_reply_lost(existing, |store| put_call(store, "k", "1", None));
    with_its_reply_lost(|_, _| (), |store| put_call(store, "k", "1", Some(0)));
    with_its_reply_lost(existing, |store| store.memory().delete_item(&["n"], "k"));
    let erased = with_its_reply_lost(existing, |store| store.memory().delete_namespace(&["n"]));
    assert_eq!(erased, 1);
}

#[test]
fn writes_that_share_a_commit_keep_their_order_and_their_own_outcomes() {
    let database = Database::new();
    let store = open(&database.url(), 1);
    let plug = Plug::new(&database, &store);
    let before = store.stats().batches;
    let [first, second, others @ ..] = [
        put_call(&store, "a", "1", Some(0)),
        put_call(&store, "a", "2", Some(0)),
        put_call(&store, "b", "1", None),
        store.memory().delete_item(&["n"], "b"),
        store.memory().delete_item(&["n"], "c"),
        put_call(&store, "c", "3", None),
        (store.memory()).put(&["other"], "d", &json("4"), PutOptions::default()),
    ]
    .map(start);
    plug.pull();
    first.result().unwrap();
    fails(second.result(), ErrorKind::Conflict);
    others.into_iter().for_each(|it| it.result().unwrap());
    // One is the plug's.
    assert_eq!(store.stats().batches - before, 2);
    let left = all(&store).into_iter().map(|it| it.key + it.value.as_str());
    assert_eq!(Vec::from_iter(left), ["a1", "c3", "d4"]);
}

#[test]
fn an_erasure_waits_for_a_namespace_that_is_locked_and_then_finishes() {
    let database = Database::new();
    let store = database.store();
    fill(&database, 3, 2);
    let lock = Lock::thread(&database, "memory users 2 ");
    let erasure = start(store.memory().delete_namespace(&["users"]));
    wait_until("the first namespace goes alone", || rows(&database) == 4);
    drop(lock);
    assert_eq!((erasure.result().unwrap(), rows(&database)), (6, 0));
}
