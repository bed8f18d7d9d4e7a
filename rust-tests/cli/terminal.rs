//! What a person at a terminal sees, and what a pipe's reader does not.

use std::fs::File;
use std::io::{Read, Write};

use neograph_pg::{Checkpoint, Phase};
use nix::fcntl::{OFlag, open};
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::stat::Mode;

use super::{Cli, Ran, checkpoints, program};
use crate::support::database::Database;
use crate::support::records::{chat, checkpoint, json, save_all};

/// Runs the program on a pseudo-terminal, and gives its exit code and all that it displayed.
fn on_terminal(cli: &Cli, args: &str, term: &str, typed: &str) -> (i32, String) {
    let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let mut master = posix_openpt(flags).unwrap();
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    let device = open(&*ptsname_r(&master).unwrap(), flags, Mode::empty());
    let device = File::from(device.unwrap());
    let mut child = cli
        .command(args)
        .env("TERM", term)
        .env_remove("NO_COLOR")
        .stdin(device.try_clone().unwrap())
        .stdout(device.try_clone().unwrap())
        .stderr(device)
        .spawn()
        .unwrap();
    master.write_all(typed.as_bytes()).unwrap();
    let mut shown = Vec::new();
    // The end of a terminal's output is an error.
    let _ = master.read_to_end(&mut shown);
    let shown = String::from_utf8(shown).unwrap().replace("\r\n", "\n");
    (child.wait().unwrap().code().unwrap(), shown)
}

#[test]
fn deleting_waits_for_a_yes() {
    let database = Database::new();
    save_all(&database.store(), chat("t", 3, 10));
    let cli = Cli::on(&database);
    for (typed, code, left) in [
        ("\n", 7, 3),
        ("no\n", 7, 3),
        ("\u{4}", 7, 3),
        (" Y \n", 0, 1),
    ] {
        let (exit, shown) = on_terminal(&cli, "prune --keep-last 1", "xterm", typed);
        assert!(
            shown.contains("Would delete 2 checkpoints") && shown.contains("[y/N]"),
            "{shown}"
        );
        assert_eq!((exit, checkpoints(&database)), (code, left), "{shown}");
    }
}

#[test]
fn progress_is_drawn_only_on_a_terminal() {
    let database = Database::new();
    save_all(&database.store(), chat("t", 3, 10));
    let cli = Cli::on(&database);
    let (_, shown) = on_terminal(&cli, "verify", "xterm", "");
    assert!(
        shown.contains("Verifying") && shown.ends_with("0 damaged.\n"),
        "{shown:?}"
    );
    assert_eq!(Ran::of(cli.command("verify").env("TERM", "xterm")).err, "");
}

#[test]
fn stored_text_never_steers_the_terminal() {
    const STEERING: &str = "\u{1b}]0;x\u{7}\r\u{8}\u{7f}\u{85}\u{9b}2J\u{202e}\u{2066}\u{2028}";
    let database = Database::new();
    let (name, value) = (
        format!("x{STEERING}"),
        serde_json::to_string(STEERING).unwrap(),
    );
    let odd = |id: &str| Checkpoint {
        parent_id: name.clone(),
        current_node: name.clone(),
        interrupt_phase: Phase::Before,
        metadata: json(&format!("[\r{value}]")),
        ..checkpoint(&name, id, &[(&name, 1, &value)])
    };
    let saved = save_all(&database.store(), [odd(&name), odd(&format!("{name}2"))]);
    let cli = Cli::on(&database);
    // A dumb terminal gets no progress bar, which has sequences of its own.
    let inert = |command: &str, code| {
        let (exit, shown) = on_terminal(&cli, &command.replace("NAME", &name), "dumb", "");
        let steers = |c: char| c != '\n' && !(' '..='~').contains(&c);
        assert!(
            exit == code && !shown.contains(steers),
            "{command}: {exit}, {shown:?}"
        );
        shown
    };
    for command in [
        "status",
        "threads",
        "history NAME",
        "history NAME -n 1",
        "diff NAME",
        "delete NAME --dry-run",
    ] {
        assert!(
            inert(command, 0).contains(r"\u{1b}]0;x\u{7}\r"),
            "{command}"
        );
        inert(&format!("{command} --json"), 0);
    }
    let parse = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    assert_eq!(
        parse(&inert("show NAME", 0)),
        parse(saved[0].channel_values.as_str())
    );
    inert("export NAME", 0);
    inert("import", 2);
    inert("show NAME --channel NAME3", 4);
    inert("convert --to NAME", 2);
    inert("verify --NAME", 2);

    database.execute("DELETE FROM neograph_checkpoint_blobs");
    for command in ["show NAME", "verify", "verify --json"] {
        inert(command, 3);
    }
    // The error quotes this one back.
    let mut client = database.client();
    let map =
        "UPDATE neograph_checkpoints SET channel_versions = jsonb_build_object('a', $1::text)";
    client.execute(map, &[&name]).unwrap();
    inert("verify", 3);
    inert("show NAME", 3);
}

#[test]
fn a_closed_pipe_is_quiet_and_hides_no_failure() {
    let database = Database::new();
    save_all(&database.store(), chat("t", 2, 10));
    let cli = Cli::on(&database);
    let unread = |args: &str| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = Ran::of(cli.command(args).stdout(writer));
        (ran.code, ran.err)
    };
    for command in [
        "--help",
        "status",
        "threads --json",
        "history t",
        "show t",
        "diff t",
        "export t",
        "delete t --dry-run",
        "verify",
        "migrate --print",
        "completions bash",
    ] {
        assert_eq!(unread(command), (0, String::new()), "{command}");
    }
    assert_eq!(unread("prune --keep-last 1").0, 7);
    database.execute("DELETE FROM neograph_checkpoint_blobs");
    for command in ["verify", "verify --json"] {
        assert_eq!(unread(command).0, 3);
    }
}

#[test]
fn a_full_disk_is_an_error() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    Ran::of(program(&["migrate", "--print"]).stdout(full)).assert_fails(1, "cannot write");
}
