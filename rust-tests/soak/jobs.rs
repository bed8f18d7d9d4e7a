//! Jobs that every process sends and runs. Each check panics on a contradiction.
//!
//! A family's jobs are the numbers from 1 up. Its one checkpoint has the number of the job that ran
//! last as its `step`, and either that run's name or [`FINISHED`] as its `current_node`.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use neograph_pg::{
    Call, Checkpoint, Claim, ClaimOptions, JobInfo, JobQuery, JobState, Result, Store,
    SubmitOptions,
};

use crate::support::records::{checkpoint, json};
use crate::support::rivals::assert_kind_fits_cause;

/// Short enough for a long fault to make a job's claim lapse.
const TTL: Duration = Duration::from_secs(1);

/// How many of a family's jobs may be open. With several, their order is put to the test.
const MOST_OPEN: i64 = 4;

const FINISHED: &str = "finished";

fn wait<T: Send + 'static>(call: Call<T>, writes: bool) -> Result<T> {
    (call.wait()).inspect_err(|error| assert_kind_fits_cause(error, writes))
}

/// The number of the family's job that ran last, and the name of that run.
fn last_run(store: &Store, family: &str) -> Result<(i64, String)> {
    let latest = wait(store.load_latest(family), false)?;
    Ok(latest.map_or((0, FINISHED.to_owned()), |it| (it.step, it.current_node)))
}

fn jobs_in(store: &Store, state: JobState) -> Result<Vec<JobInfo>> {
    let query = JobQuery {
        state: Some(state),
        ..JobQuery::default()
    };
    wait(store.jobs(query), false)
}

/// Does what an operator would, for a job whose workers the faults have hit too often.
fn retry_those_set_aside(store: &Store) -> Result<()> {
    for job in jobs_in(store, JobState::SetAside)? {
        wait(store.retry_job(&job.thread_id, &job.job_id), true)?;
    }
    Ok(())
}

/// The only sender of one family's jobs.
pub struct Sender {
    pub family: String,
    pub acknowledged: i64,
}

impl Sender {
    /// Submits the next job, unless too many are open. After a failure that is the same job again,
    /// which its key keeps from being recorded twice.
    pub fn step(&mut self, store: &Store) -> Result<()> {
        let number = self.acknowledged + 1;
        if number - last_run(store, &self.family)?.0 > MOST_OPEN {
            return retry_those_set_aside(store);
        }
        let options = SubmitOptions {
            key: Some(number.to_string()),
            ..SubmitOptions::default()
        };
        let job = json(&number.to_string());
        wait(store.submit(&self.family, job, options), true)?;
        self.acknowledged = number;
        Ok(())
    }
}

/// Takes a job of any family and runs it, and says whether one came within `patience`. `begun` is
/// called in the middle of the job.
pub fn run_next(store: &Store, patience: Duration, begun: impl FnOnce()) -> Result<bool> {
    let options = ClaimOptions {
        ttl: TTL,
        wait: patience,
    };
    let Some(claim) = wait(store.next_job("", options), true)? else {
        return Ok(false);
    };
    match run(store, &claim, begun) {
        Ok(()) => wait(claim.release(), true).map(|()| true),
        Err(error) => wait(claim.retry(Duration::ZERO), true).and(Err(error)),
    }
}

fn run(store: &Store, claim: &Claim, begun: impl FnOnce()) -> Result<()> {
    let (family, job) = (claim.thread_id(), claim.job().expect("it is for a job"));
    let (number, mut random) = (job.job.as_str().parse().unwrap(), Rng::new());
    // A run whose claim has gone to another may see anything, so each look is followed by a check.
    let look = || last_run(store, family).and_then(|it| wait(claim.check(), true).map(|()| it));
    let record = |name: &str| {
        let run = Checkpoint {
            step: number,
            current_node: name.to_owned(),
            ..checkpoint(family, family, &[])
        };
        wait(store.save(run), true)
    };

    let (last, by) = look()?;
    let follows = last == number - 1 && by == FINISHED;
    let repeats = last == number && job.attempt > 1;
    assert!(follows || repeats, "{family}: {job:?} after {last}, {by}");
    let name = format!("run {:016x}", random.u64(..));
    record(&name)?;
    begun();
    sleep(Duration::from_micros(random.u64(..5000)));
    assert_eq!(look()?, (number, name), "two jobs of {family} ran at once");
    record(FINISHED)
}

/// Once the faults and the workers have ended, runs the jobs that are left. Each family must then
/// have finished all that were `acknowledged`, and at most one more, whose answer was lost.
pub fn finish(store: &Store, acknowledged: &[(String, i64)]) {
    retry_those_set_aside(store).unwrap();
    // Within this time, every claim that was left behind has lapsed.
    while run_next(store, TTL * 2, || ()).unwrap() {}
    for state in JobState::ALL.into_iter().filter(|&it| it != JobState::Done) {
        assert_eq!(jobs_in(store, state).unwrap(), []);
    }
    for (family, acknowledged) in acknowledged {
        let query = JobQuery {
            thread_id: Some(family.clone()),
            limit: usize::MAX,
            ..JobQuery::default()
        };
        let recorded = store.jobs(query).wait().unwrap().len() as i64;
        let possible = *acknowledged..=acknowledged + 1;
        assert!(possible.contains(&recorded), "{family} has {recorded} jobs");
        let last = last_run(store, family).unwrap();
        assert_eq!(last, (recorded, FINISHED.to_owned()), "{family}");
    }
}
