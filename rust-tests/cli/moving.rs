//! Export and import.

use std::process::Stdio;

use serde_json::json;

use super::{Cli, Ran, checkpoints, file};
use crate::runs::ended;
use crate::support::database::Database;
use crate::support::records::{chat, list, save_all};

#[test]
fn an_export_is_piped_or_saved_and_imported() {
    let (old, new) = (Database::new(), Database::new());
    let saved = save_all(&old.store(), chat("t", 3, 50_000));
    save_all(&old.store(), chat("u", 1, 10).chain(chat("v", 1, 10)));
    let (from, to) = (Cli::on(&old), Cli::on(&new));
    to.out("migrate");

    let mut export = from
        .command("export t")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut import = to.command("import --storage compact");
    let piped = Ran::of(import.stdin(export.stdout.take().unwrap()));
    assert!(export.wait().unwrap().success());
    let expected = "Imported 1 family with 3 checkpoints and 0 pending writes.\n";
    assert_eq!((piped.code, &*piped.out), (0, expected));
    assert_eq!(to.json("status")["compact_checkpoints"], 3);
    let store = new.store();
    assert_eq!(list(&store, "t"), saved);

    let text = from.out("export --prefix=");
    let (cut, all) = (file(&text[..text.len() - 100]), file(&text));
    to.run(&format!("import {}", cut.display()))
        .assert_fails(2, "imported 1 of the families, which stay: line 8:");
    assert_eq!(checkpoints(&new), 4);
    let import_all = format!("import {}", all.display());
    assert_eq!(
        to.json(&import_all),
        json!({"families": 1, "checkpoints": 1, "pending_writes": 0, "unchanged": 2})
    );

    save_all(&store, [ended("t", "later")]);
    let _claim = store.claim("v", Default::default()).wait().unwrap();
    let refused = to.run(&import_all);
    refused.assert_fails(9, "Refused: thread \"t\" differs");
    refused.assert_fails(9, "Refused: thread \"v\" is claimed");
    to.run("import /no/such/file")
        .assert_fails(2, "cannot open");
    to.run("import").assert_fails(2, "empty");
}
