//! What the store keeps: NeoGraph's records, with JSON held as text, and the ways to store them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::Json;

/// A graph's state at the end of a step.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checkpoint {
    /// Unique within the thread. Saving an id again replaces the checkpoint.
    pub id: String,
    /// The conversation or run that it belongs to.
    pub thread_id: String,
    /// The checkpoint that it follows, or empty.
    pub parent_id: String,
    /// The state, usually `{"channels":{NAME:{"value":…,"version":N}},"global_version":N}`.
    pub channel_values: Json,
    /// Kept as given; the store takes versions from `channel_values`.
    pub channel_versions: Json,
    /// The node that was running.
    pub current_node: String,
    /// The nodes to run on resume.
    pub next_nodes: Vec<String>,
    /// Why it was taken.
    pub interrupt_phase: Phase,
    /// For each barrier that is waiting, the nodes that have reached it.
    pub barrier_state: BTreeMap<String, BTreeSet<String>>,
    /// Anything that the user attaches.
    pub metadata: Json,
    /// The step number within its run.
    pub step: i64,
    /// Unix milliseconds by the writer's clock. It does not decide which checkpoint is latest.
    pub timestamp: i64,
    /// The engine's layout version.
    pub schema_version: u32,
}

/// The output of one node in a step that has not been checkpointed yet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PendingWrite {
    /// Identifies the node's execution across replays.
    pub task_id: String,
    /// The same, for people.
    pub task_path: String,
    /// The node that ran.
    pub node_name: String,
    /// Its channel writes.
    pub writes: Json,
    /// Its command, or null.
    pub command: Json,
    /// Its sends.
    pub sends: Json,
    /// The step number within its run.
    pub step: i64,
    /// Unix milliseconds by the writer's clock.
    pub timestamp: i64,
}

/// Why a checkpoint was taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The run paused before a node.
    Before,
    /// The run paused after a node.
    After,
    /// A step finished.
    #[default]
    Completed,
    /// A node paused the run.
    NodeInterrupt,
    /// The state was edited from outside a run.
    Updated,
}

impl Phase {
    /// Every phase.
    pub const ALL: [Self; 5] = [
        Self::Before,
        Self::After,
        Self::Completed,
        Self::NodeInterrupt,
        Self::Updated,
    ];

    /// NeoGraph's name for the phase.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Before => "before",
            Self::After => "after",
            Self::Completed => "completed",
            Self::NodeInterrupt => "node_interrupt",
            Self::Updated => "updated",
        }
    }

    /// The phase that NeoGraph calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|phase| phase.as_str() == name)
    }
}

/// By NeoGraph's name for it.
impl<'a> Deserialize<'a> for Phase {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        let name = String::deserialize(from)?;
        Self::from_name(&name)
            .ok_or_else(|| de::Error::custom(format_args!("unknown interrupt_phase {name:?}")))
    }
}

/// How saved values are laid out. A store reads every kind that it has the keys for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    /// Also fills the JSONB values that NeoGraph's own store reads.
    #[default]
    Compatible,
    /// Stores only what each step added. NeoGraph's own store throws on such a checkpoint.
    Compact,
    /// Compact, and encrypted. A store that has [keys](crate::Options::keys) always saves this way.
    Encrypted,
}
