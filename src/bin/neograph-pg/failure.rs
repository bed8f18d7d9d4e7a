//! How a command fails: one message that holds no password, and an exit code.

use std::io;

use clap::error::{ContextKind, ContextValue};
use neograph_pg::ErrorKind;

pub type Outcome<T = ()> = Result<T, Failure>;

const HIDDEN: &str = "<hidden>";

#[derive(Clone, Copy)]
pub enum Exit {
    Failed = 1,
    Usage = 2,
    Damaged = 3,
    NotFound = 4,
    Unreachable = 5,
    Unprepared = 6,
    Unconfirmed = 7,
    Key = 8,
    Conflict = 9,
}

impl Exit {
    pub fn help() -> String {
        let meanings = [
            (Self::Failed, "The work failed or is incomplete"),
            (Self::Usage, "Bad arguments, connection string or input"),
            (Self::Damaged, "Stored data is damaged"),
            (Self::NotFound, "No such thread, checkpoint or channel"),
            (Self::Unreachable, "No connection, or no answer in time"),
            (Self::Unprepared, "The tables are missing or unusable"),
            (Self::Unconfirmed, "Not confirmed, so nothing was deleted"),
            (Self::Key, "A key is missing, or a row is not encrypted"),
            (
                Self::Conflict,
                "A thread is claimed, or is here and differs",
            ),
        ];
        let lines = meanings.map(|(exit, meaning)| format!("\n  {}  {meaning}", exit as u8));
        format!("Exit codes:\n  0  Success{}", lines.concat())
    }

    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure::Error(self, message.into())
    }
}

pub enum Failure {
    Error(Exit, String),
    /// The parser's complaint, which has lines of its own.
    Usage(String),
    /// Whoever was reading the output has seen enough.
    ClosedPipe,
    /// The same, after a finding that the exit code must carry.
    Silent(Exit),
}

impl Failure {
    pub fn no_thread(thread_id: &str) -> Self {
        Exit::NotFound.because(format!("thread {thread_id:?} has no checkpoints"))
    }

    pub fn no_checkpoint(thread_id: &str, id: &str) -> Self {
        Exit::NotFound.because(format!("thread {thread_id:?} has no checkpoint {id:?}"))
    }
}

/// A connection string that was typed in the wrong place would be quoted as a bad value or id.
pub fn hide_secrets(mut message: String) -> String {
    for argument in std::env::args_os().skip(1) {
        let argument = argument.to_string_lossy();
        let value = match argument.split_once('=') {
            Some((option, value)) if option.starts_with("--") => value,
            _ => &argument,
        };
        if value.contains("://") || (value.contains("password") && value.contains('=')) {
            let quoted = format!("{value:?}");
            message = message.replace(&quoted, HIDDEN).replace(value, HIDDEN);
        }
    }
    message
}

pub fn is_help(error: &clap::Error) -> bool {
    let no_command = clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand;
    !error.use_stderr() || error.kind() == no_command
}

impl From<clap::Error> for Failure {
    fn from(mut error: clap::Error) -> Self {
        let stray = match error.kind() {
            clap::error::ErrorKind::UnknownArgument => Some(ContextKind::InvalidArg),
            clap::error::ErrorKind::InvalidSubcommand => Some(ContextKind::InvalidSubcommand),
            _ => None,
        };
        // A stray argument may be the rest of a connection string that lacked its quotes.
        if let Some(kind) = stray
            && let Some(ContextValue::String(word)) = error.get(kind)
            && !word.chars().all(|c| c.is_ascii_alphabetic() || c == '-')
        {
            error.insert(kind, ContextValue::String(HIDDEN.to_owned()));
            error.remove(ContextKind::Suggested);
        }
        Self::Usage(error.to_string())
    }
}

impl From<neograph_pg::Error> for Failure {
    fn from(error: neograph_pg::Error) -> Self {
        let (exit, advice) = match error.kind() {
            ErrorKind::InvalidInput | ErrorKind::Config => (Exit::Usage, ""),
            ErrorKind::Corrupt => (Exit::Damaged, ""),
            ErrorKind::Connection => (Exit::Unreachable, ""),
            ErrorKind::Timeout => (Exit::Unreachable, "; --timeout allows longer"),
            ErrorKind::OutcomeUnknown => (Exit::Unreachable, "; it is safe to run this again"),
            ErrorKind::Schema => (Exit::Unprepared, ""),
            ErrorKind::Conflict => (Exit::Conflict, ""),
            ErrorKind::Key => return Exit::Key.because(key_advice(&error.to_string())),
            _ => (Exit::Failed, ""),
        };
        exit.because(format!("{error}{advice}"))
    }
}

/// The library's message, in terms of the command's options.
fn key_advice(message: &str) -> String {
    match message.rsplit_once("set accept_plain") {
        Some((before, after)) => format!("{before}add --accept-plain{after}"),
        None => format!("{message}; --key-file takes the keys"),
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Exit::Failed.because(format!("cannot write the output: {error}")),
        }
    }
}

/// Only stored text that is not JSON can fail to serialize.
impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Exit::Damaged.because(format!("stored metadata is not JSON: {error}"))
    }
}
