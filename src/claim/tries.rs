//! One call's tries at a claim, and what each may have won.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::keeper::Keeper;
use crate::db::Session;
use crate::db::claims::{self, Ending, Lease};
use crate::db::job_row::JobRow;
use crate::db::taking::{self, Taking};
use crate::jobs::{Job, progress};
use crate::{ErrorKind, Result};

/// A job that this store cannot run is put off for this long, so that the store takes others.
const PUT_OFF: Duration = Duration::from_secs(1);

/// A claim that the keeper now renews, and the job that it is for.
pub(super) type Won = (Lease, Option<Job>);

/// One call's tries. Whatever they may have won without its knowing is let go when it ends.
pub(super) struct Tries {
    pub(super) keeper: Arc<Keeper>,
    ttl: Duration,
    /// The tries that got no answer, and so may have won. Each try has its own holder number, so a
    /// try that reaches the server late cannot revive a claim that has been lost since.
    pub(super) unanswered: Vec<Lease>,
}

impl Tries {
    pub(super) fn new(keeper: &Arc<Keeper>, ttl: Duration) -> Self {
        Self {
            keeper: Arc::clone(keeper),
            ttl,
            unanswered: Vec::new(),
        }
    }

    pub(super) fn begin(&mut self, root: &str, ending: Ending) -> (Lease, Instant) {
        let lease = Lease::new(root, self.ttl);
        self.unanswered.push(lease.ending(ending));
        (lease, Instant::now())
    }

    pub(super) fn let_go(&mut self, session: &mut Session) -> Result<()> {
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
        let row = match taking::take(session, &lease, is_patient, new)? {
            Taking::Taken(row) => row,
            missed => {
                self.unanswered.clear();
                return Ok(Err(missed));
            }
        };
        let later = new.map_or(Ending::Unseen(PUT_OFF), |_| Ending::Withdrawn);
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
