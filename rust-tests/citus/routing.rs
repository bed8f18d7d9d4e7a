//! Where a call runs, and where its lock is.

use neograph_pg::{ClaimOptions, HistoryQuery, PruneOptions, Storage, Store};

use super::{Citus, spend};
use crate::support::cluster::{Cluster, wait_until};
use crate::support::records::{chat, checkpoint, latest, list, pending_write, save_all};

const LOCK: &str = "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))";

/// Sets a default for a server's new sessions.
fn set(server: &Cluster, setting: &str) {
    let sql =
        format!("SET citus.enable_ddl_propagation = off; ALTER DATABASE postgres SET {setting}");
    server.client().batch_execute(&sql).unwrap();
}

fn make_serializable(citus: &Citus) {
    for server in citus.workers.iter().chain([&citus.coordinator]) {
        set(server, "default_transaction_isolation = serializable");
    }
}

fn prune(store: &Store, thread_id: &str) -> u64 {
    let options = PruneOptions {
        keep_last: 1,
        thread_id: Some(thread_id.to_owned()),
        prefix: String::new(),
        dry_run: false,
    };
    store.prune(options, |_| ()).wait().unwrap().checkpoints
}

#[test]
#[ignore = "needs Citus"]
fn each_of_the_engines_calls_is_one_statement_on_one_worker() {
    let citus = Citus::start();
    drop(citus.store());
    (citus.workers.iter()).for_each(|worker| set(worker, "log_statement = 'all'"));
    let store = citus.store();
    let id = citus.thread_on(0, |n| format!("routed{n}"));
    // Enough for the server to consider a generic plan for each prepared statement.
    const TURNS: usize = 30;
    for checkpoint in chat(&id, TURNS, 100) {
        store.save(checkpoint.clone()).wait().unwrap();
        let write = pending_write("task", "1");
        store.put_writes(&id, "step", write).wait().unwrap();
        assert_eq!(store.get_writes(&id, "step").wait().unwrap().len(), 1);
        store.clear_writes(&id, "step").wait().unwrap();
        assert_eq!(latest(&store, &id), Some(checkpoint));
    }
    let [here, other] = citus.workers.each_ref().map(Cluster::log);
    // The log has "execute" for what the coordinator sent, and "statement" for what that then ran.
    let is_sent = |line: &&str| line.contains("LOG:  execute") && line.contains(&id);
    let sent = Vec::from_iter(here.lines().filter(is_sent));
    let functions = ["save", "put", "get_writes", "clear", "load"];
    assert_eq!(sent.len(), TURNS * functions.len());
    for (line, function) in sent.iter().zip(functions.iter().cycle()) {
        assert!(
            line.contains(&format!("neograph_pg_{function}_v")),
            "{line}"
        );
    }
    assert!(!other.contains(&id), "{other}");
}

#[test]
#[ignore = "needs Citus"]
fn a_thread_needs_no_worker_but_its_own() {
    let mut citus = Citus::start();
    drop(citus.store());
    citus.workers[1].stop();
    for name in ["alone", "in a transaction"] {
        let store = citus.store();
        let id = citus.thread_on(0, |n| format!("{name} {n}"));
        let claim = store.claim(&id, ClaimOptions::default()).wait().unwrap();
        let saved = save_all(&store, chat(&id, 5, 2000));
        let write = pending_write("task", "1");
        store.put_writes(&id, "step", write.clone()).wait().unwrap();
        assert_eq!(store.get_writes(&id, "step").wait().unwrap(), [write]);
        store.clear_writes(&id, "step").wait().unwrap();
        let first = store.load_in_thread(&id, &saved[0].id).wait().unwrap();
        assert_eq!(first.as_ref(), saved.first());
        assert_eq!(
            store.history(HistoryQuery::new(&id)).wait().unwrap().len(),
            5
        );
        assert_eq!(prune(&store, &id), 4);
        assert_eq!(list(&store, &id), saved[..1]);
        spend(&store, &id, || ());
        assert_eq!(latest(&store, &id).unwrap().id, "spent");
        claim.check().wait().unwrap();
        claim.release().wait().unwrap();
        for server in [&citus.coordinator, &citus.workers[0]] {
            set(server, "default_transaction_isolation = serializable");
        }
    }
}

/// Checks that `call` waits for the thread's lock on `worker`, and on no other server.
fn waits_on(citus: &Citus, worker: usize, thread_id: &str, call: impl FnOnce() + Send) {
    let mut others = [&citus.coordinator, &citus.workers[1 - worker]].map(Cluster::client);
    let mut holder = citus.workers[worker].client();
    for client in others.iter_mut().chain([&mut holder]) {
        client.batch_execute("BEGIN").unwrap();
        client.execute(LOCK, &[&thread_id]).unwrap();
    }
    std::thread::scope(|scope| {
        let call = scope.spawn(call);
        let waiters = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted";
        wait_until("the call waits", || {
            assert!(!call.is_finished(), "it did not wait");
            holder.execute(waiters, &[]).unwrap() > 0
        });
        drop(holder);
    });
}

#[test]
#[ignore = "needs Citus"]
fn a_threads_lock_is_always_taken_on_its_worker() {
    let citus = Citus::start();
    drop(citus.store());
    let root = citus.thread_on(0, |n| format!("root{n}"));
    let child = citus.thread_on(1, |n| {
        format!("subgraph/{}:{root}2:n{}", root.len(), n % 10)
    });
    for _ in ["alone", "in a transaction"] {
        let store = &citus.store();
        let save = |id: &str| {
            let checkpoint = checkpoint(id, "first", &[("n", 1, "1")]);
            store.save(checkpoint).wait().unwrap();
        };
        waits_on(&citus, 0, &root, || save(&root));
        waits_on(&citus, 1, &child, || save(&child));
        waits_on(&citus, 0, &root, || save(&child));
        save_all(store, chat(&root, 3, 100));
        waits_on(&citus, 0, &root, || assert_eq!(prune(store, &root), 3));
        waits_on(&citus, 0, &root, || {
            let call = store.convert(Storage::Compact, |_| ());
            assert!(call.wait().unwrap().checkpoints > 0);
        });
        waits_on(&citus, 0, &root, || {
            drop(store.claim(&root, ClaimOptions::default()).wait().unwrap());
        });
        waits_on(&citus, 0, &root, || spend(store, &root, || ()));
        waits_on(&citus, 0, &root, || {
            store.delete_thread(&root).wait().unwrap();
        });
        assert_eq!(latest(store, &child), None);
        make_serializable(&citus);
    }
}
