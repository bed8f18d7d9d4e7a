//! The tries to take a claim.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::keeper::Keeper;
use crate::db::Session;
use crate::db::claims::{self, Lease};
use crate::db::load::{self, Pick};
use crate::{Error, ErrorKind, Result};

const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The pauses between tries. Each is about an eighth of the wait so far, so a short wait ends
/// promptly and a long one costs the server little. Notifications would not pass a pooler.
pub(super) fn pauses(wait: Duration) -> impl FnMut() -> Duration + Send {
    let mut since = None;
    move || {
        let waited = since.get_or_insert_with(Instant::now).elapsed();
        let pause = (waited / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        pause.min(wait.saturating_sub(waited))
    }
}

pub(super) struct Pursuit {
    keeper: Arc<Keeper>,
    root: String,
    /// The checkpoint that must be the root's latest, if any must.
    at: Option<String>,
    ttl: Duration,
    wait: Duration,
    /// When the first try began.
    since: Option<Instant>,
    /// The tries that got no answer, and so may have won. Each try has its own holder number, so a
    /// try that reaches the server late cannot revive a claim that has been lost since.
    unanswered: Vec<Lease>,
}

impl Pursuit {
    pub(super) fn new(
        keeper: Arc<Keeper>,
        root: String,
        at: Option<String>,
        ttl: Duration,
        wait: Duration,
    ) -> Self {
        Self {
            keeper,
            root,
            at,
            ttl,
            wait,
            since: None,
            unanswered: Vec::new(),
        }
    }

    pub(super) fn step(&mut self, session: &mut Session) -> Result<ControlFlow<Lease>> {
        let since = *self.since.get_or_insert_with(Instant::now);
        // A store holds one claim on a family at most, even if that claim has been lost. Writes carry
        // the store's claim, so the old holder's writes would otherwise pass as the new holder's.
        let is_taken_here = self.keeper.has(&self.root);
        if !is_taken_here && let Some(lease) = self.try_once(session)? {
            return Ok(ControlFlow::Break(lease));
        }
        if since.elapsed() < self.wait {
            return Ok(ControlFlow::Continue(()));
        }
        Err(self.refusal(is_taken_here))
    }

    fn try_once(&mut self, session: &mut Session) -> Result<Option<Lease>> {
        let (lease, asked) = (Lease::new(&self.root, self.ttl), Instant::now());
        self.unanswered.push(lease.clone());
        let won = claims::take(session, &lease, &self.unanswered)?;
        if won && let Some(stale) = self.staleness(session)? {
            // Released before the refusal, so that it cannot turn away a rightful claim after it.
            claims::release(session, &[lease])?;
            self.unanswered.clear();
            return Err(stale);
        }
        if won && !self.keeper.keep(&lease, asked)? {
            return Err(self.refusal(true));
        }
        self.unanswered.clear();
        Ok(won.then_some(lease))
    }

    /// The refusal to give if the root has left the checkpoint `at`. The caller holds the claim, so
    /// no other store can change the answer.
    fn staleness(&self, session: &mut Session) -> Result<Option<Error>> {
        let Some(at) = &self.at else { return Ok(None) };
        let latest = load::one(session, Pick::Last(&self.root, 1))?;
        let message = format!(
            "the latest checkpoint of thread {:?} is not {at:?}",
            self.root
        );
        let is_stale = latest.is_none_or(|latest| latest.id != *at);
        Ok(is_stale.then(|| Error::new(ErrorKind::Conflict, message)))
    }

    fn refusal(&self, is_taken_here: bool) -> Error {
        if !is_taken_here {
            return claims::taken(&self.root);
        }
        let message = format!("thread {:?} is claimed already, by this store", self.root);
        Error::new(ErrorKind::Conflict, message)
    }
}

impl Drop for Pursuit {
    fn drop(&mut self) {
        if !self.unanswered.is_empty() {
            let leases = std::mem::take(&mut self.unanswered);
            self.keeper.release(leases).start(drop);
        }
    }
}
