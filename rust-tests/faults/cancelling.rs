//! Callers that give up.

use std::thread;

use neograph_pg::ErrorKind;

use super::stage::*;
use crate::support::cluster::wait_until;
use crate::support::database::Database;
use crate::support::proxy::Proxy;
use crate::support::records::{latest, save_all};
use crate::support::started::start;
use crate::support::walker::Walker;

#[test]
fn a_cancelled_blocked_save_is_stopped_and_the_only_connection_serves_a_load() {
    let database = Database::new();
    let store = open(&database.url(), 1);
    save_all(&store, [step("t", 1)]);
    let lock = Lock::thread(&database, "t");
    let save = start(store.save(step("t", 2)));
    wait_for_blocked(&database, 1);
    fails(save.cancel(), ErrorKind::Cancelled);
    assert_eq!(latest(&store, "t"), Some(step("t", 1)));

    wait_for_blocked(&database, 0);
    drop(lock);
    assert_eq!(latest(&store, "t"), Some(step("t", 1)));
    assert_eq!(store.stats().retries, 0);
}

#[test]
fn a_cancelled_blocked_load_is_stopped_on_the_server() {
    let database = Database::new();
    let store = open(&database.url(), 1);
    let _lock = Lock::tables(&database);
    let load = start(store.load_latest("t"));
    wait_for_blocked(&database, 1);
    fails(load.cancel(), ErrorKind::Cancelled);
    wait_for_blocked(&database, 0);
}

#[test]
fn a_write_cancelled_in_the_queue_is_never_sent() {
    let database = Database::new();
    let store = open(&database.url(), 1);
    let plug = Plug::new(&database, &store);
    let [before, cancelled, after] = start_saves(&store, ["before", "cancelled", "after"]);
    let behind = start(store.save(step("cancelled", 2)));
    fails(cancelled.cancel(), ErrorKind::Cancelled);
    plug.pull();
    for save in [before, after, behind] {
        save.result().unwrap();
    }
    assert_eq!(contents(&store, "cancelled").0, [step("cancelled", 2)]);
    assert_eq!(store.stats().reconnects, 0);
}

#[test]
fn cancelling_frees_the_caller_when_the_link_is_silent_and_while_connecting() {
    let database = Database::new();
    let proxy = Proxy::to(&database.url());
    let store = open(proxy.url(), 1);
    proxy.hold_all();
    let load = start(store.load_latest("t"));
    wait_until("the request is on its way", || proxy.is_holding());
    fails(load.cancel(), ErrorKind::Cancelled);

    // The first connection and the cancel request's are still there.
    let [save] = start_saves(&store, ["t"]);
    wait_until("the store connects again", || proxy.connections() == 3);
    fails(save.cancel(), ErrorKind::Cancelled);
    proxy.release();
    assert_eq!(latest(&store, "t"), None);
}

#[test]
fn cancelling_a_finished_call_does_not_touch_the_next_on_its_connection() {
    let database = Database::new();
    let store = open(&database.url(), 1);
    let finished = start(store.load_latest("t"));
    let plug = Plug::new(&database, &store);
    assert_eq!(finished.cancel().unwrap(), None);
    plug.pull();
    assert_eq!(store.stats().reconnects, 0);
}

#[test]
fn cancelling_at_random_moments_fails_no_other_call_and_agrees_with_a_model() {
    let database = Database::new();
    let store = open(&database.url(), 2);
    thread::scope(|scope| {
        for seed in 0..6 {
            let (store, cancels) = (&store, seed < 4);
            let walker = Walker::new(&format!("w{seed}"), seed);
            let mut walker = if cancels { walker.cancelling() } else { walker };
            scope.spawn(move || {
                for error in (0..200).filter_map(|_| walker.step(store).err()) {
                    assert!(cancels && error.kind() == ErrorKind::Cancelled, "{error:?}");
                }
                walker.audit(store).unwrap();
            });
        }
    });
    wait_until("every connection is free", || {
        store.stats().connections_in_use == 0
    });
}
