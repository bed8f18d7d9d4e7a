//! The lines of an export.
//!
//! A header comes first and an end last. Between them, each family's records are followed by a line
//! that counts them, so a file that was cut short or lost a line is noticed. Items of the long-term
//! memory stand outside any family, and the end counts them. Stored JSON is carried
//! in strings, which keeps it exact through any tool that rewrites the lines.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use serde::{Deserialize, Serialize};
use serde_json::ser::{Formatter, Serializer};

use crate::db::budgets::{Budget, BudgetEffect};
use crate::{Checkpoint, Item, JobState, Json, PendingWrite, Phase};

pub(super) const FORMAT: &str = "neograph-pg export";
pub(super) const VERSION: u32 = 1;

#[derive(Clone, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[serde(expecting = "an object with a type")]
pub(super) enum Line {
    Header {
        format: String,
        version: u32,
    },
    Checkpoint(CheckpointLine),
    PendingWrite(WriteLine),
    Budget(Budget),
    BudgetEffect(BudgetEffect),
    Job(JobLine),
    Labels(LabelsLine),
    FamilyEnd {
        root: String,
        records: u64,
    },
    MemoryItem(Item),
    End {
        families: u64,
        #[serde(default, skip_serializing_if = "crate::admin::items::is_zero")]
        items: u64,
    },
}

/// A thread's checkpoints come oldest first.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CheckpointLine {
    #[serde(flatten, with = "CheckpointMembers")]
    pub(super) checkpoint: Checkpoint,
    /// Unix milliseconds by the server's clock. Rows from before the migration have none.
    pub(super) saved_at: Option<i64>,
}

/// How a line spells a [`Checkpoint`]. Serde reads and writes that type by this list.
#[derive(Deserialize, Serialize)]
#[serde(remote = "Checkpoint")]
struct CheckpointMembers {
    thread_id: String,
    #[serde(rename = "checkpoint_id")]
    id: String,
    parent_id: String,
    current_node: String,
    next_nodes: Vec<String>,
    interrupt_phase: Phase,
    barrier_state: BTreeMap<String, BTreeSet<String>>,
    step: i64,
    timestamp: i64,
    schema_version: u32,
    metadata: Json,
    channel_versions: Json,
    channel_values: Json,
}

/// A step's pending writes come in the order that they were added.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WriteLine {
    pub(super) thread_id: String,
    pub(super) parent_id: String,
    #[serde(flatten, with = "WriteMembers")]
    pub(super) write: PendingWrite,
    pub(super) saved_at: Option<i64>,
}

/// How a line spells a [`PendingWrite`].
#[derive(Deserialize, Serialize)]
#[serde(remote = "PendingWrite")]
struct WriteMembers {
    task_id: String,
    task_path: String,
    node_name: String,
    step: i64,
    timestamp: i64,
    writes: Json,
    command: Json,
    sends: Json,
}

/// A job that was running comes as a queued one. Times are Unix microseconds.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct JobLine {
    pub(super) thread_id: String,
    pub(super) job_id: String,
    pub(super) state: JobState,
    pub(super) job: Option<Json>,
    pub(super) at: Option<String>,
    pub(super) attempts: u32,
    pub(super) submitted_us: i64,
    pub(super) started_from: Option<String>,
    pub(super) started_us: Option<i64>,
    pub(super) ended_us: Option<i64>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LabelsLine {
    pub(super) thread_id: String,
    pub(super) labels: Json,
    pub(super) saved_us: i64,
}

impl Line {
    /// The thread that it belongs to, if it is a record.
    pub(super) fn thread_id(&self) -> Option<&str> {
        match self {
            Self::Checkpoint(it) => Some(&it.checkpoint.thread_id),
            Self::PendingWrite(it) => Some(&it.thread_id),
            Self::Budget(it) => Some(&it.thread_id),
            Self::BudgetEffect(it) => Some(&it.thread_id),
            Self::Job(it) => Some(&it.thread_id),
            Self::Labels(it) => Some(&it.thread_id),
            Self::MemoryItem(_)
            | Self::Header { .. }
            | Self::FamilyEnd { .. }
            | Self::End { .. } => None,
        }
    }

    pub(super) fn write(&self, to: impl io::Write) {
        let written = self.serialize(&mut Serializer::with_formatter(to, OneLine));
        written.expect("strings and numbers always serialize");
    }
}

/// Also escapes the characters that JSON allows in a string, but at which some readers end a line,
/// as Python's `splitlines` does.
struct OneLine;

impl Formatter for OneLine {
    fn write_string_fragment<W>(&mut self, to: &mut W, mut text: &str) -> io::Result<()>
    where
        W: io::Write + ?Sized,
    {
        let ends_line = |c| matches!(c, '\u{85}' | '\u{2028}' | '\u{2029}');
        while !text.is_ascii()
            && let Some((at, end)) = text.char_indices().find(|&(_, c)| ends_line(c))
        {
            write!(to, "{}\\u{:04x}", &text[..at], u32::from(end))?;
            text = &text[at + end.len_utf8()..];
        }
        to.write_all(text.as_bytes())
    }
}
