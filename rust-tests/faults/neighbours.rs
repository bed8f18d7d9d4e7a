//! Writes that share a commit, and calls that race on one thread.

use std::thread;

use neograph_pg::{Checkpoint, ErrorKind, Options, Store};

use super::stage::*;
use crate::support::cluster::wait_until;
use crate::support::database::{BOTH_STORAGES, Database};
use crate::support::records::{chat, checkpoint, damage, latest, list, save_all};
use crate::support::started::{Started, start};

#[track_caller]
fn assert_saved(store: &Store, save: Started<()>, thread_id: &str) {
    save.result().unwrap();
    assert_eq!(list(store, thread_id), [step(thread_id, 1)]);
}

#[test]
fn writes_that_gather_share_a_commit_and_none_is_answered_before_it() {
    let database = Database::new();
    let store = open(&database.url(), 1);
    let commits = Lock::commits(&database);
    let plug = Plug::new(&database, &store);
    let saves = start_saves(&store, ["a", "b", "c", "d"]);
    plug.pull();
    wait_for_blocked(&database, 1);
    saves.iter().for_each(Started::assert_unanswered);
    drop(commits);
    saves.into_iter().for_each(|save| save.result().unwrap());

    let count = |what| database.number(&format!("SELECT count({what}) FROM neograph_checkpoints"));
    assert_eq!((count("*"), count("DISTINCT xmin::text")), (4, 1));
    assert_eq!(store.stats().largest_batch, 4);
}

#[test]
fn usual_and_unusual_saves_share_a_statement() {
    let database = Database::new();
    let store = open(&database.url(), 1);
    let mut turns = Vec::from_iter(chat("appended", 2, 1500));
    let unchanged = |id| checkpoint("stale", id, &[("n", 1, "1")]);
    let saves = [
        checkpoint("rerun", "other", &[("n", 1, "7")]),
        turns.pop().unwrap(),
        unchanged("second"),
        step("new", 1),
        Checkpoint {
            current_node: "again".into(),
            ..step("resaved", 1)
        },
    ];
    turns.extend([step("rerun", 1), unchanged("first"), step("resaved", 1)]);
    save_all(&store, turns);
    database.store().delete_thread("stale").wait().unwrap();

    let plug = Plug::new(&database, &store);
    let started = saves.clone().map(|save| start(store.save(save)));
    let obliged = start(store.save_obliged(step("obliged", 1)));
    plug.pull();
    obliged.result().unwrap();
    for (started, save) in started.into_iter().zip(saves) {
        started.result().unwrap();
        assert!(latest(&database.store(), &save.thread_id) == Some(save));
    }
    // The stale one is sent again.
    assert_eq!(store.stats().largest_batch, 5);
    assert!(store.requires_managed_budget("obliged").wait().unwrap());
    // That thread has an obligation and no budget, so the engine would refuse it.
    let damaged = damage(&store).into_iter().map(|it| it.thread_id);
    assert_eq!(Vec::from_iter(damaged), ["obliged"]);
}

#[test]
fn a_write_that_the_server_rejects_at_commit_fails_alone() {
    let database = Database::new();
    let store = open(&database.url(), 1);
    let reject = "IF NEW.thread_id = 'bad' THEN RAISE 'not this one'; END IF";
    at_commit(&database, "neograph_checkpoints", reject);
    let plug = Plug::new(&database, &store);
    let [before, bad, after] = start_saves(&store, ["before", "bad", "after"]);
    let (put, with_put) = Write::Put.on(&store, "bad", &Contents::default());
    let put = start(put);
    plug.pull();

    let error = fails(bad.result(), ErrorKind::Database);
    assert_eq!(error.to_string(), "not this one (SQLSTATE P0001)");
    assert_saved(&store, before, "before");
    assert_saved(&store, after, "after");
    put.result().unwrap();
    assert_eq!(contents(&store, "bad"), with_put);
    assert_eq!(store.blob_count().wait().unwrap(), 2);
    assert_eq!(store.stats().reconnects, 0);
}

/// With one of two connections free again, a batch holds a save that `block` keeps waiting.
fn check_blocked_write_stalls_no_neighbour(block: impl Fn(&Database) -> Lock) {
    let database = Database::new();
    let store = open(&database.url(), 2);
    save_all(&store, [step("stuck", 1)]);
    let lock = block(&database);
    let tables = Lock::take(&database, "LOCK neograph_checkpoint_writes");
    let reads = [(); 2].map(|()| start(store.get_writes("t", "parent")));
    wait_for_blocked(&database, 2);
    let [before, stuck, after] = start_saves(&store, ["before", "stuck", "after"]);
    drop(tables);
    reads
        .into_iter()
        .for_each(|read| drop(read.result().unwrap()));

    assert_saved(&store, before, "before");
    assert_saved(&store, after, "after");
    assert!(
        store.stats().retries >= 3,
        "they should have shared a statement"
    );
    // Writes that wait behind the blocked one take no connection.
    let behind = [2, 3].map(|number| start(store.save(step("stuck", number))));
    let [later] = start_saves(&store, ["later"]);
    assert_saved(&store, later, "later");
    stuck.assert_unanswered();
    drop(lock);
    for save in behind.into_iter().chain([stuck]) {
        save.result().unwrap();
    }
    assert_eq!(list(&store, "stuck"), [3, 2, 1].map(|n| step("stuck", n)));
}

#[test]
fn a_write_that_waits_for_its_thread_s_lock_stalls_no_neighbour() {
    check_blocked_write_stalls_no_neighbour(|database| Lock::thread(database, "stuck"));
}

#[test]
fn a_write_that_waits_for_a_row_lock_stalls_no_neighbour() {
    let sql = "SELECT FROM neograph_checkpoints WHERE thread_id = 'stuck' FOR UPDATE";
    check_blocked_write_stalls_no_neighbour(|database| Lock::take(database, sql));
}

#[test]
fn cancelling_one_write_of_a_running_batch_frees_its_caller_and_spares_the_others() {
    let database = Database::new();
    let store = open(&database.url(), 1);
    let commits = Lock::commits(&database);
    let plug = Plug::new(&database, &store);
    let [before, cancelled, after] = start_saves(&store, ["before", "cancelled", "after"]);
    plug.pull();
    wait_for_blocked(&database, 1);
    fails(cancelled.cancel(), ErrorKind::Cancelled);
    drop(commits);
    assert_saved(&store, before, "before");
    assert_saved(&store, after, "after");
    assert_eq!(store.stats().reconnects, 0);
}

#[test]
fn a_write_is_not_failed_by_the_earlier_deadline_of_its_neighbour() {
    let database = Database::new();
    let options = Options {
        timeout: SHORT * 10,
        ..sized(1)
    };
    let store = Store::open(&database.url(), options).unwrap();
    let impatient = open_impatient(&database.url(), 1);
    let commits = Lock::commits(&database);
    let plug = Plug::new(&database, &store);
    let [early] = start_saves(&store, ["early"]);
    // The second save starts once this call has run out of time, which sets the deadlines apart.
    // The shared statement then starts with over half of the first's time left, as a healthy one does.
    fails(
        impatient.clear_writes("plug", "none").wait(),
        ErrorKind::OutcomeUnknown,
    );
    let [late] = start_saves(&store, ["late"]);
    plug.pull();
    wait_for_sessions(&database, "wait_event = 'advisory'", 1);
    wait_until("both saves are in one statement", || {
        store.stats().calls_waiting == 0
    });
    early.assert_unanswered();
    fails(early.result(), ErrorKind::OutcomeUnknown);
    late.assert_unanswered();
    drop(commits);
    assert_saved(&store, late, "late");
}

#[test]
fn a_write_that_loses_a_deadlock_is_tried_again() {
    let database = Database::new();
    let store = open(&database.url(), 1);
    database.execute("CREATE SEQUENCE tries");
    let lose = "IF nextval('tries') < 3 THEN RAISE deadlock_detected; END IF";
    at_commit(&database, "neograph_checkpoints", lose);
    let [save] = start_saves(&store, ["t"]);
    assert_saved(&store, save, "t");
    assert_eq!(store.stats().retries, 2);

    at_commit(&database, "neograph_checkpoints", "RAISE deadlock_detected");
    let error = fails(store.save(step("t", 2)).wait(), ErrorKind::Database);
    assert_eq!(error.sqlstate(), Some("40P01"));
}

#[test]
fn loads_and_saves_that_race_delete_thread_see_a_whole_checkpoint_or_none() {
    for storage in BOTH_STORAGES {
        let database = Database::new();
        let [writer, deleter, reader] = [(); 3].map(|()| database.store_in(storage));
        let turns: Vec<_> = chat("t", 30, 1000).collect();
        thread::scope(|scope| {
            let saves = turns.iter().cycle().take(150).cloned();
            let saving = scope.spawn(|| save_all(&writer, saves));
            let mut random = fastrand::Rng::with_seed(2);
            while !saving.is_finished() {
                let delete = (random.u8(..3) == 0).then(|| start(deleter.delete_thread("t")));
                for loaded in latest(&reader, "t").into_iter().chain(list(&reader, "t")) {
                    assert_eq!(loaded, turns[loaded.step as usize]);
                }
                delete.map(Started::result).transpose().unwrap();
            }
        });
        // At least one save is made to rely on rows that have gone.
        save_all(&writer, [turns[1].clone()]);
        deleter.delete_thread("t").wait().unwrap();
        save_all(&writer, [turns[2].clone()]);
        assert_eq!(list(&reader, "t"), [turns[2].clone()]);
    }
}
