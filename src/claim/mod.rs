//! One worker at a time for a thread and its subgraphs.
//!
//! A claim is a row that names its holder by a random number. Each write carries its store's
//! number for the family, and the server compares the two in the write's own transaction.
//!
//! A job runs under a claim. `pursuit` takes the claim on one family, with a job or without, and
//! `seeker` goes through the `backlog` for whichever job is next, for itself and for the calls that
//! wait at its `desks`.

mod backlog;
mod desks;
mod held;
mod keeper;
mod pursuit;
mod seeker;
mod tries;

use std::sync::Arc;
use std::time::Duration;

pub use held::Claim;
pub(crate) use keeper::Keeper;

use crate::db::Session;
use crate::db::job_row::JobRow;
use crate::format::limits::check_name;
use crate::jobs::job_id;
use crate::pool::{Intent, NEXT_JOB};
use crate::{Call, Error, Json, Result, Store, lineage};
use held::MAX_TTL;
use pursuit::Pursuit;
use seeker::Seeker;
pub(crate) use seeker::Seeking;
use tries::Tries;

/// Renewals could not keep up with less.
const MIN_TTL: Duration = Duration::from_millis(100);

/// How [`Store::claim`] takes a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClaimOptions {
    /// How long the claim outlasts a holder that has died or is frozen, by the server's clock.
    pub ttl: Duration,
    /// How long to wait for another holder to let go.
    pub wait: Duration,
}

impl Default for ClaimOptions {
    fn default() -> Self {
        Self {
            ttl: Duration::from_secs(30),
            wait: Duration::ZERO,
        }
    }
}

impl Store {
    /// Claims a thread's family: its root, and the subgraphs below that.
    ///
    /// While it is held, a second claim and other stores' writes fail with
    /// [`Conflict`](crate::ErrorKind::Conflict). So do this store's writes once the claim is lost,
    /// to another store after it lapsed or to the thread's erasure, until it is dropped.
    ///
    /// ```no_run
    /// # use neograph_pg::{ClaimOptions, Options, Store};
    /// # let store = Store::open("", Options::default())?;
    /// let claim = store.claim("order-7", ClaimOptions::default()).wait()?;
    /// let latest = store.load_latest("order-7").wait()?;
    /// claim.release().wait()?;
    /// # Ok::<(), neograph_pg::Error>(())
    /// ```
    pub fn claim(&self, thread_id: &str, options: ClaimOptions) -> Call<Claim> {
        self.claim_if(thread_id, None, None, options)
    }

    /// Like [`claim`](Self::claim), but fails with [`Conflict`](crate::ErrorKind::Conflict) unless
    /// `checkpoint_id` is the latest checkpoint of the family's root. That is decided while the new
    /// claim is held, so an approval cannot reach a question other than the one that was shown.
    pub fn claim_at(
        &self,
        thread_id: &str,
        checkpoint_id: &str,
        options: ClaimOptions,
    ) -> Call<Claim> {
        self.claim_if(thread_id, Some(checkpoint_id.to_owned()), None, options)
    }

    /// Records a job and takes it at once, for a caller that runs it itself. If the caller dies, a
    /// worker gets the job. It fails like [`claim_at`](Self::claim_at), and also while the family
    /// has an open job, and then records nothing to run.
    pub fn claim_job(
        &self,
        thread_id: &str,
        job: Json,
        at: Option<&str>,
        options: ClaimOptions,
    ) -> Call<Claim> {
        self.claim_if(thread_id, at.map(str::to_owned), Some(job), options)
    }

    pub(crate) fn claim_if(
        &self,
        thread_id: &str,
        at: Option<String>,
        job: Option<Json>,
        options: ClaimOptions,
    ) -> Call<Claim> {
        let shared = &self.pool.shared;
        let row = |job| JobRow::new(thread_id, job_id(thread_id, None), at.clone(), &job, shared);
        let job = check("thread id", thread_id, options).and_then(|()| job.map(row).transpose());
        let step = job.map(|job| {
            let mut pursuit = Pursuit {
                tries: Tries::new(&self.claims, options.ttl),
                root: lineage::root(thread_id),
                at,
                job,
                wait: options.wait,
                since: None,
            };
            move |session: &mut Session| pursuit.step(session)
        });
        Call::steps(&self.pool, Intent::Writes, step)
            .pausing(pursuit::pauses(options.wait))
            .delivering(|claim| claim.is_delivered = true)
            .named("claim", Some(thread_id))
    }

    /// Takes the oldest job that is due, of the families whose roots start with `prefix`, with the
    /// claim on its family. It gives nothing if none comes within `options.wait`.
    ///
    /// ```no_run
    /// # use neograph_pg::{ClaimOptions, Options, Store};
    /// # let store = Store::open("", Options::default())?;
    /// while let Some(claim) = store.next_job("", ClaimOptions::default()).wait()? {
    ///     println!("{}: {:?}", claim.thread_id(), claim.job());
    ///     claim.release().wait()?;
    /// }
    /// # Ok::<(), neograph_pg::Error>(())
    /// ```
    pub fn next_job(&self, prefix: &str, options: ClaimOptions) -> Call<Option<Claim>> {
        let (tries, seeking) = (
            Tries::new(&self.claims, options.ttl),
            Arc::clone(&self.seeking),
        );
        let mut seeker = Seeker::new(tries, seeking, prefix.to_owned(), options.wait);
        let pauses = seeker.pauses();
        let step =
            check("prefix", prefix, options).map(|()| move |it: &mut Session| seeker.step(it));
        Call::steps(&self.pool, Intent::Writes, step)
            .pausing(pauses)
            .delivering(|claim| claim.iter_mut().for_each(|it| it.is_delivered = true))
            .named(NEXT_JOB, None)
    }
}

fn check(what: &str, name: &str, options: ClaimOptions) -> Result<()> {
    if !(MIN_TTL..=MAX_TTL).contains(&options.ttl) {
        return Err(Error::invalid(format!(
            "a claim's ttl must be between {MIN_TTL:?} and a year"
        )));
    }
    check_name(what, name)
}
