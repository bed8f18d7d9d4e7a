//! How long writes are held back, so that they share statements.
//!
//! The writers are split evenly over some lanes, each with one statement in flight. Where the
//! server's processors or disk are the limit, few lanes and large batches are quickest. Where the
//! time goes on distance, any holding back only adds to it. No formula tells the two apart, so the
//! pool now and then tries another number of lanes for a few statements, and keeps what did better.

use std::ops::Range;
use std::time::{Duration, Instant};

/// The fewest with which the client can prepare one batch while the server works on another.
const FIRST_LANES: usize = 2;

/// The statements over which a number of lanes is measured.
const ROUND: usize = 24;

/// And at least this many for each lane, since statements that share a commit end in waves.
const WAVES: usize = 8;

/// A rival has to cost this much less. The cost is a product of two times, so this is a tenth of each.
const MARGIN: f64 = 1.2;

/// The most rounds between trials.
const LONGEST_REST: u32 = 64;

/// A statement that has run for this many times the usual may be blocked, and holds no one back.
const PATIENCE: u32 = 4;

#[derive(Default)]
struct Round {
    statements: usize,
    writes: u32,
    /// The sum of the writes' times from queueing to answer.
    latency: Duration,
    /// The time in which any of them was waiting or running.
    busy: Duration,
}

impl Round {
    /// Latency over throughput. Latency alone misses the time that writers spend in their own
    /// program's queue, and throughput alone is the same for all while the pool keeps up.
    fn cost(&self) -> f64 {
        self.latency.as_secs_f64() * self.busy.as_secs_f64() / f64::from(self.writes).powi(2)
    }
}

/// A rival is compared with the rounds before and after its own, so that work which is growing, or
/// a server which is warming up, favours neither.
#[derive(Clone, Copy)]
enum Stage {
    /// This many more rounds pass before the one that a trial is compared with.
    Resting(u32),
    Trying {
        before: f64,
    },
    Confirming {
        before: f64,
        trial: f64,
    },
}

pub(super) struct Pace {
    /// The first is in force between trials, and the second is the next to be tried.
    lanes: Vec<usize>,
    stage: Stage,
    /// Trials lost since one was won.
    losses: u32,
    round: Round,
    /// Writes that were queued before this have waited under another number of lanes.
    changed: Option<Instant>,
    /// About the median time of a statement.
    usual: Duration,
    /// When the last statement ended, and how many writers the pool had then.
    last: Option<(Instant, usize)>,
}

impl Pace {
    pub(super) fn new(pool_size: usize) -> Self {
        let first = FIRST_LANES.min(pool_size);
        let doublings = std::iter::successors(Some(1), |lanes| Some(lanes * 2));
        let fewer = doublings.take_while(|&lanes| lanes < pool_size);
        let rivals = [pool_size]
            .into_iter()
            .chain(fewer)
            .filter(|&it| it != first);
        Self {
            lanes: [first].into_iter().chain(rivals).collect(),
            stage: Stage::Resting(0),
            losses: 0,
            round: Round::default(),
            changed: None,
            // Any start will do: a round moves it seventeenfold.
            usual: Duration::from_millis(1),
            last: None,
        }
    }

    fn lanes_in_use(&self) -> usize {
        let is_trying = matches!(self.stage, Stage::Trying { .. });
        self.lanes[usize::from(is_trying)]
    }

    /// Until when the `waiting` writes are held, given when the statements in flight started: for a
    /// lane, and then a moment for the writers that it answered to come back.
    pub(super) fn held_until(
        &self,
        now: Instant,
        in_flight: impl Iterator<Item = Instant> + Clone,
        waiting: usize,
    ) -> Option<Instant> {
        let lanes = self.lanes_in_use();
        let ends = in_flight.map(|start| start + self.usual * PATIENCE);
        let ends = ends.filter(|&end| end > now);
        let busy = ends.clone().min().filter(|_| ends.count() >= lanes);
        let linger = (self.last)
            .filter(|&(_, writers)| waiting < writers / lanes)
            .map(|(end, _)| end + self.usual / 2);
        busy.or(linger.filter(|&end| end > now))
    }

    /// Notes a statement that has ended, with each of its writes' latency. `writers` counts its
    /// threads, and those with a write that is ready or in flight.
    pub(super) fn note(
        &mut self,
        ran: Range<Instant>,
        latencies: impl ExactSizeIterator<Item = Duration>,
        writers: usize,
    ) {
        let took = ran.end - ran.start;
        let is_outlier = took > self.usual * PATIENCE;
        if took > self.usual {
            self.usual += self.usual / 8;
        } else {
            self.usual -= self.usual / 9;
        }
        let writes = latencies.len();
        let previous = self.last.replace((ran.end, writers));
        // Neither a lone writer nor a connection's slow first call says anything about the lanes.
        if writers == 1 || is_outlier || self.lanes.len() == 1 {
            return;
        }
        let (sum, longest) = latencies.fold((Duration::ZERO, Duration::ZERO), |so_far, latency| {
            (so_far.0 + latency, so_far.1.max(latency))
        });
        if Some(ran.end - longest) < self.changed {
            return;
        }
        self.round.statements += 1;
        self.round.writes += writes as u32;
        self.round.latency += sum;
        self.round.busy += previous.map_or(longest, |(end, _)| longest.min(ran.end - end));
        if self.round.statements >= ROUND.max(WAVES * self.lanes_in_use()) {
            self.end_round(ran.end);
        }
    }

    fn end_round(&mut self, now: Instant) {
        let (lanes, cost) = (self.lanes_in_use(), std::mem::take(&mut self.round).cost());
        self.stage = match self.stage {
            Stage::Resting(0) => Stage::Trying { before: cost },
            Stage::Resting(rounds) => Stage::Resting(rounds - 1),
            Stage::Trying { before } => Stage::Confirming {
                before,
                trial: cost,
            },
            Stage::Confirming { before, trial } => {
                self.end_trial(trial * MARGIN < (before * cost).sqrt())
            }
        };
        if self.lanes_in_use() != lanes {
            self.changed = Some(now);
        }
    }

    fn end_trial(&mut self, won: bool) -> Stage {
        self.losses = self.losses.saturating_add(1);
        if won {
            self.lanes.swap(0, 1);
            self.losses = 0;
        }
        self.lanes[1..].rotate_left(1);
        // After a change each rival gets a prompt trial, which also undoes a win that was luck.
        let rivals = self.lanes.len() as u32 - 1;
        Stage::Resting(match self.losses.checked_sub(rivals) {
            Some(more) => 4u32.saturating_pow(more + 1).min(LONGEST_REST),
            None => 0,
        })
    }
}

#[cfg(test)]
#[path = "../../rust-tests/units/pace.rs"]
mod tests;
