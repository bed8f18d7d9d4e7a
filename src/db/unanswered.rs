//! What a store remembers of commits that got no answer; `receipts.rs` settles them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::sync::Mutex;
use crate::{Error, ErrorKind, Result};

/// The server keeps an open receipt for an hour. Well after it was opened, its absence no longer
/// proves that nothing committed under it.
const VOUCHES_FOR: Duration = Duration::from_secs(50 * 60);

/// One commit of a connection: its receipt, and the commit's number on that receipt, from 1.
#[derive(Clone)]
pub(super) struct Turn {
    /// On Citus, the thread on whose worker the receipt's row is kept. Elsewhere it is empty.
    pub(super) ledger: String,
    pub(super) receipt: i64,
    pub(super) number: i32,
    /// When the receipt was first used.
    pub(super) opened: Instant,
}

/// The families that a call concerns.
#[derive(Clone)]
pub(crate) enum Families {
    All,
    /// By their roots.
    Some(BTreeSet<String>),
}

impl Families {
    pub(crate) fn has(&self, root: &str) -> bool {
        match self {
            Self::All => true,
            Self::Some(roots) => roots.contains(root),
        }
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        match self {
            Self::All => true,
            Self::Some(roots) => roots.iter().any(|root| other.has(root)),
        }
    }
}

/// A commit that was sent and not answered.
pub(super) struct Attempt {
    pub(super) turn: Turn,
    pub(super) families: Families,
    /// What closing the receipt showed:
    /// - `None`: it has not been closed yet.
    /// - `Some(None)`: the server has no record of the commit.
    /// - `Some(Some(refused))`: the commit happened, without the writes at these positions, from 1.
    pub(super) verdict: Mutex<Option<Option<Vec<i32>>>>,
}

impl Attempt {
    /// Whether its `nth` write took effect. The receipt must have been closed.
    pub(super) fn applied(&self, nth: i32) -> Result<bool> {
        match &*self.verdict.lock() {
            Some(Some(refused)) => Ok(!refused.contains(&nth)),
            Some(None) if self.turn.opened.elapsed() < VOUCHES_FOR => Ok(false),
            _ => Err(Error::new(
                ErrorKind::OutcomeUnknown,
                "the server no longer knows whether the write was stored",
            )),
        }
    }
}
