//! Connections that break in the middle of a call.

use std::thread;

use neograph_pg::ErrorKind;

use super::stage::*;
use crate::support::cluster::wait_until;
use crate::support::database::Database;
use crate::support::proxy::{Cut, Proxy, Way, random_cuts};
use crate::support::records::{list, pending_write, save_all};
use crate::support::started::start;
use crate::support::walker::Walker;

/// The ends of a stream of `len` bytes, where its last message is, and seeded places between.
fn places(random: &mut fastrand::Rng, len: usize) -> Vec<usize> {
    let between = std::iter::repeat_with(|| random.usize(..len)).take(8);
    between.chain([0, 1]).chain(len - 7..=len).collect()
}

#[test]
fn a_write_cut_at_any_point_is_applied_once() {
    let database = Database::new();
    let proxy = Proxy::to(&database.url());
    let (store, mut random) = (open(proxy.url(), 1), fastrand::Rng::with_seed(3));
    let mut serial = 1000;
    // Every thread id has one length, so that each run of a write has the same traffic.
    let mut run = |write: Write, cut: Option<Cut>| {
        serial += 1;
        let thread_id = format!("t{serial}");
        prepare_writes(&store);
        let (call, after) = write.on(&store, &thread_id, &fill(&store, &thread_id));
        proxy.take_traffic();
        proxy.cut(cut);
        call.wait().unwrap();
        let traffic = proxy.take_traffic();
        assert_eq!(contents(&store, &thread_id), after, "{write:?} {cut:?}");
        assert_eq!(traffic.cuts, cut.iter().count(), "{write:?} {cut:?}");
        traffic
    };
    for write in Write::ALL {
        let whole = run(write, None);
        for way in [Way::Request, Way::Reply] {
            for place in places(&mut random, whole.bytes[way as usize]) {
                run(write, Some((way, place)));
            }
        }
    }
}

#[test]
fn puts_that_shared_a_commit_whose_reply_was_lost_are_stored_once_and_in_order() {
    let database = Database::new();
    let proxy = Proxy::to(&database.url());
    let store = open(proxy.url(), 1);
    prepare_writes(&store);
    proxy.take_traffic();
    store.clear_writes("plug", "none").wait().unwrap();
    let plug_reply = proxy.take_traffic().bytes[Way::Reply as usize];

    let plug = Plug::new(&database, &store);
    // Equal ones too, which only their tokens tell apart.
    let writes = ["b", "a", "a", "c"].map(|task| pending_write(task, "1"));
    let puts = (writes.clone()).map(|write| start(store.put_writes("t", "parent", write)));
    proxy.cut([(Way::Reply, plug_reply + 1)]);
    plug.pull();
    puts.into_iter().for_each(|put| put.result().unwrap());
    assert_eq!(contents(&store, "t").1, writes);
    let stats = store.stats();
    assert_eq!((stats.largest_batch, stats.reconnects), (4, 1));
}

#[test]
fn a_write_whose_reply_is_lost_and_that_cannot_be_retried_says_that_its_outcome_is_unknown() {
    let database = Database::new();
    let proxy = Proxy::to(&database.url());
    let store = open(proxy.url(), 1);
    for write in Write::ALL {
        for cut in [(Way::Request, 20), (Way::Reply, 0)] {
            let thread_id = format!("{write:?}{cut:?}");
            prepare_writes(&store);
            let before = fill(&store, &thread_id);
            let (call, after) = write.on(&store, &thread_id, &before);
            proxy.cut([cut]);
            proxy.refuse(true);
            fails(call.wait(), ErrorKind::OutcomeUnknown);
            proxy.refuse(false);
            let expected = if cut.0 == Way::Reply { after } else { before };
            assert_eq!(contents(&store, &thread_id), expected);
        }
    }
}

#[test]
fn a_retried_save_does_not_overtake_one_made_in_between() {
    let database = Database::new();
    let proxy = Proxy::to(&database.url());
    let (store, other) = (open(proxy.url(), 1), database.store());
    prepare_writes(&store);
    proxy.hold(Way::Reply);
    let [first] = start_saves(&store, ["t"]);
    wait_until("the save has committed", || proxy.is_holding());
    save_all(&other, [step("t", 2)]);
    proxy.hang_up();
    first.result().unwrap();
    assert_eq!(list(&other, "t"), [step("t", 2), step("t", 1)]);
}

#[test]
fn a_first_attempt_that_arrives_after_its_retry_changes_nothing() {
    let database = Database::new();
    let proxy = Proxy::to(&database.url());
    let store = open(proxy.url(), 1);
    for write in Write::ALL {
        let thread_id = format!("{write:?}");
        prepare_writes(&store);
        let (call, _) = write.on(&store, &thread_id, &fill(&store, &thread_id));
        proxy.hold(Way::Request);
        let call = start(call);
        wait_until("the request is on its way", || proxy.is_holding());
        proxy.hang_up();
        call.result().unwrap();

        store.delete_thread(&thread_id).wait().unwrap();
        let later = fill(&store, &thread_id);
        proxy.release();
        wait_until("the old connection ends", || proxy.connections() == 1);
        wait_for_sessions(&database, "true", 1);
        assert_eq!(contents(&store, &thread_id), later, "{write:?}");
    }
}

#[test]
fn a_write_that_was_given_up_cannot_land_after_a_later_one() {
    let database = Database::new();
    let proxy = Proxy::to(&database.url());
    let store = open(proxy.url(), 2);
    prepare_writes(&store);
    proxy.hold(Way::Request);
    let delete = start(store.delete_thread("t"));
    wait_until("the request is on its way", || proxy.is_holding());
    fails(delete.cancel(), ErrorKind::Cancelled);

    let later = fill(&store, "t");
    proxy.release();
    wait_until("the old connection ends", || proxy.connections() == 2);
    wait_for_sessions(&database, "true", 2);
    assert_eq!(contents(&store, "t"), later);
}

#[test]
fn random_cuts_under_concurrent_callers_agree_with_a_model() {
    let database = Database::new();
    let proxy = Proxy::to(&database.url());
    let store = open(proxy.url(), 3);
    proxy.cut(random_cuts(5, 40_000));
    let mut walkers = [0, 1, 2, 3, 4, 5].map(|seed| Walker::new(&format!("w{seed}"), seed));
    thread::scope(|scope| {
        for walker in &mut walkers {
            scope.spawn(|| (0..150).for_each(|_| drop(walker.step(&store))));
        }
    });
    proxy.cut([]);
    for walker in &mut walkers {
        walker.audit(&store).unwrap();
    }
    assert!(proxy.take_traffic().cuts >= 20);
}
