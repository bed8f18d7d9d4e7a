//! The commands and their options. The doc comments are the help.

mod browsing;
mod common;
mod upkeep;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

pub use browsing::*;
pub use common::*;
pub use upkeep::*;

use crate::failure::Exit;

const EXAMPLES: &str = "Examples:
  neograph-pg --url postgresql://app@db.example.com/agents status
  PGDATABASE=agents neograph-pg history order-7
  neograph-pg threads --state waiting
  neograph-pg show order-7 --channel messages | jq '.[-1]'
  neograph-pg prune --keep-last 20";

/// Look at, trim, move and check NeoGraph's checkpoints in PostgreSQL
#[derive(Parser)]
#[command(version, after_help = format!("{EXAMPLES}\n\n{}", Exit::help()))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// A PostgreSQL URI or keyword=value string [default: the PG* variables]
    #[arg(long, global = true)]
    pub url: Option<String>,
    /// The longest wait for a connection, a listing or one batch
    #[arg(long, global = true, value_name = "DURATION", default_value = "60s")]
    #[arg(value_parser = duration)]
    pub timeout: Duration,
    /// A file with one key in hex on each line. The first encrypts, and any decrypts
    #[arg(long, global = true, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
    /// With keys, also read rows that are not encrypted
    #[arg(long, global = true)]
    pub accept_plain: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Describe the server, the stored format, the sizes, the keys in use and the largest threads
    #[command(after_help = "Examples:
  neograph-pg status
  neograph-pg status --json | jq .checkpoints")]
    Status(Format),

    /// List threads, each with its subgraphs, and say which are waiting
    #[command(after_help = r#"Examples:
  neograph-pg threads --prefix order-
  neograph-pg threads --labels '{"owner":"ada"}' --order recent --limit 20
  neograph-pg threads --state waiting --all --json | jq -r '.[].thread_id'
  neograph-pg threads --family order-7"#)]
    Threads(Threads),

    /// List jobs, or retry or cancel one
    #[command(after_help = "Examples:
  neograph-pg jobs --state set_aside
  neograph-pg jobs --thread order-7 --json
  neograph-pg jobs retry order-7 JOB")]
    Jobs(Jobs),

    /// List a thread's checkpoints, last saved first
    #[command(after_help = r#"Examples:
  neograph-pg history order-7
  neograph-pg history order-7 --metadata '{"user":"ada"}' --limit 5 --json"#)]
    History(History),

    /// Print a checkpoint's state, or one channel of it, as the JSON that was saved
    #[command(after_help = "Examples:
  neograph-pg show order-7 | jq '.channels | keys'
  neograph-pg show order-7 --checkpoint 5f0c9d1e --channel messages")]
    Show(Show),

    /// Show how the state changed between two checkpoints
    #[command(after_help = "Examples:
  neograph-pg diff order-7
  neograph-pg diff order-7 5f0c 91ab --json")]
    Diff(Diff),

    /// List, show and erase the long-term memory
    #[command(subcommand)]
    #[command(
        after_help = r#"A namespace is written as users/7, or as JSON such as '["a/b",""]'.

Examples:
  neograph-pg memory list users --filter '{"cups":{"$gte":2}}'
  neograph-pg memory show users/7 diet
  neograph-pg memory erase users/7 --dry-run"#
    )]
    Memory(Memory),

    /// Delete all but the last checkpoints of each thread (a paused run keeps what it needs)
    #[command(after_help = "Examples:
  neograph-pg prune --keep-last 20 --dry-run
  neograph-pg prune --keep-last 1 --thread order-7 --yes")]
    Prune(Prune),

    /// Delete threads that have been idle for long and, without --prefix, expired memory
    #[command(after_help = "Examples:
  neograph-pg expire --idle 30d --prefix trial- --dry-run
  neograph-pg expire --idle 1y --include-interrupted --yes")]
    Expire(Expire),

    /// Erase threads with their subgraphs, even if they are waiting or claimed
    #[command(after_help = "Examples:
  neograph-pg delete order-7 order-8
  neograph-pg delete --prefix customer-42/ --namespace customers/42 --dry-run")]
    Delete(Delete),

    /// Remove the records of an llm_call archive that the database no longer names
    #[command(
        after_help = "The archive must serve this database alone. It waits one --timeout for writes under way.

Examples:
  neograph-pg sweep-archive /var/lib/app/records --dry-run
  neograph-pg sweep-archive /var/lib/app/records --key-file keys --yes"
    )]
    SweepArchive(SweepArchive),

    /// Write threads with their subgraphs and history as JSON Lines, from one snapshot
    #[command(after_help = "The output is never encrypted.

Examples:
  neograph-pg export order-7 > order-7.jsonl
  neograph-pg export --prefix customer-42/ | zstd --long > customer-42.jsonl.zst")]
    Export(Export),

    /// Store what export wrote, without overwriting anything
    #[command(
        after_help = "A thread and its subgraphs are stored whole or not at all. It is safe to run again.

Examples:
  neograph-pg import order-7.jsonl
  neograph-pg export --url \"$OLD\" --prefix '' --namespace '' | neograph-pg import --storage compact"
    )]
    Import(Import),

    /// Check that everything stored loads, and that paused runs can resume
    #[command(after_help = "Examples:
  neograph-pg verify
  neograph-pg verify order-7
  neograph-pg verify --json | jq -r '.damage[].thread_id'")]
    Verify(Verify),

    /// Rewrite checkpoints into another storage or under a new key, online
    #[command(
        after_help = "If it is interrupted, run it again: it goes on where it stopped.

Examples:
  neograph-pg convert --to compact
  neograph-pg convert --to encrypted --key-file keys
  neograph-pg convert --to compatible --key-file keys"
    )]
    Convert(Convert),

    /// Create or upgrade the tables, or print the SQL that does
    #[command(after_help = "Examples:
  neograph-pg migrate --url postgresql://owner@db.example.com/agents
  neograph-pg migrate --print --role app > prepare.sql")]
    Migrate(Migrate),

    /// Print a completion script for a shell
    #[command(after_help = "Examples:
  source <(neograph-pg completions bash)
  neograph-pg completions fish > ~/.config/fish/completions/neograph-pg.fish")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}
