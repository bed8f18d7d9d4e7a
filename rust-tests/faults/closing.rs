//! The end of a store, with calls in flight.

use std::io;
use std::sync::mpsc;
use std::thread;

use neograph_pg::{ClaimOptions, ErrorKind, ExportOptions, Store};

use super::stage::*;
use crate::support::cluster::wait_until;
use crate::support::database::Database;
use crate::support::process::{descriptors, isolated, status};
use crate::support::proxy::Proxy;
use crate::support::records::{latest, save_all};
use crate::support::started::{Started, start};

#[test]
fn dropping_the_store_fails_running_and_waiting_calls_and_leaves_nothing_behind() {
    isolated(|| {
        let (database, me) = (Database::new(), std::process::id());
        drop(database.store());
        let _lock = Lock::tables(&database);
        let held = || (status(me, "Threads"), descriptors(me));
        let before = held();
        let store = open(&database.url(), 2);
        let [running] = start_saves(&store, ["a"]);
        let load = start(store.load_latest("a"));
        wait_for_blocked(&database, 2);
        let waiting = start_saves(&store, ["a", "b", "c"]);
        let unstarted = store.save(step("d", 1));
        drop(store);

        fails(load.result(), ErrorKind::Closed);
        for save in waiting.into_iter().chain([running]) {
            fails(save.result(), ErrorKind::Closed);
        }
        fails(unstarted.wait(), ErrorKind::Closed);
        wait_for_sessions(&database, "application_name = 'neograph-pg'", 0);
        // A thread may still be listed for a moment after it was joined, as may the first store's.
        wait_until("the store's threads and descriptors go", || {
            held().0 <= before.0 && held().1 == before.1
        });
    });
}

#[test]
fn closing_frees_a_blocking_caller_on_a_silent_link() {
    let database = Database::new();
    let proxy = Proxy::to(&database.url());
    let store = open(proxy.url(), 2);
    proxy.hold_all();
    thread::scope(|scope| {
        scope.spawn(|| fails(store.save(step("t", 1)).wait(), ErrorKind::Closed));
        wait_until("the request is on its way", || proxy.is_holding());
        store.close();
    });
    fails(store.load_latest("t").wait(), ErrorKind::Closed);
}

#[test]
fn closing_finishes_a_release_that_it_cuts_short() {
    let database = Database::new();
    let (store, other) = (open(&database.url(), 1), open(&database.url(), 1));
    let claim = store.claim("t", ClaimOptions::default()).wait().unwrap();
    let release = claim.release();
    store.close();
    fails(release.wait(), ErrorKind::Closed);
    drop(other.claim("t", ClaimOptions::default()).wait().unwrap());
}

#[test]
fn a_completion_callback_may_drop_the_store() {
    let database = Database::new();
    let (store, (sender, answer)) = (open(&database.url(), 2), mpsc::channel());
    store.save(step("t", 1)).start(move |result| {
        drop(store);
        sender.send(result).unwrap();
    });
    answer.recv_timeout(60 * SHORT).unwrap().unwrap();
    wait_for_sessions(&database, "true", 0);
}

#[test]
fn a_completion_callback_that_panics_costs_no_worker() {
    let database = Database::new();
    let store = open(&database.url(), 1);
    store.load_latest("t").start(|_| panic!("in a callback"));
    assert_eq!(start(store.load_latest("t")).result().unwrap(), None);
}

#[test]
fn a_store_opens_reconnects_cancels_and_drops_inside_a_tokio_runtime() {
    let database = Database::new();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let store = runtime.block_on(async { open(&database.url(), 1) });
    kill_backends(&mut database.client());
    runtime.block_on(async {
        save_all(&store, [step("t", 1)]);
        assert_eq!(latest(&store, "t"), Some(step("t", 1)));
    });
    let lock = Lock::tables(&database);
    let load = start(store.load_latest("t"));
    wait_for_blocked(&database, 1);
    runtime.block_on(async { fails(load.cancel(), ErrorKind::Cancelled) });
    drop(lock);
    runtime.block_on(async move {
        assert_eq!(latest(&store, "t"), Some(step("t", 1)));
        drop(store);
    });
    wait_for_sessions(&database, "true", 0);
}

/// A stream that says when it is first used, and then blocks until its test ends.
struct Stalled {
    used: mpsc::Sender<()>,
    test_ended: mpsc::Receiver<()>,
}

impl Stalled {
    fn block(&self) -> io::Result<usize> {
        self.used.send(()).unwrap();
        Err(io::Error::other(self.test_ended.recv().unwrap_err()))
    }
}

impl io::Read for Stalled {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.block()
    }
}

impl io::Write for Stalled {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        self.block()
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn cancelling_and_closing_each_end<T>(transfer: impl Fn(&Store, Stalled) -> Started<T>) {
    let database = Database::new();
    let store = open(&database.url(), 1);
    save_all(&store, [step("t", 1)]);
    let stall = || {
        let ((used, is_used), (until_the_end, test_ended)) = (mpsc::channel(), mpsc::channel());
        let call = transfer(&store, Stalled { used, test_ended });
        is_used.recv().unwrap();
        (call, until_the_end)
    };

    let (call, _stalled) = stall();
    fails(call.cancel(), ErrorKind::Cancelled);
    assert_eq!(latest(&store, "t"), Some(step("t", 1)));

    let (call, _stalled) = stall();
    store.close();
    fails(call.result(), ErrorKind::Closed);
    wait_for_sessions(&database, "true", 0);
}

#[test]
fn cancelling_and_closing_each_end_an_import_from_a_stalled_stream() {
    cancelling_and_closing_each_end(|store, source| start(store.import(source, |_, _| ())));
}

#[test]
fn cancelling_and_closing_each_end_an_export_to_a_stalled_stream() {
    let options = ExportOptions {
        thread_ids: vec!["t".to_owned()],
        ..ExportOptions::default()
    };
    cancelling_and_closing_each_end(|store, sink| start(store.export(options.clone(), sink)));
}
