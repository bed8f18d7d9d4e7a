//! `neograph-pg memory`, and a namespace in the other commands.

use serde_json::json;

use super::{Cli, each, file};
use crate::faults::stage::step;
use crate::memory::{all, keyed, keys_of, put, run_out};
use crate::support::database::Database;
use crate::support::records::save_all;

#[test]
fn it_lists_shows_and_erases() {
    let database = Database::new();
    let (store, cli) = (database.store(), Cli::on(&database));
    put(&store, &["a/b", ""], "odd\u{1b}", "1");
    put(&store, &["users", "7"], "diet", r#"{ "cups": 10 }"#);
    put(&store, &["users", "7"], "name", r#""Ada""#);
    put(&store, &["users", "77"], "diet", r#"{"cups":9}"#);

    let namespaces = "[\"a/b\",\"\"]\nusers/7\nusers/77\n";
    assert_eq!(cli.out("memory namespaces"), namespaces);
    let table = cli.out("memory list");
    assert!(table.contains(r#"["a/b",""]  odd\u{1b}"#), "{table}");
    let found = cli.json(r#"memory list users --filter {"cups":{"$gt":9}}"#);
    assert_eq!(
        (each(&found, "key"), &found[0]["value"]),
        (vec!["diet"], &json!({"cups": 10}))
    );
    let first = cli.run("memory list users --limit 1");
    let next = "--after=users/7 --after-key=diet";
    assert!(first.err.contains(next), "{first:?}");
    let rest = cli.json(&format!("memory list users {next}"));
    assert_eq!(each(&rest, "key"), ["name", "diet"]);
    assert_eq!(cli.out("memory show users/7 diet"), "{ \"cups\": 10 }\n");

    cli.run("memory show users diet").assert_fails(4, "no item");
    cli.run("memory erase users/ --yes")
        .assert_fails(2, "labels");
    cli.run("memory erase [] --yes").assert_fails(2, "a label");
    cli.run("memory erase users/7").assert_fails(7, "--yes");
    cli.run("memory erase users/7 diet")
        .assert_fails(7, "--yes");
    let plan = cli.out("memory erase users --dry-run");
    assert_eq!(plan, "Would delete 3 memory items.\n");
    assert_eq!(all(&store).len(), 4);
    let erased = cli.out("memory erase users/7 --yes");
    assert_eq!(erased, "Deleted 2 memory items.\n");
    cli.out("memory erase users/77 diet --yes");
    assert_eq!(keys_of(&all(&store)), ["odd\u{1b}"]);
}

#[test]
fn an_encrypted_item_can_be_erased_but_not_shown_without_its_key() {
    let database = Database::new();
    let (store, cli) = (keyed(&database, &[0]), Cli::on(&database));
    put(&store, &["n"], "k", "1");
    let keys = file(&"00".repeat(32));
    assert_eq!(
        cli.out(&format!("memory show n k --key-file {}", keys.display())),
        "1\n"
    );
    cli.run("memory show n k").assert_fails(8, "encrypted");
    cli.out("memory erase n k --yes");
    assert!(all(&store).is_empty());
}

#[test]
fn one_command_exports_a_customer_and_one_erases_them() {
    let database = Database::new();
    let (store, cli) = (database.store(), Cli::on(&database));
    save_all(&store, [step("7/chat", 1)]);
    put(&store, &["users", "7"], "diet", "1");
    put(&store, &["users", "8"], "old", "1");
    run_out(&database, "old");
    let before = all(&store);
    let exported = file(&cli.out("export --prefix 7/ --namespace users/7"));
    assert_eq!(
        cli.out("delete --prefix 7/ --namespace users/7 --yes"),
        "Deleted 1 thread with 1 checkpoint, and 1 memory item.\n"
    );
    assert_eq!(
        cli.out("expire --idle 1d --yes"),
        "Deleted 1 memory item.\n"
    );
    let imported = cli.json(&format!("import {}", exported.display()));
    assert_eq!(
        (&imported["families"], &imported["items"]),
        (&json!(1), &json!(1))
    );
    assert_eq!(all(&store), before);
    assert_eq!(cli.out("export --namespace users").lines().count(), 3);
    assert!(cli.out("status").contains("Memory items    1 in "));
    assert_eq!(
        cli.out("verify"),
        "Checked 1 checkpoint and 1 memory item: 0 damaged.\n"
    );
    assert_eq!(cli.json("delete --namespace users --yes")["items"], 1);
}
