use std::io::{Seek, Write};

use neograph_pg::{Options, Phase, Store};
use serde_json::json;

use super::{Cli, Ran, checkpoints, each};
use crate::maintenance::{age, step};
use crate::support::cluster::{Cluster, pg_program};
use crate::support::database::Database;
use crate::support::records::{chat, latest, list, pending_write, save_all};

#[test]
fn prune_deletes_only_when_told_to() {
    let database = Database::new();
    save_all(&database.store(), chat("t", 5, 10).chain(chat("u", 3, 10)));
    let cli = Cli::on(&database);
    let plan = "Would delete 4 checkpoints from 2 threads, keeping the last 2 of each.\n";
    let names =
        "THREAD  CHECKPOINTS TO GO  NOTES\nt                       3\nu                       1\n";
    assert_eq!(
        cli.out("prune --keep-last 2 --dry-run"),
        [names, plan].concat()
    );

    // A "yes" that is piped in is not a person's.
    let mut answer = tempfile::tempfile().unwrap();
    answer
        .write_all(b"yes\n")
        .and_then(|()| answer.rewind())
        .unwrap();
    let unasked = Ran::of(cli.command("prune --keep-last 2").stdin(answer));
    unasked.assert_fails(7, "add --yes");
    assert_eq!((&*unasked.out, checkpoints(&database)), (plan, 8));

    let one = cli.json("prune --keep-last 2 --thread u --yes");
    assert_eq!(
        one,
        json!({"deleted": true, "threads": 1, "checkpoints": 1})
    );
    let rest = "Deleted 3 checkpoints from 1 thread, keeping the last 2 of each.\n";
    assert_eq!(cli.out("prune --keep-last 2 -y"), rest);
    assert_eq!(cli.out("prune --keep-last 2"), "Nothing to delete.\n");
    assert_eq!(checkpoints(&database), 4);
}

#[test]
fn expire_deletes_only_when_told_to() {
    let database = Database::new();
    let store = database.store();
    save_all(
        &store,
        chat("idle", 2, 10).chain([step("paused", "a", "", Phase::Before)]),
    );
    age(&database);
    save_all(&store, chat("active", 1, 10));
    let cli = Cli::on(&database);
    let unasked = cli.run("expire --idle 90m");
    unasked.assert_fails(7, "add --yes");
    assert_eq!(
        unasked.out,
        "Would delete 1 thread with 2 checkpoints, idle for more than 1.5 hours.\n"
    );
    assert_eq!(cli.out("expire --idle 3d --yes"), "Nothing to delete.\n");
    assert_eq!(cli.json("expire --idle 1d --yes")["threads"], 1);
    assert_eq!(
        each(&cli.json("threads"), "thread_id"),
        ["active", "paused"]
    );
    cli.out("expire --idle 1d --include-interrupted --yes");
    assert_eq!(each(&cli.json("threads"), "thread_id"), ["active"]);
}

#[test]
fn damage_is_named_and_decides_the_exit_code() {
    let database = Database::new();
    save_all(
        &database.store(),
        chat("t", 2, 10).chain(chat("u", 2, 200_000)),
    );
    let cli = Cli::on(&database);
    assert_eq!(cli.out("verify"), "Checked 4 checkpoints: 0 damaged.\n");
    assert_eq!(
        cli.json("verify"),
        json!({"damage": [], "checkpoints": 4, "damaged": 0})
    );

    database.execute("DELETE FROM neograph_checkpoint_blobs WHERE version = 3");
    let problem =
        r#"checkpoint "t-1" of thread "t": channel "messages": the row of version 3 is missing"#;
    let ran = cli.run("verify");
    ran.assert_fails(3, "found 2 faults");
    assert_eq!(ran.out.lines().next(), Some(problem));
    let ran = cli.run("verify --json");
    let report: serde_json::Value = serde_json::from_str(&ran.out).unwrap();
    assert_eq!(
        (ran.code, each(&report["damage"], "checkpoint_id")),
        (3, vec!["t-1", "u-1"])
    );
    cli.run("show t").assert_fails(3, problem);
    let ran = cli.run("convert --to compact");
    ran.assert_fails(1, "left 2 rows unconverted");
    assert_eq!(ran.out.lines().next(), Some(problem));

    let store = database.store();
    let put = store.put_writes("v", "", pending_write("task", "1"));
    put.wait().unwrap();
    let paused = step("w", "b", "lost", Phase::NodeInterrupt);
    save_all(&store, [paused]);
    database.execute("UPDATE neograph_checkpoint_writes SET ngpg_writes = '[]'");
    let ran = cli.run("verify");
    ran.assert_fails(3, "found 4 faults");
    assert!(ran.out.contains("pending write of task") && ran.out.contains("cannot resume"));
}

#[test]
fn verify_takes_threads_or_a_prefix() {
    let database = Database::new();
    let store = database.store();
    for thread_id in ["acme/1", "acme/2", "damaged"] {
        save_all(&store, chat(thread_id, 2, 900));
    }
    database.execute("DELETE FROM neograph_checkpoint_blobs WHERE thread_id = 'damaged'");
    let cli = Cli::on(&database);
    assert_eq!(
        cli.out("verify acme/1"),
        "Checked 2 checkpoints: 0 damaged.\n"
    );
    assert_eq!(cli.json("verify acme/1 acme/2")["checkpoints"], 4);
    assert_eq!(cli.json("verify --prefix acme/")["checkpoints"], 4);
    cli.run("verify damaged").assert_fails(3, "found 2 faults");
    cli.run("verify acme/1 acme/3")
        .assert_fails(4, r#"thread "acme/3" has no checkpoints"#);
    cli.run("verify acme/1 --prefix acme/")
        .assert_fails(2, "cannot be used with");
}

#[test]
fn convert_goes_both_ways() {
    let database = Database::new();
    let store = database.store();
    let saved = save_all(&store, chat("t", 4, 900));
    let cli = Cli::on(&database);
    assert_eq!(
        cli.out("convert --to compact"),
        "Converted 4 checkpoints to compact storage.\n"
    );
    assert_eq!(cli.json("status")["compact_checkpoints"], 4);
    assert_eq!(
        cli.json("convert --to compatible"),
        json!({"checkpoints": 4, "skipped": 0, "unconverted": []})
    );
    assert_eq!(cli.json("status")["compact_checkpoints"], 0);
    assert_eq!(list(&store, "t"), saved);
}

#[test]
fn only_migrate_creates_tables() {
    let database = Database::new();
    let cli = Cli::on(&database);
    for command in [
        "status",
        "threads",
        "history t",
        "show t",
        "diff t",
        "export t",
        "import",
        "delete t --yes",
        "verify",
        "prune --keep-last 1 --yes",
        "expire --idle 1d --yes",
        "convert --to compact",
    ] {
        cli.run(command).assert_fails(6, "neograph-pg migrate");
    }
    assert_eq!(
        database.number("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"),
        0
    );
    for _ in 0..2 {
        assert!(cli.out("migrate").ends_with("is ready, in format 2.\n"));
    }
    assert_eq!(cli.out("verify"), "Checked 0 checkpoints: 0 damaged.\n");
}

#[test]
fn the_printed_migration_lets_a_plain_role_use_and_maintain_the_store() {
    // Roles belong to the whole server.
    let cluster = Cluster::start();
    let roles = r#"CREATE ROLE "odd""app" LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC;
        ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC"#;
    cluster.client().batch_execute(roles).unwrap();
    let app = Cli(format!("{}?user=odd%22app", cluster.url()));
    app.run("migrate").assert_fails(6, "migrate --print");

    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, app.out("migrate --print --role odd\"app")).unwrap();
    let mut psql = pg_program("psql");
    let applied = Ran::of(
        psql.args(["-Xq", "-vON_ERROR_STOP=1", &cluster.url(), "-f"])
            .arg(script.path()),
    );
    assert_eq!(applied.code, 0, "{applied:?}");

    let store = Store::open(&app.0, Options::default()).unwrap();
    let saved = save_all(&store, chat("t", 3, 900));
    app.out("migrate");
    assert_eq!(app.json("prune --keep-last 1 --yes")["checkpoints"], 2);
    assert_eq!(app.json("convert --to compact")["checkpoints"], 1);
    assert_eq!(latest(&store, "t").as_ref(), saved.first());
}

#[test]
fn distributing_needs_citus() {
    let database = Database::new();
    let refusal = Cli::on(&database).run("migrate --distribute");
    refusal.assert_fails(6, "needs the citus extension");
}

#[test]
#[ignore = "needs Citus"]
fn migrate_distributes_on_citus() {
    let database = Database::new();
    let cli = Cli::on(&database);
    let distributed = "SELECT count(*) FROM pg_dist_partition";
    cli.out("migrate");
    assert_eq!(database.number(distributed), 0);
    for _ in 0..2 {
        cli.out("migrate --distribute");
        assert_eq!(database.number(distributed), 11);
    }
}
