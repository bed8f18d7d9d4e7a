//! The processes that use the store.

use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use neograph_pg::{Checkpoint, Key, Options, Result, Storage, Store};
use parking_lot::Mutex;

use crate::Tally;
use crate::jobs::{self, Sender};
use crate::support::process::say;
use crate::support::records::chat;
use crate::support::rivals;
use crate::support::walker::Walker;

pub const TIMEOUT: Duration = Duration::from_secs(2);

/// More than there are connections, so that calls queue and share commits.
const WALKERS: u64 = 6;

/// How many threads of each process send a family's jobs, and how many run any family's.
const SENDERS: u64 = 2;
const RUNNERS: u64 = 2;

/// Begins the line in which a process says how many of a family's jobs were acknowledged.
pub const JOBS_OF: &str = "jobs of ";

/// A store remembers each thread that it saved until its cache is full, even one that another store
/// has erased. Every race leaves one such. A cache this small fills while the run warms up, so that
/// its growth does not pass for a leak, and so that saves meet eviction too.
const CACHE_BYTES: usize = 256 << 10;

/// The thread on which every process takes turns, under claims that a long fault makes lapse.
const SHARED_THREAD: &str = "shared";
const TTL: Duration = Duration::from_secs(1);

/// Settings that encrypt, and can read what every other store of the soak writes.
pub fn keyed() -> Options {
    Options {
        keys: vec![Key::new(&[7; 32]).unwrap()],
        accept_plain: true,
        ..Options::default()
    }
}

/// Says its process id, works until its input closes, and says what became of its operations.
pub fn walk(url: &str, rival_url: &str, seed: u64) {
    // One walker's failure has to end the run now, and not when its time is up.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(1);
    }));
    let open = |url, pool_size, base: &Options| {
        let options = Options {
            pool_size,
            timeout: TIMEOUT,
            cache_bytes: CACHE_BYTES,
            ..base.clone()
        };
        Store::open(url, options).unwrap()
    };
    let plain = |storage| Options {
        storage,
        ..Options::default()
    };
    let kinds = [keyed(), plain(Storage::Compatible), plain(Storage::Compact)];
    let kind = &kinds[seed as usize % kinds.len()];
    let (store, rival) = (open(url, 4, kind), open(rival_url, 1, kind));
    let (claimant, for_jobs) = (open(url, 1, &keyed()), open(url, 2, &keyed()));
    say(std::process::id());

    let (stop, tally) = (AtomicBool::new(false), Mutex::new(Tally::default()));
    let repeat = |what: &str, step: &mut dyn FnMut() -> Result<()>| {
        while !stop.load(SeqCst) {
            match step().map_err(|error| error.kind()) {
                Ok(()) => tally.lock().add(format_args!("{what} succeeded"), 1),
                Err(kind) => {
                    tally.lock().add(format_args!("{what} failed: {kind:?}"), 1);
                    thread::sleep(Duration::from_millis(20));
                }
            }
        }
    };
    let race = || {
        let mut random = fastrand::Rng::with_seed(seed);
        repeat("races", &mut || {
            let thread_id = format!("r{:016x}", random.u64(..));
            let result = rivals::race(&store, &rival, &thread_id, &mut random);
            result.and(rival.delete_thread(&thread_id).wait())
        });
    };
    let take_turns = || {
        let mut random = fastrand::Rng::with_seed(!seed);
        repeat("turns", &mut || {
            // Or this process would take its claim back before any other could.
            thread::sleep(Duration::from_millis(random.u64(..40)));
            rivals::take_turn(&claimant, SHARED_THREAD, TTL, &mut random)
        });
    };
    let work = |index: u64| {
        let mut walker = Walker::new(&format!("w{seed}.{index}"), seed + index).cancelling();
        repeat("steps", &mut || walker.step(&store));
        // The faults are over, and a connection that is found dead is replaced within the call.
        walker.audit(&store).unwrap();
    };
    let send_jobs = |index: u64| {
        let mut sender = Sender {
            family: format!("j{seed}.{index}"),
            acknowledged: 0,
        };
        repeat("submits", &mut || {
            // Or the jobs would crowd out all other work.
            thread::sleep(Duration::from_millis(50));
            sender.step(&for_jobs)
        });
        say(format_args!(
            "{JOBS_OF}{} {}",
            sender.family, sender.acknowledged
        ));
    };
    let run_jobs = || {
        repeat("next_job", &mut || {
            jobs::run_next(&for_jobs, TTL, || ()).map(drop)
        });
    };
    thread::scope(|scope| {
        for index in 0..WALKERS {
            scope.spawn(move || work(index));
        }
        for index in 0..SENDERS {
            scope.spawn(move || send_jobs(index));
        }
        for _ in 0..RUNNERS {
            scope.spawn(run_jobs);
        }
        scope.spawn(race);
        scope.spawn(take_turns);
        let _ = std::io::stdin().read(&mut [0]);
        stop.store(true, SeqCst);
    });
    let (mut tally, stats) = (tally.into_inner(), store.stats());
    tally.add("with reconnects", stats.reconnects);
    tally.add("with retries", stats.retries);
    for (name, count) in tally.0 {
        say(format_args!("{name} {count}"));
    }
}

pub fn turns(thread_id: &str) -> impl Iterator<Item = Checkpoint> {
    chat(thread_id, usize::MAX, 1000)
}

/// Says a line in the middle of each job.
pub fn run_jobs_until_killed(url: &str) {
    let store = Store::open(url, keyed()).unwrap();
    loop {
        jobs::run_next(&store, TTL, || say("begun")).unwrap();
    }
}

/// Says a line after each save.
pub fn chat_until_killed(url: &str, thread_id: &str) {
    let store = Store::open(url, Options::default()).unwrap();
    for turn in turns(thread_id) {
        store.save(turn).wait().unwrap();
        say("saved");
    }
}
