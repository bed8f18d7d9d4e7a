//! What is known of a thread's last checkpoint, so that the next save can send only what changed.
//!
//! A hint is never the truth: the server checks that the checkpoint is still as it was.

use std::collections::HashMap;
use std::ops::Range;

use super::compress::Window;
use super::digest::Digest;
use super::seal::KeyId;
use crate::Storage;

/// Fetching one more row costs a load about as much as this many more bytes.
pub(crate) const ROW_COST: usize = 256;

/// One value.
#[derive(Clone, Debug)]
pub(crate) struct Hint {
    pub(crate) digest: Digest,
    /// Where it is in its state.
    pub(crate) span: Range<usize>,
    pub(crate) version: i64,
    /// The number that its row is filed under.
    pub(crate) filed: i64,
    /// Missing if no patch may be built on it.
    pub(crate) chain: Option<Chain>,
}

/// The rows that make up a value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chain {
    /// The lowest of their numbers.
    pub(crate) floor: i64,
    /// What loading them costs, in bytes.
    pub(crate) cost: usize,
}

impl Chain {
    /// The chain that starts at a whole value.
    pub(crate) fn on(floor: i64, len: usize) -> Self {
        let cost = len + ROW_COST;
        Self { floor, cost }
    }
}

/// What is too large to keep for every thread.
pub(crate) struct Texts {
    pub(crate) state: String,
    /// That of a compact state's chain.
    pub(crate) window: Window,
}

/// One checkpoint.
pub(crate) struct Hints {
    pub(crate) checkpoint_id: String,
    /// Changes whenever the checkpoint or the thread's values are changed.
    pub(crate) token: i64,
    /// A place that the thread has reached in the order of saves, or 0.
    pub(crate) place: i64,
    pub(crate) storage: Storage,
    pub(crate) key: Option<KeyId>,
    /// It comes from a load, which checked every row that it rests on.
    pub(crate) checked: bool,
    /// By channel.
    pub(crate) values: HashMap<String, Hint>,
}
