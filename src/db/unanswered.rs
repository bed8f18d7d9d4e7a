//! What a store remembers of write statements that got no answer; `receipts.rs` settles them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::sync::Mutex;
use crate::{Error, ErrorKind, Result};

/// The server keeps an open receipt for an hour. Well after it was opened, its absence no longer
/// proves that nothing committed under it.
const VOUCHES_FOR: Duration = Duration::from_secs(50 * 60);

/// One turn on a receipt.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub(super) receipt: i64,
    pub(super) number: i32,
    pub(super) opened: Instant,
}

/// A statement that was sent and not answered.
pub(super) struct Attempt {
    pub(super) ledger: String,
    pub(super) turn: Turn,
    /// The families that it wrote to.
    pub(super) roots: Vec<String>,
    /// Once the receipt is closed: if the statement committed, the writes that it refused.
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

/// The attempts whose receipts are still open, oldest first.
#[derive(Default)]
pub(super) struct Unanswered(pub(super) Mutex<Vec<Arc<Attempt>>>);

impl Unanswered {
    pub(super) fn add(&self, ledger: &str, turn: Turn, roots: Vec<String>) -> Arc<Attempt> {
        let attempt = Arc::new(Attempt {
            ledger: ledger.to_owned(),
            turn,
            roots,
            verdict: Mutex::default(),
        });
        self.0.lock().push(Arc::clone(&attempt));
        attempt
    }
}
