//! Checkpoints from their heads and value rows.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use super::head_row::HeadRow;
pub(crate) use super::head_row::{in_checkpoint, parse_column};
use super::values::Values;
use crate::format::baseline::{Baseline, StoredValue};
use crate::format::head::Outline;
use crate::format::numbers::is_mirrored;
use crate::format::seal::Keys;
use crate::json::tokens;
use crate::{Checkpoint, Error, Json, Result, Storage};

/// Checkpoints, last saved first, from one snapshot.
///
/// Each is put together when it is asked for, so values that they share are held once until then.
pub struct Checkpoints {
    pub(super) heads: VecDeque<HeadRow>,
    pub(super) values: Values,
    pub(crate) keys: Keys,
}

/// A thread, and the channel and number of some of its value rows.
pub(super) type Named<'a> = (&'a str, BTreeSet<(&'a str, i64)>);

fn in_channel(error: Error, channel: &str) -> Error {
    match channel {
        "" => error.context("its state"),
        _ => error.context(format_args!("channel {channel:?}")),
    }
}

impl Checkpoints {
    /// The value rows that the heads name.
    pub(super) fn named(&self) -> Named<'_> {
        let thread_id = self.heads.front().map_or("", |head| &head.thread_id);
        let rows = self.heads.iter().flat_map(HeadRow::named);
        (thread_id, rows.collect())
    }

    /// The id of the checkpoint that comes next.
    pub(crate) fn next_id(&self) -> Option<&str> {
        Some(&self.heads.front()?.id)
    }

    /// Whether every row that they need has come.
    pub(super) fn is_complete(&self) -> bool {
        let mut named = self.heads.iter().flat_map(HeadRow::named);
        named.all(|(channel, number)| self.values.get(channel, number).is_some())
            && self.values.has_every_base()
    }

    /// Takes the next head, checks it, and gives `finish` its outline and the numbers of its rows.
    fn advance<T>(
        &mut self,
        finish: impl FnOnce(&Values, Outline, &BTreeMap<String, i64>, Option<i64>) -> Result<T>,
    ) -> Option<Result<T>> {
        let stored = self.heads.pop_front()?;
        self.values.trim();
        let finished = stored.parsed.and_then(|(head, numbers)| {
            let digests = numbers.iter().map(|(channel, &number)| {
                let digest = self.values.stored_digest(channel, number);
                digest.map_err(|error| in_channel(error, channel))
            });
            let outline = head.open(&numbers, &digests.collect::<Result<Vec<_>>>()?, &self.keys)?;
            finish(&self.values, outline, &numbers, stored.token)
        });
        Some(finished.map_err(|error| in_checkpoint(error, &stored.thread_id, &stored.id)))
    }

    /// The next checkpoint and, if a save can build on it, its baseline without the state.
    pub(super) fn next_with_baseline(&mut self) -> Option<Result<(Checkpoint, Option<Baseline>)>> {
        self.advance(assemble)
    }

    /// Whether the next checkpoint would load, in time that does not grow with what it shares with
    /// the others.
    pub(crate) fn check_next(&mut self) -> Option<Result<()>> {
        self.advance(|values, mut outline, numbers, _| {
            let own = &outline.checkpoint;
            let (metadata, versions) = (own.metadata.as_str(), own.channel_versions.as_str());
            let texts = [metadata, versions, &outline.shape];
            texts
                .iter()
                .try_for_each(|it| tokens::check(it.as_bytes()))?;
            numbers.iter().try_for_each(|(channel, &number)| {
                let checked = values.check(channel, number, outline.sealer.as_mut());
                checked.map_err(|error| in_channel(error, channel))
            })
        })
    }
}

/// Puts each value where the shape has a `null` for it.
fn assemble(
    values: &Values,
    mut outline: Outline,
    numbers: &BTreeMap<String, i64>,
    token: Option<i64>,
) -> Result<(Checkpoint, Option<Baseline>)> {
    let shape = outline.shape.as_bytes();
    let mut state = Vec::with_capacity(shape.len() + values.least_bytes(numbers));
    let (mut stored, mut copied) = (HashMap::with_capacity(numbers.len()), 0);
    let mut window = None;
    for extent in outline.extents {
        state.extend_from_slice(&shape[copied..extent.span.start]);
        copied = extent.span.end;
        let (number, sealer) = (numbers[&extent.channel], outline.sealer.as_mut());
        let value;
        (value, window) = (values.assemble(&extent.channel, number, sealer, &mut state))
            .map_err(|error| in_channel(error, &extent.channel))?;
        let version = extent.version;
        stored.extend(value.map(|value| (extent.channel, StoredValue { version, ..value })));
    }
    state.extend_from_slice(&shape[copied..]);
    let state = String::from_utf8(state).map_err(|_| Error::corrupt("its state is not UTF-8"))?;
    outline.checkpoint.channel_values = Json::trusted(state);
    // Format 1's compact rows have no mirrors for a save to share.
    let usable = outline.storage != Storage::Compatible
        || numbers.values().all(|&number| is_mirrored(number));
    let baseline = token.filter(|_| usable).map(|token| Baseline {
        checkpoint_id: outline.checkpoint.id.clone(),
        token,
        save_seq: 0,
        storage: outline.storage,
        key: outline.sealer.map(|sealer| sealer.id),
        checked: true,
        values: stored.into(),
        state: None,
        window: window.unwrap_or_default().trimmed().into(),
    });
    Ok((outline.checkpoint, baseline))
}

impl Iterator for Checkpoints {
    type Item = Result<Checkpoint>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.next_with_baseline()?.map(|(checkpoint, _)| checkpoint))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.heads.len(), Some(self.heads.len()))
    }
}

impl ExactSizeIterator for Checkpoints {}
