//! Taking whichever job is next, and waiting for one.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backlog::Backlog;
use super::desks::Desks;
use super::held::Claim;
use super::pursuit::pause_after;
use super::tries::Tries;
use crate::Result;
use crate::db::Session;
use crate::db::taking::{Search, Want};
use crate::fork::PerProcess;
use crate::sync::Mutex;

/// How often a call looks when notices reach it. That finds only the jobs whose notice was lost,
/// and the claims that other workers took since its last look, which may lapse.
const LISTENING: Duration = Duration::from_secs(5);

/// How often it looks when they do not, so that a job starts within a second.
const POLLING: Duration = Duration::from_millis(800);

/// A search returns this many families for each job that is wanted, since other stores are after the
/// same ones.
const CANDIDATES: usize = 4;

/// Past this a search grows no more, since each family that is tried takes a lock.
const MOST_CANDIDATES: usize = 128;

/// What a store's calls for the next job have in common.
#[derive(Default)]
pub(crate) struct Seeking {
    backlog: PerProcess<Backlog>,
    desks: PerProcess<Desks>,
}

/// How long the call is to rest, unless the pool's news have moved on from this number.
type Rest = (Duration, u64);

pub(super) struct Seeker {
    tries: Tries,
    seeking: Arc<Seeking>,
    prefix: String,
    wait: Duration,
    /// When the first look began.
    since: Option<Instant>,
    /// The families whose locks were not to be had since the last rest. A long transaction on one
    /// must not hold up the others.
    locked: Vec<String>,
    /// How many families a search asks for. It grows while all that come back are locked or gone.
    most: usize,
    /// Since when every rest has begun with such a family.
    locked_since: Option<Instant>,
    rest: Arc<Mutex<Rest>>,
}

impl Seeker {
    pub(super) fn new(tries: Tries, seeking: Arc<Seeking>, prefix: String, wait: Duration) -> Self {
        Self {
            tries,
            seeking,
            prefix,
            wait,
            since: None,
            locked: Vec::new(),
            most: 0,
            locked_since: None,
            rest: Arc::default(),
        }
    }

    /// The pauses between its steps.
    pub(super) fn pauses(&self) -> impl FnMut() -> Duration + Send + use<> {
        let (rest, pool) = (Arc::clone(&self.rest), Arc::clone(&self.tries.keeper.pool));
        move || match std::mem::take(&mut *rest.lock()) {
            (rest, news) if news == pool.news() => rest,
            _ => Duration::ZERO,
        }
    }

    pub(super) fn step(&mut self, session: &mut Session) -> Result<ControlFlow<Option<Claim>>> {
        // A job that an earlier try may have taken would not show as due.
        self.tries.let_go(session)?;
        let (pool, seeking) = (
            Arc::clone(&self.tries.keeper.pool),
            Arc::clone(&self.seeking),
        );
        let (news, waited) = (pool.news(), self.since.get_or_insert_with(Instant::now));
        let left = self.wait.saturating_sub(waited.elapsed());
        let (wish, mut in_vain) = ((self.prefix.clone(), self.tries.ttl), None);
        let claim = seeking.desks.serve(&wish, |wanted| {
            self.most = self.most.max(CANDIDATES * (wanted() + 1));
            let search = Search {
                prefix: &self.prefix,
                skipped: &self.locked,
                most: self.most,
                horizon: LISTENING,
            };
            let (due, partial_until) = seeking.backlog.look(session, search, left.is_zero())?;
            in_vain = due.roots.is_empty().then_some((due.next, partial_until));
            self.take_of(session, &due.roots, wanted())
        })?;
        let Some((next_due, partial_until)) = in_vain else {
            return Ok(claim.map_or(Continue(()), |claim| Break(Some(claim))));
        };
        if left.is_zero() {
            return Ok(Break(None));
        }
        let is_listening = session.direct_pid.is_some() && pool.listen();
        let was_locked = !std::mem::take(&mut self.locked).is_empty();
        self.locked_since = was_locked.then(|| self.locked_since.unwrap_or_else(Instant::now));
        let limits = [
            Some(if is_listening { LISTENING } else { POLLING }),
            next_due,
            partial_until.map(|time| time.saturating_duration_since(Instant::now())),
            self.locked_since.map(|time| pause_after(time.elapsed())),
        ];
        *self.rest.lock() = (limits.into_iter().flatten().fold(left, Duration::min), news);
        Ok(Continue(()))
    }

    /// A locked family is most often one whose job another worker is taking, so at first it is
    /// passed over. Only if nothing else is to be had is its lock waited for.
    fn take_of(
        &mut self,
        session: &mut Session,
        roots: &[String],
        wanted: usize,
    ) -> Result<Vec<Claim>> {
        // On Citus a statement should concern one family, so that it needs only one worker.
        let at_once = if session.shared.is_distributed() {
            1
        } else {
            usize::MAX
        };
        let mut locked = Vec::new();
        for roots in roots.chunks(at_once) {
            let haul = self.tries.take_jobs(session, roots, Want::Many(wanted))?;
            if !haul.claims.is_empty() {
                return Ok(haul.claims);
            }
            locked.extend(haul.locked);
        }
        if roots.len() == self.most && self.most < MOST_CANDIDATES {
            self.most *= CANDIDATES;
            return Ok(Vec::new());
        }
        // A few are enough. The others are searched for again, behind jobs that may be free by then.
        for root in locked.chunks(1).take(CANDIDATES) {
            let haul = self.tries.take_jobs(session, root, Want::One)?;
            if !haul.claims.is_empty() {
                return Ok(haul.claims);
            }
            self.locked.extend(haul.locked);
        }
        Ok(Vec::new())
    }
}
