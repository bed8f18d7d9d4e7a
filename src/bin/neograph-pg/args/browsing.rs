//! The options of the commands that browse threads, jobs and the memory.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use neograph_pg::{JobState, Json, RunState};

use super::common::{Consent, Page};
use crate::namespace::Namespace;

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

fn state() -> impl TypedValueParser<Value = RunState> {
    PossibleValuesParser::new(RunState::ALL.map(RunState::as_str))
        .try_map(|name| RunState::from_name(&name).ok_or("no such state"))
}

fn job_state() -> impl TypedValueParser<Value = JobState> {
    PossibleValuesParser::new(JobState::ALL.map(JobState::as_str))
        .try_map(|name| JobState::from_name(&name).ok_or("no such state"))
}
