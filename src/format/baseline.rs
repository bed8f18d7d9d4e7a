//! A baseline is a checkpoint that the store has saved or loaded, as the thread's next save is
//! compared with it. That save then sends only what changed.
//!
//! A baseline is never taken for the truth: the server checks that its checkpoint is still as it
//! was.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::compress::Window;
use super::digest::Digest;
use super::seal::KeyId;
use crate::Storage;

/// Fetching one more row costs a load about as much as this many more bytes.
pub(crate) const ROW_COST: usize = 256;

#[derive(Clone, Default)]
pub(crate) struct Baseline {
    pub(crate) checkpoint_id: String,
    /// A random number in the checkpoint's row. It changes whenever that row does, or any of the
    /// thread's values.
    pub(crate) token: i64,
    /// A `save_seq` that the thread has reached, or 0 if none is known.
    pub(crate) save_seq: i64,
    pub(crate) storage: Storage,
    pub(crate) key: Option<KeyId>,
    /// It comes from a load, which checked every row that it rests on.
    pub(crate) checked: bool,
    /// By channel.
    pub(crate) values: Arc<HashMap<String, StoredValue>>,
    /// The text of its state, if there was room to keep that. Without it a save can still see that
    /// a value is unchanged or was appended to, but can find no other patch.
    pub(crate) state: Option<Arc<String>>,
    /// For a compact state, the text that its next patch may be compressed against.
    pub(crate) window: Arc<Window>,
}

/// A value that the server has.
#[derive(Clone, Debug)]
pub(crate) struct StoredValue {
    pub(crate) digest: Digest,
    /// Where it is in its state.
    pub(crate) span: Range<usize>,
    /// Its channel's version, as the engine counts them.
    pub(crate) version: i64,
    /// The number of its row.
    pub(crate) number: i64,
    /// Missing if no patch may be built on it.
    pub(crate) chain: Option<Chain>,
}

/// The rows that make up a value: one that holds a whole text, and the patches on that.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chain {
    /// The lowest of their numbers.
    pub(crate) floor: i64,
    /// What loading them costs, in bytes.
    pub(crate) cost: usize,
}

impl Chain {
    /// The chain that starts at the row `floor`, which holds a whole value of `len` bytes.
    pub(crate) fn on(floor: i64, len: usize) -> Self {
        let cost = len + ROW_COST;
        Self { floor, cost }
    }
}
