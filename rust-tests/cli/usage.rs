use std::net::TcpListener;
use std::process::Command;

use super::{Cli, Ran, program};
use crate::support::cluster::Cluster;
use crate::support::database::Database;
use crate::support::records::{chat, save_all};

const COMMANDS: [&str; 15] = [
    "status",
    "threads",
    "history",
    "show",
    "diff",
    "prune",
    "expire",
    "delete",
    "sweep-archive",
    "export",
    "import",
    "verify",
    "convert",
    "migrate",
    "completions",
];

fn run(args: &[&str]) -> Ran {
    Ran::of(&mut program(args))
}

#[test]
fn every_command_has_examples_and_completes_in_bash() {
    let script = run(&["completions", "bash"]).out;
    let complete = r#"eval "$1"; COMP_WORDS=(neograph-pg ''); COMP_CWORD=1
        $(complete -p neograph-pg | grep -o ' _[^ ]*') neograph-pg '' neograph-pg
        echo "${COMPREPLY[*]}""#;
    let offered = Ran::of(Command::new("bash").args(["-c", complete, "bash", &script]));
    for command in COMMANDS {
        let help = run(&[command, "--help"]);
        let (_, examples) = help.out.split_once("Examples:").unwrap();
        assert!(
            examples.contains(&format!("neograph-pg {command}")),
            "{help:?}"
        );
        assert!(offered.out.contains(command), "{offered:?}");
    }
    run(&[]).assert_fails(2, "Exit codes:");
}

#[test]
fn bad_arguments_are_explained() {
    let database = Database::new();
    for (args, message) in [
        ("prune", "--keep-last"),
        ("prune --keep-last 0", "1 or more"),
        ("prune --keep-last 1 --yes --dry-run", "cannot be used with"),
        ("expire --idle 30", "with a unit"),
        ("expire --idle 0s", "positive"),
        ("history t --metadata user=ada", "not JSON"),
        ("convert --to small", "compact, compatible"),
        ("status --timeout 9y", "at most a year"),
        ("delete --yes", "THREAD"),
        ("delete --prefix= --yes", "a value is required"),
        ("expire --idle 1d --prefix= --yes", "a value is required"),
        ("export t --prefix t", "cannot be used with"),
        ("threads --state paused", "waiting, unfinished, finished"),
        ("stats", "'status'"),
        ("threads --prefx a", "'--prefix'"),
    ] {
        Cli::on(&database).run(args).assert_fails(2, message);
    }
}

#[test]
fn the_pg_variables_name_the_server_and_no_error_shows_a_password() {
    let cluster = Cluster::builder().hba("host all app all password").start();
    let role = "CREATE ROLE app SUPERUSER LOGIN PASSWORD 'right'";
    cluster.client().batch_execute(role).unwrap();
    let port = cluster.port().to_string();
    let run = |args: &[&str], password| {
        let variables = [
            ("PGHOST", "127.0.0.1"),
            ("PGPORT", &port),
            ("PGDATABASE", "postgres"),
            ("PGUSER", "app"),
            ("PGPASSWORD", password),
        ];
        Ran::of(program(args).envs(variables))
    };
    assert_eq!(run(&["migrate"], "right").code, 0);
    run(&["status"], "wrong").assert_fails(5, "password authentication failed");

    let url = format!("postgresql://app:s3cret@127.0.0.1:{port}/postgres");
    let (misspelled, broken) = (format!("--ulr={url}"), format!("{url}?sslmode=%zz"));
    let misplaced: [(&[&str], i32); 10] = [
        (&["status", "--url", &url], 5),
        (&["status", "--url", &broken], 2),
        (&[&url], 2),
        (&["status", &url], 2),
        (&["status", &misspelled], 2),
        (&["status", "--timeout", &url], 2),
        (&["status", "--url", "user=app", "password=s3cret"], 2),
        (&["--url", "password=my", "s3cret", "status"], 2),
        (&["history", &url], 4),
        (&["show", r"user=app password='s3cret\''"], 4),
    ];
    for (args, code) in misplaced {
        let ran = run(args, "right");
        assert!(
            ran.code == code && !format!("{ran:?}").contains("s3cret"),
            "{args:?}: {ran:?}"
        );
    }
}

#[test]
fn the_timeout_ends_a_wait_for_a_silent_server_or_a_lock() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let cli = Cli(format!(
        "postgresql://app@{}/app",
        silent.local_addr().unwrap()
    ));
    cli.run("status --timeout 200ms").assert_fails(5, "200ms");

    let database = Database::new();
    save_all(&database.store(), chat("t", 1, 10));
    let mut holder = database.client();
    holder
        .batch_execute("BEGIN; LOCK neograph_checkpoints")
        .unwrap();
    Cli::on(&database)
        .run("threads --timeout 300ms")
        .assert_fails(5, "--timeout");
}
