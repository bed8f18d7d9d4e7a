//! Several processes work on one database while faults strike it. Run it with `scripts/soak`.
//!
//! It fails if a process sees anything that its model rules out, if a job is lost or runs out of
//! turn, or if a process holds more and more memory, threads or file descriptors.

mod faults;
mod jobs;
mod usage;
mod worker;

#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use neograph_pg::Store;

use faults::{Fault, Site};
use support::pgbouncer::PgBouncer;
use support::process::{Twin, orders};

/// In less, the processes are still warming up when it ends.
const MIN_SECONDS: u64 = 20;

/// Counts by name.
#[derive(Default)]
struct Tally(BTreeMap<String, u64>);

impl Tally {
    fn add(&mut self, name: impl ToString, count: u64) {
        *self.0.entry(name.to_string()).or_default() += count;
    }

    fn print(&self, title: &str) {
        println!("\n{title}");
        for (name, count) in &self.0 {
            println!("  {name:<32}{count:>10}");
        }
    }
}

fn main() -> ExitCode {
    if let Some([role, url, rival_url, name]) = orders() {
        match role.as_str() {
            "walk" => worker::walk(&url, &rival_url, name.parse().unwrap()),
            "jobs" => worker::run_jobs_until_killed(&url),
            _ => worker::chat_until_killed(&url, &name),
        }
        return ExitCode::SUCCESS;
    }
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|text| text.parse()).collect();
    match numbers.as_deref() {
        Ok(&[seconds @ (MIN_SECONDS..)]) => soak(seconds, fastrand::u32(..).into()),
        Ok(&[seconds @ (MIN_SECONDS..), seed]) => soak(seconds, seed),
        _ => {
            eprintln!("Usage: scripts/soak SECONDS [SEED], with at least {MIN_SECONDS} seconds");
            ExitCode::from(2)
        }
    }
}

fn soak(seconds: u64, seed: u64) -> ExitCode {
    println!("Soaking for {seconds} s with seed {seed}");
    let (mut site, mut random) = (Site::new(), fastrand::Rng::with_seed(seed));
    let direct = site.server.url();
    let mut pooler = PgBouncer::to(&direct, 4);
    let routes = [
        ("proxied-1", site.proxy.url()),
        ("proxied-2", site.proxy.url()),
        ("direct", &direct),
        ("pgbouncer", pooler.url()),
    ];
    // Seeds pick the storage in turn, and each process uses the next six too.
    let mut seed = u64::from(random.u32(..));
    let mut workers = routes.map(|(_, url)| {
        seed += 7;
        Twin::start(&[], &["walk", url, &direct, &seed.to_string()])
    });
    let names = routes.map(|(name, _)| name);
    let pids = workers.each_mut().map(|worker| {
        let pid = worker.hear().expect("the worker opens its store");
        pid.parse().unwrap()
    });

    let (started, mut faults) = (Instant::now(), Tally::default());
    let histories = thread::scope(|scope| {
        let striking = scope.spawn(|| {
            while started.elapsed().as_secs() < seconds {
                let fault = Fault::random(&mut random);
                site.strike(fault, &mut random);
                faults.add(format_args!("{fault:?}"), 1);
                thread::sleep(Duration::from_millis(random.u64(200..1200)));
                // Version 1.18 can abort when a backend dies during a cancel request.
                faults.add("pgbouncer aborted", pooler.revive().into());
                assert!(workers.iter_mut().all(Twin::is_running), "a worker failed");
            }
        });
        usage::watch(pids, || !striking.is_finished())
    });

    let (mut outcomes, mut acknowledged) = (Tally::default(), Vec::new());
    for line in workers.into_iter().flat_map(Twin::finish) {
        let (name, count) = line.rsplit_once(' ').unwrap();
        match name.strip_prefix(worker::JOBS_OF) {
            Some(family) => acknowledged.push((family.to_owned(), count.parse().unwrap())),
            None => outcomes.add(name, count.parse().unwrap()),
        }
    }
    let store = Store::open(&direct, worker::keyed()).unwrap();
    jobs::finish(&store, &acknowledged);
    let jobs: i64 = acknowledged.iter().map(|(_, count)| count).sum();
    outcomes.add("jobs acknowledged and finished", jobs.unsigned_abs());
    let verified = store.verify(|_, _| ()).wait().unwrap();
    outcomes.print("Operations");
    faults.print("Faults");
    let flat = usage::report(&names, &histories);
    println!("\nEvery answer agreed with the model. {verified:?}");
    if flat && verified.damaged == 0 {
        println!("Passed");
        ExitCode::SUCCESS
    } else {
        println!("FAILED");
        ExitCode::FAILURE
    }
}
