//! A primary and its streaming replica, both named in the connection string.

use neograph_pg::{ErrorKind, Store};
use nix::sys::signal::{Signal, kill};

use super::stage::*;
use crate::support::cluster::{Cluster, wait_until};
use crate::support::pgbouncer::PgBouncer;
use crate::support::proxy::tcp_address;
use crate::support::records::{chat, latest, list, save_all};
use crate::support::started::start;

/// A primary, its replica, and a store on both that has saved the first step of `t`.
fn pair() -> (Cluster, Cluster, Store) {
    // Small log files are quicker to copy.
    let primary = Cluster::builder().initdb("--wal-segsize=1").start();
    let replica = primary.replica();
    let ports = format!("{},{}", primary.port(), replica.port());
    let store = open(
        &format!("host=127.0.0.1,127.0.0.1 port={ports} user=postgres"),
        2,
    );
    save_all(&store, [step("t", 1)]);
    replica.catch_up_with(&primary);
    (primary, replica, store)
}

/// Changes a setting, for the open sessions too.
fn reconfigure(server: &Cluster, name: &str, value: &str) {
    let mut client = server.client();
    client
        .batch_execute(&format!("ALTER SYSTEM SET {name} = '{value}'"))
        .unwrap();
    client.batch_execute("SELECT pg_reload_conf()").unwrap();
    wait_until("the setting is read", || {
        let row = server.client().query_one(&format!("SHOW {name}"), &[]);
        row.unwrap().get::<_, &str>(0) == value
    });
}

#[track_caller]
fn assert_next_save_reaches(store: &Store, server: &Cluster, number: u64) {
    save_all(store, [step("t", number)]);
    assert_eq!(
        latest(&open(&server.url(), 1), "t"),
        Some(step("t", number))
    );
}

#[test]
fn writes_follow_a_promotion_and_stay_when_the_old_primary_returns_as_a_standby() {
    let (mut old, new, store) = pair();
    old.crash();
    // Until the promotion, the replica could only give stale answers.
    let error = fails(store.load_latest("t").wait(), ErrorKind::Connection);
    assert!(error.to_string().contains("read-only"), "{error}");
    new.promote();
    assert_next_save_reaches(&store, &new, 2);

    old.write("standby.signal", "");
    old.restart();
    kill_backends(&mut new.client());
    assert_next_save_reaches(&store, &new, 3);
    assert_eq!(list(&store, "t"), [3, 2, 1].map(|n| step("t", n)));
}

#[test]
fn writes_leave_a_primary_that_turns_read_only_under_open_connections() {
    let (old, new, store) = pair();
    new.promote();
    reconfigure(&old, "default_transaction_read_only", "on");
    assert_next_save_reaches(&store, &new, 2);

    // The connection that had no part in that save has moved too.
    let mut locker = new.client();
    locker
        .batch_execute("BEGIN; LOCK neograph_checkpoints")
        .unwrap();
    let loads = [(); 2].map(|()| start(store.load_latest("t")));
    wait_until("both connections are on the new primary", || {
        store.stats().reconnects == 2
    });
    drop(locker);
    for load in loads {
        assert_eq!(load.result().unwrap(), Some(step("t", 2)));
    }
}

#[test]
fn writes_pass_over_an_old_primary_that_takes_no_connections_for_now() {
    let (old, new, store) = pair();
    new.promote();
    // A smart shutdown waits for this session, and refuses new ones as a starting server does.
    let mut last_session = old.client();
    kill(postmaster(&old), Signal::SIGTERM).unwrap();
    wait_until("the old primary refuses logins", || {
        Store::open(&old.url(), sized(1)).is_err_and(|error| error.sqlstate() == Some("57P03"))
    });
    kill_backends(&mut last_session);
    assert_next_save_reaches(&store, &new, 2);
}

fn url_of(poolers: &[PgBouncer; 2]) -> String {
    let [first, second] = poolers.each_ref().map(|pooler| tcp_address(pooler.url()).1);
    format!("host=127.0.0.1,127.0.0.1 port={first},{second} user=postgres")
}

#[test]
fn calls_follow_a_promotion_through_a_pgbouncer_for_each_host() {
    let (mut old, new, _) = pair();
    let poolers = [&old, &new].map(|server| PgBouncer::to(&server.url(), 2));
    // Each pooler hears its server's role now, and repeats it ever after.
    drop(neograph_pg::probe(poolers[1].url()).unwrap());
    let [writer, reader] = [(); 2].map(|()| open(&url_of(&poolers), 1));
    old.stop();
    new.promote();
    old.write("standby.signal", "");
    old.restart();

    assert_next_save_reaches(&writer, &new, 2);
    // Its connection never broke, and now leads to a standby that lacks that save.
    assert_eq!(latest(&reader, "t"), Some(step("t", 2)));
    assert_next_save_reaches(&open(&url_of(&poolers), 1), &new, 3);
}

#[test]
fn a_pgbouncer_that_is_full_or_has_lost_its_server_is_passed_over() {
    let (mut old, new, _) = pair();
    new.promote();
    let poolers = [
        PgBouncer::with(&old.url(), 1, "max_client_conn = 1"),
        PgBouncer::to(&new.url(), 1),
    ];
    let only_client = open(poolers[0].url(), 1);
    let full = fails(
        Store::open(poolers[0].url(), sized(1)),
        ErrorKind::Connection,
    );
    assert_eq!(full.sqlstate(), Some("08P01"));
    assert_next_save_reaches(&open(&url_of(&poolers), 1), &new, 2);

    drop(only_client);
    old.crash();
    let url = url_of(&poolers) + " connect_timeout=2";
    assert_next_save_reaches(&open(&url, 1), &new, 3);
}

#[test]
fn values_that_the_replica_never_got_are_sent_again() {
    let (mut old, mut new, store) = pair();
    let mut turns = chat("chat", 5, 2000);
    let mut kept = save_all(&store, turns.by_ref().take(2));
    new.catch_up_with(&old);
    new.stop();
    save_all(&store, turns.by_ref().take(2));
    assert!(store.stats().bytes_saved > 0, "the saves should be deltas");
    old.crash();
    new.restart();
    new.promote();

    kept.insert(0, save_all(&store, turns).remove(0));
    assert_eq!(list(&open(&new.url(), 1), "chat"), kept);
}

#[test]
fn a_retried_write_still_waits_for_a_synchronous_replica() {
    let server = Cluster::start();
    let (store, mut client) = (open(&server.url(), 1), server.client());
    let waiting = format!("SELECT {OTHERS} AND wait_event = 'SyncRep'");
    for write in Write::ALL {
        let thread_id = format!("{write:?}");
        let (call, after) = write.on(&store, &thread_id, &fill(&store, &thread_id));
        reconfigure(&server, "synchronous_standby_names", "absent");
        // Commits wait only once the checkpointer has read the setting.
        client.batch_execute("CHECKPOINT").unwrap();
        let call = start(call);
        for attempt in 0..2 {
            wait_until("the commit waits for the replica", || {
                call.assert_unanswered();
                client.query(&waiting, &[]).unwrap().len() == 1
            });
            if attempt == 0 {
                kill_backends(&mut client);
            }
        }
        reconfigure(&server, "synchronous_standby_names", "");
        call.result().unwrap();
        assert_eq!(contents(&store, &thread_id), after);
    }
}

#[test]
fn a_commit_whose_wait_for_the_replica_is_cancelled_is_no_success() {
    // This hides the server's warning from a client that does not ask for it.
    let quiet = Cluster::builder().setting("client_min_messages", "error");
    let server = quiet.start();
    let (store, mut client) = (open(&server.url(), 1), server.client());
    let before = Write::ALL.map(|write| fill(&store, &format!("{write:?}")));
    reconfigure(&server, "synchronous_standby_names", "absent");
    client.batch_execute("CHECKPOINT").unwrap();
    let cancel = format!("SELECT pg_cancel_backend(pid) {OTHERS} AND wait_event = 'SyncRep'");
    for (write, before) in Write::ALL.into_iter().zip(before) {
        let call = start(write.on(&store, &format!("{write:?}"), &before).0);
        let mut result = None;
        wait_until("the write is answered", || {
            client.batch_execute(&cancel).unwrap();
            result = call.try_result();
            result.is_some()
        });
        let error = fails(result.unwrap(), ErrorKind::OutcomeUnknown).to_string();
        assert!(error.contains("synchronous standby"), "{error}");
    }
}
