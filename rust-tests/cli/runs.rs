//! Finding, comparing and erasing runs.

use neograph_pg::{Checkpoint, Phase};
use serde_json::json;

use super::{Cli, checkpoints, each};
use crate::maintenance::{age, step};
use crate::runs::{ended, subgraph};
use crate::support::database::Database;
use crate::support::records::{chat, checkpoint, save_all};

#[test]
fn threads_lists_families_and_reaches_their_subgraphs() {
    let database = Database::new();
    let (store, inner) = (database.store(), subgraph("paused", "inner"));
    let paused = ["paused", &inner].map(|id| step(id, "a", "", Phase::Before));
    save_all(&store, paused.into_iter().chain([ended("done", "a")]));
    let _claim = store.claim("paused", Default::default()).wait().unwrap();
    let cli = Cli::on(&database);
    let table = cli.out("threads");
    let rows = Vec::from_iter(table.lines().skip(1));
    assert!(rows.len() == 2 && rows[0].ends_with("finished"), "{table}");
    assert!(rows[1].ends_with("waiting at node  claimed; 1 subgraph"));
    for (options, ids) in [
        ("--state waiting", &["paused"][..]),
        ("--state unfinished", &[]),
        ("--flat", &["done", "paused", &inner]),
        ("--flat --state waiting", &["paused", &inner]),
        ("--family paused", &["paused", &inner]),
    ] {
        let listed = cli.json(&format!("threads {options}"));
        assert_eq!(each(&listed, "thread_id"), ids);
    }
    let waiting = &cli.json("threads --state waiting")[0];
    assert_eq!(
        ["state", "waiting_at", "interrupted"].map(|name| &waiting[name]),
        [&json!("waiting"), &json!("node"), &json!(true)]
    );
}

#[test]
fn diff_shows_a_step_and_ids_may_be_cut_short() {
    let database = Database::new();
    let long = |end: &str| format!("\"{}{end}\"", "x".repeat(300));
    let (draft, redraft) = (long("a"), long("b"));
    let first = [("a/b", 1, "[1,2]"), ("draft", 1, &*draft)];
    let second = [("a/b", 2, "[2,3]"), ("draft", 2, &redraft), ("n", 1, "7")];
    let second = Checkpoint {
        parent_id: "5f0c".into(),
        ..checkpoint("t", "5e91", &second)
    };
    save_all(&database.store(), [checkpoint("t", "5f0c", &first), second]);
    let cli = Cli::on(&database);
    let context = "x".repeat(20);
    assert_eq!(
        cli.out("diff t"),
        format!(
            "From 5f0c to 5e91\n- a/b/0: 1\n+ a/b/1: 3\n\
             ~ draft: ...{context}a\" -> ...{context}b\"\n+ n: 7\n"
        )
    );
    assert_eq!(
        cli.out("diff t 5e"),
        "From 5e91 to 5e91\nNo value changed.\n"
    );
    assert_eq!(
        cli.json("diff t 5e 5f")[0],
        json!({"op": "add", "path": "/channels/a~1b/value/0", "value": 1})
    );
    assert_eq!(cli.out("show t --checkpoint 5f --channel a/b"), "[1,2]\n");
    let older = cli.json("history t --before 5e");
    assert_eq!(each(&older, "checkpoint_id"), ["5f0c"]);
    cli.run("diff t 5").assert_fails(2, "several checkpoints");
    cli.run("diff t 5f 6")
        .assert_fails(4, "no checkpoint \"6\"");
}

#[test]
fn a_dry_run_names_what_would_go_and_why_the_rest_stays() {
    let database = Database::new();
    let store = database.store();
    let chats = ["a/claimed", "a/idle", "b/idle"].map(|id| chat(id, 3, 10));
    let paused = [
        step("a/paused", "a", "", Phase::Completed),
        step("a/paused", "b", "a", Phase::NodeInterrupt),
    ];
    save_all(&store, chats.into_iter().flatten().chain(paused));
    age(&database);
    let _claim = store.claim("a/claimed", Default::default()).wait().unwrap();
    let cli = Cli::on(&database);
    assert_eq!(
        cli.out("expire --idle 1d --prefix a/ --dry-run"),
        "\
THREAD     CHECKPOINTS TO GO  NOTES
a/claimed                  -  stays: a worker has claimed it
a/idle                     3
a/paused                   -  stays: its run is waiting at an interrupt
Would delete 1 thread with 3 checkpoints, idle for more than 1 day.
"
    );
    assert_eq!(
        cli.json("prune --keep-last 1 --prefix a/p --dry-run"),
        json!({"deleted": false, "threads": 0, "checkpoints": 0, "fates": [
            {"thread_id": "a/paused", "checkpoints": 0, "spared": "needed_to_resume"}
        ]})
    );
    assert_eq!(
        cli.json("prune --keep-last 1 --prefix b -y")["checkpoints"],
        2
    );
    assert_eq!(cli.json("expire --idle 1d --prefix a -y")["checkpoints"], 3);
    assert_eq!(checkpoints(&database), 6);
}

#[test]
fn delete_erases_families_once_it_is_confirmed() {
    let database = Database::new();
    let (store, inner) = (database.store(), subgraph("a1", "inner"));
    let ids = ["a1", &inner, "a2", "b1", "b2", "c"];
    save_all(&store, ids.map(|id| step(id, "a", "", Phase::Before)));
    let _claim = store.claim("a1", Default::default()).wait().unwrap();
    let cli = Cli::on(&database);
    let plan = cli.json("delete a1 --dry-run");
    assert_eq!(each(&plan["fates"], "thread_id"), ["a1", &inner]);
    cli.run("delete a1").assert_fails(7, "add --yes");
    assert_eq!(checkpoints(&database), 6);

    let by_prefix = cli.out("delete --prefix a --yes");
    assert_eq!(by_prefix, "Deleted 3 threads with 3 checkpoints.\n");
    let partly = cli.run("delete b1 typo b2 --yes");
    partly.assert_fails(4, "\"typo\"");
    assert_eq!(partly.out, "Deleted 2 threads with 2 checkpoints.\n");
    assert_eq!(each(&cli.json("threads --flat"), "thread_id"), ["c"]);
}
