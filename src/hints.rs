//! What the store remembers of each thread's last values, so that it need not send them again.
//!
//! A hint is never the truth: the server checks each one that a save relies on.

use std::collections::HashMap;
use std::sync::Arc;

use lru::LruCache;

use crate::format::delta::Digest;
use crate::sync::Mutex;

/// A thread's LRU node, `Arc` and map header, with the allocator's rounding.
const THREAD_OVERHEAD: usize = 256;

/// A channel's map entry, in a table that may be half empty, and its name's allocation.
const CHANNEL_OVERHEAD: usize = 2 * size_of::<(String, Hint)>() + 32;

/// One value that the server had when last seen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hint {
    pub(crate) digest: Digest,
    pub(crate) len: usize,
    pub(crate) version: i64,
    /// The number that its row is filed under.
    pub(crate) filed: i64,
    /// The tails between its row and a whole value.
    pub(crate) links: usize,
}

/// Hints by channel.
pub(crate) type Hints = HashMap<String, Hint>;

/// Hints by thread; the least recently used go first.
pub(crate) struct HintCache {
    capacity: usize,
    inner: Mutex<Inner>,
}

struct Inner {
    threads: LruCache<String, (Arc<Hints>, usize)>,
    bytes: usize,
}

impl HintCache {
    pub(crate) fn new(capacity: usize) -> Self {
        let threads = LruCache::unbounded();
        Self {
            capacity,
            inner: Mutex::new(Inner { threads, bytes: 0 }),
        }
    }

    pub(crate) fn get(&self, thread_id: &str) -> Arc<Hints> {
        let mut inner = self.inner.lock();
        let entry = inner.threads.get(thread_id);
        entry
            .map(|(hints, _)| Arc::clone(hints))
            .unwrap_or_default()
    }

    pub(crate) fn put(&self, thread_id: &str, hints: Hints) {
        let channels: usize = hints.keys().map(|name| name.len() + CHANNEL_OVERHEAD).sum();
        let bytes = THREAD_OVERHEAD + thread_id.len() + channels;
        let mut inner = self.inner.lock();
        let replaced = inner
            .threads
            .put(thread_id.to_owned(), (Arc::new(hints), bytes));
        inner.bytes += bytes;
        inner.bytes -= replaced.map_or(0, |(_, bytes)| bytes);
        while inner.bytes > self.capacity
            && let Some((_, (_, bytes))) = inner.threads.pop_lru()
        {
            inner.bytes -= bytes;
        }
    }

    pub(crate) fn forget(&self, thread_id: &str) {
        let mut inner = self.inner.lock();
        inner.bytes -= inner.threads.pop(thread_id).map_or(0, |(_, bytes)| bytes);
    }
}
