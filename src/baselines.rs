//! The store's memory of each thread's [`Baseline`].

use std::borrow::Cow;
use std::sync::Arc;

use lru::LruCache;

use crate::format::baseline::{Baseline, StoredValue};
use crate::format::plan::SHORTEST_PATCHED;
use crate::sync::Mutex;

/// What an entry takes beside its contents: an LRU node, some `Arc`s and a map's header.
const THREAD_OVERHEAD: usize = 384;

/// A channel's map entry, in a table that may be half empty, and its name's allocation.
const CHANNEL_OVERHEAD: usize = 2 * size_of::<(String, StoredValue)>() + 32;

/// By thread; the least recently used go first.
///
/// A baseline is small without its state, and may be large with it. So that a few large states do
/// not push out all else, each baseline is kept both ways, and each way has its own share.
pub(crate) struct Baselines {
    without_states: Mutex<Lru>,
    with_states: Mutex<Lru>,
}

impl Baselines {
    pub(crate) fn new(capacity: usize) -> Self {
        Self {
            without_states: Mutex::new(Lru::new(capacity / 4)),
            with_states: Mutex::new(Lru::new(capacity - capacity / 4)),
        }
    }

    pub(crate) fn get(&self, thread_id: &str) -> Option<Arc<Baseline>> {
        // Both are looked up, so that the entry without a state also counts as recently used.
        let without_state = self.without_states.lock().get(thread_id);
        self.with_states.lock().get(thread_id).or(without_state)
    }

    /// Takes a baseline and, apart from it, its `state`, which is kept only if it is of use and
    /// fits.
    pub(crate) fn put(&self, thread_id: &str, mut new: Baseline, state: Cow<str>) {
        let names = new.values.keys().map(|name| name.len() + CHANNEL_OVERHEAD);
        let bytes = names.sum::<usize>() + new.checkpoint_id.len();
        let patchable = (new.values.values()).any(|value| value.span.len() >= SHORTEST_PATCHED);
        let window = std::mem::take(&mut new.window);
        if patchable && state.len() <= self.with_states.lock().capacity {
            // A load often finds what this store saved last, and then copies nothing.
            let kept = self.get(thread_id).and_then(|old| old.state.clone());
            let kept = kept.filter(|kept| matches!(state, Cow::Borrowed(it) if **kept == it));
            let state = kept.unwrap_or_else(|| state.into_owned().into());
            let bytes = bytes + state.capacity() + window.bytes();
            let whole = Baseline {
                state: Some(state),
                window,
                ..new.clone()
            };
            self.with_states.lock().put(thread_id, whole.into(), bytes);
        } else {
            self.with_states.lock().remove(thread_id);
        }
        self.without_states.lock().put(thread_id, new.into(), bytes);
    }

    pub(crate) fn forget(&self, thread_id: &str) {
        self.without_states.lock().remove(thread_id);
        self.with_states.lock().remove(thread_id);
    }
}

/// Baselines by thread, each with its size in bytes.
struct Lru {
    entries: LruCache<String, (Arc<Baseline>, usize)>,
    bytes: usize,
    capacity: usize,
}

impl Lru {
    fn new(capacity: usize) -> Self {
        Self {
            entries: LruCache::unbounded(),
            bytes: 0,
            capacity,
        }
    }

    fn get(&mut self, thread_id: &str) -> Option<Arc<Baseline>> {
        self.entries.get(thread_id).map(|(item, _)| item.clone())
    }

    fn put(&mut self, thread_id: &str, item: Arc<Baseline>, bytes: usize) {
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
