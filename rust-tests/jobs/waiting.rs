//! Workers that wait for a job, and what looking for one costs.

use std::time::Duration;

use neograph_pg::{ClaimOptions, ErrorKind};

use super::*;
use crate::faults::stage::{fails, kill_backends, open, wait_for_sessions};
use crate::support::pgbouncer::PgBouncer;
use crate::support::proxy::Proxy;
use crate::support::started::start;

const LISTENS: &str = "query LIKE '%LISTEN neograph_pg_jobs' AND state = 'idle'";

#[test]
fn a_waiting_worker_is_told_of_each_way_in_which_a_job_becomes_due() {
    let database = Database::new();
    let (store, mut client) = (database.store(), database.client());
    client.batch_execute("LISTEN neograph_pg_jobs").unwrap();
    let mut is_told = || {
        use postgres::fallible_iterator::FallibleIterator;
        // The server sends what is pending before it answers.
        client.batch_execute("SELECT 1").unwrap();
        client.notifications().iter().count().unwrap() > 0
    };
    let plain = store.claim("t", Default::default()).wait().unwrap();
    submit(&store, "t", "1");
    submit(&store, "t", "2");
    assert!(is_told());
    assert!(next(&store).is_none() && !is_told());
    plain.release().wait().unwrap();
    assert!(is_told());
    next(&store).unwrap().retry(Duration::ZERO).wait().unwrap();
    assert!(is_told());
    next(&store).unwrap().release().wait().unwrap();
    assert!(is_told());
    next(&store).unwrap().release().wait().unwrap();
    drop(store.claim("t", Default::default()).wait().unwrap());
    assert!(!is_told());
}

#[test]
fn a_waiting_worker_gets_its_job_directly_behind_a_pooler_and_after_losing_its_connections() {
    let database = Database::new();
    let pooler = PgBouncer::to(&database.url(), 2);
    let pooled = open(pooler.url(), 1);
    let waiting = start(pooled.next_job("", PATIENT));
    // With one connection, this ends after the first look.
    pooled.load_latest("t").wait().unwrap();
    submit(&database.store(), "t", "1");
    assert_eq!(text(&waiting.result().unwrap().unwrap()), "1");
    drop((pooled, pooler));

    let store = open(&database.url(), 1);
    for is_cut in [false, true] {
        let waiting = start(store.next_job("", PATIENT));
        wait_for_sessions(&database, LISTENS, 1);
        if is_cut {
            kill_backends(&mut database.client());
        }
        submit(&database.store(), "t", "2");
        assert_eq!(text(&waiting.result().unwrap().unwrap()), "2");
    }
}

#[test]
fn closing_ends_a_wait_and_the_connection_that_listens() {
    let database = Database::new();
    let store = open(&database.url(), 1);
    let waiting = start(store.next_job("", PATIENT));
    wait_for_sessions(&database, LISTENS, 1);
    store.close();
    fails(waiting.result(), ErrorKind::Closed);
    wait_for_sessions(&database, LISTENS, 0);
}

#[test]
fn a_waiting_worker_gets_the_job_of_one_that_is_cut_off_which_then_cannot_end_it() {
    let database = Database::new();
    let proxy = Proxy::to(&database.url());
    let (frozen, store) = (open(proxy.url(), 2), database.store());
    submit(&store, "t", "1");
    let brief = ClaimOptions {
        ttl: Duration::from_millis(300),
        ..PATIENT
    };
    let lost = frozen.next_job("", brief).wait().unwrap().unwrap();
    proxy.hold_all();
    let claim = store.next_job("", PATIENT).wait().unwrap().unwrap();
    assert_eq!(claim.job().unwrap().attempt, 2);
    proxy.release();
    lost.release().wait().unwrap();
    assert_eq!(states(&store, "t"), [JobState::Running]);
    claim.check().wait().unwrap();
}

#[test]
fn a_job_that_becomes_due_behind_a_long_run_of_ended_ones_is_still_found() {
    let database = Database::new();
    let store = database.store();
    let held = store.claim_job("old", json("0"), None, PATIENT).wait();
    submit(&store, "old", "1");
    database.execute(
        "INSERT INTO neograph_pg_jobs (thread_id, job_id, submitted_us, due_us)
        SELECT 'ended' || n, '', n, n FROM generate_series(1, 50000) AS n",
    );
    let _snapshot = crate::faults::stage::Lock::take(&database, "SELECT txid_current()");
    database.execute("DELETE FROM neograph_pg_jobs WHERE job_id = ''");
    // The searches from the front are slow now, so most of these start further on.
    for nth in 2..12 {
        submit(&store, "new", &nth.to_string());
        assert_eq!(text(&next(&store).unwrap()), nth.to_string());
    }
    database.execute(
        "UPDATE neograph_pg_jobs SET submitted_us = submitted_us - 36e8::bigint
        WHERE thread_id = 'old'",
    );
    drop(held.unwrap());
    assert_eq!(drain(&store), ["1"]);
}
