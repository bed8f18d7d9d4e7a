//! Stores that live until a thread or the process ends, and stores that a child inherits.

use std::cell::RefCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use neograph_pg::{ErrorKind, Key, Options, Store};

use super::stage::*;
use crate::support::certificates::Identity;
use crate::support::cluster::Cluster;
use crate::support::database::Database;
use crate::support::process::{Fork, Twin, isolated, orders, say};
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

/// Exits as a program does whose global store was made before libcurl started OpenSSL: OpenSSL
/// shuts down first. The global's destructor says how a save and a load went, and closes the store.
fn exit_with_openssl_going_first(url: &str, options: Options) -> ! {
    static STORE: Mutex<Option<Store>> = Mutex::new(None);
    extern "C" fn destroy() {
        let store = STORE.lock().unwrap().take().unwrap();
        let load = store.load_latest("t").wait().map(drop);
        for result in [load, store.save(step("t", 2)).wait()] {
            let error = result.unwrap_err();
            assert!(error.to_string().contains("OpenSSL has shut down"));
            say(format_args!("{:?}", error.kind()));
        }
    }
    unsafe extern "C" {
        fn OPENSSL_init_ssl(options: u64, settings: *const u8) -> i32;
    }
    // SAFETY: the first only registers a function, and the second takes null for its settings.
    unsafe {
        assert_eq!(nix::libc::atexit(destroy), 0);
        assert_eq!(OPENSSL_init_ssl(0, std::ptr::null()), 1);
    }
    let store = Store::open(url, options).unwrap();
    save_all(&store, [step("t", 1)]);
    *STORE.lock().unwrap() = Some(store);
    std::process::exit(0);
}

#[test]
fn a_store_with_keys_fails_cleanly_once_openssl_has_shut_down() {
    if let Some([url]) = orders() {
        let keys = vec![Key::new(&[7; 32]).unwrap()];
        exit_with_openssl_going_first(&url, Options { keys, ..sized(2) });
    }
    let database = Database::new();
    let said = Twin::of_test(&[&database.url()]).finish();
    assert_eq!(said, ["Closed", "Closed"]);
}

#[test]
fn a_store_over_tls_fails_and_closes_cleanly_once_openssl_has_shut_down() {
    if let Some([url]) = orders() {
        exit_with_openssl_going_first(&url, sized(4));
    }
    let identity = Identity::authority("root").issue("localhost", &[]);
    let server = identity.serve(Cluster::builder()).start();
    let said = Twin::of_test(&[&(server.url() + "?sslmode=prefer")]).finish();
    assert_eq!(said, ["Connection", "Connection"]);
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
