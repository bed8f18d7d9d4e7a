//! Checkpoints from the rows of `load_body.sql`.

use std::collections::BTreeMap;
use std::str::FromStr;

use postgres::Row;
use postgres::types::Type;
use serde::de::DeserializeOwned;

use super::Session;
use super::queries::Query;
use super::values::Values;
use crate::format::shape::{self, Layout};
use crate::format::{filing, foreign};
use crate::hints::Hints;
use crate::{Checkpoint, Error, Json, Result};

/// Checkpoints, last saved first, from one snapshot.
///
/// Each is put together when it is asked for, so values that they share are held once until then.
pub struct Checkpoints {
    heads: std::vec::IntoIter<Head>,
    values: Values,
}

/// The `head` array of `load_heads.sql`.
struct Head([Option<String>; 16]);

/// Those of the checkpoints `ids` that the thread still has, last saved first.
pub(crate) fn group(session: &mut Session, thread_id: &str, ids: &[String]) -> Result<Checkpoints> {
    let rows = Query::Group.run(
        session,
        &[(&thread_id, Type::TEXT), (&ids, Type::TEXT_ARRAY)],
    )?;
    Ok(Checkpoints::new(rows))
}

/// Says where `error` happened.
pub(crate) fn in_checkpoint(error: Error, thread_id: &str, id: &str) -> Error {
    error.context(format_args!("checkpoint {id:?} of thread {thread_id:?}"))
}

impl Checkpoints {
    pub(crate) fn new(rows: Vec<Row>) -> Self {
        let (mut heads, mut values) = (Vec::new(), Values::default());
        for row in rows {
            match row.get::<_, Option<Vec<_>>>(0) {
                Some(head) => heads.push(Head(
                    head.try_into().expect("load_heads.sql gives 16 fields"),
                )),
                None => values.add(row),
            }
        }
        Self {
            heads: heads.into_iter(),
            values,
        }
    }

    pub(crate) fn oldest_first(mut self) -> Self {
        self.heads.as_mut_slice().reverse();
        self
    }

    /// The id of the checkpoint that comes next.
    pub(crate) fn next_id(&self) -> Option<&str> {
        self.heads.as_slice().first()?.0[1].as_deref()
    }

    /// The next checkpoint, and the hints for a save that follows it.
    pub(crate) fn next_with_hints(&mut self) -> Option<Result<(Checkpoint, Hints)>> {
        let Head([thread_id, id, fields @ ..]) = self.heads.next()?;
        let (thread_id, id) = (thread_id.unwrap_or_default(), id.unwrap_or_default());
        Some(match assemble(fields, &self.values) {
            Ok((checkpoint, hints)) => Ok((
                Checkpoint {
                    thread_id,
                    id,
                    ..checkpoint
                },
                hints,
            )),
            Err(error) => Err(in_checkpoint(
                error.with_kind(crate::ErrorKind::Corrupt),
                &thread_id,
                &id,
            )),
        })
    }
}

impl Iterator for Checkpoints {
    type Item = Result<Checkpoint>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.next_with_hints()?.map(|(checkpoint, _)| checkpoint))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.heads.size_hint()
    }
}

impl ExactSizeIterator for Checkpoints {}

pub(crate) fn parse_column<T: DeserializeOwned>(column: &str, text: Option<&str>) -> Result<T> {
    serde_json::from_str(text.unwrap_or_default())
        .map_err(|error| Error::corrupt(format!("column {column}: {error}")))
}

fn number<T: FromStr>(text: Option<String>) -> Result<T> {
    let number = text.and_then(|text| text.parse().ok());
    number.ok_or_else(|| Error::corrupt("a numeric column holds no number"))
}

fn assemble(fields: [Option<String>; 14], values: &Values) -> Result<(Checkpoint, Hints)> {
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
        shape_0_16,
    ] = fields;
    let filed: BTreeMap<String, i64> = parse_column("channel_versions", map.as_deref())?;
    let metadata = metadata.unwrap_or_default();
    let (shape, versions, metadata) = match shape {
        Some(shape) => (shape, versions, metadata),
        None => {
            let (mut shape, versions) = match &shape_0_16 {
                Some(stored) => foreign::shape_from_0_16(stored, &filed)?,
                None => (
                    foreign::shape_from_versions(&filed, number(global_version)?),
                    "null",
                ),
            };
            let metadata = foreign::open_envelope(&metadata, &mut shape)?.to_owned();
            (shape, Some(versions.to_owned()), metadata)
        }
    };
    let (state, hints) = fill(&shape, &filed, values)?;
    let checkpoint = Checkpoint {
        parent_id: parent_id.unwrap_or_default(),
        channel_values: Json::trusted(state),
        channel_versions: versions.map(Json::trusted).unwrap_or_default(),
        current_node: current_node.unwrap_or_default(),
        next_nodes: parse_column("next_nodes", next_nodes.as_deref())?,
        interrupt_phase: filing::parse_phase(&phase.unwrap_or_default())?,
        barrier_state: parse_column("barrier_state", barriers.as_deref())?,
        metadata: Json::trusted(metadata),
        step: number(step)?,
        timestamp: number(timestamp)?,
        schema_version: number::<i32>(schema_version)?.cast_unsigned(),
        ..Checkpoint::default()
    };
    Ok((checkpoint, hints))
}

/// The state: `shape` with each channel's value in its place.
fn fill(shape: &str, filed: &BTreeMap<String, i64>, values: &Values) -> Result<(String, Hints)> {
    let slots = Layout::of(shape)?.slots;
    // A value with no place would load as null.
    if slots.len() != filed.len() {
        return Err(Error::corrupt(
            "channel_versions does not name the state's channels",
        ));
    }
    let in_channel = |index: usize, error: Error| {
        error.context(format_args!("channel {:?}", slots[index].channel))
    };
    let mut chains = Vec::with_capacity(slots.len());
    for (index, slot) in slots.iter().enumerate() {
        let chain = match filed.get(&slot.channel) {
            Some(&number) => values.chain(&slot.channel, number),
            None => Err(Error::corrupt("missing from channel_versions")),
        };
        chains.push(chain.map_err(|error| in_channel(index, error))?);
    }
    let capacity = shape.len() + chains.iter().map(|chain| chain.capacity()).sum::<usize>();
    let mut hints = Hints::new();
    let state = shape::splice(shape, &slots, capacity, |index, out| {
        let slot = &slots[index];
        let hint = chains[index]
            .write(slot.version, out)
            .map_err(|error| in_channel(index, error))?;
        hints.extend(hint.map(|hint| (slot.channel.clone(), hint)));
        Ok(())
    })?;
    Ok((state, hints))
}
