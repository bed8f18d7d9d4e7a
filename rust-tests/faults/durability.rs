//! What a crash of the server takes under each durability.

use neograph_pg::{Durability, Options, Store};

use super::stage::*;
use crate::support::cluster::Cluster;
use crate::support::records::{list, pending_write, save_all};
use crate::support::started::start;

/// A server that writes its log only when a commit insists, so a crash loses all that it may.
fn forgetful_server() -> Cluster {
    let server = Cluster::builder().setting("autovacuum", "off");
    server.setting("bgwriter_lru_maxpages", "0").start()
}

fn open_with(server: &Cluster, durability: Durability) -> Store {
    let options = Options {
        durability,
        ..sized(1)
    };
    Store::open(&server.url(), options).unwrap()
}

fn put(store: &Store, thread_id: &str, task: &str) {
    let put = store.put_writes(thread_id, "parent", pending_write(task, "1"));
    put.wait().unwrap();
}

fn tasks(store: &Store, thread_id: &str) -> Vec<String> {
    let (_, writes) = contents(store, thread_id);
    writes.into_iter().map(|write| write.task_id).collect()
}

#[test]
fn a_crash_takes_only_the_pending_writes_since_the_last_checkpoint_and_only_if_allowed() {
    let mut server = forgetful_server();
    for (durability, kept) in [
        (Durability::Everything, &["before", "after"][..]),
        (Durability::Checkpoints, &["before"]),
    ] {
        let store = open_with(&server, durability);
        let thread_id = &format!("{durability:?}");
        server.crash_after(|_| {
            put(&store, thread_id, "before");
            save_all(&store, [step(thread_id, 1)]);
            put(&store, thread_id, "after");
        });
        assert_eq!(list(&store, thread_id), [step(thread_id, 1)]);
        assert_eq!(tasks(&store, thread_id), kept);
    }
}

#[test]
fn a_checkpoint_or_an_erasure_is_durable_even_after_or_beside_a_write_that_is_not() {
    let mut server = forgetful_server();
    let store = open_with(&server, Durability::Checkpoints);
    fill(&store, "erased");
    server.crash_after(|_| {
        put(&store, "erased", "last");
        store.delete_thread("erased").wait().unwrap();
    });
    assert_eq!(contents(&store, "erased"), Contents::default());

    server.crash_after(|server| {
        let mut blocker = server.client();
        let lock = "SELECT pg_advisory_lock(hashtextextended('plug', 0))";
        blocker.batch_execute(lock).unwrap();
        let plug = start(store.clear_writes("plug", "none"));
        let waiting = "SELECT FROM pg_locks WHERE NOT granted";
        while blocker.query(waiting, &[]).unwrap().is_empty() {}
        let calls = [
            plug,
            start(store.clear_writes("a", "parent")),
            start(store.put_writes("b", "parent", pending_write("task", "1"))),
            start(store.save(step("c", 1))),
        ];
        drop(blocker);
        calls.into_iter().for_each(|call| call.result().unwrap());
    });
    assert!(store.stats().largest_batch >= 3);
    assert_eq!(list(&store, "c"), [step("c", 1)]);
}
