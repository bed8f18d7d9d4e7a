//! The `neograph-pg` command. It parses, calls [`neograph_pg::Store`], and prints.

mod archive;
mod args;
mod diff;
mod failure;
mod findings;
mod history;
mod jobs;
mod key_file;
mod listing;
mod lookup;
mod memory;
mod namespace;
mod output;
mod progress;
mod removal;
mod retention;
mod server;
mod show;
mod status;
mod text;
mod threads;
mod transfer;
mod upkeep;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use args::{Cli, Command};
use failure::Outcome;

fn main() -> ExitCode {
    let outcome = match Cli::try_parse() {
        Ok(cli) => run(cli),
        Err(error) if failure::is_help(&error) => error.exit(),
        Err(error) => Err(error.into()),
    };
    outcome.map_or_else(output::report, |()| ExitCode::SUCCESS)
}

fn run(cli: Cli) -> Outcome {
    let server = server::Server::new(cli.connection)?;
    match cli.command {
        Command::Status(format) => status::run(&server, format),
        Command::Threads(args) => threads::run(&server, args),
        Command::Jobs(args) => jobs::run(&server, args),
        Command::History(args) => history::run(&server, args),
        Command::Show(args) => show::run(&server, args),
        Command::Diff(args) => diff::run(&server, args),
        Command::Memory(args) => memory::run(&server, args),
        Command::Prune(args) => retention::prune(&server, args),
        Command::Expire(args) => retention::expire(&server, args),
        Command::Delete(args) => retention::delete(&server, args),
        Command::SweepArchive(args) => archive::sweep(&server, args),
        Command::Export(args) => transfer::export(&server, args),
        Command::Import(args) => transfer::import(&server, args),
        Command::Verify(args) => upkeep::verify(&server, args),
        Command::Convert(args) => upkeep::convert(&server, args),
        Command::Migrate(args) => upkeep::migrate(&server, args),
        Command::Completions { shell } => {
            // The generator panics if a write fails, so it never sees the pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "neograph-pg", &mut script);
            output::write(script)
        }
    }
}
