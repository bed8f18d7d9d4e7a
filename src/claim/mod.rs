//! One worker at a time for a thread and its subgraphs.
//!
//! A claim is a row that names its holder by a random number. Each write carries its store's
//! number for the family, and the server compares the two in the write's own transaction.

mod keeper;
mod pursuit;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use keeper::Keeper;

use crate::db::Session;
use crate::db::claims::{self, Lease};
use crate::fork::Generation;
use crate::format::limits::check_name;
use crate::pool::Intent;
use crate::{Call, Error, Result, Store, lineage};
use pursuit::Pursuit;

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
        self.claim_if(thread_id, None, options)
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
        self.claim_if(thread_id, Some(checkpoint_id.to_owned()), options)
    }

    pub(crate) fn claim_if(
        &self,
        thread_id: &str,
        at: Option<String>,
        options: ClaimOptions,
    ) -> Call<Claim> {
        let step = check(thread_id, options).map(|()| {
            let (keeper, root) = (Arc::clone(&self.claims), lineage::root(thread_id));
            let mut pursuit =
                Pursuit::new(Arc::clone(&keeper), root, at, options.ttl, options.wait);
            move |session: &mut Session| {
                Ok(pursuit.step(session)?.map_break(|lease| Claim {
                    keeper: Arc::clone(&keeper),
                    lease,
                    taken_in: Generation::current(),
                }))
            }
        });
        Call::steps(&self.pool, Intent::Writes, step)
            .pausing(pursuit::pauses(options.wait))
            .named("claim", Some(thread_id))
    }
}

fn check(thread_id: &str, options: ClaimOptions) -> Result<()> {
    if !(MIN_TTL..=MAX_TTL).contains(&options.ttl) {
        return Err(Error::invalid(format!(
            "a claim's ttl must be between {MIN_TTL:?} and a year"
        )));
    }
    check_name("thread id", thread_id)
}

impl Claim {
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

    /// Lets go. If the call fails or is never run, the claim lapses after its `ttl`.
    pub fn release(self) -> Call<()> {
        self.give_up().unwrap_or_else(|| {
            Call::done(&self.keeper.pool).named("release_claim", Some(self.thread_id()))
        })
    }

    /// Stops the renewals, and returns the call that tells the server, if it needs telling.
    fn give_up(&self) -> Option<Call<()>> {
        let was_kept = self.taken_in.is_current() && self.keeper.forget(&self.lease);
        was_kept.then(|| self.keeper.release(vec![self.lease.clone()]))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(release) = self.give_up() {
            self.keeper.wait_briefly(release);
        }
    }
}

impl fmt::Debug for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Claim").field(&self.lease.root).finish()
    }
}
