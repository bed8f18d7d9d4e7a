//! The real `neograph-pg` program against real servers.

mod archive;
mod changing;
mod foreign;
mod keys;
mod looking;
mod memory;
mod moving;
mod runs;
mod terminal;
mod usage;

use std::process::{Command, Output, Stdio};

use crate::support::database::Database;

/// The program, with none of the caller's `PG*` variables.
fn program(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_neograph-pg"));
    let kept = std::env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"PG"));
    command
        .env_clear()
        .envs(kept)
        .args(args)
        .stdin(Stdio::null());
    command
}

/// The program and a server. Arguments are given as one string, split at spaces.
struct Cli(String);

#[derive(Debug)]
struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Cli {
    fn on(database: &Database) -> Self {
        Self(database.url())
    }

    fn command(&self, args: &str) -> Command {
        let mut command = program(&["--url", &self.0]);
        command.args(args.split(' '));
        command
    }

    fn run(&self, args: &str) -> Ran {
        Ran::of(&mut self.command(args))
    }

    /// The output of a command that succeeds with nothing to add.
    #[track_caller]
    fn out(&self, args: &str) -> String {
        let ran = self.run(args);
        assert_eq!((ran.code, &*ran.err), (0, ""), "{args}");
        ran.out
    }

    #[track_caller]
    fn json(&self, args: &str) -> serde_json::Value {
        serde_json::from_str(&self.out(&format!("{args} --json"))).unwrap()
    }
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        let Output {
            status,
            stdout,
            stderr,
        } = command.output().unwrap();
        Self {
            code: status.code().expect("no signal ends the program"),
            out: String::from_utf8(stdout).unwrap(),
            err: String::from_utf8(stderr).unwrap(),
        }
    }

    #[track_caller]
    fn assert_fails(&self, code: i32, message: &str) {
        assert!(self.code == code && self.err.contains(message), "{self:?}");
    }
}

/// One member of each object in a JSON array.
fn each<'a>(array: &'a serde_json::Value, member: &str) -> Vec<&'a str> {
    let items = array.as_array().unwrap().iter();
    items.map(|item| item[member].as_str().unwrap()).collect()
}

fn file(text: &str) -> tempfile::TempPath {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    std::fs::write(&path, text).unwrap();
    path
}

fn checkpoints(database: &Database) -> i64 {
    database.number("SELECT count(*) FROM neograph_checkpoints")
}
