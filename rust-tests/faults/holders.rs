//! Claims among real processes, which race, freeze, die and fork.

use std::io::Read;
use std::sync::Mutex;
use std::time::Duration;

use neograph_pg::{Claim, ClaimOptions, ErrorKind, Store};
use nix::sys::signal::Signal;

use super::claims::{assert_taken, claim, take};
use super::stage::*;
use crate::support::cluster::wait_until;
use crate::support::database::Database;
use crate::support::pgbouncer::PgBouncer;
use crate::support::process::{Fork, Twin, isolated, orders, say};
use crate::support::records::{latest, list, save_all};

const BRIEF: ClaimOptions = ClaimOptions {
    ttl: SHORT,
    wait: Duration::ZERO,
};

fn wait_for_input_to_close() {
    let _ = std::io::stdin().read(&mut [0]);
}

#[test]
fn of_sixteen_workers_that_race_for_each_approval_exactly_one_pays() {
    const APPROVALS: usize = 200;
    if let Some([url]) = orders() {
        let store = open(&url, 1);
        say("ready");
        wait_for_input_to_close();
        for order in (0..APPROVALS).map(|number| format!("order-{number}")) {
            let _held = match store.claim(&order, ClaimOptions::default()).wait() {
                Err(error) if error.kind() == ErrorKind::Conflict => continue,
                held => held.unwrap(),
            };
            if latest(&store, &order).is_none() {
                say(&order);
                save_all(&store, [step(&order, 1)]);
            }
        }
        return;
    }
    let database = Database::new();
    drop(database.store());
    let pooler = PgBouncer::to(&database.url(), 4);
    let urls = [database.url(), pooler.url().to_owned()];
    let mut workers = Vec::from_iter((0..16).map(|nth| Twin::of_test(&[&urls[nth % 2]])));
    for worker in &mut workers {
        worker.hear().unwrap();
    }
    workers.iter_mut().for_each(Twin::close_input);
    let mut payments = Vec::from_iter(workers.into_iter().flat_map(Twin::finish));
    assert_eq!(payments.len(), APPROVALS);
    payments.sort();
    payments.dedup();
    assert_eq!(payments.len(), APPROVALS);
}

/// In a twin, holds `t` until its input closes, and then says what became of one more save.
fn hold_as_twin() -> bool {
    let Some([url]) = orders() else { return false };
    let store = open(&url, 1);
    let _held = store.claim("t", BRIEF).wait().unwrap();
    save_all(&store, [step("t", 1)]);
    say("holding");
    wait_for_input_to_close();
    let saved = store.save(step("t", 9)).wait();
    say(format_args!("{:?}", saved.map_err(|error| error.kind())));
    true
}

fn start_holder(url: &str) -> Twin {
    let mut holder = Twin::of_test(&[url]);
    holder.hear().unwrap();
    holder
}

fn wait_for_lapse(database: &Database) {
    let live = "SELECT count(*) FROM neograph_pg_claims WHERE expires_at > now()";
    wait_until("the claim lapses", || database.number(live) == 0);
}

#[test]
fn a_claim_outlives_its_ttl_until_its_holder_is_killed() {
    if hold_as_twin() {
        return;
    }
    let database = Database::new();
    let (store, holder) = (database.store(), start_holder(&database.url()));
    let expiry = "SELECT (date_part('epoch', expires_at) * 1000)::bigint FROM neograph_pg_claims";
    let first = database.number(expiry);
    wait_until("renewals have doubled its life", || {
        database.number(expiry) > first + SHORT.as_millis() as i64
    });
    holder.kill();
    let _held = claim(&store, "t", SHORT * 8).wait().unwrap();
    save_all(&store, [step("t", 2)]);
}

#[test]
fn a_frozen_holder_is_fenced_once_another_store_has_claimed_or_written() {
    if hold_as_twin() {
        return;
    }
    let database = Database::new();
    let (store, pooler) = (database.store(), PgBouncer::to(&database.url(), 2));
    for (claims, writes) in [(true, false), (false, true), (false, false)] {
        store.delete_thread("t").wait().unwrap();
        let holder = start_holder(pooler.url());
        holder.signal(Signal::SIGSTOP);
        wait_for_lapse(&database);
        if claims {
            drop(claim(&store, "t", SHORT * 8).wait().unwrap());
        }
        if writes {
            save_all(&store, [step("t", 2)]);
        }
        holder.signal(Signal::SIGCONT);
        let fenced = claims || writes;
        let outcome = if fenced { "Err(Conflict)" } else { "Ok(())" };
        assert_eq!(holder.finish(), [outcome]);
        assert_eq!(list(&store, "t").contains(&step("t", 9)), !fenced);
    }
}

#[test]
fn a_global_claim_is_released_as_the_process_exits() {
    static HELD: Mutex<Option<(Claim, Store)>> = Mutex::new(None);
    extern "C" fn destroy() {
        HELD.lock().unwrap().take();
    }
    if let Some([url]) = orders() {
        let store = open(&url, 1);
        *HELD.lock().unwrap() = Some((take(&store, "t"), store));
        // SAFETY: it only registers the function, as C++ does a global's destructor.
        assert_eq!(unsafe { nix::libc::atexit(destroy) }, 0);
        std::process::exit(0);
    }
    let database = Database::new();
    Twin::of_test(&[&database.url()]).finish();
    drop(take(&database.store(), "t"));
}

#[test]
fn a_forked_child_neither_holds_nor_releases_its_parent_s_claim() {
    isolated(|| {
        let database = Database::new();
        let store = database.store();
        let mut held = Some(take(&store, "t"));
        let child = Fork::run(|| {
            let inherited = held.take().unwrap();
            fails(inherited.check().wait(), ErrorKind::Conflict);
            fails(store.save(step("t", 1)).wait(), ErrorKind::Conflict);
            drop(inherited);
            assert_taken(&store, "t");
            let _own = take(&store, "own");
            store.close();
        });
        child.finish().unwrap();
        held.unwrap().check().wait().unwrap();
        drop(take(&store, "own"));
    });
}
