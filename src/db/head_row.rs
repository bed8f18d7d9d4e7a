//! Checkpoints' own rows, as they arrive.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::de::DeserializeOwned;

use crate::format::head::Head;
use crate::{Checkpoint, Error, ErrorKind, Result};

/// A head, or why its columns make no sense.
pub(super) struct HeadRow {
    pub(super) thread_id: String,
    pub(super) id: String,
    pub(super) token: Option<i64>,
    /// The head, and the number of each value's row by channel.
    pub(super) parsed: Result<(Head, BTreeMap<String, i64>)>,
}

impl HeadRow {
    /// Takes the array [`HEAD`](super::sql::HEAD), and the two columns of bytes.
    pub(super) fn new(
        columns: Vec<Option<String>>,
        digest: Option<Vec<u8>>,
        sealed: Option<Vec<u8>>,
    ) -> Self {
        let columns: [_; 17] = columns.try_into().expect("a head has 17 fields");
        let [thread_id, id, fields @ .., token] = columns;
        let (thread_id, id) = (thread_id.unwrap_or_default(), id.unwrap_or_default());
        let parsed = parse(fields).map(|(mut head, numbers)| {
            (head.routing.thread_id, head.routing.id) = (thread_id.clone(), id.clone());
            (head.digest, head.sealed) = (digest, sealed);
            (head, numbers)
        });
        Self {
            thread_id,
            id,
            token: number(token).ok(),
            parsed,
        }
    }

    /// The channel and number of each row that it names.
    pub(super) fn named(&self) -> impl Iterator<Item = (&str, i64)> {
        let numbers = self.parsed.iter().flat_map(|(_, numbers)| numbers);
        numbers.map(|(channel, &number)| (channel.as_str(), number))
    }
}

/// Says where `error` happened. Whatever is wrong with stored text is damage.
pub(crate) fn in_checkpoint(error: Error, thread_id: &str, id: &str) -> Error {
    let kind = match error.kind() {
        ErrorKind::InvalidInput => ErrorKind::Corrupt,
        kind => kind,
    };
    (error.with_kind(kind)).context(format_args!("checkpoint {id:?} of thread {thread_id:?}"))
}

pub(crate) fn parse_column<T: DeserializeOwned>(column: &str, text: Option<&str>) -> Result<T> {
    serde_json::from_str(text.unwrap_or_default())
        .map_err(|error| Error::corrupt(format!("column {column}: {error}")))
}

fn number<T: FromStr>(text: Option<String>) -> Result<T> {
    let number = text.and_then(|text| text.parse().ok());
    number.ok_or_else(|| Error::corrupt("a numeric column holds no number"))
}

fn parse(fields: [Option<String>; 14]) -> Result<(Head, BTreeMap<String, i64>)> {
    let [
        parent_id,
        current_node,
        next_nodes,
        phase,
        barriers,
        map,
        global_version,
        metadata,
        step,
        timestamp,
        schema_version,
        shape,
        versions,
        their_shape,
    ] = fields;
    let routing = Checkpoint {
        parent_id: parent_id.unwrap_or_default(),
        current_node: current_node.unwrap_or_default(),
        next_nodes: parse_column("next_nodes", next_nodes.as_deref())?,
        barrier_state: parse_column("barrier_state", barriers.as_deref())?,
        step: number(step)?,
        timestamp: number(timestamp)?,
        schema_version: number::<i32>(schema_version)?.cast_unsigned(),
        ..Checkpoint::default()
    };
    let head = Head {
        routing,
        phase: phase.unwrap_or_default(),
        global_version: number(global_version)?,
        metadata: metadata.unwrap_or_default(),
        shape,
        versions,
        their_shape,
        ..Head::default()
    };
    Ok((head, parse_column("channel_versions", map.as_deref())?))
}
