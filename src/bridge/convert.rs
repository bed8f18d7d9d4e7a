//! The crate's types, from and to those that cross.

use std::time::Duration;

use super::ffi::shared::{
    BarrierOut, CheckpointIn, CheckpointOut, Counters, Failure, Kind, MaybeText, Name, Reply,
    SelectionIn, WriteIn, WriteOut,
};
use super::operation::Output;
use crate::{
    Checkpoint, Checkpoints, Error, ErrorKind, Json, MAX_CALL_BYTES, PendingWrite, Phase, Result,
    Stats,
};

pub(super) fn text<'a>(what: &str, bytes: &'a [u8]) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|error| Error::invalid(format!("{what} is not UTF-8: {error}")))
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

/// A negative span becomes zero, which the store refuses.
pub(super) fn millis(count: i64) -> Duration {
    Duration::from_millis(count.try_into().unwrap_or(0))
}

impl MaybeText<'_> {
    pub(super) fn get(&self, what: &str) -> Result<Option<String>> {
        self.is_set.then(|| owned(what, self.text)).transpose()
    }
}

impl SelectionIn<'_> {
    /// The ids, and the prefix.
    pub(super) fn get(&self) -> Result<(Vec<String>, Option<String>)> {
        let ids = self.thread_ids.iter().map(|id| owned("thread id", id.text));
        Ok((ids.collect::<Result<_>>()?, self.prefix.get("prefix")?))
    }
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

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            kind: error.kind().into(),
            message: error.to_string(),
            sqlstate: error.sqlstate().unwrap_or_default().to_owned(),
        }
    }
}

impl From<Stats> for Counters {
    fn from(stats: Stats) -> Self {
        Self {
            calls: stats.calls,
            errors: stats.errors,
            retries: stats.retries,
            reconnects: stats.reconnects,
            connections_in_use: stats.connections_in_use,
            calls_waiting: stats.calls_waiting,
            wait_micros: stats.wait_micros,
            batches: stats.batches,
            batched_writes: stats.batched_writes,
            largest_batch: stats.largest_batch,
            bytes_sent: stats.bytes_sent,
            bytes_saved: stats.bytes_saved,
        }
    }
}

impl From<Reply> for Output {
    fn from(reply: Reply) -> Self {
        Self {
            reply,
            ..Self::default()
        }
    }
}

impl From<()> for Output {
    fn from((): ()) -> Self {
        Self::default()
    }
}

impl From<u64> for Output {
    fn from(count: u64) -> Self {
        Reply {
            count,
            ..Reply::default()
        }
        .into()
    }
}

impl From<bool> for Output {
    fn from(answer: bool) -> Self {
        u64::from(answer).into()
    }
}

impl From<Option<Checkpoint>> for Output {
    fn from(checkpoint: Option<Checkpoint>) -> Self {
        Self {
            checkpoints: Some(Box::new(checkpoint.into_iter().map(Ok))),
            ..Self::default()
        }
    }
}

impl From<Checkpoints> for Output {
    fn from(checkpoints: Checkpoints) -> Self {
        let reply = Reply {
            count: checkpoints.len() as u64,
            ..Reply::default()
        };
        Self {
            reply,
            checkpoints: Some(Box::new(checkpoints)),
            ..Self::default()
        }
    }
}

impl From<Vec<PendingWrite>> for Output {
    fn from(writes: Vec<PendingWrite>) -> Self {
        let writes = writes.into_iter().map(|from| WriteOut {
            task_id: from.task_id,
            task_path: from.task_path,
            node_name: from.node_name,
            writes: from.writes.into_string(),
            command: from.command.into_string(),
            sends: from.sends.into_string(),
            step: from.step,
            timestamp: from.timestamp,
        });
        Reply {
            writes: writes.collect(),
            ..Reply::default()
        }
        .into()
    }
}
