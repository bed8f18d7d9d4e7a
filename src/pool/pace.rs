//! How long writes are held back, so that they share statements.
//!
//! Where the server's processor or disk is the limit, few statements at once and large batches are
//! quickest. Where the time goes on distance, any holding back only adds to it. No formula tells
//! the two apart, so the pool now and then tries another [`Policy`] for a few statements, and keeps
//! whichever answered its writes sooner. It starts by holding nothing back.

use std::ops::Range;
use std::time::{Duration, Instant};

/// The statements over which a policy is measured.
const ROUND: u32 = 24;

/// A rival has to win by one part in this many, and its trial ends once it has lost by as much.
const MARGIN: u32 = 8;

/// The most rounds between trials.
const LONGEST_REST: u32 = 64;

/// A statement that has run for this many times the usual may be blocked, and holds no one back.
const PATIENCE: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Policy {
    /// At most this many shared statements are in flight.
    Lanes(usize),
    /// One is, and the next waits a moment for the writers that it answered to come back.
    Together,
}

#[derive(Clone, Copy, Default)]
struct Round {
    statements: u32,
    writes: u32,
    /// The sum of the writes' times from queueing to answer.
    latency: Duration,
}

impl Round {
    fn mean(self) -> Duration {
        self.latency / self.writes
    }

    fn beats(self, other: Self) -> bool {
        self.mean() + self.mean() / MARGIN < other.mean()
    }
}

/// A rival has to beat both the round before its own and the round after, or a server that is
/// warming up would make any rival look good.
#[derive(Clone, Copy)]
enum Stage {
    /// This many more rounds pass before the one that a trial is compared with.
    Resting(u32),
    Trying {
        before: Round,
    },
    Confirming {
        trial: Round,
    },
}

pub(super) struct Pace {
    /// The first is in force between trials, and the second is the next to be tried.
    policies: Vec<Policy>,
    stage: Stage,
    /// Trials lost since one was won.
    losses: u32,
    round: Round,
    /// Writes that were queued before this have waited under another policy.
    changed: Option<Instant>,
    /// About the median time of a statement.
    usual: Duration,
    /// When the last statement ended, and how many writes it carried or left waiting.
    last: Option<(Instant, usize)>,
}

impl Pace {
    pub(super) fn new(pool_size: usize) -> Self {
        let doublings = std::iter::successors(Some(1), |lanes| Some(lanes * 2));
        let fewer = doublings.take_while(|&lanes| lanes < pool_size);
        let lanes = [pool_size].into_iter().chain(fewer).map(Policy::Lanes);
        Self {
            policies: lanes.chain([Policy::Together]).collect(),
            stage: Stage::Resting(0),
            losses: 0,
            round: Round::default(),
            changed: None,
            // Any start will do: a round moves it seventeenfold.
            usual: Duration::from_millis(1),
            last: None,
        }
    }

    fn policy(&self) -> Policy {
        self.policies[usize::from(matches!(self.stage, Stage::Trying { .. }))]
    }

    /// Until when the `waiting` writes are held, given when the statements in flight started.
    pub(super) fn held_until(
        &self,
        now: Instant,
        in_flight: impl Iterator<Item = Instant> + Clone,
        waiting: usize,
    ) -> Option<Instant> {
        let (lanes, linger) = match (self.policy(), self.last) {
            (Policy::Lanes(lanes), _) => (lanes, None),
            (Policy::Together, Some((end, writers))) if waiting < writers => {
                (1, Some(end + self.usual / 2))
            }
            (Policy::Together, _) => (1, None),
        };
        let ends = in_flight.map(|start| start + self.usual * PATIENCE);
        let ends = ends.filter(|&end| end > now);
        let busy = ends.clone().min().filter(|_| ends.count() >= lanes);
        busy.or(linger.filter(|&end| end > now))
    }

    /// Notes a statement that has ended, with each of its writes' latency, while `in_flight` other
    /// statements run and `waiting` writes are ready.
    pub(super) fn note(
        &mut self,
        ran: Range<Instant>,
        latencies: impl ExactSizeIterator<Item = Duration>,
        in_flight: usize,
        waiting: usize,
    ) {
        if ran.end - ran.start > self.usual {
            self.usual += self.usual / 8;
        } else {
            self.usual -= self.usual / 9;
        }
        let writes = latencies.len();
        self.last = Some((ran.end, writes + waiting));
        // A lone writer fares the same under every policy, so it would only add noise.
        if writes + in_flight + waiting == 1 {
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
        let is_lost = matches!(self.stage, Stage::Trying { before }
            if self.round.latency > before.mean() * self.round.writes + before.latency / MARGIN);
        if is_lost || self.round.statements == ROUND {
            self.end_round(ran.end);
        }
    }

    fn end_round(&mut self, now: Instant) {
        let (policy, round) = (self.policy(), std::mem::take(&mut self.round));
        self.stage = match self.stage {
            Stage::Resting(0) => Stage::Trying { before: round },
            Stage::Resting(rounds) => Stage::Resting(rounds - 1),
            Stage::Trying { before } if round.beats(before) => Stage::Confirming { trial: round },
            Stage::Trying { .. } => self.end_trial(false),
            Stage::Confirming { trial } => self.end_trial(trial.beats(round)),
        };
        if self.policy() != policy {
            self.changed = Some(now);
        }
    }

    fn end_trial(&mut self, won: bool) -> Stage {
        self.losses = self.losses.saturating_add(1);
        if won {
            self.policies.swap(0, 1);
            self.losses = 0;
        }
        self.policies[1..].rotate_left(1);
        // After a change each rival gets a prompt trial, which also undoes a win that was luck.
        let rivals = self.policies.len() as u32 - 1;
        Stage::Resting(match self.losses.checked_sub(rivals) {
            Some(more) => 4u32.saturating_pow(more + 1).min(LONGEST_REST),
            None => 0,
        })
    }
}

#[cfg(test)]
#[path = "../../rust-tests/units/pace.rs"]
mod tests;
