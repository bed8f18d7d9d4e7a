//! The lines of an export.
//!
//! A header comes first and an end last. Between them, each family's records are followed by a line
//! that counts them, so a file that was cut short or lost a line is noticed. Stored JSON is carried
//! in strings, which keeps it exact through any tool that rewrites the lines.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use serde::{Deserialize, Serialize};
use serde_json::ser::{Formatter, Serializer};

use crate::db::budgets::{Budget, BudgetEffect};
use crate::{Checkpoint, Json, PendingWrite, Phase};

pub(super) const FORMAT: &str = "neograph-pg export";
pub(super) const VERSION: u32 = 1;

#[derive(Clone, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[serde(expecting = "an object with a type")]
pub(super) enum Line {
    Header { format: String, version: u32 },
    Checkpoint(CheckpointLine),
    PendingWrite(WriteLine),
    Budget(Budget),
    BudgetEffect(BudgetEffect),
    FamilyEnd { root: String, records: u64 },
    End { families: u64 },
}

/// A thread's are oldest first.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CheckpointLine {
    pub(super) thread_id: String,
    pub(super) checkpoint_id: String,
    parent_id: String,
    current_node: String,
    next_nodes: Vec<String>,
    interrupt_phase: Phase,
    barrier_state: BTreeMap<String, BTreeSet<String>>,
    step: i64,
    timestamp: i64,
    schema_version: u32,
    /// Unix milliseconds by the server's clock. Rows from before the migration have none.
    pub(super) saved_at: Option<i64>,
    metadata: Json,
    channel_versions: Json,
    channel_values: Json,
}

/// A step's are in the order that they were added.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WriteLine {
    pub(super) thread_id: String,
    pub(super) parent_id: String,
    task_id: String,
    task_path: String,
    node_name: String,
    step: i64,
    timestamp: i64,
    pub(super) saved_at: Option<i64>,
    writes: Json,
    command: Json,
    sends: Json,
}

impl Line {
    /// The thread that it belongs to, if it is a record.
    pub(super) fn thread_id(&self) -> Option<&str> {
        match self {
            Self::Checkpoint(it) => Some(&it.thread_id),
            Self::PendingWrite(it) => Some(&it.thread_id),
            Self::Budget(it) => Some(&it.thread_id),
            Self::BudgetEffect(it) => Some(&it.thread_id),
            Self::Header { .. } | Self::FamilyEnd { .. } | Self::End { .. } => None,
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

impl CheckpointLine {
    pub(super) fn new(from: Checkpoint, saved_at: Option<i64>) -> Self {
        Self {
            thread_id: from.thread_id,
            checkpoint_id: from.id,
            parent_id: from.parent_id,
            current_node: from.current_node,
            next_nodes: from.next_nodes,
            interrupt_phase: from.interrupt_phase,
            barrier_state: from.barrier_state,
            step: from.step,
            timestamp: from.timestamp,
            schema_version: from.schema_version,
            saved_at,
            metadata: from.metadata,
            channel_versions: from.channel_versions,
            channel_values: from.channel_values,
        }
    }

    pub(super) fn into_checkpoint(self) -> Checkpoint {
        Checkpoint {
            thread_id: self.thread_id,
            id: self.checkpoint_id,
            parent_id: self.parent_id,
            current_node: self.current_node,
            next_nodes: self.next_nodes,
            interrupt_phase: self.interrupt_phase,
            barrier_state: self.barrier_state,
            step: self.step,
            timestamp: self.timestamp,
            schema_version: self.schema_version,
            metadata: self.metadata,
            channel_versions: self.channel_versions,
            channel_values: self.channel_values,
        }
    }
}

impl WriteLine {
    pub(super) fn new(
        thread_id: &str,
        parent_id: String,
        from: PendingWrite,
        saved_at: Option<i64>,
    ) -> Self {
        Self {
            thread_id: thread_id.to_owned(),
            parent_id,
            task_id: from.task_id,
            task_path: from.task_path,
            node_name: from.node_name,
            step: from.step,
            timestamp: from.timestamp,
            saved_at,
            writes: from.writes,
            command: from.command,
            sends: from.sends,
        }
    }

    pub(super) fn into_write(self) -> PendingWrite {
        PendingWrite {
            task_id: self.task_id,
            task_path: self.task_path,
            node_name: self.node_name,
            step: self.step,
            timestamp: self.timestamp,
            writes: self.writes,
            command: self.command,
            sends: self.sends,
        }
    }
}
