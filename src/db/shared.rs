//! What all of a store's connections have in common.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use super::steps::Steps;
use super::unanswered::Attempt;
use crate::baselines::Baselines;
use crate::fork::PerProcess;
use crate::format::seal::{Key, Keys};
use crate::sync::Mutex;
use crate::{Durability, Options, Storage};

pub(crate) struct Shared {
    pub(crate) storage: Storage,
    pub(super) durability: Durability,
    pub(crate) keys: Keys,
    /// The ids of those keys, as the server is told them.
    pub(crate) key_ids: String,
    pub(crate) baselines: PerProcess<Baselines>,
    pub(crate) steps: PerProcess<Steps>,
    /// For each family that this store has claimed, by its root, the number that it holds it under.
    pub(crate) claims: PerProcess<Mutex<HashMap<String, i64>>>,
    /// The commits whose receipts are still to be closed, oldest first.
    pub(super) unanswered: PerProcess<Mutex<Vec<Arc<Attempt>>>>,
    /// When the store last deleted the receipts that had run out.
    pub(super) receipts_swept: PerProcess<Mutex<Option<Instant>>>,
    pub(super) distributed: AtomicBool,
}

impl Shared {
    pub(crate) fn new(options: &Options) -> Self {
        let cache_bytes = options.cache_bytes;
        Self {
            storage: match options.keys.is_empty() {
                true => options.storage,
                false => Storage::Encrypted,
            },
            durability: options.durability,
            keys: Keys {
                all: options.keys.clone(),
                accept_plain: options.accept_plain,
            },
            key_ids: Vec::from_iter(options.keys.iter().map(Key::id)).join(" "),
            baselines: PerProcess::new(move || Baselines::new(cache_bytes)),
            steps: PerProcess::default(),
            claims: PerProcess::default(),
            unanswered: PerProcess::default(),
            receipts_swept: PerProcess::default(),
            distributed: AtomicBool::new(false),
        }
    }

    /// The number under which this store has claimed the family of `root`, if it has.
    pub(super) fn claim_on(&self, root: &str) -> Option<i64> {
        self.claims.lock().get(root).copied()
    }

    /// Whether Citus distributes the tables, so that a statement should concern one thread.
    pub(crate) fn is_distributed(&self) -> bool {
        self.distributed.load(Relaxed)
    }

    /// The key that encrypts, if `storage` needs one.
    pub(crate) fn key_for(&self, storage: Storage) -> Option<&Key> {
        self.keys
            .all
            .first()
            .filter(|_| storage == Storage::Encrypted)
    }
}
