//! A write takes effect once and in order, however late it arrives. `changes.rs` loses replies.

use std::thread;

use neograph_pg::{ErrorKind, Store};

use super::stage::*;
use crate::support::cluster::wait_until;
use crate::support::database::Database;
use crate::support::pgbouncer::PgBouncer;
use crate::support::proxy::{Proxy, Way, random_cuts};
use crate::support::records::save_all;
use crate::support::rivals;
use crate::support::started::{Started, start};

/// A store whose link can be made to fail, and another whose link cannot.
struct Scene {
    store: Store,
    other: Store,
    proxy: Proxy,
}

/// Runs `check` for each kind of write, on a filled thread, directly and behind pgbouncer.
fn for_every_write(check: impl Fn(&Scene, Write, &str, Contents)) {
    let database = Database::new();
    let pooler = PgBouncer::to(&database.url(), 3);
    for (route, url) in [("direct", &*database.url()), ("pooled", pooler.url())] {
        let proxy = Proxy::to(url);
        let (store, other) = (open(proxy.url(), 1), database.store());
        let scene = Scene {
            store,
            other,
            proxy,
        };
        for write in Write::ALL {
            let thread_id = format!("{route} {write:?}");
            let before = fill(&scene.store, &thread_id);
            prepare_writes(&scene.store);
            check(&scene, write, &thread_id, before);
        }
    }
}

impl Scene {
    /// Starts a write, and stops its request on the way.
    fn stall(&self, write: Write, thread_id: &str, before: &Contents) -> Started<()> {
        let (call, _) = write.on(&self.store, thread_id, before);
        self.proxy.hold(Way::Request);
        let call = start(call);
        wait_until("it is on its way", || self.proxy.is_holding());
        call
    }

    /// Lets through what was stopped, and waits until the server has dealt with it.
    fn deliver(&self, live_connections: usize) {
        self.proxy.deliver_and_await_answers();
        wait_until("the old connection ends", || {
            self.proxy.connections() == live_connections
        });
    }
}

#[test]
fn a_write_that_was_given_up_and_arrives_after_a_later_one_changes_nothing() {
    for_every_write(|scene, write, thread_id, before| {
        let call = scene.stall(write, thread_id, &before);
        // The cancel request finds nothing running, as if the pooler had ignored it.
        fails(call.cancel(), ErrorKind::Cancelled);
        save_all(&scene.store, [step(thread_id, 3)]);
        let expected = contents(&scene.other, thread_id);
        assert_eq!(expected.0, [step(thread_id, 3), step(thread_id, 1)]);
        scene.deliver(1);
        assert_eq!(contents(&scene.other, thread_id), expected, "{thread_id}");
    });
}

#[test]
fn a_first_attempt_that_arrives_after_its_retry_and_another_store_s_writes_changes_nothing() {
    for_every_write(|scene, write, thread_id, before| {
        let call = scene.stall(write, thread_id, &before);
        scene.proxy.hang_up();
        call.result().unwrap();
        scene.other.delete_thread(thread_id).wait().unwrap();
        let expected = fill(&scene.other, thread_id);
        scene.deliver(1);
        assert_eq!(contents(&scene.other, thread_id), expected, "{thread_id}");
    });
}

#[test]
fn a_write_with_an_unknown_outcome_that_arrives_before_the_next_stays_before_it() {
    for_every_write(|scene, write, thread_id, before| {
        let (_, mut expected) = write.on(&scene.store, thread_id, &before);
        let call = scene.stall(write, thread_id, &before);
        scene.proxy.refuse(true);
        scene.proxy.hang_up();
        fails(call.result(), ErrorKind::OutcomeUnknown);
        scene.proxy.refuse(false);
        scene.deliver(0);
        assert_eq!(contents(&scene.other, thread_id), expected, "{thread_id}");
        expected
            .0
            .insert(0, save_all(&scene.store, [step(thread_id, 3)]).remove(0));
        assert_eq!(contents(&scene.other, thread_id), expected, "{thread_id}");
    });
}

#[test]
fn two_stores_on_one_thread_agree_with_a_model_under_random_cuts() {
    let database = Database::new();
    let pooler = PgBouncer::to(&database.url(), 3);
    let other = database.store();
    for (seed, url) in [(1, &*database.url()), (2, pooler.url())] {
        let proxy = Proxy::to(url);
        let (store, mut random) = (open(proxy.url(), 1), fastrand::Rng::with_seed(seed));
        proxy.cut(random_cuts(seed, 1500));
        let mut run = |nth| rivals::race(&store, &other, &format!("{seed}.{nth}"), &mut random);
        let finished = (0..25).filter(|&nth| run(nth).is_ok()).count();
        assert!(finished >= 5 && proxy.take_traffic().cuts >= 10);
    }
}

#[test]
fn stores_that_take_turns_under_claims_lose_no_step_under_random_cuts() {
    let database = Database::new();
    let proxy = Proxy::to(&database.url());
    let stores = [1, 2, 3].map(|seed| (seed, open(proxy.url(), 1)));
    proxy.cut(random_cuts(4, 8000));
    thread::scope(|scope| {
        for (seed, store) in &stores {
            let mut random = fastrand::Rng::with_seed(*seed);
            let turn = move || rivals::take_turn(store, "t", SHORT / 5, &mut random);
            scope.spawn(|| {
                std::iter::repeat_with(turn)
                    .take(1000)
                    .flatten()
                    .nth(25)
                    .unwrap()
            });
        }
    });
    assert!(proxy.take_traffic().cuts >= 5);
}

#[test]
fn stores_that_only_open_sweep_the_receipts_that_have_run_out() {
    let database = Database::new();
    drop(database.store());
    database.execute(
        "INSERT INTO neograph_pg_receipts (thread_id, receipt, turn, closed, keep_until)
        VALUES ('', 1, 1, false, now()), ('', 2, 1, true, now() + interval '1 day')",
    );
    drop(open(&database.url(), 1));
    let left = database.number("SELECT sum(receipt)::bigint FROM neograph_pg_receipts");
    assert_eq!(left, 2);
}

#[test]
fn after_a_lost_connection_the_definite_answer_of_a_claim_s_retry_stands() {
    let database = Database::new();
    let (proxy, other) = (Proxy::to(&database.url()), database.store());
    let store = open(proxy.url(), 1);
    let lost = store.claim("t", Default::default()).wait().unwrap();
    other.delete_thread("t").wait().unwrap();
    let _held = other.claim("u", Default::default()).wait().unwrap();
    proxy.hang_up();
    fails(lost.check().wait(), ErrorKind::Conflict);
    proxy.hang_up();
    fails(
        store.claim("u", Default::default()).wait(),
        ErrorKind::Conflict,
    );
}
