//! A step of the engine takes two commits, and anyone else's calls are as they always were.

use std::time::UNIX_EPOCH;

use neograph_pg::{Call, Checkpoint, ErrorKind, PendingWrite, Phase, Store};

use super::stage::*;
use crate::support::cluster::wait_until;
use crate::support::database::Database;
use crate::support::proxy::{Proxy, Way};
use crate::support::records::{latest, pending_write, save_all};
use crate::support::started::start;

/// What the engine puts in the second step of a thread, and the checkpoint that ends that step.
fn second_step(thread_id: &str) -> (PendingWrite, Checkpoint) {
    let checkpoint = Checkpoint {
        parent_id: format!("{thread_id}-0"),
        step: 1,
        ..step(thread_id, 1)
    };
    (pending_write("s1:node", "1"), checkpoint)
}

/// Saves a thread's first checkpoint, and puts `write` after it.
fn begin_step(store: &Store, thread_id: &str, write: &PendingWrite) {
    let first = save_all(store, [step(thread_id, 0)]).remove(0);
    let put = store.put_writes(thread_id, &first.id, write.clone());
    put.wait().unwrap();
}

/// Stamps the checkpoint and saves it.
fn as_engine(store: &Store, checkpoint: Checkpoint) -> Call<()> {
    let timestamp = UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let stamped = Checkpoint {
        timestamp,
        ..checkpoint
    };
    as_coroutine(store, stamped)
}

fn as_coroutine(store: &Store, checkpoint: Checkpoint) -> Call<()> {
    let (obliged, by_engine) = (false, true);
    store.save_as(checkpoint, obliged, by_engine)
}

fn pending(store: &Store, thread_id: &str) -> Vec<PendingWrite> {
    let parent_id = format!("{thread_id}-0");
    store.get_writes(thread_id, &parent_id).wait().unwrap()
}

#[test]
fn the_engine_s_save_erases_its_step_s_writes_and_its_clear_asks_the_server_nothing() {
    let database = Database::new();
    let (proxy, other) = (Proxy::to(&database.url()), database.store());
    let (store, (write, checkpoint)) = (open(proxy.url(), 1), second_step("t"));
    begin_step(&store, "t", &write);
    as_engine(&store, checkpoint.clone()).wait().unwrap();
    proxy.take_traffic();
    store.clear_writes("t", "t-0").wait().unwrap();
    assert_eq!(proxy.take_traffic().round_trips, 0);
    assert_eq!(pending(&other, "t"), []);
    assert_eq!(latest(&other, "t").unwrap().id, checkpoint.id);

    // Only that one clear is spared.
    other.put_writes("t", "t-0", write).wait().unwrap();
    store.clear_writes("t", "t-0").wait().unwrap();
    assert_eq!(pending(&other, "t"), []);
}

#[test]
fn steps_that_share_a_statement_each_erase_their_own_writes() {
    let database = Database::new();
    let (store, thread_ids) = (open(&database.url(), 1), ["a", "b", "c"]);
    let steps = thread_ids.map(second_step);
    (thread_ids.iter()).for_each(|id| begin_step(&store, id, &steps[0].0));
    let plug = Plug::new(&database, &store);
    let [a, b, c] = steps.clone().map(|(_, checkpoint)| checkpoint);
    let saves = [as_engine(&store, a), store.save(b), as_engine(&store, c)].map(start);
    plug.pull();
    saves.into_iter().for_each(|save| save.result().unwrap());
    assert_eq!(store.stats().largest_batch, 3);
    assert_eq!(thread_ids.map(|id| pending(&store, id).len()), [0, 1, 0]);
}

#[test]
fn writes_stay_after_any_save_that_does_not_end_the_engine_s_own_step() {
    let database = Database::new();
    let (store, other) = (database.store(), database.store());
    type Alteration = fn(&mut PendingWrite, &mut Checkpoint);
    let changes: [(&str, Alteration); 6] = [
        ("own task", |write, _| write.task_id = "task".into()),
        ("another step", |_, it| it.step = 2),
        ("branch", |_, it| it.parent_id = "elsewhere".into()),
        ("interrupt", |_, it| {
            it.interrupt_phase = Phase::NodeInterrupt
        }),
        ("pause", |_, it| it.interrupt_phase = Phase::After),
        ("edit", |_, it| it.interrupt_phase = Phase::Updated),
    ];
    for (thread_id, change) in changes {
        let (mut write, mut checkpoint) = second_step(thread_id);
        change(&mut write, &mut checkpoint);
        begin_step(&store, thread_id, &write);
        as_engine(&store, checkpoint).wait().unwrap();
        assert_eq!(pending(&other, thread_id), [write], "{thread_id}");
    }
    for (thread_id, saver, save) in [
        ("plain save", &store, Store::save as fn(&Store, _) -> _),
        ("another store's writes", &other, as_engine),
        ("a copy, with its old time", &store, as_coroutine),
    ] {
        let (write, checkpoint) = second_step(thread_id);
        begin_step(&store, thread_id, &write);
        save(saver, checkpoint).wait().unwrap();
        assert_eq!(pending(&other, thread_id), [write], "{thread_id}");
        let parent_id = format!("{thread_id}-0");
        saver.clear_writes(thread_id, &parent_id).wait().unwrap();
        assert_eq!(pending(&other, thread_id), [], "{thread_id}");
    }
}

#[test]
fn a_write_that_is_put_after_the_save_is_erased_by_the_clear() {
    let database = Database::new();
    let (store, (write, checkpoint)) = (database.store(), second_step("t"));
    begin_step(&store, "t", &write);
    as_engine(&store, checkpoint).wait().unwrap();
    store.put_writes("t", "t-0", write).wait().unwrap();
    store.clear_writes("t", "t-0").wait().unwrap();
    assert_eq!(pending(&store, "t"), []);
}

#[test]
fn a_save_that_is_refused_leaves_its_step_s_writes() {
    let database = Database::new();
    let (store, other) = (database.store(), database.store());
    let (write, checkpoint) = second_step("t");
    begin_step(&store, "t", &write);
    let _claim = other.claim("t", Default::default()).wait().unwrap();
    fails(as_engine(&store, checkpoint).wait(), ErrorKind::Conflict);
    fails(store.clear_writes("t", "t-0").wait(), ErrorKind::Conflict);
    assert_eq!(pending(&other, "t"), [write]);
}

#[test]
fn a_read_settles_an_unanswered_write_so_that_repeating_it_stores_it_once() {
    let database = Database::new();
    let (proxy, other) = (Proxy::to(&database.url()), database.store());
    let (store, write) = (open(proxy.url(), 1), pending_write("task", "1"));
    prepare_writes(&store);
    proxy.hold(Way::Request);
    let put = start(store.put_writes("t", "t-0", write.clone()));
    wait_until("it is on its way", || proxy.is_holding());
    proxy.refuse(true);
    proxy.hang_up();
    fails(put.result(), ErrorKind::OutcomeUnknown);
    proxy.refuse(false);

    assert_eq!(pending(&store, "t"), []);
    proxy.deliver_and_await_answers();
    wait_until("the first has arrived", || proxy.connections() == 1);
    store.put_writes("t", "t-0", write.clone()).wait().unwrap();
    assert_eq!(pending(&other, "t"), [write]);
}
