//! Lets a step of the engine take two commits and not three.
//!
//! In each step the engine puts its nodes' writes, saves a checkpoint, and at once clears those
//! writes, waiting for each in turn. So that save erases the writes in its own transaction, and the
//! clear has nothing left to do.
//!
//! Only the engine's own step may be treated so, since anyone else may read the writes between the
//! save and the clear. It is known by all of these:
//!
//! - This store has just put a write after the checkpoint's parent, for the checkpoint's step, and
//!   with a task id of the engine's form.
//! - The save comes from a coroutine, as the engine's does: the bridge says so to `Store::save_as`.
//! - The checkpoint was stamped between that put and its save. A program that copies an engine's
//!   thread has the engine's task ids too, but earlier times.
//! - Its phase is `Completed`. An interrupt has another, and needs the writes in order to resume.

use std::num::NonZero;
use std::time::{Duration, Instant, UNIX_EPOCH};

use lru::LruCache;

use crate::sync::Mutex;
use crate::{Checkpoint, PendingWrite, Phase, lineage};

/// Threads whose steps are followed. A step that is pushed out only takes its third commit.
const MOST_THREADS: NonZero<usize> = NonZero::new(4096).unwrap();

/// The engine's clear comes at once. One that comes later than this may be meant for writes that
/// another store has put since, so it goes to the server.
const CLEARED_WITHIN: Duration = Duration::from_secs(1);

/// By thread: the parent checkpoint of the step that is under way, and how far that step has got.
pub(crate) struct Steps(Mutex<LruCache<String, (String, StepState)>>);

enum StepState {
    /// Writes have been put for the step with this number, the last at this time.
    Written {
        step: i64,
        at_ms: i64,
    },
    Saving,
    /// The save erased the writes at this time.
    Erased(Instant),
}

/// The clock that the engine stamps checkpoints with. If it jumps, a step takes its third commit.
fn now_ms() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |it| it.as_millis() as i64)
}

impl Default for Steps {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(MOST_THREADS)))
    }
}

impl Steps {
    pub(crate) fn note_put(&self, thread_id: &str, parent_id: &str, write: &PendingWrite) {
        let mut steps = self.0.lock();
        // The engine never clears the writes of a run's first step, which has no parent.
        if lineage::is_engine_task(&write.task_id, write.step) && !parent_id.is_empty() {
            let (step, at_ms) = (write.step, now_ms());
            let written = (parent_id.to_owned(), StepState::Written { step, at_ms });
            steps.put(thread_id.to_owned(), written);
        } else {
            steps.pop(thread_id);
        }
    }

    /// Whether the save of `checkpoint` is to erase its parent's writes.
    pub(crate) fn begin_save(&self, checkpoint: &Checkpoint) -> bool {
        let mut steps = self.0.lock();
        let ending = steps
            .get_mut(&checkpoint.thread_id)
            .filter(|(parent_id, state)| {
                checkpoint.interrupt_phase == Phase::Completed
                    && *parent_id == checkpoint.parent_id
                    && matches!(*state, StepState::Written { step, at_ms }
                        if step == checkpoint.step
                            && (at_ms..=now_ms()).contains(&checkpoint.timestamp))
            });
        ending.map(|(_, it)| *it = StepState::Saving).is_some()
    }

    /// Such a save has committed. If a write has been put meanwhile, the clear still has work to
    /// do.
    pub(super) fn end_save(&self, thread_id: &str) {
        if let Some((_, state @ StepState::Saving)) = self.0.lock().get_mut(thread_id) {
            *state = StepState::Erased(Instant::now());
        }
    }

    /// Ends the thread's step, and says whether its save has just done the work of this clear.
    pub(crate) fn is_cleared(&self, thread_id: &str, parent_id: &str) -> bool {
        let step = self.0.lock().pop(thread_id);
        matches!(step, Some((parent, StepState::Erased(time)))
            if parent == parent_id && time.elapsed() < CLEARED_WITHIN)
    }
}
