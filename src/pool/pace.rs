//! How long writes are held back, so that they share statements.
//!
//! The writers are split evenly over some lanes, each with one statement in flight. Where the
//! server's processors or its disk are the limit, few lanes and large batches are quickest. Where
//! the time goes on waiting, as for a distant server, holding a write back only adds to it.
//!
//! The two are told apart by what statements do to each other. While they take about as long
//! together as the quickest took, there is room for another lane. Otherwise there is one too many.

use std::time::{Duration, Instant};

/// The fewest with which the client can prepare one batch while the server works on another.
const FEWEST_LANES: usize = 2;

/// Statements hinder each other once they usually take this many times as long as the quickest.
const HINDERED: f64 = 1.5;

/// A statement that has run for this many times the usual may be blocked, and holds no one back.
const PATIENCE: u32 = 4;

pub(super) struct Pace {
    lanes: usize,
    pool_size: usize,
    /// About the median time of a statement.
    usual: Duration,
    /// The least time of a recent statement.
    quickest: Duration,
    /// When the last statement ended, and how many writers the pool had then.
    last: Option<(Instant, usize)>,
}

impl Pace {
    pub(super) fn new(pool_size: usize) -> Self {
        Self {
            lanes: FEWEST_LANES,
            pool_size,
            // Any start will do: two dozen statements move it seventeenfold.
            usual: Duration::from_millis(1),
            quickest: Duration::MAX / 2,
            last: None,
        }
    }

    /// Until when the `waiting` writes are held, given when the statements in flight started: for a
    /// lane, and then a moment for the writers that it answered to come back.
    pub(super) fn held_until(
        &self,
        now: Instant,
        in_flight: impl Iterator<Item = Instant> + Clone,
        waiting: usize,
    ) -> Option<Instant> {
        let lanes = self.lanes.min(self.pool_size);
        let ends = in_flight.map(|start| start + self.usual * PATIENCE);
        let ends = ends.filter(|&end| end > now);
        let busy = ends.clone().min().filter(|_| ends.count() >= lanes);
        let linger = (self.last)
            .filter(|&(_, writers)| waiting < writers / lanes)
            .map(|(end, _)| end + self.usual / 2);
        busy.or(linger.filter(|&end| end > now))
    }

    /// Notes a statement that ran from `start` until `now`. `writers` counts its threads, and those
    /// with a write that is ready or in flight.
    pub(super) fn note(&mut self, start: Instant, now: Instant, writers: usize) {
        let took = now - start;
        if took > self.usual {
            self.usual += self.usual / 8;
        } else {
            self.usual -= self.usual / 9;
        }
        // It doubles in some 3,000 statements, so that it can follow a server that has moved away.
        self.quickest = took.min(self.quickest + self.quickest / 4096);
        self.lanes = match self.usual < self.quickest.mul_f64(HINDERED) {
            true => (self.lanes + 1).min(self.pool_size),
            false => (self.lanes - 1).max(FEWEST_LANES),
        };
        self.last = Some((now, writers));
    }
}
