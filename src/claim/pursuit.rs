//! The tries to take the claim on one family.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::keeper::Keeper;
use crate::db::Session;
use crate::db::claims::{self, Ending, Lease};
use crate::db::jobs::{self, JobRow, Taking};
use crate::db::load::{self, Pick};
use crate::jobs::{Job, progress};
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

/// A claim that the keeper now renews, and the job that it is for.
pub(super) type Won = (Lease, Option<Job>);

/// One call's tries. Whatever they may have won without its knowing is let go when it ends.
pub(super) struct Tries {
    pub(super) keeper: Arc<Keeper>,
    ttl: Duration,
    /// The tries that got no answer, and so may have won. Each try has its own holder number, so a
    /// try that reaches the server late cannot revive a claim that has been lost since.
    unanswered: Vec<Lease>,
}

impl Tries {
    pub(super) fn new(keeper: &Arc<Keeper>, ttl: Duration) -> Self {
        Self {
            keeper: Arc::clone(keeper),
            ttl,
            unanswered: Vec::new(),
        }
    }

    fn begin(&mut self, root: &str, ending: Ending) -> (Lease, Instant) {
        let lease = Lease::new(root, self.ttl);
        self.unanswered.push(lease.ending(ending));
        (lease, Instant::now())
    }

    fn let_go(&mut self, session: &mut Session) -> Result<()> {
        claims::release(session, &self.unanswered).map(|()| self.unanswered.clear())
    }

    /// Tries to take a family's first job, or to record a `new` one and take that.
    pub(super) fn take_job(
        &mut self,
        session: &mut Session,
        root: &str,
        is_patient: bool,
        new: Option<&JobRow>,
    ) -> Result<Result<Won, Taking>> {
        self.let_go(session)?;
        let unseen = new.map_or(Ending::Unseen(Duration::ZERO), |_| Ending::Withdrawn);
        let (lease, asked) = self.begin(root, unseen);
        let row = match jobs::take(session, &lease, is_patient, new)? {
            Taking::Taken(row) => row,
            missed => {
                self.unanswered.clear();
                return Ok(Err(missed));
            }
        };
        // A job that this store cannot run is kept from it for a while, so that it takes others.
        let later = new.map_or(Ending::Unseen(LONGEST_PAUSE), |_| Ending::Withdrawn);
        let (ending, outcome) = match row.open(&session.shared.keys) {
            Ok(Some(job)) if self.keeper.keep(&lease, asked)? => {
                // It may write, and so comes after `keep`.
                let progress = progress::of(session, &row);
                let job = Job {
                    progress: progress.inspect_err(|_| _ = self.keeper.forget(&lease))?,
                    attempt: row.attempts.cast_unsigned(),
                    job_id: row.job_id,
                    job,
                };
                self.unanswered.clear();
                return Ok(Ok((lease, Some(job))));
            }
            Ok(Some(_)) => (later, Ok(())),
            Err(error) if error.kind() != ErrorKind::Corrupt => (later, Err(error)),
            _ => (Ending::Damaged, Ok(())),
        };
        self.unanswered = vec![lease.ending(ending)];
        self.let_go(session)?;
        outcome.map(|()| Err(Taking::Passed))
    }
}

impl Drop for Tries {
    fn drop(&mut self) {
        if !self.unanswered.is_empty() {
            let leases = std::mem::take(&mut self.unanswered);
            self.keeper.release(leases).start(drop);
        }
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
    pub(super) fn step(&mut self, session: &mut Session) -> Result<ControlFlow<Won>> {
        let since = *self.since.get_or_insert_with(Instant::now);
        // A store holds one claim on a family at most, even if that claim has been lost. Writes carry
        // the store's claim, so the old holder's writes would otherwise pass as the new holder's.
        let is_taken_here = self.tries.keeper.has(&self.root);
        let won = match &self.job {
            _ if is_taken_here => None,
            None => self.try_once(session)?.map(|lease| (lease, None)),
            Some(job) => match self.tries.take_job(session, &self.root, true, Some(job))? {
                Err(Taking::Stale) => return Err(self.stale()),
                taken => taken.ok(),
            },
        };
        match won {
            Some(won) => Ok(ControlFlow::Break(won)),
            None if since.elapsed() < self.wait => Ok(ControlFlow::Continue(())),
            None => Err(self.refusal(is_taken_here)),
        }
    }

    fn try_once(&mut self, session: &mut Session) -> Result<Option<Lease>> {
        let (lease, asked) = self.tries.begin(&self.root, Ending::AT_ONCE);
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
        Ok(won.then_some(lease))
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
