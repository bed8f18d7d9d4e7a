//! The tries to take a claim.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Claim, ClaimOptions, Keeper};
use crate::db::Session;
use crate::db::claims::{self, Lease};
use crate::fork::Generation;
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
    options: ClaimOptions,
    since: Option<Instant>,
    /// The tries that may have won without our hearing. Each has a number of its own, so one that
    /// arrives late cannot give a lost claim back.
    unanswered: Vec<Lease>,
}

impl Pursuit {
    pub(super) fn new(keeper: Arc<Keeper>, root: String, options: ClaimOptions) -> Self {
        Self {
            keeper,
            root,
            options,
            since: None,
            unanswered: Vec::new(),
        }
    }

    pub(super) fn step(&mut self, session: &mut Session) -> Result<ControlFlow<Claim>> {
        let since = *self.since.get_or_insert_with(Instant::now);
        // Even a lost claim keeps this store's next one out: their writes would look the same.
        let is_taken_here = self.keeper.has(&self.root);
        if !is_taken_here && let Some(claim) = self.try_once(session)? {
            return Ok(ControlFlow::Break(claim));
        }
        if since.elapsed() < self.options.wait {
            return Ok(ControlFlow::Continue(()));
        }
        Err(self.refusal(is_taken_here))
    }

    fn try_once(&mut self, session: &mut Session) -> Result<Option<Claim>> {
        let (lease, asked) = (Lease::new(&self.root, self.options.ttl), Instant::now());
        self.unanswered.push(lease.clone());
        let won = claims::take(session, &lease, &self.unanswered)?;
        if won && !self.keeper.keep(&lease, asked)? {
            return Err(self.refusal(true));
        }
        self.unanswered.clear();
        Ok(won.then(|| Claim {
            keeper: Arc::clone(&self.keeper),
            lease,
            taken_in: Generation::current(),
        }))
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
