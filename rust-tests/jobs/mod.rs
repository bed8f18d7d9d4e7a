//! Jobs and labels.

mod faults;
mod labels;
mod queue;
mod rewinding;
mod upkeep;
mod waiting;

use std::time::Duration;

use neograph_pg::{Claim, ClaimOptions, JobQuery, JobState, Key, Options, Store, SubmitOptions};

use crate::support::database::Database;
use crate::support::records::json;

pub const PATIENT: ClaimOptions = ClaimOptions {
    ttl: Duration::from_secs(30),
    wait: Duration::from_secs(600),
};

/// A store whose keys are each one of these bytes, repeated.
pub fn with_keys(database: &Database, keys: &[u8]) -> Store {
    let options = Options {
        keys: Vec::from_iter(keys.iter().map(|it| Key::new(&[*it; 32]).unwrap())),
        ..Options::default()
    };
    Store::open(&database.url(), options).unwrap()
}

pub fn submit(store: &Store, thread_id: &str, job: &str) -> String {
    let submitted = store.submit(thread_id, json(job), SubmitOptions::default());
    submitted.wait().unwrap()
}

/// The next job, if one is due now.
pub fn next(store: &Store) -> Option<Claim> {
    store.next_job("", ClaimOptions::default()).wait().unwrap()
}

pub fn text(claim: &Claim) -> &str {
    claim.job().unwrap().job.as_str()
}

/// Ends every job that is due, and returns their JSON in the order that they came.
pub fn drain(store: &Store) -> Vec<String> {
    let end = |claim: Claim| {
        let text = text(&claim).to_owned();
        claim.release().wait().unwrap();
        text
    };
    std::iter::from_fn(|| next(store)).map(end).collect()
}

pub fn states(store: &Store, thread_id: &str) -> Vec<JobState> {
    let query = JobQuery {
        thread_id: Some(thread_id.into()),
        ..JobQuery::default()
    };
    let jobs = store.jobs(query).wait().unwrap();
    jobs.iter().map(|job| job.state).collect()
}

/// Leaves a job as a worker that was killed would, once its `ttl` has passed.
pub fn die_holding(database: &Database, claim: Claim) {
    let root = claim.thread_id().to_owned();
    let holder = database.number(&format!(
        "SELECT holder FROM neograph_pg_jobs WHERE thread_id = '{root}' AND holder IS NOT NULL"
    ));
    claim.retry(Duration::ZERO).wait().unwrap();
    database.execute(&format!(
        "UPDATE neograph_pg_jobs SET holder = {holder}, blocker = {holder}
        WHERE thread_id = '{root}' AND due_us IS NOT NULL"
    ));
}
