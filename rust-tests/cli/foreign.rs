//! Where the program may not write: NeoGraph's own tables, and a standby.

use neograph_pg::{Options, Store};
use serde_json::json;

use super::{Cli, checkpoints, each};
use crate::support::cluster::Cluster;
use crate::support::database::Database;
use crate::support::original::{self, Release};
use crate::support::records::{checkpoint, save_all};

/// Runs every command that only reads, on the threads of `original::fill(_, 2, 3)`.
fn assert_readable(cli: &Cli) {
    assert_eq!(cli.json("status")["checkpoints"], 6);
    assert_eq!(each(&cli.json("threads"), "thread_id"), ["t0", "t1"]);
    assert_eq!(
        each(&cli.json("history t1"), "checkpoint_id"),
        ["t1-3", "t1-2", "t1-1"]
    );
    assert_eq!(cli.out("show t1 --channel n"), "3\n");
    assert_eq!(cli.out("show t1 --checkpoint t1-2 --channel n"), "2\n");
    assert_eq!(cli.out("verify"), "Checked 6 checkpoints: 0 damaged.\n");
    assert_eq!(cli.json("threads --state finished")[1]["thread_id"], "t1");
    assert!(cli.out("diff t1 t1-1").ends_with("~ n: 1 -> 3\n"));
    assert_eq!(cli.out("export t0 t1").lines().count(), 10);
    let plan = |each: u64| {
        let fate = |id| json!({"thread_id": id, "checkpoints": each, "spared": null});
        let fates = ["t0", "t1"].map(fate);
        json!({"deleted": false, "threads": 2, "checkpoints": 2 * each, "fates": fates})
    };
    assert_eq!(cli.json("prune --keep-last 1 --dry-run"), plan(2));
    assert_eq!(cli.json("expire --idle 1d --dry-run"), plan(3));
    assert_eq!(cli.json("delete --prefix t --dry-run"), plan(3));
    cli.run("prune --keep-last 1")
        .assert_fails(7, "nothing was deleted");
    cli.run("expire --idle 1d")
        .assert_fails(7, "nothing was deleted");
}

#[test]
fn each_releases_tables_are_read_without_migrating_and_migrated_to_delete() {
    for release in [Release::V0_1, Release::V0_12, Release::V0_16] {
        let database = Database::new();
        original::create_tables(&database, release);
        original::fill(&database, 2, 3);
        let catalog = "SELECT (SELECT count(*) FROM pg_attribute) + (SELECT count(*) FROM pg_proc)";
        let (cli, before) = (Cli::on(&database), database.number(catalog));
        assert_readable(&cli);
        assert!(cli.out("status").contains("NeoGraph's own"));
        assert_eq!(
            (database.number(catalog), checkpoints(&database)),
            (before, 6)
        );

        assert_eq!(cli.json("prune --keep-last 1 --yes")["checkpoints"], 4);
        assert_eq!(cli.json("status")["format"], 2);
        assert_eq!(cli.out("show t1 --channel n"), "3\n");
        assert_eq!(cli.json("expire --idle 1d --yes")["threads"], 2);
    }
}

#[test]
fn a_standby_is_read_and_refuses_changes() {
    let primary = Cluster::start();
    let replica = primary.replica();
    let store = Store::open(&primary.url(), Options::default()).unwrap();
    for (thread_id, n) in ["t0", "t1"]
        .into_iter()
        .flat_map(|id| (1..=3).map(move |n| (id, n)))
    {
        let id = format!("{thread_id}-{n}");
        let mut saved = checkpoint(thread_id, &id, &[("n", n, &n.to_string())]);
        saved.next_nodes.clear();
        save_all(&store, [saved]);
    }
    let age = "UPDATE neograph_checkpoints SET ngpg_saved_at = now() - interval '2 days'";
    primary.client().batch_execute(age).unwrap();
    replica.catch_up_with(&primary);

    let cli = Cli(replica.url());
    assert_readable(&cli);
    assert_eq!(cli.json("status")["standby"], true);
    for command in [
        "prune --keep-last 1 --yes",
        "expire --idle 1d --yes",
        "delete t0 --yes",
        "convert --to compact",
    ] {
        cli.run(command).assert_fails(1, "read-only");
    }
}
