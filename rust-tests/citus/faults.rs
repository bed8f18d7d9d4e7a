//! Workers that fail, and shards that move.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Duration;

use neograph_pg::{ClaimOptions, ErrorKind};

use super::{Citus, Load, spend};
use crate::support::cluster::wait_until;
use crate::support::records::{chat, checkpoint, latest, list, pending_write, save_all};

#[test]
#[ignore = "needs Citus"]
fn a_worker_that_crashes_under_load_loses_and_repeats_nothing() {
    let mut citus = Citus::start();
    let store = citus.store();
    Load::around(&store, |load| {
        for worker in &mut citus.workers {
            let before = load.failures.load(Relaxed);
            worker.crash();
            wait_until("calls fail", || load.failures.load(Relaxed) > before + 5);
            worker.restart();
            load.go_on();
        }
    });
}

#[test]
#[ignore = "needs Citus"]
fn a_thread_whose_worker_is_down_fails_and_never_looks_empty() {
    let mut citus = Citus::start();
    let store = citus.store();
    let id = citus.thread_on(0, |n| format!("t{n}"));
    let saved = save_all(&store, chat(&id, 2, 100));
    citus.workers[0].crash();
    let by_thread = store.load_latest(&id).wait().unwrap_err();
    assert_eq!(by_thread.kind(), ErrorKind::Connection, "{by_thread}");
    let by_id = store.load_by_id(&saved[1].id).wait().unwrap_err();
    assert_eq!(by_id.kind(), ErrorKind::Connection, "{by_id}");
    citus.workers[0].restart();
    assert_eq!(latest(&store, &id).as_ref(), saved.first());
}

#[test]
#[ignore = "needs Citus"]
fn claims_are_renewed_while_another_worker_is_down() {
    let mut citus = Citus::start();
    let store = citus.store();
    let ids = [0, 1].map(|worker| citus.thread_on(worker, |n| format!("t{n}")));
    let options = ClaimOptions {
        ttl: Duration::from_secs(2),
        ..ClaimOptions::default()
    };
    let _claims = (ids.each_ref()).map(|id| store.claim(id, options).wait().unwrap());
    citus.workers[0].crash();
    let mut client = citus.coordinator.client();
    let crashed: String = client.query_one("SELECT now()::text", &[]).unwrap().get(0);
    let renewed = "SELECT FROM neograph_pg_claims
        WHERE thread_id = $1 AND expires_at > $2::text::timestamptz + interval '4 s'";
    wait_until("the claim is renewed", || {
        client.execute(renewed, &[&ids[1], &crashed]).unwrap() == 1
    });
}

/// Citus reports this in the same way as a commit whose answer was lost, which may have been stored.
#[test]
#[ignore = "needs Citus"]
fn a_commit_that_fails_on_the_worker_has_an_unknown_outcome() {
    let citus = Citus::start();
    drop(citus.store());
    let id = citus.thread_on(0, |n| format!("t{n}"));
    let shard = citus.place(&id).0;
    let refuse_commits = format!(
        "SET citus.enable_ddl_propagation = off;
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
        CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON neograph_checkpoints_{shard}
        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse();
        ALTER DATABASE postgres SET default_transaction_isolation = serializable"
    );
    let mut worker = citus.workers[0].client();
    (worker.batch_execute("SET citus.enable_manual_changes_to_shards = on")).unwrap();
    worker.batch_execute(&refuse_commits).unwrap();
    let store = citus.store();
    let error = store.save(checkpoint(&id, "empty", &[])).wait();
    let error = error.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutcomeUnknown, "{error}");
    assert_eq!(list(&store, &id), []);
}

#[test]
#[ignore = "needs Citus"]
fn shards_move_under_load_and_no_call_fails() {
    let citus = Citus::start();
    let (store, rival) = (citus.store(), citus.store());
    let mut written = 0_i64;
    let failures = Load::around(&store, |load| {
        let moves = || {
            for mode in ["force_logical", "block_writes"] {
                citus.move_shards("shared", mode);
                load.go_on();
            }
        };
        std::thread::scope(|scope| {
            let mover = scope.spawn(moves);
            // Only the thread's lock keeps two stores from giving their writes one number.
            while !mover.is_finished() {
                let puts = [&store, &rival].map(|store| {
                    written += 1;
                    let write = pending_write(&format!("task{written}"), "1");
                    scope.spawn(|| store.put_writes("shared", "step", write).wait().unwrap())
                });
                puts.into_iter().for_each(|put| put.join().unwrap());
            }
        });
    });
    assert_eq!(failures, 0);
    let sql = "SELECT count(*), count(DISTINCT seq) FROM neograph_checkpoint_writes
        WHERE thread_id = 'shared'";
    let row = citus.coordinator.client().query_one(sql, &[]).unwrap();
    assert_eq!((row.get(0), row.get(1)), (written, written));
}

/// Otherwise the next writer would take the lock on the new worker, where it is free.
#[test]
#[ignore = "needs Citus"]
fn a_move_waits_for_whoever_holds_a_threads_lock() {
    let citus = Citus::start();
    let store = citus.store();
    let from = citus.place("t").1;
    let ((holding, holds), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let hold = move || {
        holding.send(()).unwrap();
        let _ = released.recv();
    };
    std::thread::scope(|scope| {
        scope.spawn(|| spend(&store, "t", hold));
        holds.recv().unwrap();
        let mover = scope.spawn(|| citus.move_shards("t", "block_writes"));
        let mut client = citus.coordinator.client();
        let waiters = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted";
        wait_until("the move waits", || {
            assert!(!mover.is_finished(), "it did not wait");
            client.execute(waiters, &[]).unwrap() > 0
        });
        drop(release);
    });
    assert_eq!(citus.place("t").1, 1 - from);
    assert_eq!(latest(&store, "t").unwrap().id, "spent");
}
