//! Servers and links that stop answering.
//!
//! No fault here ends by itself, so a call that returns at all was ended by its deadline.

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use neograph_pg::{ErrorKind, Options, PruneOptions, Store};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::stage::*;
use crate::support::cluster::{Cluster, wait_until};
use crate::support::database::Database;
use crate::support::process::{descriptors, isolated, status};
use crate::support::proxy::{Proxy, Way};
use crate::support::records::{latest, list, save_all};
use crate::support::started::start;

/// Stopped processes of a test's own server. Dropping it lets them go on.
struct Frozen(Vec<Pid>);

impl Frozen {
    fn new(server: &Cluster) -> Self {
        let backends = server.client().query(&format!("SELECT pid {OTHERS}"), &[]);
        let backends = backends.unwrap().into_iter().map(|row| row.get(0));
        let pids = backends.chain([postmaster(server).as_raw()]);
        let stop = |&pid: &Pid| kill(pid, Signal::SIGSTOP).is_ok();
        Self(pids.map(Pid::from_raw).filter(stop).collect())
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        for &pid in &self.0 {
            let _ = kill(pid, Signal::SIGCONT);
        }
    }
}

#[test]
fn the_default_deadline_is_thirty_seconds_and_cannot_be_turned_off() {
    assert_eq!(Options::default().timeout, Duration::from_secs(30));
    for timeout in [Duration::ZERO, Duration::MAX] {
        let options = Options {
            timeout,
            ..sized(1)
        };
        fails(
            Store::open(&Database::new().url(), options),
            ErrorKind::InvalidInput,
        );
    }
}

#[test]
fn opening_gives_up_on_a_listener_that_never_answers() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgresql://user@{}/db", listener.local_addr().unwrap());
    let options = Options {
        timeout: SHORT,
        ..sized(8)
    };
    times_out(|| Store::open(&url, options));
}

#[test]
fn links_that_go_silent_while_idle_cost_one_deadline_between_them() {
    let database = Database::new();
    let proxy = Proxy::to(&database.url());
    let store = open_impatient(proxy.url(), 3);
    proxy.hold(Way::Request);
    times_out_after(IMPATIENT, || start(store.load_latest("t")).result());
    // One more silent link is probed, briefly, and the third is given up with it.
    assert_eq!(latest(&store, "t"), None);

    // These take every connection, and none may go out on one of the silent ones.
    let lock = Lock::tables(&database);
    let loads = [(); 3].map(|()| start(store.load_latest("t")));
    for load in loads {
        fails(load.result(), ErrorKind::Timeout);
    }
    drop((store, lock));
    proxy.take_traffic();
    proxy.release();
    wait_until("the links drain", || proxy.connections() == 0);
    // One load, one probe, and a goodbye of 5 bytes on each link.
    let held = proxy.take_traffic().bytes[Way::Request as usize];
    assert!(held < 220, "{held} bytes went into silent links");
}

#[test]
fn a_call_that_times_out_on_a_lock_costs_only_its_own_connection() {
    let database = Database::new();
    let store = open_impatient(&database.url(), 4);
    let lock = Lock::tables(&database);
    fails(store.load_latest("t").wait(), ErrorKind::Timeout);
    wait_for_blocked(&database, 0);
    let loads = [(); 4].map(|()| start(store.load_latest("t")));
    wait_for_blocked(&database, 4);
    drop(lock);
    for load in loads {
        assert_eq!(load.result().unwrap(), None);
    }
    assert_eq!(store.stats().reconnects, 1);
}

#[test]
fn a_progress_callback_that_calls_the_store_is_answered_or_timed_out() {
    let database = Database::new();
    save_all(&database.store(), [step("t", 1)]);
    for pool_size in [1, 2] {
        let store = Arc::new(open_impatient(&database.url(), pool_size));
        let (inner, (sender, checked)) = (Arc::clone(&store), mpsc::channel());
        let mut first = Some(move || {
            match pool_size {
                1 => drop(times_out_after(IMPATIENT, || inner.load_latest("t").wait())),
                _ => assert_eq!(latest(&inner, "t"), Some(step("t", 1))),
            }
            sender.send(()).unwrap();
        });
        let verify = store.verify(move |_, _| first.take().map_or((), |call| call()));
        let _verifying = start(verify);
        checked.recv_timeout(60 * SHORT).unwrap();
    }
}

#[test]
fn a_transaction_that_is_cut_off_does_not_keep_its_thread_s_lock() {
    let database = Database::new();
    let (other, proxy) = (database.store(), Proxy::to(&database.url()));
    save_all(&other, [step("t", 1), step("t", 2)]);
    let store = open_impatient(proxy.url(), 1);
    let lock = Lock::take(&database, "LOCK neograph_checkpoints IN SHARE MODE");
    let options = PruneOptions {
        prefix: String::new(),
        keep_last: 1,
        thread_id: Some("t".to_owned()),
        dry_run: false,
    };
    let _prune = start(store.prune(options, drop));
    wait_for_blocked(&database, 1);
    proxy.hold_all();
    drop(lock);
    save_all(&other, [step("t", 3)]);
}

#[test]
fn a_link_that_goes_silent_in_mid_write_leaves_the_outcome_unknown() {
    let database = Database::new();
    let proxy = Proxy::to(&database.url());
    let store = open_impatient(proxy.url(), 1);
    store.save(step("other", 1)).wait().unwrap();
    proxy.hold(Way::Reply);
    let error = fails(store.save(step("t", 1)).wait(), ErrorKind::OutcomeUnknown);
    assert!(error.to_string().contains("within 3s"), "{error}");
    store.save(step("t", 1)).wait().unwrap();
    assert_eq!(list(&database.store(), "t"), [step("t", 1)]);
}

#[test]
fn a_frozen_server_holds_no_call_thread_or_descriptor() {
    isolated(|| {
        let (server, me) = (Cluster::start(), std::process::id());
        let held = || (status(me, "Threads"), descriptors(me));
        let before = held();
        let store = open_impatient(&server.url(), 2);
        prepare_writes(&store);
        let (opened, frozen) = (held(), Frozen::new(&server));
        let in_use = |count| {
            wait_until("the calls have connections", || {
                store.stats().connections_in_use == count
            });
        };
        // Only the first save of the first round is sent. The others wait in the queue, or for a
        // login that never ends.
        for first_ends_in in [ErrorKind::OutcomeUnknown, ErrorKind::Timeout] {
            in_use(0);
            let [first] = start_saves(&store, ["first"]);
            in_use(1);
            let loads = [(); 20].map(|()| start(store.load_latest("t")));
            in_use(2);
            let saves = start_saves(&store, ["a", "b", "c", "c"]);
            fails(first.result(), first_ends_in);
            for save in saves {
                fails(save.result(), ErrorKind::Timeout);
            }
            for load in loads {
                fails(load.result(), ErrorKind::Timeout);
            }
            assert!(held().0 <= opened.0 && held().1 <= opened.1);
        }
        drop(frozen);
        store.save(step("t", 1)).wait().unwrap();

        let _frozen = Frozen::new(&server);
        let _load = start(store.load_latest("t"));
        drop(store);
        wait_until("the store's threads and descriptors go", || {
            held() == before
        });
    });
}

#[test]
fn calls_on_an_exhausted_pool_time_out_and_its_capacity_returns() {
    let database = Database::new();
    let store = open_impatient(&database.url(), 2);
    let lock = Lock::tables(&database);
    let loads = [(); 6].map(|()| start(store.load_latest("t")));
    let errors = loads.map(|load| fails(load.result(), ErrorKind::Timeout).to_string());
    assert!(errors[5].contains("within 3s"), "{errors:?}");
    drop(lock);
    let stats = store.stats();
    assert_eq!((stats.connections_in_use, stats.calls_waiting), (0, 0));

    let _lock = Lock::tables(&database);
    let mut client = database.client();
    let blocked = format!("SELECT {OTHERS} AND wait_event_type = 'Lock'");
    wait_until("two calls run at once again", || {
        drop(start(store.load_latest("t")));
        client.query(&blocked, &[]).unwrap().len() >= 2
    });
}

#[test]
fn a_write_that_is_blocked_past_its_deadline_is_stopped_on_the_server() {
    let database = Database::new();
    let store = open_impatient(&database.url(), 1);
    let lock = Lock::thread(&database, "t");
    fails(store.save(step("t", 1)).wait(), ErrorKind::OutcomeUnknown);
    store.load_latest("other").wait().unwrap();
    wait_for_sessions(&database, "state = 'active'", 0);
    drop(lock);
    assert_eq!(latest(&database.store(), "t"), None);
}

#[test]
fn a_queue_that_an_outage_filled_drains_while_calls_keep_coming() {
    let database = Database::new();
    let proxy = Proxy::to(&database.url());
    let store = open_impatient(proxy.url(), 1);
    // Connecting and preparing then take more than a tenth of a call's time.
    proxy.delay(IMPATIENT / 30);
    proxy.hold_all();
    let recovered = Arc::new(AtomicBool::new(false));
    wait_until("a call succeeds", || {
        for _ in 0..10 {
            let recovered = Arc::clone(&recovered);
            store.load_latest("t").start(move |result| {
                recovered.fetch_or(result.is_ok(), SeqCst);
            });
        }
        if store.stats().errors > 0 {
            proxy.release();
        }
        recovered.load(SeqCst)
    });
}
