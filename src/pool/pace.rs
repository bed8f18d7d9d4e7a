//! How many shared statements may be in flight at once.
//!
//! A quick statement keeps a core busy, so a second beside it only splits the batch. A slow one
//! mostly waits for the network or the disk, and others can use that time.

use std::time::Duration;

/// A statement that has run this long may be blocked, and holds no one back any more.
pub(super) const PATIENCE: Duration = Duration::from_millis(3);

/// About what a lone write takes on a busy server nearby. Time beyond this is spent waiting.
const BUSY_TIME: Duration = Duration::from_micros(400);

/// Each such span of waiting allows another statement in flight.
const WAIT_PER_LANE: Duration = Duration::from_micros(100);

/// This many more writes in a statement double its processor time.
const WRITES_TO_DOUBLE: u32 = 8;

/// Fewer writes than this are not worth a commit of their own while another is in flight.
const SMALLEST_EXTRA_BATCH: usize = 3;

#[derive(Default)]
pub(super) struct Pace {
    /// About the least that a lone write has taken lately.
    quickest: Duration,
}

impl Pace {
    pub(super) fn note(&mut self, took: Duration, writes: usize) {
        let alone = took * WRITES_TO_DOUBLE / (WRITES_TO_DOUBLE + writes as u32 - 1);
        // Drifts up, so that one lucky statement is forgotten.
        self.quickest = alone.min(self.quickest + (self.quickest + BUSY_TIME) / 32);
    }

    /// The limit while `carried` writes are in flight and `waiting` are ready. Once as many wait
    /// as are carried, they go too: then one half is sent while the other is answered.
    pub(super) fn lanes(&self, carried: usize, waiting: usize) -> usize {
        let waits = self.quickest.saturating_sub(BUSY_TIME);
        let for_latency = (waits.as_micros() / WAIT_PER_LANE.as_micros()) as usize;
        1 + for_latency + usize::from(waiting >= carried.max(SMALLEST_EXTRA_BATCH))
    }
}
