//! What goes wrong during the soak.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use neograph_pg::{Options, Store};

use crate::support::cluster::Cluster;
use crate::support::process::Twin;
use crate::support::proxy::{Proxy, Way, random_cuts};
use crate::support::records::list;
use crate::worker;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    BackendsKilled,
    ConnectionsCut,
    RequestsDelayed,
    NetworkSilent,
    TablesLocked,
    ServerRestarted,
    ServerCrashed,
    ClientKilled,
    JobRunnerKilled,
}

impl Fault {
    pub fn random(random: &mut Rng) -> Self {
        let all = [
            Self::BackendsKilled,
            Self::ConnectionsCut,
            Self::RequestsDelayed,
            Self::NetworkSilent,
            Self::TablesLocked,
            Self::ServerRestarted,
            Self::ServerCrashed,
            Self::ClientKilled,
            Self::JobRunnerKilled,
        ];
        random.choice(all).unwrap()
    }
}

/// A private server, and a proxy in front of it.
pub struct Site {
    pub server: Cluster,
    pub proxy: Proxy,
}

impl Site {
    pub fn new() -> Self {
        // Frequent checkpoints keep crash recovery short.
        let server = Cluster::builder().setting("max_wal_size", "64MB").start();
        let proxy = Proxy::to(&server.url());
        drop(Store::open(&server.url(), Options::default()).unwrap());
        Self { server, proxy }
    }

    /// Returns once the fault is over.
    pub fn strike(&mut self, fault: Fault, random: &mut Rng) {
        let Self { server, proxy } = self;
        // About one in three outlasts the calls' deadline.
        let long = worker::TIMEOUT.mul_f64(1.5 * random.f64());
        let short = Duration::from_millis(random.u64(50..500));
        match fault {
            Fault::BackendsKilled => {
                let kill = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                    WHERE application_name = 'neograph-pg' AND pid % 3 <> $1";
                server.client().execute(kill, &[&random.i32(0..3)]).unwrap();
            }
            Fault::ConnectionsCut => {
                proxy.cut(random_cuts(random.u64(..), 20_000));
                sleep(short);
                proxy.cut([]);
            }
            Fault::RequestsDelayed => {
                proxy.hold(Way::Request);
                sleep(short);
                proxy.hang_up();
                sleep(short);
                proxy.release();
            }
            Fault::NetworkSilent => {
                proxy.hold_all();
                sleep(long);
                proxy.release();
            }
            Fault::TablesLocked => {
                let mut client = server.client();
                client
                    .batch_execute("BEGIN; LOCK neograph_checkpoints")
                    .unwrap();
                sleep(long);
            }
            Fault::ServerRestarted => server.restart(),
            Fault::ServerCrashed => {
                server.crash();
                server.restart();
            }
            Fault::ClientKilled => kill_a_client(&server.url(), random),
            Fault::JobRunnerKilled => kill_a_job_runner(&server.url(), random),
        }
    }
}

/// It dies in the middle of a job or just after one, and the other processes have to finish that.
fn kill_a_job_runner(url: &str, random: &mut Rng) {
    let mut victim = Twin::start(&[], &["jobs", url, "", ""]);
    victim.hear().expect("the runner gets a job");
    sleep(Duration::from_micros(random.u64(..10_000)));
    victim.kill();
}

fn kill_a_client(url: &str, random: &mut Rng) {
    let thread_id = format!("victim{}", random.u64(..));
    let mut victim = Twin::start(&[], &["chat", url, "", &thread_id]);
    let heard = random.usize(1..30);
    (0..heard).for_each(|_| drop(victim.hear().expect("the client saves")));
    sleep(Duration::from_micros(random.u64(..3000)));
    let acknowledged = heard + victim.kill().len();

    let store = Store::open(url, Options::default()).unwrap();
    let stored = list(&store, &thread_id);
    assert!((acknowledged..=acknowledged + 1).contains(&stored.len()));
    let expected = worker::turns(&thread_id).take(stored.len());
    assert!(expected.eq(stored.into_iter().rev()), "{thread_id} differs");
    store.delete_thread(&thread_id).wait().unwrap();
}
