//! Taking the claim on one family, and waiting for it.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::held::Claim;
use super::tries::Tries;
use crate::db::Session;
use crate::db::claims::{self, Lease};
use crate::db::job_row::JobRow;
use crate::db::load::{self, Pick};
use crate::db::taking::Want;
use crate::{Error, ErrorKind, Result};

const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The pause before the next try. It is about an eighth of the wait so far, so a short wait ends
/// promptly and a long one costs the server little. Notifications would not pass a pooler.
pub(super) fn pause_after(waited: Duration) -> Duration {
    (waited / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

/// The pauses between the tries of a call that may `wait` so long.
pub(super) fn pauses(wait: Duration) -> impl FnMut() -> Duration + Send {
    let mut since = None;
    move || {
        let waited = since.get_or_insert_with(Instant::now).elapsed();
        pause_after(waited).min(wait.saturating_sub(waited))
    }
}

pub(super) struct Pursuit {
    pub(super) tries: Tries,
    pub(super) root: String,
    /// The checkpoint that must be the root's latest, if any must.
    pub(super) at: Option<String>,
    /// The job to record along with the claim.
    pub(super) job: Option<JobRow>,
    pub(super) wait: Duration,
    /// When the first try began.
    pub(super) since: Option<Instant>,
}

impl Pursuit {
    pub(super) fn step(&mut self, session: &mut Session) -> Result<ControlFlow<Claim>> {
        let since = *self.since.get_or_insert_with(Instant::now);
        // A store holds one claim on a family at most, even if that claim has been lost. Writes carry
        // the store's claim, so the old holder's writes would otherwise pass as the new holder's.
        let is_taken_here = self.tries.keeper.has(&self.root);
        let won = match &self.job {
            _ if is_taken_here => None,
            None => self.try_once(session)?,
            Some(job) => {
                let root = std::slice::from_ref(&self.root);
                let mut haul = self.tries.take_jobs(session, root, Want::New(job))?;
                if haul.has_stale {
                    return Err(self.stale());
                }
                haul.claims.pop()
            }
        };
        match won {
            Some(won) => Ok(ControlFlow::Break(won)),
            None if since.elapsed() < self.wait => Ok(ControlFlow::Continue(())),
            None => Err(self.refusal(is_taken_here)),
        }
    }

    fn try_once(&mut self, session: &mut Session) -> Result<Option<Claim>> {
        let (lease, asked) = (Lease::new(&self.root, self.tries.ttl), Instant::now());
        self.tries.unanswered.push(lease.clone());
        let won = claims::take(session, &lease, &self.tries.unanswered)?;
        if won && self.is_stale(session)? {
            // Released before the refusal, so that it cannot turn away a rightful claim after it.
            self.tries.let_go(session)?;
            return Err(self.stale());
        }
        if won && !self.tries.keeper.keep(&lease, asked)? {
            return Err(self.refusal(true));
        }
        self.tries.unanswered.clear();
        Ok(won.then(|| Claim::new(&self.tries.keeper, lease, None)))
    }

    /// Whether the root has left the checkpoint `at`. The caller holds the claim, so no other store
    /// can change the answer.
    fn is_stale(&self, session: &mut Session) -> Result<bool> {
        let Some(at) = &self.at else { return Ok(false) };
        let latest = load::one(session, Pick::Last(&self.root, 1))?;
        Ok(latest.is_none_or(|latest| latest.id != *at))
    }

    fn stale(&self) -> Error {
        let (root, at) = (&self.root, self.at.as_deref().unwrap_or_default());
        let message = format!("the latest checkpoint of thread {root:?} is not {at:?}");
        Error::new(ErrorKind::Conflict, message)
    }

    fn refusal(&self, is_taken_here: bool) -> Error {
        let why = match (is_taken_here, &self.job) {
            (true, _) => "is claimed already, by this store",
            (false, Some(_)) => "is claimed by another store, or has a job that comes first",
            (false, None) => return claims::taken(&self.root),
        };
        Error::new(ErrorKind::Conflict, format!("thread {:?} {why}", self.root))
    }
}
