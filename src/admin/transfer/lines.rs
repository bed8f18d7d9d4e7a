//! The lines of an export.
//!
//! A header comes first and an end last. Between them, each family's records are followed by a line
//! that counts them, so a file that was cut short or lost a line is noticed. Stored JSON is carried
//! in strings, which keeps it exact through any tool that rewrites the lines.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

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
    #[serde(with = "phase")]
    interrupt_phase: Phase,
    barrier_state: BTreeMap<String, BTreeSet<String>>,
    step: i64,
    timestamp: i64,
    schema_version: u32,
    /// Unix milliseconds by the server's clock. Rows from before the migration have none.
    pub(super) saved_at: Option<i64>,
    #[serde(with = "text")]
    metadata: Json,
    #[serde(with = "text")]
    channel_versions: Json,
    #[serde(with = "text")]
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
    #[serde(with = "text")]
    writes: Json,
    #[serde(with = "text")]
    command: Json,
    #[serde(with = "text")]
    sends: Json,
}

/// The thread has a managed budget.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Budget {
    pub(super) thread_id: String,
    pub(super) head: Option<String>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BudgetEffect {
    pub(super) thread_id: String,
    pub(super) generation: String,
    pub(super) effect_id: String,
    #[serde(with = "text")]
    pub(super) effect: Json,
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

    pub(super) fn write(&self, to: impl std::io::Write) {
        serde_json::to_writer(to, self).expect("strings and numbers always serialize");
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

mod text {
    use serde::de::{Deserialize, Deserializer, Error};

    use crate::Json;

    pub(super) fn serialize<S: serde::Serializer>(json: &Json, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(json.as_str())
    }

    pub(super) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Json, D::Error> {
        Json::parse(String::deserialize(from)?)
            .map_err(|error| Error::custom(format_args!("a stored value is {error} of that value")))
    }
}

mod phase {
    use serde::de::{Deserialize, Deserializer, Error};

    use crate::Phase;

    pub(super) fn serialize<S: serde::Serializer>(phase: &Phase, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(phase.as_str())
    }

    pub(super) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Phase, D::Error> {
        let name = String::deserialize(from)?;
        Phase::from_name(&name)
            .ok_or_else(|| Error::custom(format_args!("unknown interrupt_phase {name:?}")))
    }
}
