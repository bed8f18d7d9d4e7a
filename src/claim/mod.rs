//! One worker at a time for a thread and its subgraphs.
//!
//! A claim is a row that names its holder by a random number. Each write carries its store's
//! number for the family, and the server compares the two in the write's own transaction.
//!
//! A job runs under a claim. `pursuit` takes the claim on one family, with a job or without, and
//! `seeker` goes through the `backlog` for whichever job is next.

mod backlog;
mod keeper;
mod pursuit;
mod seeker;
mod tries;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use keeper::Keeper;

use crate::db::Session;
use crate::db::claims::{self, Ending, Lease};
use crate::db::job_row::JobRow;
use crate::fork::Generation;
use crate::format::limits::check_name;
use crate::jobs::{Job, job_id};
use crate::pool::{Intent, NEXT_JOB};
use crate::{Call, Error, Json, Result, Store, lineage};
use pursuit::Pursuit;
use seeker::Seeker;
use tries::{Tries, Won};

/// Renewals could not keep up with less.
const MIN_TTL: Duration = Duration::from_millis(100);

/// A year: short enough to add to an `Instant` or a timestamp.
const MAX_TTL: Duration = Duration::from_secs(365 * 24 * 3600);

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

/// Its store's sole right to write to a thread and its subgraphs. It is renewed in the background.
///
/// Dropping it releases it, and waits up to a second for the server to hear. In a forked child it
/// stays the parent's.
#[must_use = "dropping a claim releases it"]
pub struct Claim {
    keeper: Arc<Keeper>,
    lease: Lease,
    job: Option<Job>,
    taken_in: Generation,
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
        let (keeper, shared) = (Arc::clone(&self.claims), &self.pool.shared);
        let row = |job| JobRow::new(thread_id, job_id(thread_id, None), at.clone(), &job, shared);
        let job = check("thread id", thread_id, options).and_then(|()| job.map(row).transpose());
        let step = job.map(|job| {
            let mut pursuit = Pursuit {
                tries: Tries::new(&keeper, options.ttl),
                root: lineage::root(thread_id),
                at,
                job,
                wait: options.wait,
                since: None,
            };
            move |it: &mut Session| Ok(pursuit.step(it)?.map_break(|won| Claim::of(&keeper, won)))
        });
        Call::steps(&self.pool, Intent::Writes, step)
            .pausing(pursuit::pauses(options.wait))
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
        let (keeper, tries) = (
            Arc::clone(&self.claims),
            Tries::new(&self.claims, options.ttl),
        );
        let mut seeker = Seeker::new(tries, prefix.to_owned(), options.wait);
        let pauses = seeker.pauses();
        let step = move |session: &mut Session| {
            Ok((seeker.step(session)?).map_break(|won| won.map(|won| Claim::of(&keeper, won))))
        };
        let step = check("prefix", prefix, options).map(|()| step);
        (Call::steps(&self.pool, Intent::Writes, step).pausing(pauses)).named(NEXT_JOB, None)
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

impl Claim {
    fn of(keeper: &Arc<Keeper>, (lease, job): Won) -> Self {
        Self {
            keeper: Arc::clone(keeper),
            lease,
            job,
            taken_in: Generation::current(),
        }
    }

    /// The job that it is held for, if it came from `next_job` or `claim_job`.
    pub fn job(&self) -> Option<&Job> {
        self.job.as_ref()
    }

    /// The root of the family that is claimed.
    pub fn thread_id(&self) -> &str {
        &self.lease.root
    }

    /// Renews the claim now, or fails with [`Conflict`](crate::ErrorKind::Conflict) if it is lost.
    /// A claim fences only writes to the store, so this is for just before any other effect.
    pub fn check(&self) -> Call<()> {
        let (lease, is_ours) = (self.lease.clone(), self.taken_in.is_current());
        let body = move |session: &mut Session| {
            let is_held = is_ours && claims::renew_one(session, &lease)?;
            is_held
                .then_some(())
                .ok_or_else(|| claims::lost(&lease.root))
        };
        Call::once(&self.keeper.pool, Intent::Writes, Ok(body))
            .named("check_claim", Some(self.thread_id()))
    }

    /// Lets go, which ends its job unless the claim was lost. If the call fails or is never run,
    /// the claim lapses after its `ttl`, and another worker gets the job.
    pub fn release(self) -> Call<()> {
        let ending = self.usual_ending();
        self.end(ending)
    }

    /// Lets go, but keeps its job, which is due again `after` this long, or a year at most. The
    /// family's later jobs wait for it.
    pub fn retry(self, after: Duration) -> Call<()> {
        let after = self
            .job
            .as_ref()
            .map_or(Duration::ZERO, |_| after.min(MAX_TTL));
        self.end(Ending::Retry(after))
    }

    /// Lets go of a claim that its caller never saw, so that its job's attempt does not count.
    #[cfg(feature = "bridge")]
    pub(crate) fn give_back(self) -> Call<()> {
        self.end(Ending::Unseen(Duration::ZERO))
    }

    fn usual_ending(&self) -> Ending {
        self.job.as_ref().map_or(Ending::AT_ONCE, |_| Ending::Done)
    }

    fn end(self, ending: Ending) -> Call<()> {
        self.give_up(ending).unwrap_or_else(|| {
            Call::done(&self.keeper.pool).named("release_claim", Some(self.thread_id()))
        })
    }

    /// Stops the renewals, and returns the call that tells the server, if it needs telling.
    fn give_up(&self, ending: Ending) -> Option<Call<()>> {
        let was_kept = self.taken_in.is_current() && self.keeper.forget(&self.lease);
        was_kept.then(|| self.keeper.release(vec![self.lease.ending(ending)]))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(release) = self.give_up(self.usual_ending()) {
            self.keeper.wait_briefly(release);
        }
    }
}

impl fmt::Debug for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Claim").field(&self.lease.root).finish()
    }
}
