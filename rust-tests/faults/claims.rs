//! Claims, within one process.

use std::thread;
use std::time::{Duration, Instant};

use neograph_pg::{Call, Claim, ClaimOptions, ErrorKind, ExpireOptions, Store};

use super::stage::*;
use crate::support::cluster::wait_until;
use crate::support::database::Database;
use crate::support::pgbouncer::PgBouncer;
use crate::support::proxy::{Proxy, Way};
use crate::support::records::{latest, list, save_all};
use crate::support::started::start;

/// The thread of a subgraph that runs at the node `sub` of the thread `t`.
const CHILD: &str = "subgraph/1:t3:sub";

const LONG: Duration = Duration::from_secs(600);

/// A try at a claim that does not lapse while a test runs.
pub fn claim(store: &Store, thread_id: &str, wait: Duration) -> Call<Claim> {
    store.claim(thread_id, ClaimOptions { ttl: LONG, wait })
}

pub fn take(store: &Store, thread_id: &str) -> Claim {
    claim(store, thread_id, Duration::ZERO).wait().unwrap()
}

#[track_caller]
pub fn assert_taken(store: &Store, thread_id: &str) {
    fails(
        claim(store, thread_id, Duration::ZERO).wait(),
        ErrorKind::Conflict,
    );
}

fn rows(database: &Database) -> i64 {
    database.number("SELECT count(*) FROM neograph_pg_claims")
}

#[test]
fn a_family_has_one_holder_and_only_its_store_writes_directly_or_behind_pgbouncer() {
    let database = Database::new();
    let pooler = PgBouncer::to(&database.url(), 2);
    for url in [&database.url(), pooler.url()] {
        let [holder, other] = [(); 2].map(|()| open(url, 2));
        let held = take(&holder, CHILD);
        assert_eq!(held.thread_id(), "t");
        for thread_id in ["t", CHILD] {
            assert_taken(&holder, thread_id);
            assert_taken(&other, thread_id);
            let before = fill(&holder, thread_id);
            for write in [Write::Save, Write::Put, Write::Clear] {
                let (call, _) = write.on(&other, thread_id, &before);
                fails(call.wait(), ErrorKind::Conflict);
            }
            assert_eq!(contents(&other, thread_id), before);
        }
        drop(take(&other, "unrelated"));
        held.check().wait().unwrap();

        held.release().wait().unwrap();
        save_all(&other, [step("t", 2)]);
        drop(take(&other, "t"));
        holder.delete_thread("t").wait().unwrap();
        assert_eq!(rows(&database), 0);
    }
}

#[test]
fn a_refused_write_spares_those_that_share_its_statement() {
    let database = Database::new();
    let (holder, store) = (database.store(), open(&database.url(), 1));
    let _held = take(&holder, "b");
    let plug = Plug::new(&database, &store);
    let [a, b, c] = start_saves(&store, ["a", "b", "c"]);
    plug.pull();
    fails(b.result(), ErrorKind::Conflict);
    a.result().and(c.result()).unwrap();
    assert_eq!(latest(&store, "b"), None);
}

#[test]
fn waiting_holds_no_connection_and_ends_with_a_release_a_cancel_or_the_time() {
    let database = Database::new();
    let [holder, store] = [(); 2].map(|()| open(&database.url(), 1));
    for holder in [&holder, &store] {
        let held = take(holder, "t");
        let [winner, cancelled] = [(); 2].map(|()| start(claim(&store, "t", Duration::MAX)));
        let began = Instant::now();
        fails(claim(&store, "t", SHORT).wait(), ErrorKind::Conflict);
        assert!((SHORT..SHORT * 2).contains(&began.elapsed()));
        save_all(&store, [step("other", 1)]);
        fails(cancelled.cancel(), ErrorKind::Cancelled);
        winner.assert_unanswered();
        drop(held);
        winner.result().unwrap().check().wait().unwrap();
    }
    let _held = take(&holder, "t");
    let waiting = start(claim(&store, "t", LONG));
    store.close();
    fails(waiting.result(), ErrorKind::Closed);
}

#[test]
fn a_claim_waits_for_the_writes_that_were_let_in_before_it() {
    let database = Database::new();
    let [writer, store] = [(); 2].map(|()| database.store());
    let commits = Lock::commits(&database);
    let [save] = start_saves(&writer, [CHILD]);
    wait_for_blocked(&database, 1);
    let claiming = start(claim(&store, "t", Duration::ZERO));
    wait_for_blocked(&database, 2);
    drop(commits);
    let _held = claiming.result().unwrap();
    assert_eq!(latest(&store, CHILD), Some(step(CHILD, 1)));
    save.result().unwrap();
}

#[test]
fn a_late_step_does_not_revive_an_erased_thread() {
    let database = Database::new();
    let [holder, other] = [(); 2].map(|()| database.store());
    let held = take(&holder, "t");
    let before = fill(&holder, "t");
    other.delete_thread("t").wait().unwrap();
    for thread_id in ["t", CHILD] {
        for write in Write::ALL {
            let (call, _) = write.on(&holder, thread_id, &before);
            fails(call.wait(), ErrorKind::Conflict);
        }
        assert_eq!(contents(&other, thread_id), Contents::default());
    }
    fails(held.check().wait(), ErrorKind::Conflict);
    assert_taken(&holder, "t");

    // Letting go of a lost claim does not end its successor.
    let next = take(&other, "t");
    held.release().wait().unwrap();
    next.check().wait().unwrap();
}

#[test]
fn expire_leaves_a_claimed_family() {
    let database = Database::new();
    let [holder, other] = [(); 2].map(|()| database.store());
    save_all(&holder, [step("t", 1), step(CHILD, 1), step("free", 1)]);
    let _held = take(&holder, "t");
    let options = ExpireOptions {
        idle: Duration::from_millis(1),
        include_interrupted: true,
        ..ExpireOptions::default()
    };
    wait_until("the free thread expires", || {
        other.expire(options.clone(), drop).wait().unwrap();
        latest(&other, "free").is_none()
    });
    assert_eq!([list(&other, "t").len(), list(&other, CHILD).len()], [1, 1]);
}

#[test]
fn a_claim_whose_answer_is_lost_is_won_on_the_retry_or_given_back() {
    let database = Database::new();
    let proxy = Proxy::to(&database.url());
    let store = open(proxy.url(), 1);
    drop(take(&store, "t"));
    proxy.cut([(Way::Reply, 0)]);
    take(&store, "t").check().wait().unwrap();
    assert_eq!(proxy.take_traffic().cuts, 1);

    proxy.hold(Way::Reply);
    let claiming = start(claim(&store, "t", Duration::ZERO));
    wait_until("the claim has committed", || rows(&database) == 1);
    fails(claiming.cancel(), ErrorKind::Cancelled);
    wait_until("it is given back", || rows(&database) == 0);
}

fn whole_seconds_to_drop<T>(value: T) -> u64 {
    let began = Instant::now();
    drop(value);
    began.elapsed().as_secs()
}

#[test]
fn closing_releases_every_claim_and_a_silent_server_does_not_hold_up_drops() {
    let database = Database::new();
    let proxy = Proxy::to(&database.url());
    let store = open(proxy.url(), 1);
    let [first, _second] = ["a", "b"].map(|thread_id| take(&store, thread_id));
    drop(store);
    assert_eq!(rows(&database), 0);
    fails(first.check().wait(), ErrorKind::Closed);
    first.release().wait().unwrap();

    let store = open(proxy.url(), 1);
    let first = take(&store, "first");
    let others = Vec::from_iter((0..40).map(|number| take(&store, &number.to_string())));
    proxy.hold_all();
    // The first drop waits its second for the server, and so shows the others that waiting is no
    // use. Closing waits one more second, to tell the server to stop the release that it was sent.
    assert_eq!(whole_seconds_to_drop(first), 1);
    assert_eq!(whole_seconds_to_drop(others), 0);
    assert_eq!(whole_seconds_to_drop(store), 1);
}

#[test]
fn a_renewal_goes_ahead_of_the_calls_that_wait() {
    let database = Database::new();
    let store = open(&database.url(), 1);
    let options = ClaimOptions {
        ttl: SHORT,
        wait: Duration::ZERO,
    };
    let _held = store.claim("t", options).wait().unwrap();
    let plug = Plug::new(&database, &store);
    let _lock = Lock::thread(&database, "stuck");
    let _stuck = start_saves(&store, ["stuck"]);
    let waiting = store.stats().calls_waiting;
    wait_until("a renewal is due", || store.stats().calls_waiting > waiting);
    let expiry = "SELECT (date_part('epoch', expires_at) * 1000)::bigint FROM neograph_pg_claims";
    let before = database.number(expiry);
    plug.pull();
    wait_until("it is renewed", || database.number(expiry) > before);
}

#[test]
fn bad_requests_are_refused() {
    let database = Database::new();
    let store = database.store();
    for ttl in [Duration::ZERO, Duration::MAX] {
        let options = ClaimOptions {
            ttl,
            ..ClaimOptions::default()
        };
        let error = fails(store.claim("t", options).wait(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains("ttl"), "{error}");
    }
    fails(claim(&store, "a\0b", LONG).wait(), ErrorKind::InvalidInput);
    let reader = database.read_only_store();
    fails(claim(&reader, "t", LONG).wait(), ErrorKind::InvalidInput);
}

#[test]
fn ten_thousand_claims_are_renewed_in_a_few_statements_and_a_locked_one_holds_up_none() {
    const CLAIMS: u32 = 10_000;
    let database = Database::new();
    let store = &open(&database.url(), 8);
    let take_share = |first: u32| {
        let take = |number: u32| {
            let options = ClaimOptions {
                ttl: SHORT * 8 + Duration::from_micros((number * 100).into()),
                wait: Duration::ZERO,
            };
            store.claim(&number.to_string(), options).wait().unwrap()
        };
        Vec::from_iter((first..CLAIMS).step_by(8).map(take))
    };
    let _held = thread::scope(|scope| {
        let shares = [0, 1, 2, 3, 4, 5, 6, 7].map(|first| scope.spawn(move || take_share(first)));
        shares.map(|share| share.join().unwrap())
    });
    let one_row = "SELECT FROM neograph_pg_claims WHERE thread_id = '0' FOR UPDATE";
    let lock = Lock::take(&database, one_row);
    database.execute("CREATE TABLE earlier AS TABLE neograph_pg_claims");
    let (calls, began) = (store.stats().calls, Instant::now());
    let renewed = "SELECT count(*) FROM neograph_pg_claims AS c JOIN earlier USING (thread_id)
        WHERE c.expires_at > earlier.expires_at";
    wait_until("the others are renewed", || {
        database.number(renewed) == i64::from(CLAIMS) - 1
    });
    // Renewals are at least an eighth of the shortest ttl apart.
    assert!(store.stats().calls - calls <= began.elapsed().as_secs() + 2);
    drop(lock);
    store.close();
}
