//! The commands and their options. The doc comments are the help.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use neograph_pg::{JobState, Json, RunState, Storage};

use crate::failure::Exit;
use crate::namespace::Namespace;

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
  neograph-pg export --url \"$OLD\" --prefix '' | neograph-pg import --storage compact"
    )]
    Import(Import),

    /// Check that every checkpoint and pending write loads, and that paused runs can resume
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
    /// Only threads in this state
    #[arg(long, value_parser = state())]
    pub state: Option<RunState>,
    /// Give each subgraph's thread a row of its own
    #[arg(long)]
    pub flat: bool,
    /// Only this thread's root and its subgraphs, each in a row of its own
    #[arg(long, value_name = "ID", conflicts_with = "prefix")]
    pub family: Option<String>,
    /// Only threads that have each of the labels in this JSON object
    #[arg(long, value_name = "JSON", value_parser = |text: &str| Json::parse(text))]
    pub labels: Option<Json>,
    /// By id, or the last active first
    #[arg(long, default_value = "id", value_parser = ["id", "recent"])]
    pub order: String,
    /// Start after this thread, the last of the previous page
    #[arg(long, value_name = "ID")]
    pub after: Option<String>,
    /// With --order recent, that thread's last activity in Unix milliseconds
    #[arg(long, value_name = "TIME", requires = "after")]
    pub after_activity: Option<i64>,
    #[command(flatten)]
    pub page: Page,
}

#[derive(Args)]
pub struct Jobs {
    #[command(subcommand)]
    pub change: Option<JobChange>,
    /// Only the jobs of this thread's family
    #[arg(long, value_name = "ID")]
    pub thread: Option<String>,
    /// Only the jobs of threads whose id starts with this
    #[arg(long, value_name = "TEXT", conflicts_with = "thread")]
    pub prefix: Option<String>,
    /// Only jobs in this state
    #[arg(long, value_parser = job_state())]
    pub state: Option<JobState>,
    /// Start after a job of this thread, the last of the previous page
    #[arg(long, value_name = "ID", requires = "after_job")]
    pub after: Option<String>,
    /// That job
    #[arg(long, value_name = "ID", requires = "after")]
    pub after_job: Option<String>,
    #[command(flatten)]
    pub page: Page,
}

#[derive(Subcommand)]
pub enum JobChange {
    /// Queue a job that was set aside, or end the delay of its retry
    Retry(OneJob),
    /// End a job. A worker that is running it loses its claim
    Cancel(OneJob),
}

#[derive(Args)]
pub struct OneJob {
    /// The thread's id
    pub thread: String,
    /// The job's id
    pub job: String,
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
    /// This checkpoint instead of the latest. The start of its id is enough
    #[arg(long, value_name = "ID")]
    pub checkpoint: Option<String>,
    /// Only this channel's value
    #[arg(long, value_name = "NAME")]
    pub channel: Option<String>,
}

#[derive(Args)]
pub struct Diff {
    /// The thread's id
    pub thread: String,
    /// A checkpoint's id, or the start of it [default: the latest one's parent]
    pub from: Option<String>,
    /// Likewise [default: the latest]
    pub to: Option<String>,
    /// Print a JSON Patch (RFC 6902) for the state as `show` prints it
    #[arg(long)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Memory {
    /// List the items under a namespace
    List(ListItems),
    /// List the namespaces that hold an item
    Namespaces {
        /// Only this one and those under it
        #[arg(default_value = "", hide_default_value = true)]
        prefix: Namespace,
    },
    /// Print an item's value as the JSON that was put
    Show {
        /// The item's namespace
        namespace: Namespace,
        /// Its key
        key: String,
    },
    /// Erase one item, or all under a namespace
    Erase {
        /// The namespace
        namespace: Namespace,
        /// Only the item with this key
        key: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Args)]
pub struct ListItems {
    /// Only this namespace and those under it
    #[arg(default_value = "", hide_default_value = true)]
    pub prefix: Namespace,
    /// Only items whose value meets these conditions
    #[arg(long, value_name = "JSON", value_parser = |text: &str| Json::parse(text))]
    pub filter: Option<Json>,
    /// The namespace of the last item of the previous page
    #[arg(long, value_name = "NAMESPACE", requires = "after_key")]
    pub after: Option<Namespace>,
    /// That item's key
    #[arg(long, value_name = "KEY", requires = "after")]
    pub after_key: Option<String>,
    #[command(flatten)]
    pub page: Page,
}

#[derive(Args)]
pub struct Consent {
    /// Delete without asking
    #[arg(short, long)]
    pub yes: bool,
    /// Only name what would go, and say why the rest stays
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
    /// Only threads whose id starts with this, and their subgraphs
    #[arg(long, value_name = "TEXT", conflicts_with = "thread")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub prefix: Option<String>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct Expire {
    /// How long a thread must have gone without a write, such as 12h, 30d or 1y
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub idle: Duration,
    /// Only threads whose id starts with this, and their subgraphs
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    pub prefix: Option<String>,
    /// Also delete threads that are waiting at an interrupt, and those of Programs
    #[arg(long)]
    pub include_interrupted: bool,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct Delete {
    /// The threads' ids
    #[arg(value_name = "THREAD", required_unless_present_any = ["prefix", "namespace"])]
    pub threads: Vec<String>,
    /// The long-term memory under this namespace, such as users/7
    #[arg(long)]
    pub namespace: Option<Namespace>,
    /// Instead of ids, every thread whose id starts with this
    #[arg(long, value_name = "TEXT", conflicts_with = "threads")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub prefix: Option<String>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct SweepArchive {
    /// The folder of the archive's records, on this machine
    pub folder: PathBuf,
    /// Leave the records that were written less than this long ago
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration)]
    pub older_than: Duration,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct Export {
    /// The threads' ids
    #[arg(value_name = "THREAD", required_unless_present_any = ["prefix", "namespace"])]
    pub threads: Vec<String>,
    /// The long-term memory under this namespace, such as users/7. '' means all
    #[arg(long)]
    pub namespace: Option<Namespace>,
    /// Instead of ids, every thread whose id starts with this. '' means all
    #[arg(long, value_name = "TEXT", conflicts_with = "threads")]
    pub prefix: Option<String>,
}

#[derive(Args)]
pub struct Import {
    /// The export [default: standard input]
    pub file: Option<PathBuf>,
    /// How to store it [default: encrypted with --key-file, otherwise compatible]
    #[arg(long)]
    pub storage: Option<Target>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Verify {
    /// Only these threads, and their subgraphs [default: all]
    #[arg(value_name = "THREAD")]
    pub threads: Vec<String>,
    /// Only threads whose id starts with this, and their subgraphs
    #[arg(long, value_name = "TEXT", conflicts_with = "threads")]
    pub prefix: Option<String>,
    /// Also name the threads that lack a record in this folder of an llm_call archive
    #[arg(long, value_name = "FOLDER")]
    pub archive: Option<PathBuf>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Target {
    /// Only what each step added. NeoGraph's own store cannot read it
    Compact,
    /// With the JSONB values that NeoGraph's own store reads
    Compatible,
    /// Compact, and encrypted with the first key of --key-file
    Encrypted,
}

impl Target {
    pub fn storage(self) -> (Storage, &'static str) {
        match self {
            Self::Compact => (Storage::Compact, "compact"),
            Self::Compatible => (Storage::Compatible, "compatible"),
            Self::Encrypted => (Storage::Encrypted, "encrypted"),
        }
    }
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
    /// On Citus, also distribute the tables by thread; stores wait while the rows are copied
    #[arg(long)]
    pub distribute: bool,
    /// End the SQL with the grants that this role needs to use the store
    #[arg(long, requires = "print", value_parser = NonEmptyStringValueParser::new())]
    pub role: Option<String>,
}

fn state() -> impl TypedValueParser<Value = RunState> {
    PossibleValuesParser::new(RunState::ALL.map(RunState::as_str))
        .try_map(|name| RunState::from_name(&name).ok_or("no such state"))
}

fn job_state() -> impl TypedValueParser<Value = JobState> {
    PossibleValuesParser::new(JobState::ALL.map(JobState::as_str))
        .try_map(|name| JobState::from_name(&name).ok_or("no such state"))
}

fn positive(text: &str) -> Result<usize, &'static str> {
    let number = text.parse().ok().filter(|&number| number > 0);
    number.ok_or("expected a whole number, 1 or more")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = humantime::parse_duration(text).ok();
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a positive duration with a unit, such as 90s, 15min, 12h or 30d")
}
