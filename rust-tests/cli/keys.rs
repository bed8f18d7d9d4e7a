//! Encrypted stores, with and without their keys.

use neograph_pg::Key;
use tempfile::TempPath;

use super::{Cli, file};
use crate::support::database::Database;
use crate::support::records::{chat, list, pending_write, save_all};

fn with(keys: &TempPath, command: &str) -> String {
    format!("{command} --key-file {}", keys.display())
}

#[test]
fn a_store_is_encrypted_given_a_new_key_and_decrypted() {
    let database = Database::new();
    let store = database.store();
    let saved = save_all(&store, chat("t", 3, 10));
    let put = store.put_writes("t", "t-2", pending_write("a", "1"));
    put.wait().unwrap();
    let cli = Cli::on(&database);
    let (state, exported) = (cli.out("show t"), cli.out("export t"));
    let [first, second] = ["1a", "2B"].map(|it| it.repeat(32));
    let [first_id, second_id] = [&first, &second].map(|it| Key::from_hex(it).unwrap().id());
    let (old, new) = (file(&first), file(&second));
    let both = file(&format!(
        "\u{feff}# newest first\r\n  {second} \r\n\r\n\t{first}"
    ));

    cli.run("convert --to encrypted")
        .assert_fails(8, "--key-file");
    for command in ["show t", "verify"] {
        cli.run(&with(&old, command))
            .assert_fails(8, "--accept-plain");
    }
    assert_eq!(cli.out(&with(&old, "show t --accept-plain")), state);
    assert_eq!(
        cli.out(&with(&old, "convert --to encrypted")),
        "Converted 3 checkpoints to encrypted storage.\n"
    );

    let status = cli.out("status");
    assert!(status.contains("(0 compatible, 0 compact, 3 encrypted)"));
    assert!(status.contains(&format!("{first_id} encrypts 7 rows\n")));
    for command in ["threads", "history t", "prune --keep-last 3 --yes"] {
        cli.out(command);
    }
    for command in [
        "show t",
        "diff t",
        "export t",
        "verify",
        "history t --metadata {}",
        "convert --to compact",
    ] {
        cli.run(command).assert_fails(8, "--key-file");
        cli.run(&with(&new, command)).assert_fails(8, &first_id);
    }
    assert_eq!(cli.out(&with(&both, "export t")), exported);

    assert_eq!(
        cli.json(&with(&both, "convert --to encrypted"))["checkpoints"],
        3
    );
    let status = cli.out(&with(&both, "status"));
    assert!(status.contains(&format!("{second_id} encrypts 7 rows (key 1 of the file)")));
    assert!(status.contains(&format!("{first_id} encrypts 0 rows (key 2 of the file)")));

    cli.out("delete t --yes");
    let exported = file(&exported);
    let import = with(&new, &format!("import {}", exported.display()));
    cli.run(&format!("{import} --storage compact"))
        .assert_fails(2, "always encrypted");
    cli.out(&import);
    assert_eq!(cli.json("status")["encrypted_checkpoints"], 3);
    cli.out(&with(&new, "convert --to compatible"));
    assert_eq!(list(&store, "t"), saved);
}

#[test]
fn a_bad_key_file_is_explained_without_showing_a_key() {
    let database = Database::new();
    let key = "c0ffee00".repeat(8);
    let files = [
        (format!("{key}\n\n{}\n", &key[1..]), "line 3 is not a key"),
        (format!("{key} {key}"), "line 1 is not a key"),
        (format!("key={key}"), "line 1 is not a key"),
        (" \n".to_owned(), "has no key"),
    ];
    let files = files.map(|(text, message)| (file(&text), message));
    let commands = files
        .iter()
        .map(|(it, message)| (with(it, "status"), *message));
    for (command, message) in commands.chain([(format!("status --key-file {key}"), "cannot read")])
    {
        let ran = Cli::on(&database).run(&command);
        ran.assert_fails(2, message);
        assert!(!ran.err.contains("ffee"), "{ran:?}");
    }
}
