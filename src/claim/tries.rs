//! One call's tries at a claim, and what each may have won.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::held::Claim;
use super::keeper::Keeper;
use crate::db::Session;
use crate::db::claims::{self, Ending, Lease};
use crate::db::job_row::JobRow;
use crate::db::taking::{self, Taking, Want};
use crate::jobs::{Job, progress};
use crate::{Error, ErrorKind, Result};

/// A job that this store cannot run is put off for this long, so that the store takes others.
const PUT_OFF: Duration = Duration::from_secs(1);

/// What a try at some families' jobs came to.
#[derive(Default)]
pub(super) struct Haul {
    pub(super) claims: Vec<Claim>,
    /// The families whose locks were not to be had.
    pub(super) locked: Vec<String>,
    pub(super) has_stale: bool,
}

/// One call's tries. Whatever they may have won without its knowing is let go when it ends.
pub(super) struct Tries {
    pub(super) keeper: Arc<Keeper>,
    pub(super) ttl: Duration,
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

    pub(super) fn let_go(&mut self, session: &mut Session) -> Result<()> {
        claims::release(session, &self.unanswered).map(|()| self.unanswered.clear())
    }

    /// Tries the first jobs of these families in turn, in one commit.
    pub(super) fn take_jobs(
        &mut self,
        session: &mut Session,
        roots: &[String],
        want: Want,
    ) -> Result<Haul> {
        self.let_go(session)?;
        let unseen = |delay| match want {
            Want::New(_) => Ending::Withdrawn,
            _ => Ending::Unseen(delay),
        };
        let lease = |root: &String| Lease::new(root, self.ttl).with_ending(unseen(Duration::ZERO));
        self.unanswered = roots.iter().map(lease).collect();
        let (asked, mut haul) = (Instant::now(), Haul::default());
        let (mut unwanted, mut failure) = (Vec::new(), None);
        for (lease, taking) in taking::take(session, &self.unanswered, want)? {
            match taking {
                Taking::Locked => haul.locked.push(lease.root.clone()),
                Taking::Stale => haul.has_stale = true,
                Taking::Taken(row) => match self.start(session, lease, &row, asked) {
                    Ok(Some(claim)) => haul.claims.push(claim),
                    Ok(None) => unwanted.push(lease.with_ending(unseen(PUT_OFF))),
                    Err(error) => match error.kind() {
                        ErrorKind::Corrupt => unwanted.push(lease.with_ending(Ending::Damaged)),
                        ErrorKind::Key | ErrorKind::Database => {
                            unwanted.push(lease.with_ending(unseen(PUT_OFF)));
                            failure = Some(error);
                        }
                        _ => return Err(error),
                    },
                },
            }
        }
        self.unanswered = unwanted;
        self.let_go(session)?;
        failure
            .filter(|_| haul.claims.is_empty())
            .map_or(Ok(haul), Err)
    }

    /// The claim for a job that was just taken, unless this store has one on the family already.
    fn start(
        &self,
        session: &mut Session,
        lease: &Lease,
        row: &JobRow,
        asked: Instant,
    ) -> Result<Option<Claim>> {
        let job = row.open(&session.shared.keys)?;
        let job = job.ok_or_else(|| Error::corrupt("an open job has no JSON"))?;
        if !self.keeper.keep(lease, asked)? {
            return Ok(None);
        }
        // Finding the progress can rewind subgraphs, and those writes must carry the claim.
        let progress = progress::of(session, row);
        let job = Job {
            progress: progress.inspect_err(|_| _ = self.keeper.forget(lease))?,
            attempt: row.attempts.cast_unsigned(),
            job_id: row.job_id.clone(),
            job,
        };
        Ok(Some(Claim::new(&self.keeper, lease.clone(), Some(job))))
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
