//! The commands and their options. The doc comments are the help.

use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};
use neograph_pg::Json;

use crate::failure::Exit;
use crate::server::Server;

const EXAMPLES: &str = "Examples:
  neograph-pg --url postgresql://app@db.example.com/agents status
  PGDATABASE=agents neograph-pg history order-7
  neograph-pg show order-7 --channel messages | jq '.[-1]'
  neograph-pg prune --keep-last 20";

/// Look at, trim and check NeoGraph's checkpoints in PostgreSQL
#[derive(Parser)]
#[command(version, after_help = format!("{EXAMPLES}\n\n{}", Exit::help()))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub server: Server,
}

#[derive(Subcommand)]
pub enum Command {
    /// Describe the server, the stored format, the sizes and the largest threads
    #[command(after_help = "Examples:
  neograph-pg status
  neograph-pg status --json | jq .checkpoints")]
    Status(Format),

    /// List threads with their size and last activity
    #[command(after_help = "Examples:
  neograph-pg threads --prefix order-
  neograph-pg threads --all --json | jq -r '.[] | select(.interrupted).thread_id'")]
    Threads(Threads),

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

    /// Delete all but the last checkpoints of each thread
    #[command(after_help = "Examples:
  neograph-pg prune --keep-last 20 --dry-run
  neograph-pg prune --keep-last 1 --thread order-7 --yes")]
    Prune(Prune),

    /// Delete threads that have been idle for long
    #[command(after_help = "Examples:
  neograph-pg expire --idle 30d
  neograph-pg expire --idle 1y --include-interrupted --yes")]
    Expire(Expire),

    /// Check every checkpoint's values, hashes and delta chains
    #[command(after_help = "Examples:
  neograph-pg verify
  neograph-pg verify --json | jq -r '.damage[].thread_id'")]
    Verify(Format),

    /// Rewrite checkpoints into the other kind of storage, online
    #[command(
        after_help = "If it is interrupted, run it again: it goes on where it stopped.

Examples:
  neograph-pg convert --to compact
  neograph-pg convert --to compatible"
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

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Page {
    /// The most rows to list
    #[arg(short = 'n', long, value_name = "N", default_value = "100", value_parser = positive)]
    pub limit: usize,
    /// List every row
    #[arg(long, conflicts_with = "limit")]
    pub all: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Threads {
    /// Only threads whose id starts with this
    #[arg(long, value_name = "TEXT")]
    pub prefix: Option<String>,
    /// Start after this thread, the last of the previous page
    #[arg(long, value_name = "ID")]
    pub after: Option<String>,
    #[command(flatten)]
    pub page: Page,
}

#[derive(Args)]
pub struct History {
    /// The thread's id
    pub thread: String,
    /// Start before this checkpoint, the last of the previous page
    #[arg(long, value_name = "ID")]
    pub before: Option<String>,
    /// Only checkpoints whose metadata contains this JSON
    #[arg(long, value_name = "JSON", value_parser = |text: &str| Json::parse(text))]
    pub metadata: Option<Json>,
    #[command(flatten)]
    pub page: Page,
}

#[derive(Args)]
pub struct Show {
    /// The thread's id
    pub thread: String,
    /// This checkpoint instead of the latest
    #[arg(long, value_name = "ID")]
    pub checkpoint: Option<String>,
    /// Only this channel's value
    #[arg(long, value_name = "NAME")]
    pub channel: Option<String>,
}

#[derive(Args)]
pub struct Consent {
    /// Delete without asking
    #[arg(short, long)]
    pub yes: bool,
    /// Only say what would go
    #[arg(long, conflicts_with = "yes")]
    pub dry_run: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Prune {
    /// How many checkpoints each thread keeps
    #[arg(long, value_name = "N", value_parser = positive)]
    pub keep_last: usize,
    /// Only this thread
    #[arg(long, value_name = "ID")]
    pub thread: Option<String>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct Expire {
    /// How long a thread must have gone without a write, such as 12h, 30d or 1y
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub idle: Duration,
    /// Also delete threads that are waiting at an interrupt
    #[arg(long)]
    pub include_interrupted: bool,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Target {
    /// Only what each step added. NeoGraph's own store cannot read it
    Compact,
    /// With the JSONB values that NeoGraph's own store reads
    Compatible,
}

#[derive(Args)]
pub struct Convert {
    /// The storage to end up with
    #[arg(long, value_name = "STORAGE")]
    pub to: Target,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Migrate {
    /// Print the SQL for a DBA, without connecting
    #[arg(long)]
    pub print: bool,
    /// End the SQL with the grants that this role needs to use the store
    #[arg(long, requires = "print", value_parser = NonEmptyStringValueParser::new())]
    pub role: Option<String>,
}

fn positive(text: &str) -> Result<usize, &'static str> {
    let number = text.parse().ok().filter(|&number| number > 0);
    number.ok_or("expected a whole number, 1 or more")
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = humantime::parse_duration(text).ok();
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a positive duration with a unit, such as 90s, 15min, 12h or 30d")
}
