//! Which job a worker gets, and what becomes of it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use neograph_pg::JobState::{Cancelled, Done, Queued, Running, SetAside, Stale};
use neograph_pg::{ClaimOptions, ErrorKind, JobQuery, Progress, SubmitOptions};

use super::*;
use crate::faults::stage::{Lock, fails, step};
use crate::support::records::save_all;

#[test]
fn a_family_s_jobs_run_in_order_and_across_families_the_oldest_goes_first() {
    let database = Database::new();
    let store = database.store();
    for (thread_id, job) in [("a", "1"), ("a", " 2 "), ("b", "3"), ("c", "4")] {
        submit(&store, thread_id, job);
    }
    let (first, second) = (next(&store).unwrap(), next(&store).unwrap());
    assert_eq!([text(&first), text(&second)], ["1", "3"]);
    assert_eq!(states(&store, "a"), [Running, Queued]);
    drop((first, second));
    assert_eq!(drain(&store), [" 2 ", "4"]);
    assert_eq!(states(&store, "a"), [Done, Done]);
    let kept = "SELECT count(*) FROM neograph_pg_jobs WHERE content IS NOT NULL";
    assert_eq!(database.number(kept), 0);
}

#[test]
fn a_claimed_or_locked_family_holds_up_no_other() {
    let database = Database::new();
    let (store, other) = (database.store(), database.store());
    let busy = other.claim("claimed", Default::default()).wait().unwrap();
    submit(&store, "claimed", "1");
    // More than one search returns.
    for nth in 0..10 {
        submit(&store, &format!("locked-{nth}"), "2");
    }
    submit(&store, "free", "3");
    let lock = |nth| Lock::thread(&database, &format!("locked-{nth}"));
    let locks = Vec::from_iter((0..10).map(lock));
    assert_eq!(drain(&store), ["3"]);
    busy.release().wait().unwrap();
    assert_eq!(drain(&store), ["1"]);
    drop(locks);
    let last = store.next_job("locked-9", PATIENT).wait().unwrap().unwrap();
    assert_eq!(last.thread_id(), "locked-9");
}

#[test]
fn a_key_makes_a_repeated_submit_harmless() {
    let database = Database::new();
    let store = database.store();
    let keyed = |thread_id, job| {
        let options = SubmitOptions {
            key: Some("click".into()),
            at: None,
        };
        store.submit(thread_id, json(job), options).wait().unwrap()
    };
    let id = keyed("t", "1");
    assert_eq!(keyed("t", "2"), id);
    assert_ne!(keyed("u", "3"), id);
    assert_eq!(drain(&store), ["1", "3"]);
    assert_eq!(keyed("t", "4"), id);
    assert!(next(&store).is_none());

    // A job that ended over a week ago is forgotten when its family's next one ends.
    database.execute("UPDATE neograph_pg_jobs SET ended_us = ended_us - 8 * 864e8::bigint");
    submit(&store, "t", "5");
    assert_eq!(drain(&store), ["5"]);
    assert_eq!(states(&store, "t"), [Done]);
}

#[test]
fn a_job_at_a_checkpoint_runs_only_if_the_thread_is_still_there_when_it_first_starts() {
    let database = Database::new();
    let store = database.store();
    save_all(&store, [step("t", 1)]);
    for job in ["1", "2"] {
        let options = SubmitOptions {
            at: Some("t-1".into()),
            key: None,
        };
        store.submit("t", json(job), options).wait().unwrap();
    }
    submit(&store, "t", "3");
    let claim = next(&store).unwrap();
    save_all(&store, [step("t", 2)]);
    die_holding(&database, claim);
    assert_eq!(drain(&store), ["1", "3"]);
    assert_eq!(states(&store, "t"), [Done, Stale, Done]);
}

#[test]
fn another_attempt_has_the_same_id_and_is_told_how_far_the_run_got() {
    let database = Database::new();
    let store = database.store();
    let id = submit(&store, "t", "1");
    let saving = |nth, next_node: &str| {
        let mut checkpoint = step("t", nth);
        checkpoint.next_nodes = vec![next_node.into()];
        Some(checkpoint)
    };
    let attempts = [
        (Progress::None, None),
        (Progress::None, saving(1, "pay")),
        (Progress::Unfinished, saving(2, "__end__")),
        (Progress::Done, None),
    ];
    for (attempt, (progress, checkpoint)) in (1..).zip(attempts) {
        let claim = next(&store).unwrap();
        let job = claim.job().unwrap();
        assert_eq!((&job.job_id, job.attempt), (&id, attempt));
        assert_eq!(job.progress, progress);
        save_all(&store, checkpoint);
        die_holding(&database, claim);
    }
}

#[test]
fn a_retry_waits_out_its_delay_and_its_family_waits_behind_it() {
    let database = Database::new();
    let store = database.store();
    let id = submit(&store, "t", "1");
    submit(&store, "t", "2");
    // Asking for another attempt is no death, however often.
    for _ in 0..8 {
        next(&store).unwrap().retry(Duration::ZERO).wait().unwrap();
    }
    next(&store).unwrap().retry(Duration::MAX).wait().unwrap();
    drop(store.claim("t", Default::default()).wait().unwrap());
    assert!(next(&store).is_none());
    assert!(store.retry_job("t", &id).wait().unwrap());
    assert_eq!(drain(&store), ["1", "2"]);
    assert!(!store.retry_job("t", &id).wait().unwrap());
}

#[test]
fn a_job_that_keeps_asking_for_another_attempt_holds_up_no_other_family() {
    let database = Database::new();
    let store = database.store();
    submit(&store, "a", "1");
    submit(&store, "b", "2");
    next(&store).unwrap().retry(Duration::ZERO).wait().unwrap();
    assert_eq!(drain(&store), ["2", "1"]);
}

#[test]
fn what_others_save_while_an_untouched_job_waits_for_its_retry_is_not_its_progress() {
    let database = Database::new();
    let store = database.store();
    save_all(&store, [step("t", 1)]);
    let options = SubmitOptions {
        at: Some("t-1".into()),
        key: None,
    };
    store.submit("t", json("1"), options).wait().unwrap();
    submit(&store, "t", "2");
    for nth in [2, 3] {
        next(&store).unwrap().retry(Duration::ZERO).wait().unwrap();
        save_all(&store, [step("t", nth)]);
    }
    let claim = next(&store).unwrap();
    let job = claim.job().unwrap();
    assert_eq!((job.attempt, job.progress), (2, Progress::None));
    assert_eq!(states(&store, "t"), [Stale, Running]);
}

#[test]
fn an_empty_key_or_checkpoint_is_refused() {
    let database = Database::new();
    let store = database.store();
    for (at, key) in [(Some(String::new()), None), (None, Some(String::new()))] {
        let refused = store.submit("t", json("1"), SubmitOptions { at, key });
        fails(refused.wait(), ErrorKind::InvalidInput);
    }
}

#[test]
fn a_job_that_keeps_killing_its_workers_is_set_aside_until_it_is_retried_or_cancelled() {
    let database = Database::new();
    let store = database.store();
    let id = submit(&store, "t", "1");
    submit(&store, "t", "2");
    let kill_five = || {
        (0..5).for_each(|_| die_holding(&database, next(&store).unwrap()));
        assert!(next(&store).is_none());
        assert_eq!(states(&store, "t"), [SetAside, Queued]);
    };
    kill_five();
    let status = store.status().wait().unwrap();
    assert_eq!((status.open_jobs, status.set_aside_jobs), (1, 1));
    assert!(status.oldest_job_ms.is_some());
    assert!(store.retry_job("t", &id).wait().unwrap());
    kill_five();
    assert!(store.cancel_job("t", &id).wait().unwrap());
    assert!(!store.cancel_job("t", &id).wait().unwrap());
    assert_eq!(drain(&store), ["2"]);
    assert_eq!(states(&store, "t"), [Cancelled, Done]);
}

#[test]
fn cancelling_a_running_job_fences_its_worker() {
    let database = Database::new();
    let (worker, operator) = (database.store(), database.store());
    let id = submit(&operator, "t", "1");
    submit(&operator, "t", "2");
    let cancelled = next(&worker).unwrap();
    assert!(operator.cancel_job("t", &id).wait().unwrap());
    let successor = next(&operator).unwrap();
    fails(worker.save(step("t", 1)).wait(), ErrorKind::Conflict);
    submit(&worker, "t", "3");
    cancelled.release().wait().unwrap();
    assert_eq!(states(&operator, "t"), [Cancelled, Running, Queued]);
    successor.check().wait().unwrap();
}

#[test]
fn a_claim_can_bring_its_own_job_which_outlives_its_store() {
    let database = Database::new();
    let (store, worker) = (database.store(), database.store());
    let claim = |job, at| (store.claim_job("t", json(job), at, Default::default())).wait();
    submit(&store, "t", "1");
    fails(claim("2", None), ErrorKind::Conflict);
    assert_eq!(drain(&worker), ["1"]);
    fails(claim("3", Some("t-1")), ErrorKind::Conflict);
    save_all(&store, [step("t", 1)]);
    let held = claim("4", Some("t-1")).unwrap();
    assert_eq!((text(&held), held.job().unwrap().attempt), ("4", 1));
    assert!(next(&worker).is_none());
    store.close();
    drop(held);
    let second = next(&worker).unwrap();
    assert_eq!((text(&second), second.job().unwrap().attempt), ("4", 2));
}

#[test]
fn jobs_are_listed_in_pages_by_prefix_and_state() {
    let database = Database::new();
    let store = database.store();
    for (nth, thread_id) in ["a%2", "a%1", "a%1", "ab", "a%1"].iter().enumerate() {
        submit(&store, thread_id, &nth.to_string());
    }
    let _running = next(&store).unwrap();
    let (mut listed, mut query) = (Vec::new(), JobQuery::default());
    (query.prefix, query.limit) = ("a%".into(), 1);
    while let Some(job) = store.jobs(query.clone()).wait().unwrap().pop() {
        listed.push(job.job.unwrap().into_string());
        query.after = Some((job.thread_id, job.job_id));
    }
    assert_eq!(listed, ["1", "2", "4", "0"]);
    (query.after, query.state) = (None, Some(Running));
    assert_eq!(store.jobs(query).wait().unwrap()[0].thread_id, "a%2");
    fails(
        store.submit("a\0", json("1"), Default::default()).wait(),
        ErrorKind::InvalidInput,
    );
}

#[test]
fn racing_workers_end_each_job_once_and_in_its_family_s_order() {
    const JOBS: usize = 300;
    let database = Database::new();
    let (sender, mut random) = (database.store(), fastrand::Rng::with_seed(19));
    // For each family, the jobs that have ended, and whether one is running.
    let seen: Mutex<HashMap<String, (Vec<String>, bool)>> = Mutex::default();
    let ended = || -> usize { seen.lock().unwrap().values().map(|it| it.0.len()).sum() };
    let mut sent: HashMap<String, (Vec<String>, bool)> = HashMap::new();
    // Three workers share each store, so that they take jobs for each other.
    let stores = [database.store(), database.store()];
    let work = |seed: u64| {
        let (store, mut random) = (&stores[seed as usize % 2], fastrand::Rng::with_seed(seed));
        let briefly = ClaimOptions {
            wait: Duration::from_millis(50),
            ..PATIENT
        };
        while ended() < JOBS {
            let Some(claim) = store.next_job("", briefly).wait().unwrap() else {
                continue;
            };
            let root = claim.thread_id().to_owned();
            let was_running = std::mem::replace(
                &mut seen.lock().unwrap().entry(root.clone()).or_default().1,
                true,
            );
            assert!(!was_running);
            claim.check().wait().unwrap();
            let (ends, mut seen) = (random.u8(..4) > 0, seen.lock().unwrap());
            let family = seen.get_mut(&root).unwrap();
            family.0.extend(ends.then(|| text(&claim).to_owned()));
            family.1 = false;
            drop(seen);
            match ends {
                true => claim.release().wait().unwrap(),
                false => claim.retry(Duration::ZERO).wait().unwrap(),
            }
        }
    };
    std::thread::scope(|scope| {
        for seed in 0..6 {
            scope.spawn(move || work(seed));
        }
        for nth in 0..JOBS {
            let root = format!("t{}", random.u8(..6));
            submit(&sender, &root, &nth.to_string());
            sent.entry(root).or_default().0.push(nth.to_string());
        }
    });
    assert_eq!(seen.into_inner().unwrap(), sent);
}
