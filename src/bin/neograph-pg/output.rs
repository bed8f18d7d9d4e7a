//! Writing to standard output and error. `println!` is not used: it panics on a closed pipe.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use serde::Serialize;

use crate::failure::{Exit, Failure, Outcome, hide_secrets};
use crate::text;

pub fn write(bytes: impl AsRef<[u8]>) -> Outcome {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes.as_ref())?;
    Ok(stdout.flush()?)
}

pub fn line(text: impl Display) -> Outcome {
    write(format!("{text}\n"))
}

/// JSON, or a piece of it: exact for a pipe or a file, and an equal, harmless spelling for a
/// terminal.
pub fn json_text(json: &str) -> Outcome {
    if io::stdout().is_terminal() {
        write(text::inert_json(json))
    } else {
        write(json)
    }
}

pub fn json(value: &impl Serialize) -> Outcome {
    json_text(&(serde_json::to_string(value)? + "\n"))
}

/// A line on standard error, where a failure has nowhere to be reported.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// Prints a failure, and gives its exit code.
pub fn report(failure: Failure) -> ExitCode {
    let exit = match failure {
        Failure::ClosedPipe => return ExitCode::SUCCESS,
        Failure::Silent(exit) => exit,
        Failure::Error(exit, message) => {
            note(format!("error: {}", text::inert(&hide_secrets(message))));
            exit
        }
        Failure::Usage(message) => {
            (hide_secrets(message).lines()).for_each(|line| note(text::inert(line)));
            Exit::Usage
        }
    };
    ExitCode::from(exit as u8)
}

/// A JSON array that is written as its items arrive, one on each line.
#[derive(Default)]
pub struct JsonArray {
    begun: bool,
}

impl JsonArray {
    pub fn extend(&mut self, items: impl IntoIterator<Item = impl Serialize>) -> Outcome {
        let mut json = String::new();
        for item in items {
            let begun = std::mem::replace(&mut self.begun, true);
            json += if begun { ",\n" } else { "[\n" };
            json += &serde_json::to_string(&item)?;
        }
        json_text(&json)
    }

    pub fn end(self) -> Outcome {
        write(if self.begun { "\n]" } else { "[]" })
    }
}
