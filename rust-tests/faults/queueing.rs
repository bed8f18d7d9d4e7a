//! Round trips, order, and the cap on the queue.

use std::sync::mpsc;

use neograph_pg::{Call, ErrorKind, Options, Store};

use super::stage::*;
use crate::support::database::{BOTH_STORAGES, Database};
use crate::support::pgbouncer::PgBouncer;
use crate::support::proxy::Proxy;
use crate::support::records::{chat, checkpoint, latest, pending_write};
use crate::support::started::start;

fn round_trips<T: Send + 'static>(proxy: &Proxy, call: Call<T>) -> usize {
    proxy.take_traffic();
    call.wait().unwrap();
    proxy.take_traffic().round_trips
}

/// The round trips of eight saves, and of each other operation.
fn count_all(proxy: &Proxy, store: &Store) -> Vec<usize> {
    // The second chat saves ids again, under versions that are taken.
    let turns = chat("t", 4, 2000).chain(chat("t", 4, 3000));
    let mut counts: Vec<_> = turns
        .map(|turn| round_trips(proxy, store.save(turn)))
        .collect();
    counts.extend([
        round_trips(
            proxy,
            store.put_writes("t", "t-3", pending_write("task", "1")),
        ),
        round_trips(proxy, store.get_writes("t", "t-3")),
        round_trips(proxy, store.clear_writes("t", "t-3")),
        round_trips(proxy, store.load_latest("t")),
        round_trips(proxy, store.load_by_id("t-1")),
        round_trips(proxy, store.list("t", 100)),
        round_trips(proxy, store.delete_thread("t")),
    ]);
    counts
}

#[test]
fn every_operation_is_one_round_trip() {
    let database = Database::new();
    let pooler = PgBouncer::to(&database.url(), 1);
    // A direct connection prepares each statement at its first use.
    for (url, at_first) in [(database.url().as_str(), 2), (pooler.url(), 1)] {
        let proxy = Proxy::to(url);
        for storage in BOTH_STORAGES {
            let store = Store::open(
                proxy.url(),
                Options {
                    storage,
                    ..sized(1)
                },
            )
            .unwrap();
            assert_eq!(count_all(&proxy, &store).into_iter().max(), Some(at_first));
            assert_eq!(count_all(&proxy, &store), [1; 15]);
        }
    }
}

#[test]
fn calls_on_one_connection_start_in_the_order_that_they_arrived() {
    let database = Database::new();
    let store = open(&database.url(), 1);
    let plug = Plug::new(&database, &store);
    let (sender, answers) = mpsc::channel();
    for number in 1..=20 {
        let (saved, loaded) = (sender.clone(), sender.clone());
        let save = store.save(step("t", number));
        save.start(move |result| saved.send(result.map(|()| None)).unwrap());
        let load = store.load_latest("t");
        load.start(move |result| loaded.send(result).unwrap());
    }
    drop(sender);
    std::thread::scope(|scope| {
        // A blocking caller may not jump the queue either.
        let last = scope.spawn(|| latest(&store, "t"));
        plug.pull();
        assert_eq!(last.join().unwrap(), Some(step("t", 20)));
    });
    let expected = (1..=20).flat_map(|number| [None, Some(step("t", number))]);
    assert!(answers.into_iter().map(Result::unwrap).eq(expected));
}

#[test]
fn writes_to_one_thread_are_applied_in_the_order_that_they_arrived() {
    let database = Database::new();
    let store = open(&database.url(), 4);
    let (mut expected, mut calls) = (Contents::default(), Vec::new());
    for number in 0..200 {
        let write = pending_write(&format!("task{}", 200 - number), "1");
        calls.push(start(match (number % 70, number % 3) {
            (60, _) => {
                expected.1.clear();
                store.clear_writes("t", "parent")
            }
            (_, 0) => {
                expected.0.insert(0, step("t", number));
                store.save(step("t", number))
            }
            _ => {
                expected.1.push(write.clone());
                store.put_writes("t", "parent", write)
            }
        }));
    }
    calls.into_iter().for_each(|call| call.result().unwrap());
    assert_eq!(contents(&store, "t"), expected);
}

/// A store on which two saves of 10,000 bytes can wait, and not three.
fn open_small_queue(database: &Database) -> Store {
    let options = Options {
        max_queued_bytes: 25_000,
        ..sized(1)
    };
    Store::open(&database.url(), options).unwrap()
}

fn large(store: &Store, thread_id: &str, len: usize) -> Call<()> {
    let value = format!("\"{}\"", "x".repeat(len));
    store.save(checkpoint(thread_id, thread_id, &[("text", 1, &value)]))
}

#[test]
fn a_full_queue_refuses_writes_until_it_drains() {
    let database = Database::new();
    let store = open_small_queue(&database);
    let plug = Plug::new(&database, &store);
    let waiting = ["a", "b"].map(|thread_id| start(large(&store, thread_id, 10_000)));
    let error = fails(large(&store, "c", 10_000).wait(), ErrorKind::Overloaded);
    assert!(error.to_string().contains("max_queued_bytes"), "{error}");
    let load = start(store.load_latest("c"));
    assert_eq!(store.stats().calls_waiting, 3);
    plug.pull();
    waiting.into_iter().for_each(|save| save.result().unwrap());
    assert_eq!(load.result().unwrap(), None);
    // An empty queue takes a write of any size.
    large(&store, "c", 100_000).wait().unwrap();
}

#[test]
fn a_cancelled_write_gives_up_its_room_in_the_queue() {
    let database = Database::new();
    let store = open_small_queue(&database);
    let plug = Plug::new(&database, &store);
    for thread_id in ["a", "plug", "a", "plug", "b"] {
        fails(
            start(large(&store, thread_id, 10_000)).cancel(),
            ErrorKind::Cancelled,
        );
    }
    assert_eq!(store.stats().calls_waiting, 0);
    let save = start(large(&store, "a", 10_000));
    plug.pull();
    save.result().unwrap();
}
