//! A claim in its holder's hands.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::keeper::Keeper;
use crate::Call;
use crate::db::Session;
use crate::db::claims::{self, Ending, Lease};
use crate::fork::Generation;
use crate::jobs::Job;
use crate::pool::Intent;

/// A year: short enough to add to an `Instant` or a timestamp.
pub(super) const MAX_TTL: Duration = Duration::from_secs(365 * 24 * 3600);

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
    /// Its caller has been given it. Until then, as when the call is cancelled just as it ends,
    /// dropping it must not end a job that nobody has seen.
    pub(super) is_delivered: bool,
}

impl Claim {
    pub(super) fn new(keeper: &Arc<Keeper>, lease: Lease, job: Option<Job>) -> Self {
        Self {
            keeper: Arc::clone(keeper),
            lease,
            job,
            taken_in: Generation::current(),
            is_delivered: false,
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
        let retry = Ending::Retry(after.min(MAX_TTL));
        let ending = self.job.as_ref().map_or(Ending::Freed, |_| retry);
        self.end(ending)
    }

    /// Lets go of a claim that its caller never saw, so that its job's attempt does not count.
    #[cfg(feature = "bridge")]
    pub(crate) fn give_back(self) -> Call<()> {
        self.end(Ending::Unseen(Duration::ZERO))
    }

    fn usual_ending(&self) -> Ending {
        self.job.as_ref().map_or(Ending::Freed, |_| Ending::Done)
    }

    fn end(self, ending: Ending) -> Call<()> {
        self.give_up(ending).unwrap_or_else(|| {
            Call::done(&self.keeper.pool).named("release_claim", Some(self.thread_id()))
        })
    }

    /// Stops the renewals, and returns the call that tells the server, if it needs telling.
    fn give_up(&self, ending: Ending) -> Option<Call<()>> {
        let was_kept = self.taken_in.is_current() && self.keeper.forget(&self.lease);
        was_kept.then(|| self.keeper.release(vec![self.lease.with_ending(ending)]))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.is_delivered {
            // This may be one of the pool's own threads, so it does not wait.
            (self.give_up(self.lease.ending)).map(|release| release.start(drop));
        } else if let Some(release) = self.give_up(self.usual_ending()) {
            self.keeper.wait_briefly(release);
        }
    }
}

impl fmt::Debug for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Claim").field(&self.lease.root).finish()
    }
}
