//! The processes that use the store.

use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use neograph_pg::{Checkpoint, Options, Store};
use parking_lot::Mutex;

use crate::Tally;
use crate::support::database::BOTH_STORAGES;
use crate::support::process::say;
use crate::support::records::chat;
use crate::support::walker::Walker;

pub const TIMEOUT: Duration = Duration::from_secs(2);

/// More than there are connections, so that calls queue and share commits.
const WALKERS: u64 = 6;

/// Says its process id, works until its input closes, and says what became of its operations.
pub fn walk(url: &str, seed: u64) {
    // One walker's failure has to end the run now, and not when its time is up.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(1);
    }));
    let options = Options {
        pool_size: 4,
        storage: BOTH_STORAGES[seed as usize % 2],
        timeout: TIMEOUT,
        ..Options::default()
    };
    let store = Store::open(url, options).unwrap();
    say(std::process::id());

    let (stop, tally) = (AtomicBool::new(false), Mutex::new(Tally::default()));
    let work = |index: u64| {
        let mut walker = Walker::new(&format!("w{seed}.{index}"), seed + index).cancelling();
        while !stop.load(SeqCst) {
            match walker.step(&store) {
                Ok(()) => tally.lock().add("succeeded", 1),
                Err(error) => {
                    let kind = error.kind();
                    tally.lock().add(format_args!("failed: {kind:?}"), 1);
                    thread::sleep(Duration::from_millis(20));
                }
            }
        }
        // The faults are over, so only a few connections can still be found dead.
        let mut tries = 0;
        while let Err(error) = walker.audit(&store) {
            tries += 1;
            assert!(tries < 8, "the store on {url} did not recover: {error}");
            thread::sleep(TIMEOUT / 4);
        }
    };
    thread::scope(|scope| {
        for index in 0..WALKERS {
            scope.spawn(move || work(index));
        }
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

/// Says a line after each save.
pub fn chat_until_killed(url: &str, thread_id: &str) {
    let store = Store::open(url, Options::default()).unwrap();
    for turn in turns(thread_id) {
        store.save(turn).wait().unwrap();
        say("saved");
    }
}
