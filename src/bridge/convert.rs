//! The crate's types, from and to those that cross.

use super::types::shared::{
    BarrierOut, CheckpointIn, CheckpointOut, Failure, Kind, Name, WriteIn, WriteOut,
};
use crate::{Checkpoint, Error, ErrorKind, Json, MAX_CALL_BYTES, PendingWrite, Phase, Result};

pub(super) fn text<'a>(what: &str, bytes: &'a [u8]) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|error| Error::invalid(format!("{what} is not UTF-8: {error}")))
}

pub(super) fn thread(bytes: &[u8]) -> Result<&str> {
    text("thread id", bytes)
}

pub(super) fn checkpoint_id(bytes: &[u8]) -> Result<&str> {
    text("checkpoint id", bytes)
}

fn owned(what: &str, bytes: &[u8]) -> Result<String> {
    text(what, bytes).map(str::to_owned)
}

/// The host's writer made `bytes`, so they need no second parse.
fn json(what: &str, bytes: &[u8]) -> Result<Json> {
    // Before the copy, so that refusing takes no memory.
    crate::format::limits::check_size(bytes.len(), MAX_CALL_BYTES)
        .map_err(|error| error.context(what))?;
    owned(what, bytes).map(Json::trusted)
}

fn nodes<C: FromIterator<String>>(names: &[Name]) -> Result<C> {
    names
        .iter()
        .map(|name| owned("a node's name", name.text))
        .collect()
}

impl TryFrom<&CheckpointIn<'_>> for Checkpoint {
    type Error = Error;

    fn try_from(from: &CheckpointIn) -> Result<Self> {
        let phase = text("interrupt_phase", from.phase)?;
        let barriers = from.barriers.iter().map(|barrier| {
            Ok((
                owned("a node's name", barrier.node)?,
                nodes(&barrier.arrived)?,
            ))
        });
        Ok(Self {
            id: owned("checkpoint id", from.id)?,
            thread_id: owned("thread id", from.thread_id)?,
            parent_id: owned("parent id", from.parent_id)?,
            channel_values: json("channel_values", from.channel_values)?,
            channel_versions: json("channel_versions", from.channel_versions)?,
            current_node: owned("a node's name", from.current_node)?,
            next_nodes: nodes(&from.next_nodes)?,
            interrupt_phase: Phase::from_name(phase)
                .ok_or_else(|| Error::invalid(format!("unknown interrupt_phase {phase:?}")))?,
            barrier_state: barriers.collect::<Result<_>>()?,
            metadata: json("metadata", from.metadata)?,
            step: from.step,
            timestamp: from.timestamp,
            schema_version: from.schema_version,
        })
    }
}

impl TryFrom<&WriteIn<'_>> for PendingWrite {
    type Error = Error;

    fn try_from(from: &WriteIn) -> Result<Self> {
        Ok(Self {
            task_id: owned("task id", from.task_id)?,
            task_path: owned("task path", from.task_path)?,
            node_name: owned("a node's name", from.node_name)?,
            writes: json("writes", from.writes)?,
            command: json("command", from.command)?,
            sends: json("sends", from.sends)?,
            step: from.step,
            timestamp: from.timestamp,
        })
    }
}

impl From<Checkpoint> for CheckpointOut {
    fn from(from: Checkpoint) -> Self {
        let barriers = from.barrier_state.into_iter();
        Self {
            id: from.id,
            thread_id: from.thread_id,
            parent_id: from.parent_id,
            channel_values: from.channel_values.into_string(),
            channel_versions: from.channel_versions.into_string(),
            current_node: from.current_node,
            next_nodes: from.next_nodes,
            phase: from.interrupt_phase.as_str().to_owned(),
            barriers: barriers
                .map(|(node, arrived)| BarrierOut {
                    node,
                    arrived: Vec::from_iter(arrived),
                })
                .collect(),
            metadata: from.metadata.into_string(),
            step: from.step,
            timestamp: from.timestamp,
            schema_version: from.schema_version,
        }
    }
}

impl From<ErrorKind> for Kind {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::InvalidInput => Kind::InvalidInput,
            ErrorKind::Config => Kind::Config,
            ErrorKind::Connection => Kind::Connection,
            ErrorKind::Timeout => Kind::Timeout,
            ErrorKind::OutcomeUnknown => Kind::OutcomeUnknown,
            ErrorKind::Cancelled => Kind::Cancelled,
            ErrorKind::Closed => Kind::Closed,
            ErrorKind::Overloaded => Kind::Overloaded,
            ErrorKind::Schema => Kind::Schema,
            ErrorKind::Corrupt => Kind::Corrupt,
            ErrorKind::Database => Kind::Database,
            ErrorKind::Internal => Kind::Internal,
            ErrorKind::Conflict => Kind::Conflict,
            ErrorKind::Key => Kind::Key,
        }
    }
}

impl From<Option<&Error>> for Failure {
    fn from(error: Option<&Error>) -> Self {
        Self {
            kind: error.map_or(Kind::None, |error| error.kind().into()),
            message: error.map(Error::to_string).unwrap_or_default(),
            sqlstate: error.and_then(Error::sqlstate).unwrap_or("").to_owned(),
        }
    }
}

impl From<PendingWrite> for WriteOut {
    fn from(from: PendingWrite) -> Self {
        Self {
            task_id: from.task_id,
            task_path: from.task_path,
            node_name: from.node_name,
            writes: from.writes.into_string(),
            command: from.command.into_string(),
            sends: from.sends.into_string(),
            step: from.step,
            timestamp: from.timestamp,
        }
    }
}
