//! Writers that each wait for their answer, on simulated servers and a simulated clock.

use super::*;

const POOL_SIZE: usize = 8;
const WRITES: usize = 40_000;

/// Times in microseconds.
#[derive(Clone, Copy)]
struct Server {
    round_trip: u64,
    /// One processor does this much for a statement, and a fifth of it for each write.
    work: u64,
    /// One disk flushes all the commits that were ready when it began.
    flush: u64,
}

const QUICK: Server = Server {
    round_trip: 40,
    work: 200,
    flush: 50,
};
const SLOW_DISK: Server = Server {
    flush: 5000,
    ..QUICK
};
const DISTANT: Server = Server {
    round_trip: 20_000,
    ..QUICK
};

struct Simulation {
    pace: Pace,
    now: Instant,
    random: fastrand::Rng,
}

impl Simulation {
    fn new() -> Self {
        Self {
            pace: Pace::new(POOL_SIZE),
            now: Instant::now(),
            random: fastrand::Rng::with_seed(1),
        }
    }

    fn about(&mut self, micros: u64) -> Duration {
        Duration::from_micros(self.random.u64(micros * 4 / 5..=micros * 6 / 5))
    }

    /// The seconds that [`WRITES`] take, and the mean batch. Unless `paced`, each write goes alone.
    fn run(&mut self, server: Server, writers: usize, paced: bool) -> (f64, f64) {
        let start = self.now;
        let (mut processor, mut flush) = (start, start..start);
        let mut queued = vec![start; writers];
        let mut flying: Vec<(Range<Instant>, Vec<Instant>)> = Vec::new();
        let (mut written, mut statements) = (0, 0);
        while written < WRITES {
            let now = self.now;
            queued.sort_unstable();
            let ready = queued.partition_point(|&time| time <= now);
            if let Some(index) = flying.iter().position(|(ran, _)| ran.end <= now) {
                let (ran, batch) = flying.swap_remove(index);
                let latencies = batch.iter().map(|&time| now - time);
                let in_flight: usize = flying.iter().map(|(_, batch)| batch.len()).sum();
                self.pace
                    .note(ran, latencies, batch.len() + in_flight + ready);
                (written, statements) = (written + batch.len(), statements + 1);
                queued.extend(batch.iter().map(|_| now + self.about(50)));
                continue;
            }
            let starts = flying.iter().map(|(ran, _)| ran.start);
            let held = self.pace.held_until(now, starts, ready).filter(|_| paced);
            if ready > 0 && held.is_none() && flying.len() < POOL_SIZE {
                let count = if paced { ready } else { 1 };
                let work = self.about(server.work + server.work / 5 * count as u64);
                let way = Duration::from_micros(server.round_trip / 2);
                processor = processor.max(now + way) + work;
                if processor > flush.start {
                    let begin = processor.max(flush.end);
                    flush = begin..begin + self.about(server.flush);
                }
                flying.push((now..flush.end + way, queued.drain(..count).collect()));
                continue;
            }
            let ends = flying.iter().map(|(ran, _)| ran.end);
            let events = ends.chain(held).chain(queued.get(ready).copied());
            self.now = events.min().unwrap();
        }
        let seconds = (self.now - start).as_secs_f64();
        (seconds, written as f64 / f64::from(statements))
    }
}

/// How many times as fast as separate connections, and the mean batch.
fn gain(simulation: &mut Simulation, server: Server, writers: usize) -> (f64, f64) {
    let (separate, _) = Simulation::new().run(server, writers, false);
    let (paced, batch) = simulation.run(server, writers, true);
    (separate / paced, batch)
}

#[test]
fn a_lone_writer_is_never_held() {
    for server in [QUICK, SLOW_DISK, DISTANT] {
        assert_eq!(gain(&mut Simulation::new(), server, 1), (1.0, 1.0));
    }
}

#[test]
fn the_pace_suits_each_server_and_follows_a_change() {
    let mut simulation = Simulation::new();
    for (server, writers, least_gain, least_batch) in [
        (DISTANT, 8, 0.95, 1.0),
        (QUICK, 8, 1.8, 3.0),
        (SLOW_DISK, 8, 1.3, 3.0),
        (DISTANT, 8, 0.95, 1.0),
        (QUICK, 64, 3.0, 12.0),
    ] {
        let (gain, batch) = gain(&mut simulation, server, writers);
        assert!(gain >= least_gain && batch >= least_batch, "{gain} {batch}");
    }
}
