//! Behind pgbouncer in transaction mode, with the default settings.

use std::net::TcpListener;
use std::thread;

use neograph_pg::{ErrorKind, Store};

use super::stage::*;
use crate::storage::model::check_against_model;
use crate::support::database::{Database, with_settings};
use crate::support::pgbouncer::PgBouncer;
use crate::support::process::{Twin, orders, say};
use crate::support::proxy::tcp_address;
use crate::support::records::{latest, save_all};
use crate::support::walker::Walker;

#[test]
fn random_operations_through_pgbouncer_agree_with_the_model() {
    let database = Database::new();
    let pooler = PgBouncer::to(&database.url(), 3);
    // Three at once make pgbouncer open all of its connections.
    let store = open(pooler.url(), 3);
    let locks = ["a", "b", "c"].map(|thread_id| Lock::thread(&database, thread_id));
    let saves = start_saves(&store, ["a", "b", "c"]);
    wait_for_blocked(&database, 3);
    drop(locks);
    saves.into_iter().for_each(|save| save.result().unwrap());

    check_against_model(&database, pooler.url(), 100);
}

#[test]
fn several_processes_share_two_backends_through_pgbouncer() {
    if let Some([url, name]) = orders() {
        let store = open(&url, 4);
        thread::scope(|scope| {
            for index in 0..3 {
                let seed = name.parse::<u64>().unwrap() * 3 + index;
                let (store, mut walker) = (&store, Walker::new(&format!("w{seed}"), seed));
                scope.spawn(move || {
                    (0..80).for_each(|_| walker.step(store).unwrap());
                    walker.audit(store).unwrap();
                });
            }
        });
        return say(store.stats().reconnects);
    }
    let database = Database::new();
    let pooler = PgBouncer::to(&database.url(), 2);
    // They also race to create the tables.
    for process in ["0", "1", "2", "3"].map(|name| Twin::of_test(&[pooler.url(), name])) {
        assert_eq!(process.finish(), ["0"]);
    }
}

#[test]
fn cancelling_through_pgbouncer_frees_the_caller_and_the_only_backend() {
    let database = Database::new();
    let pooler = PgBouncer::to(&database.url(), 1);
    let store = open(pooler.url(), 1);
    save_all(&store, [step("other", 1)]);
    let lock = Lock::thread(&database, "t");
    let [save] = start_saves(&store, ["t"]);
    wait_for_blocked(&database, 1);
    fails(save.cancel(), ErrorKind::Cancelled);
    wait_for_blocked(&database, 0);
    assert_eq!(latest(&store, "other"), Some(step("other", 1)));
    drop(lock);
    assert_eq!(latest(&store, "t"), None);
}

#[test]
fn a_write_whose_backend_is_killed_behind_pgbouncer_succeeds_on_its_retry() {
    let database = Database::new();
    let pooler = PgBouncer::to(&database.url(), 1);
    let store = open(pooler.url(), 1);
    let lock = Lock::thread(&database, "t");
    let [save] = start_saves(&store, ["t"]);
    wait_for_blocked(&database, 1);
    assert_eq!(kill_backends(&mut database.client()), 1);
    drop(lock);
    save.result().unwrap();
    assert_eq!(latest(&store, "t"), Some(step("t", 1)));
}

#[test]
fn calls_work_again_once_a_dead_pgbouncer_is_back() {
    let database = Database::new();
    let mut pooler = PgBouncer::to(&database.url(), 1);
    let store = open(pooler.url(), 1);
    save_all(&store, [step("t", 1)]);
    pooler.kill();
    fails(store.load_latest("t").wait(), ErrorKind::Connection);
    assert!(pooler.revive());
    assert_eq!(latest(&store, "t"), Some(step("t", 1)));
}

#[test]
fn a_password_that_pgbouncer_refuses_is_not_tried_at_the_next_host() {
    let database = Database::new();
    let pooler = PgBouncer::with(&database.url(), 1, "auth_type = plain");
    let next = TcpListener::bind("127.0.0.1:0").unwrap();
    let ports = [
        tcp_address(pooler.url()).1,
        next.local_addr().unwrap().port(),
    ];
    let hosts = format!("host=127.0.0.1,127.0.0.1&port={},{}", ports[0], ports[1]);
    let url = with_settings(pooler.url(), &(hosts + "&password=wrong&connect_timeout=2"));
    fails(Store::open(&url, sized(1)), ErrorKind::Connection);
    next.set_nonblocking(true).unwrap();
    assert!(next.accept().is_err());
}
