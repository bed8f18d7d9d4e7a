//! Backends, servers and clients that die.

use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use neograph_pg::ErrorKind;

use super::stage::*;
use crate::support::cluster::{Cluster, wait_until};
use crate::support::database::Database;
use crate::support::process::{Twin, orders, say};
use crate::support::records::{chat, latest, list, save_all};
use crate::support::started::start;
use crate::support::walker::Walker;

#[test]
fn backends_killed_while_idle_are_replaced_and_counted() {
    let database = Database::new();
    let store = open(&database.url(), 3);
    let saved = fill(&store, "t").0;
    assert_eq!(store.stats().reconnects, 0);
    assert_eq!(kill_backends(&mut database.client()), 3);

    // Blocked, so that each takes a connection of its own.
    let lock = Lock::tables(&database);
    let loads = [(); 3].map(|()| start(store.load_latest("t")));
    wait_for_blocked(&database, 3);
    drop(lock);
    for load in loads {
        assert_eq!(load.result().unwrap().as_ref(), saved.first());
    }
    let stats = store.stats();
    assert_eq!((stats.reconnects, stats.retries, stats.errors), (3, 3, 0));
}

#[test]
fn a_write_whose_backend_is_killed_succeeds_on_its_retry() {
    let database = Database::new();
    let store = open(&database.url(), 1);
    for write in Write::ALL {
        let thread_id = format!("{write:?}");
        let (call, after) = write.on(&store, &thread_id, &fill(&store, &thread_id));
        let lock = Lock::thread(&database, &thread_id);
        let call = start(call);
        wait_for_blocked(&database, 1);
        assert_eq!(kill_backends(&mut database.client()), 1);
        drop(lock);
        call.result().unwrap();
        assert_eq!(contents(&store, &thread_id), after);
    }
    assert_eq!(store.stats().reconnects, 4);
}

#[test]
fn a_call_whose_retry_is_killed_too_fails() {
    let database = Database::new();
    let store = open(&database.url(), 1);
    let lock = Lock::tables(&database);
    let kill_twice = || {
        for _ in 0..2 {
            wait_for_blocked(&database, 1);
            kill_backends(&mut database.client());
        }
    };
    let load = start(store.load_latest("t"));
    kill_twice();
    fails(load.result(), ErrorKind::Connection);

    let [save] = start_saves(&store, ["t"]);
    kill_twice();
    fails(save.result(), ErrorKind::OutcomeUnknown);
    drop(lock);
    assert_eq!(latest(&store, "t"), None);
}

#[test]
fn calls_fail_while_the_server_is_down_and_work_once_it_is_back() {
    let mut server = Cluster::start();
    let store = open(&server.url(), 1);
    save_all(&store, [step("t", 1)]);
    server.restart();
    save_all(&store, [step("t", 2)]);

    server.stop();
    // The first goes out on a connection that is not yet known to be dead.
    fails(store.save(step("t", 3)).wait(), ErrorKind::OutcomeUnknown);
    let error = fails(store.save(step("t", 4)).wait(), ErrorKind::Connection);
    assert!(error.to_string().contains("127.0.0.1"), "{error}");
    fails(store.load_latest("t").wait(), ErrorKind::Connection);

    server.restart();
    save_all(&store, [step("t", 5)]);
    assert_eq!(list(&store, "t"), [5, 2, 1].map(|n| step("t", n)));
    assert_eq!(store.stats().reconnects, 2);
}

/// Raises a flag when dropped, so that a failing test does not wait for its threads for ever.
struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn twenty_crashes_under_eight_writers_lose_and_tear_nothing() {
    // With these, a commit that the store did not wait for would still be in memory at the crash.
    let mut server = Cluster::builder()
        .setting("synchronous_commit", "off")
        .setting("wal_writer_delay", "10s")
        .start();
    let store = open(&server.url(), 8);
    let (stop, successes) = (AtomicBool::new(false), [(); 8].map(|()| AtomicU64::new(0)));
    // Held while the server is down, so that a writer that fails waits until it is back.
    let outage = RwLock::new(());
    let write = |index: usize| {
        let _stop = Raise(&stop);
        let mut walker = Walker::new(&format!("writer{index}"), index as u64);
        while !stop.load(SeqCst) {
            match walker.step(&store) {
                Ok(()) => drop(successes[index].fetch_add(1, SeqCst)),
                Err(_) => drop(outage.read()),
            }
        }
        walker
    };
    let walkers = thread::scope(|scope| {
        let stopper = Raise(&stop);
        let writers: Vec<_> = (0..8).map(|n| scope.spawn(move || write(n))).collect();
        for _ in 0..20 {
            successes.iter().for_each(|count| count.store(0, SeqCst));
            wait_until("every writer is at work", || {
                stop.load(SeqCst) || successes.iter().all(|count| count.load(SeqCst) >= 5)
            });
            let _outage = outage.write();
            server.crash();
            server.restart();
        }
        drop(stopper);
        let join = |writer: thread::ScopedJoinHandle<Walker>| writer.join().unwrap();
        writers.into_iter().map(join).collect::<Vec<_>>()
    });
    for mut walker in walkers {
        walker.audit(&store).unwrap();
    }
    assert_eq!(store.verify(|_, _| ()).wait().unwrap().damaged, 0);
    assert_eq!(server.log().matches("automatic recovery").count(), 20);
}

#[test]
fn a_client_killed_in_mid_write_leaves_all_or_nothing() {
    let turns = |thread_id| chat(thread_id, 10_000, 4000);
    if let Some([url, thread_id]) = &orders() {
        let store = open(url, 1);
        for turn in chat(thread_id, 10_000, 4000) {
            store.save(turn).wait().unwrap();
            say("saved");
        }
        return;
    }
    let database = Database::new();
    let (store, mut random) = (open(&database.url(), 1), fastrand::Rng::with_seed(1));
    let thread_ids: Vec<_> = (0..8).map(|round| format!("round{round}")).collect();
    for (round, thread_id) in thread_ids.iter().enumerate() {
        let mut writer = Twin::of_test(&[&database.url(), thread_id]);
        let heard = random.usize(1..6);
        (0..heard).for_each(|_| drop(writer.hear().unwrap()));
        // Every other one dies with its values written and its checkpoint not.
        let lock = (round % 2 == 0).then(|| Lock::tables(&database));
        wait_for_blocked(&database, lock.iter().count());
        let acknowledged = heard + writer.kill().len();
        drop(lock);
        wait_for_sessions(&database, "true", 1);

        let mut stored = list(&store, thread_id);
        stored.reverse();
        assert!((acknowledged..=acknowledged + 1).contains(&stored.len()));
        assert!(turns(thread_id).take(stored.len()).eq(stored.clone()));
        let values = "SELECT count(*) FROM neograph_checkpoint_blobs";
        let values = database.number(&format!("{values} WHERE thread_id = '{thread_id}'"));
        assert_eq!(values as usize, stored.len() + 1);
    }
}
