//! The password callback and the observer.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use neograph_pg::{ErrorKind, Observer, Options, PasswordSource, Store};

use super::stage::*;
use crate::support::cluster::Cluster;
use crate::support::database::Database;
use crate::support::records::{latest, pending_write, save_all};
use crate::support::started::start;

fn with_password(supply: PasswordSource, pool_size: usize) -> Options {
    Options {
        password: Some(supply),
        ..sized(pool_size)
    }
}

#[test]
fn each_new_connection_asks_for_its_password() {
    let server = Cluster::builder()
        .hba("host all all all scram-sha-256")
        .start();
    let token = Arc::new(Mutex::new(Ok(String::new())));
    let rotate = |new: &str| {
        let change = format!(
            "SET password_encryption = 'scram-sha-256'; ALTER USER postgres PASSWORD '{new}'"
        );
        server.client().batch_execute(&change).unwrap();
        *token.lock().unwrap() = Ok(new.to_owned());
    };
    rotate("first-token");
    let (current, (sender, logins)) = (Arc::clone(&token), mpsc::channel());
    let source = PasswordSource::new(move |login| {
        sender.send(login.clone()).unwrap();
        current.lock().unwrap().clone()
    });
    let url = server.url() + "?password=unused";
    let store = Store::open(&url, with_password(source, 3)).unwrap();
    let asked: Vec<_> = logins
        .try_iter()
        .map(|it| (it.host, it.port, it.user))
        .collect();
    let expected = ("127.0.0.1".to_owned(), server.port(), "postgres".to_owned());
    assert_eq!(asked, vec![expected; 3]);

    rotate("second-token");
    kill_backends(&mut server.client());
    save_all(&store, [step("t", 1)]);

    kill_backends(&mut server.client());
    *token.lock().unwrap() = Ok("stale-token".to_owned());
    let error = fails(store.load_latest("t").wait(), ErrorKind::Connection);
    assert_eq!(error.sqlstate(), Some("28P01"));
    assert!(!format!("{error:?} {:?}", store.options()).contains("-token"));
    *token.lock().unwrap() = Err("the vault is sealed".to_owned());
    let error = fails(store.load_latest("t").wait(), ErrorKind::Connection).to_string();
    assert!(
        error.ends_with("callback failed: the vault is sealed"),
        "{error}"
    );
}

#[test]
fn a_password_callback_that_hangs_or_panics_fails_the_call_on_time() {
    let database = Database::new();
    let (_release, released) = mpsc::channel::<String>();
    let released = Mutex::new(released);
    let hang =
        PasswordSource::new(move |_| Ok(released.lock().unwrap().recv().unwrap_or_default()));
    let options = Options {
        timeout: SHORT,
        ..with_password(hang, 1)
    };
    let error = times_out(|| Store::open(&database.url(), options));
    assert!(error.to_string().contains("password callback"), "{error}");

    let panic = PasswordSource::new(|_| panic!("in a callback"));
    let opened = Store::open(&database.url(), with_password(panic, 1));
    fails(opened, ErrorKind::Internal);
}

#[test]
fn a_password_callback_that_hung_once_is_called_afresh() {
    let database = Database::new();
    let config: postgres::Config = database.url().parse().unwrap();
    let password = String::from_utf8_lossy(config.get_password().unwrap_or_default()).into_owned();
    let ((asked, is_asked), (_release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let (released, calls) = (Mutex::new(released), AtomicUsize::new(0));
    let source = PasswordSource::new(move |_| {
        if calls.fetch_add(1, SeqCst) == 1 {
            asked.send(()).unwrap();
            released.lock().unwrap().recv().unwrap_err();
        }
        Ok(password.clone())
    });
    let store = Store::open(&database.url(), with_password(source, 1)).unwrap();
    kill_backends(&mut database.client());
    let stuck = start(store.load_latest("t"));
    is_asked.recv().unwrap();
    fails(stuck.cancel(), ErrorKind::Cancelled);
    assert_eq!(start(store.load_latest("t")).result().unwrap(), None);
}

struct Seen {
    call: (&'static str, Option<String>, Option<ErrorKind>),
    waiting: Duration,
    on_server: Duration,
    bytes: u64,
}

fn observed(database: &Database) -> (Store, mpsc::Receiver<Seen>) {
    let (sender, seen) = mpsc::channel();
    let observer = Observer::new(move |report| {
        let thread_id = report.thread_id.map(str::to_owned);
        let seen = Seen {
            call: (report.operation, thread_id, report.error),
            waiting: report.waiting,
            on_server: report.on_server,
            bytes: report.bytes,
        };
        sender.send(seen).unwrap();
    });
    let options = Options {
        observer: Some(observer),
        ..sized(1)
    };
    (Store::open(&database.url(), options).unwrap(), seen)
}

#[test]
fn the_observer_hears_of_each_call_once_and_before_its_caller() {
    let database = Database::new();
    let (store, seen) = observed(&database);
    let heard = |operation, thread_id: Option<&str>, error| {
        let seen = seen.try_recv().unwrap();
        assert_eq!(seen.call, (operation, thread_id.map(str::to_owned), error));
        seen.bytes
    };
    let value = format!("\"{}\"", "x".repeat(5000));
    let put = store.put_writes("t", "parent", pending_write("task", &value));
    put.wait().unwrap();
    assert!((5000..6000).contains(&heard("put_writes", Some("t"), None)));
    save_all(&store, [step("t", 1)]);
    heard("save", Some("t"), None);
    store.load_by_id("t-1").wait().unwrap();
    assert!(heard("load_by_id", None, None) > 0);
    fails(store.list("t", -1).wait(), ErrorKind::InvalidInput);
    heard("list", Some("t"), Some(ErrorKind::InvalidInput));

    // The observer panics from here on.
    drop(seen);
    assert_eq!(latest(&store, "t"), Some(step("t", 1)));
}

#[test]
fn the_observer_tells_a_wait_for_a_lock_from_a_wait_for_a_connection() {
    let database = Database::new();
    let (store, seen) = observed(&database);
    let plug = Plug::new(&database, &store);
    let queued = start(store.load_latest("t"));
    let both_waiting = Instant::now();
    wait_for_blocked(&database, 1);
    let least = both_waiting.elapsed();
    fails(queued.cancel(), ErrorKind::Cancelled);
    plug.pull();

    let [queued, blocked] = [(); 2].map(|()| seen.try_recv().unwrap());
    assert_eq!(queued.call.2, Some(ErrorKind::Cancelled));
    assert!(queued.waiting >= least && queued.on_server.is_zero());
    assert_eq!(blocked.call.0, "clear_writes");
    assert!(blocked.on_server >= least);
}
