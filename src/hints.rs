//! What the store remembers of each thread's last checkpoint, so that the next save can send only
//! what changed.
//!
//! A hint is never the truth: the server checks that the checkpoint is still as it was.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use lru::LruCache;

use crate::Storage;
use crate::format::digest::Digest;
use crate::format::plan::{ROW_COST, SHORTEST_PATCHED};
use crate::format::seal::KeyId;
use crate::sync::Mutex;

/// An LRU node, an `Arc` and a map's header, with the allocator's rounding.
const THREAD_OVERHEAD: usize = 256;

/// A channel's map entry, in a table that may be half empty, and its name's allocation.
const CHANNEL_OVERHEAD: usize = 2 * size_of::<(String, Hint)>() + 32;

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

/// One checkpoint.
pub(crate) struct Hints {
    pub(crate) checkpoint_id: String,
    /// Changes whenever the checkpoint or the thread's values are changed.
    pub(crate) token: i64,
    pub(crate) storage: Storage,
    pub(crate) key: Option<KeyId>,
    /// It comes from a load, which checked every row that it rests on.
    pub(crate) checked: bool,
    /// By channel.
    pub(crate) values: HashMap<String, Hint>,
}

/// Hints, and the state that they describe if there was room for it.
pub(crate) type Remembered = (Arc<Hints>, Option<Arc<String>>);

/// By thread; the least recently used go first.
pub(crate) struct HintCache(Mutex<Shares>);

/// Hints are small and states are large, so each kind has its own share.
struct Shares {
    hints: Lru<Arc<Hints>>,
    states: Lru<Arc<String>>,
}

impl HintCache {
    pub(crate) fn new(capacity: usize) -> Self {
        let for_hints = capacity / 4;
        Self(Mutex::new(Shares {
            hints: Lru::new(for_hints),
            states: Lru::new(capacity - for_hints),
        }))
    }

    pub(crate) fn get(&self, thread_id: &str) -> Option<Remembered> {
        let Shares { hints, states } = &mut *self.0.lock();
        Some((hints.get(thread_id)?, states.get(thread_id)))
    }

    /// `state` is called only if the state, of `len` bytes, is worth keeping.
    pub(crate) fn put(
        &self,
        thread_id: &str,
        new: Hints,
        len: usize,
        state: impl FnOnce() -> String,
    ) {
        let names = new.values.keys().map(|name| name.len() + CHANNEL_OVERHEAD);
        let bytes = names.sum::<usize>() + new.checkpoint_id.len();
        let patchable = (new.values.values()).any(|hint| hint.span.len() >= SHORTEST_PATCHED);
        let fits = len <= self.0.lock().states.capacity;
        let state = (patchable && fits).then(state);
        let Shares { hints, states } = &mut *self.0.lock();
        hints.put(thread_id, Arc::new(new), bytes);
        match state {
            Some(state) => {
                let bytes = state.capacity();
                states.put(thread_id, Arc::new(state), bytes);
            }
            None => states.remove(thread_id),
        }
    }

    pub(crate) fn forget(&self, thread_id: &str) {
        let Shares { hints, states } = &mut *self.0.lock();
        hints.remove(thread_id);
        states.remove(thread_id);
    }
}

struct Lru<T> {
    entries: LruCache<String, (T, usize)>,
    bytes: usize,
    capacity: usize,
}

impl<T: Clone> Lru<T> {
    fn new(capacity: usize) -> Self {
        Self {
            entries: LruCache::unbounded(),
            bytes: 0,
            capacity,
        }
    }

    fn get(&mut self, thread_id: &str) -> Option<T> {
        self.entries.get(thread_id).map(|(item, _)| item.clone())
    }

    fn put(&mut self, thread_id: &str, item: T, bytes: usize) {
        let bytes = bytes + thread_id.len() + THREAD_OVERHEAD;
        let replaced = self.entries.put(thread_id.to_owned(), (item, bytes));
        self.bytes += bytes;
        self.bytes -= replaced.map_or(0, |(_, bytes)| bytes);
        while self.bytes > self.capacity
            && let Some((_, (_, bytes))) = self.entries.pop_lru()
        {
            self.bytes -= bytes;
        }
    }

    fn remove(&mut self, thread_id: &str) {
        self.bytes -= self.entries.pop(thread_id).map_or(0, |(_, bytes)| bytes);
    }
}
