//! Behind pgpool-II, with a standby that has stopped replaying.

use neograph_pg::{Access, Options, PruneOptions, Store, ThreadQuery};

use super::stage::*;
use crate::support::cluster::{Cluster, wait_until};
use crate::support::pgpool::Pgpool;
use crate::support::proxy::{Proxy, Way};
use crate::support::records::{latest, save_all};
use crate::support::walker::Walker;

fn lagging_pair() -> (Pgpool, Cluster, Cluster) {
    let primary = Cluster::builder().initdb("--wal-segsize=1").start();
    save_all(&open(&primary.url(), 1), [step("t", 1)]);
    let standby = primary.replica();
    standby.catch_up_with(&primary);
    let pause = "SELECT pg_wal_replay_pause()";
    standby.client().batch_execute(pause).unwrap();
    (Pgpool::to(&primary, &standby), standby, primary)
}

#[test]
fn reads_and_writes_reach_the_primary() {
    let (pgpool, _standby, _primary) = lagging_pair();
    let store = open(&pgpool.url(), 2);
    save_all(&store, [step("t", 2), step("u", 1)]);
    let mut plain = postgres::Client::connect(&pgpool.url(), postgres::NoTls).unwrap();
    let rows = plain.query("SELECT step FROM neograph_checkpoints", &[]);
    assert_eq!(rows.unwrap().len(), 1, "other clients should see old state");

    let options = Options {
        access: Access::ReadOnly,
        ..sized(1)
    };
    for reader in [&store, &Store::open(&pgpool.url(), options).unwrap()] {
        assert_eq!(latest(reader, "t"), Some(step("t", 2)));
        assert_eq!(reader.load_by_id("u-1").wait().unwrap(), Some(step("u", 1)));
        let query = ThreadQuery::default();
        assert_eq!(reader.threads(query).wait().unwrap().len(), 2);
    }
    let options = PruneOptions {
        prefix: String::new(),
        keep_last: 1,
        thread_id: None,
        dry_run: false,
    };
    assert_eq!(store.prune(options, drop).wait().unwrap().checkpoints, 1);
    let mut walker = Walker::new("w", 7);
    (0..60).for_each(|_| walker.step(&store).unwrap());
    walker.audit(&store).unwrap();
    store.drop_schema().wait().unwrap();
    assert_eq!(latest(&store, "t"), None);
    assert_eq!(store.stats().reconnects, 0);
}

#[test]
fn a_cut_link_costs_no_backend() {
    let (pgpool, _standby, primary) = lagging_pair();
    let proxy = Proxy::to(&pgpool.url());
    let store = open(proxy.url(), 1);
    prepare_writes(&store);
    proxy.hold(Way::Request);
    let [save] = start_saves(&store, ["u"]);
    wait_until("the request is on its way", || proxy.is_holding());
    proxy.hang_up();
    save.result().unwrap();
    assert_eq!(latest(&store, "u"), Some(step("u", 1)));
    let logs = primary.log() + &pgpool.log();
    let harm = ["administrator command", "degenerat"];
    assert!(!harm.iter().any(|sign| logs.contains(sign)), "{logs}");
}
