//! Stores that live until a thread or the process ends, and stores that a child inherits.

use std::cell::RefCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use neograph_pg::{ErrorKind, Store};

use super::stage::*;
use crate::support::database::Database;
use crate::support::process::{Fork, Twin, isolated, orders};
use crate::support::records::{chat, latest, list, save_all};
use crate::support::started::start;

/// Saves once more as it is dropped.
struct LastWord(Store);

impl Drop for LastWord {
    fn drop(&mut self) {
        save_all(&self.0, [step("t", 2)]);
    }
}

#[test]
fn a_thread_local_store_saves_and_closes_as_its_thread_ends() {
    thread_local!(static STORE: RefCell<Option<LastWord>> = const { RefCell::new(None) });
    let database = Database::new();
    let url = database.url();
    // The local is touched before the client's own, so it is destroyed after them.
    let fill = move |local: &mut Option<LastWord>| {
        save_all(&local.insert(LastWord(open(&url, 2))).0, [step("t", 1)]);
    };
    thread::spawn(|| STORE.with_borrow_mut(fill))
        .join()
        .unwrap();
    wait_for_sessions(&database, "true", 0);
    assert_eq!(list(&database.store(), "t"), [step("t", 2), step("t", 1)]);
}

#[test]
fn a_global_store_saves_and_closes_as_the_process_exits() {
    static STORE: Mutex<Option<LastWord>> = Mutex::new(None);
    extern "C" fn destroy() {
        STORE.lock().unwrap().take();
    }
    if let Some([url]) = orders() {
        let store = open(&url, 2);
        save_all(&store, [step("t", 1)]);
        *STORE.lock().unwrap() = Some(LastWord(store));
        // SAFETY: it only registers the function, as C++ does a global's destructor.
        assert_eq!(unsafe { nix::libc::atexit(destroy) }, 0);
        std::process::exit(0);
    }
    let database = Database::new();
    Twin::of_test(&[&database.url()]).finish();
    assert_eq!(list(&database.store(), "t"), [step("t", 2), step("t", 1)]);
}

#[test]
fn children_forked_while_the_parent_is_busy_connect_for_themselves() {
    isolated(|| {
        let database = Database::new();
        let (store, done) = (&open(&database.url(), 3), &AtomicBool::new(false));
        let work = |name: &str| {
            for turn in chat(name, 3, 2000) {
                save_all(store, [turn.clone()]);
                assert_eq!(start(store.load_latest(name)).result().unwrap(), Some(turn));
            }
        };
        let failures = thread::scope(|scope| {
            for name in ["a", "b", "c", "d", "e", "f"] {
                scope.spawn(move || {
                    while !done.load(SeqCst) {
                        work(name);
                    }
                });
            }
            let child = |number: usize| {
                thread::scope(|scope| {
                    for part in 0..4 {
                        scope.spawn(move || work(&format!("child{number}.{part}")));
                    }
                });
                Fork::run(|| work(&format!("grandchild{number}")))
                    .finish()
                    .unwrap();
                store.close();
            };
            let finish = |number| Fork::run(|| child(number)).finish().err();
            let failures: Vec<_> = (0..12).filter_map(finish).collect();
            done.store(true, SeqCst);
            failures
        });
        assert_eq!(failures, []);
        assert_eq!(list(store, "child11.3").len(), 3);
        let stats = store.stats();
        assert_eq!((stats.reconnects, stats.errors), (0, 0));
    });
}

#[test]
fn a_child_that_only_cancels_and_drops_leaves_the_parent_s_calls_alone() {
    isolated(|| {
        let database = Database::new();
        let store = open(&database.url(), 1);
        let lock = Lock::thread(&database, "t");
        let saves = start_saves(&store, ["t", "t"]);
        wait_for_blocked(&database, 1);
        let mut inherited = Some((saves, store));
        let child = Fork::run(|| {
            let (saves, _store) = inherited.take().unwrap();
            saves.iter().for_each(|save| save.canceller.cancel());
        });
        child.finish().unwrap();

        let (saves, store) = inherited.unwrap();
        drop(lock);
        saves.into_iter().for_each(|save| save.result().unwrap());
        assert_eq!(latest(&store, "t"), Some(step("t", 1)));
        assert_eq!(store.stats().reconnects, 0);

        store.close();
        let child = Fork::run(|| drop(fails(store.load_latest("t").wait(), ErrorKind::Closed)));
        child.finish().unwrap();
    });
}
