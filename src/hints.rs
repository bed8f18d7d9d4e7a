//! The store's memory of each thread's [`Hints`].

use std::borrow::Cow;
use std::sync::Arc;

use lru::LruCache;

use crate::format::compress::Window;
use crate::format::hint::{Hint, Hints, Texts};
use crate::format::plan::SHORTEST_PATCHED;
use crate::sync::Mutex;

/// An LRU node, an `Arc` and a map's header, with the allocator's rounding.
const THREAD_OVERHEAD: usize = 256;

/// A channel's map entry, in a table that may be half empty, and its name's allocation.
const CHANNEL_OVERHEAD: usize = 2 * size_of::<(String, Hint)>() + 32;

/// Hints, and the texts that they describe if there was room for those.
pub(crate) type Remembered = (Arc<Hints>, Option<Arc<Texts>>);

/// By thread; the least recently used go first.
pub(crate) struct HintCache(Mutex<Shares>);

/// Hints are small and states are large, so each kind has its own share.
struct Shares {
    hints: Lru<Arc<Hints>>,
    states: Lru<Arc<Texts>>,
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

    /// The `state` and the `window` are kept only if they are of use, and fit.
    pub(crate) fn put(&self, thread_id: &str, new: Hints, state: Cow<str>, window: &Window) {
        let names = new.values.keys().map(|name| name.len() + CHANNEL_OVERHEAD);
        let bytes = names.sum::<usize>() + new.checkpoint_id.len();
        let patchable = (new.values.values()).any(|hint| hint.span.len() >= SHORTEST_PATCHED);
        let fits = state.len() <= self.0.lock().states.capacity;
        let texts = (patchable && fits).then(|| match self.get(thread_id) {
            // A load often finds what this store saved last, and then copies nothing.
            Some((old, Some(texts))) if old.token == new.token && texts.state == state => texts,
            _ => Arc::new(Texts {
                state: state.into_owned(),
                window: window.trimmed(),
            }),
        });
        let Shares { hints, states } = &mut *self.0.lock();
        hints.put(thread_id, Arc::new(new), bytes);
        match texts {
            Some(texts) => {
                let bytes = texts.state.capacity() + texts.window.bytes();
                states.put(thread_id, texts, bytes);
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
