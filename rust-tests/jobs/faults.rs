//! Jobs when a reply is lost, a claim is lost, or a row is damaged.

use std::time::Instant;

use neograph_pg::JobState::{Done, Queued, Running, SetAside};
use neograph_pg::{Call, ErrorKind, Result};

use super::*;
use crate::faults::stage::{Lock, at_commit, fails, open, step, wait_for_blocked};
use crate::support::cluster::wait_until;
use crate::support::proxy::{Proxy, Way};
use crate::support::records::{damage, save_all};
use crate::support::started::start;

/// Lets `call` commit a change to the jobs, and loses the reply.
fn losing_the_reply<T: Send + 'static>(
    database: &Database,
    proxy: &Proxy,
    call: Call<T>,
) -> Result<T> {
    let commits = Lock::take(database, "SELECT pg_advisory_xact_lock(1, 1)");
    let started = start(call);
    wait_for_blocked(database, 1);
    proxy.hold(Way::Reply);
    drop(commits);
    wait_until("its reply is on the way", || proxy.is_holding());
    proxy.hang_up();
    let result = started.result();
    proxy.release();
    result
}

#[test]
fn a_lost_reply_costs_no_attempt_and_neither_repeats_a_job_nor_ends_the_next() {
    let database = Database::new();
    let other = database.store();
    let wait = "SET LOCAL lock_timeout = 0; PERFORM pg_advisory_xact_lock_shared(1, 1)";
    at_commit(&database, "neograph_pg_jobs", wait);
    let proxy = Proxy::to(&database.url());
    let store = open(proxy.url(), 1);
    submit(&other, "t", "1");
    submit(&other, "t", "2");

    let taken = losing_the_reply(&database, &proxy, store.next_job("", Default::default()));
    let claim = taken.unwrap().unwrap();
    assert_eq!((text(&claim), claim.job().unwrap().attempt), ("1", 1));
    losing_the_reply(&database, &proxy, claim.release()).unwrap();
    assert_eq!(states(&other, "t"), [Done, Queued]);

    let own = store.claim_job("u", json("3"), None, Default::default());
    let claim = losing_the_reply(&database, &proxy, own).unwrap();
    assert_eq!(claim.job().unwrap().attempt, 1);
    assert_eq!(states(&other, "u"), [Running]);
}

#[test]
fn a_call_that_is_cancelled_at_any_moment_loses_no_job() {
    let database = Database::new();
    let (store, mut random) = (database.store(), fastrand::Rng::with_seed(19));
    submit(&store, "t", "1");
    // The moments are spread over the time that one call takes on this machine, and a little more.
    let mut lasted = Duration::ZERO;
    for _ in 0..300 {
        let (sender, result) = std::sync::mpsc::channel();
        let call = store.next_job("", PATIENT);
        let canceller = call.start(move |claim| drop(sender.send(claim)));
        let moment = Instant::now() + lasted.mul_f64(1.2 * random.f64());
        while Instant::now() < moment {}
        canceller.cancel();
        if let Ok(claim) = result.recv().unwrap() {
            claim.unwrap().retry(Duration::ZERO).wait().unwrap();
        }
        wait_until("the job is back", || {
            let now = states(&store, "t");
            assert_ne!(now, [Done]);
            now == [Queued]
        });
        let start = Instant::now();
        let claim = store.next_job("", PATIENT).wait().unwrap().unwrap();
        lasted = start.elapsed().min(Duration::from_millis(5));
        claim.retry(Duration::ZERO).wait().unwrap();
    }
}

#[test]
fn a_holder_whose_claim_lapsed_and_was_ended_gives_its_job_back() {
    let database = Database::new();
    let (store, other) = (database.store(), database.store());
    submit(&store, "t", "1");
    let claim = next(&store).unwrap();
    database.execute("DELETE FROM neograph_pg_claims");
    // The refusal unwinds the block that holds the claim.
    fails(store.save(step("t", 1)).wait(), ErrorKind::Conflict);
    drop(claim);
    assert_eq!(next(&other).unwrap().job().unwrap().attempt, 2);
}

#[test]
fn a_damaged_job_is_set_aside_and_reported() {
    let database = Database::new();
    let store = database.store();
    let id = submit(&store, "t", "[1]");
    database.execute("UPDATE neograph_pg_jobs SET content = '[1'");
    submit(&store, "u", "2");
    assert_eq!(drain(&store), ["2"]);
    assert_eq!(states(&store, "t"), [SetAside]);
    assert!(damage(&store)[0].problem.contains(&id));
}

#[test]
fn jobs_work_where_the_default_isolation_is_stricter() {
    let database = Database::new();
    let name = database.name();
    database.execute(&format!(
        "ALTER DATABASE {name} SET default_transaction_isolation = serializable"
    ));
    let store = database.store();
    save_all(&store, [step("t", 1)]);
    submit(&store, "t", "1");
    submit(&store, "t", "2");
    assert_eq!(drain(&database.store()), ["1", "2"]);
}
