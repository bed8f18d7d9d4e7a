//! Taking whichever job is next, and waiting for one.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::pursuit::pause_after;
use super::tries::{Tries, Won};
use crate::Result;
use crate::db::Session;
use crate::db::taking::Taking;
use crate::sync::Mutex;

/// How often a call looks when notices reach it. That finds only the jobs whose notice was lost,
/// and the claims that other workers took since its last look, which may lapse.
const LISTENING: Duration = Duration::from_secs(5);

/// How often it looks when they do not, so that a job starts within a second.
const POLLING: Duration = Duration::from_millis(800);

/// How long the call is to rest, unless the pool's news have moved on from this number.
type Rest = (Duration, u64);

pub(super) struct Seeker {
    tries: Tries,
    prefix: String,
    wait: Duration,
    /// When the first look began.
    since: Option<Instant>,
    /// The families whose locks were not to be had since the last rest. A long transaction on one
    /// must not hold up the others.
    locked: Vec<String>,
    /// Since when every rest has begun with such a family.
    locked_since: Option<Instant>,
    rest: Arc<Mutex<Rest>>,
}

impl Seeker {
    pub(super) fn new(tries: Tries, prefix: String, wait: Duration) -> Self {
        Self {
            tries,
            prefix,
            wait,
            since: None,
            locked: Vec::new(),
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

    pub(super) fn step(&mut self, session: &mut Session) -> Result<ControlFlow<Option<Won>>> {
        // A job that an earlier try may have taken would not show as due.
        self.tries.let_go(session)?;
        let keeper = Arc::clone(&self.tries.keeper);
        let (news, waited) = (
            keeper.pool.news(),
            self.since.get_or_insert_with(Instant::now),
        );
        let left = self.wait.saturating_sub(waited.elapsed());
        let (due, partial_until) = (keeper.backlog).look(
            session,
            &self.prefix,
            &self.locked,
            LISTENING,
            left.is_zero(),
        )?;
        if !due.roots.is_empty() {
            let won = self.take_one_of(session, due.roots)?;
            return Ok(won.map_or(Continue(()), |won| Break(Some(won))));
        } else if left.is_zero() {
            return Ok(Break(None));
        }
        let is_listening = session.direct_pid.is_some() && keeper.pool.listen();
        let was_locked = !std::mem::take(&mut self.locked).is_empty();
        self.locked_since = was_locked.then(|| self.locked_since.unwrap_or_else(Instant::now));
        let limits = [
            Some(if is_listening { LISTENING } else { POLLING }),
            due.next,
            partial_until.map(|time| time.saturating_duration_since(Instant::now())),
            self.locked_since.map(|time| pause_after(time.elapsed())),
        ];
        *self.rest.lock() = (limits.into_iter().flatten().fold(left, Duration::min), news);
        Ok(Continue(()))
    }

    /// A locked family is most often one whose job another worker is taking, so at first it is
    /// passed over. Only if nothing else is to be had is its lock waited for.
    fn take_one_of(
        &mut self,
        session: &mut Session,
        mut roots: Vec<String>,
    ) -> Result<Option<Won>> {
        for is_patient in [false, true] {
            for root in std::mem::take(&mut roots) {
                match self.tries.take_job(session, &root, is_patient, None)? {
                    Ok(won) => return Ok(Some(won)),
                    Err(Taking::Locked) => roots.push(root),
                    Err(_) => {}
                }
            }
        }
        self.locked.extend(roots);
        Ok(None)
    }
}
