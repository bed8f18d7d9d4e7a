//! A Citus coordinator with two workers. `scripts/test citus` runs these.

mod edits;
mod faults;
mod opening;
mod routing;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use neograph_pg::{BudgetChange, Decision, Options, Store};

use crate::support::cluster::{Cluster, wait_until};
use crate::support::database::join_cluster;
use crate::support::records::{checkpoint, json};
use crate::support::walker::Walker;

/// Three servers of a test's own.
struct Citus {
    coordinator: Cluster,
    workers: [Cluster; 2],
}

impl Citus {
    fn start() -> Self {
        let node = || {
            Cluster::builder()
                .setting("shared_preload_libraries", "citus")
                .setting("citus.enable_statistics_collection", "off")
                .setting("citus.local_hostname", "127.0.0.1")
                .setting("citus.node_conninfo", "sslmode=disable")
                .setting("citus.shard_count", "4")
                .setting("citus.recover_2pc_interval", "1s")
                .setting("wal_level", "logical")
                .start()
        };
        let (coordinator, workers) = (node(), [node(), node()]);
        join_cluster(&coordinator.url(), &workers.each_ref().map(Cluster::url));
        Self {
            coordinator,
            workers,
        }
    }

    fn store(&self) -> Store {
        let options = Options {
            pool_size: 4,
            ..Options::default()
        };
        let store = Store::open(&self.coordinator.url(), options).unwrap();
        store.distribute().wait().unwrap();
        store
    }

    /// A thread's shard of the checkpoints, and which worker has it.
    fn place(&self, thread_id: &str) -> (i64, usize) {
        let sql = "SELECT shardid, nodeport FROM pg_dist_shard_placement
            WHERE shardid = get_shard_id_for_distribution_column('neograph_checkpoints', $1::text)";
        let mut client = self.coordinator.client();
        let row = client.query_one(sql, &[&thread_id]).unwrap();
        let is_first = row.get::<_, i32>(1) == i32::from(self.workers[0].port());
        (row.get(0), usize::from(!is_first))
    }

    /// Moves a thread's shards to the other worker.
    fn move_shards(&self, thread_id: &str, mode: &str) {
        let (shard, from) = self.place(thread_id);
        let [from, to] = [from, 1 - from].map(|worker| self.workers[worker].port());
        let sql = format!(
            "SELECT citus_move_shard_placement(
                {shard}, '127.0.0.1', {from}, '127.0.0.1', {to}, '{mode}')"
        );
        self.coordinator.client().batch_execute(&sql).unwrap();
    }

    /// The first of the threads that `name` gives which is on that worker.
    fn thread_on(&self, worker: usize, name: impl Fn(u32) -> String) -> String {
        let mut names = (0..).map(name);
        names.find(|id| self.place(id).1 == worker).unwrap()
    }
}

/// Changes a thread's budget and saves the checkpoint `spent`, in a transaction in which
/// `meanwhile` runs.
fn spend(store: &Store, thread_id: &str, mut meanwhile: impl FnMut() + Send + 'static) {
    let change = BudgetChange {
        thread_id: thread_id.to_owned(),
        effect: Some(("generation".to_owned(), "call".to_owned())),
        source_id: Some("spent".to_owned()),
        publish: Some(checkpoint(thread_id, "spent", &[("n", 1, "1")])),
    };
    let policy = move |_| {
        meanwhile();
        let (head, effect) = (json("{}"), json(r#"{"state":"pending"}"#));
        Ok(Decision { head, effect })
    };
    store.change_budget(change, policy).wait().unwrap();
    assert!(store.requires_managed_budget(thread_id).wait().unwrap());
}

/// Walkers at work on a store.
#[derive(Default)]
struct Load {
    successes: AtomicU64,
    failures: AtomicU64,
    is_over: AtomicBool,
}

/// Ends the load when a test fails, too.
struct Ending<'a>(&'a Load);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
    }
}

impl Load {
    /// Runs `body` under load, then audits every thread. Returns how many calls failed.
    fn around(store: &Store, body: impl FnOnce(&Self)) -> u64 {
        let load = &Self::default();
        let walk = |seed| {
            let _ending = Ending(load);
            let mut walker = Walker::new(&format!("walker{seed}"), seed);
            while !load.is_over.load(Relaxed) {
                match walker.step(store) {
                    Ok(()) => load.successes.fetch_add(1, Relaxed),
                    Err(error) => {
                        eprintln!("{error:?}");
                        load.failures.fetch_add(1, Relaxed)
                    }
                };
            }
            walker.audit(store).unwrap();
        };
        std::thread::scope(|scope| {
            let _ending = Ending(load);
            for seed in 0..6 {
                scope.spawn(move || walk(seed));
            }
            load.go_on();
            body(load);
            load.go_on();
        });
        assert_eq!(store.verify(|_, _| ()).wait().unwrap().damaged, 0);
        load.failures.load(Relaxed)
    }

    /// Waits until some more calls have succeeded.
    fn go_on(&self) {
        let enough = self.successes.load(Relaxed) + 60;
        wait_until("calls succeed", || {
            assert!(!self.is_over.load(Relaxed), "a walker failed");
            self.successes.load(Relaxed) >= enough
        });
    }
}
