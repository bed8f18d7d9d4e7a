//! The options of the commands that trim, move, check and convert what is stored.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};
use neograph_pg::Storage;

use super::common::{Consent, Format, duration, positive};
use crate::namespace::Namespace;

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
