//! Checkpoints from their heads and value rows.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::head_row::HeadRow;
pub(crate) use super::head_row::{in_checkpoint, parse_column};
use super::values::Values;
use crate::format::compress::Window;
use crate::format::filing;
use crate::format::head::Outline;
use crate::format::hint::{Hint, Hints};
use crate::format::seal::Keys;
use crate::format::shape::Slot;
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

/// A checkpoint, and what a save that follows it can build on.
pub(super) struct Loaded {
    pub(super) checkpoint: Checkpoint,
    pub(super) hints: Option<Hints>,
    pub(super) window: Window,
}

fn in_channel(error: Error, channel: &str) -> Error {
    match channel {
        "" => error.context("its state"),
        _ => error.context(format_args!("channel {channel:?}")),
    }
}

impl Checkpoints {
    pub(super) fn new(keys: Keys) -> Self {
        Self {
            heads: VecDeque::new(),
            values: Values::default(),
            keys,
        }
    }

    /// Their thread, and the channel and number of each value row that they name.
    pub(super) fn named(&self) -> (&str, BTreeSet<(&str, i64)>) {
        let thread_id = self.heads.front().map_or("", |head| &head.thread_id);
        (
            thread_id,
            self.heads.iter().flat_map(HeadRow::named).collect(),
        )
    }

    /// The id of the checkpoint that comes next.
    pub(crate) fn next_id(&self) -> Option<&str> {
        Some(&self.heads.front()?.id)
    }

    /// Whether every row that they need has come.
    pub(super) fn is_complete(&self) -> bool {
        let mut named = self.heads.iter().flat_map(HeadRow::named);
        named.all(|(channel, filed)| self.values.has(channel, filed))
            && self.values.has_every_base()
    }

    /// Takes the next head, checks it, and gives `finish` its outline and the numbers of its rows.
    fn advance<T>(
        &mut self,
        finish: impl FnOnce(&Values, Outline, &BTreeMap<String, i64>, Option<i64>) -> Result<T>,
    ) -> Option<Result<T>> {
        let stored = self.heads.pop_front()?;
        self.values.trim();
        let finished = stored.parsed.and_then(|(head, filed)| {
            let digests = filed.iter().map(|(channel, &number)| {
                let digest = self.values.stored_digest(channel, number);
                digest.map_err(|error| in_channel(error, channel))
            });
            let outline = head.open(&filed, &digests.collect::<Result<Vec<_>>>()?, &self.keys)?;
            finish(&self.values, outline, &filed, stored.token)
        });
        Some(finished.map_err(|error| in_checkpoint(error, &stored.thread_id, &stored.id)))
    }

    pub(super) fn next_with_hints(&mut self) -> Option<Result<Loaded>> {
        self.advance(assemble)
    }

    /// Whether the next checkpoint would load, in time that does not grow with what it shares with
    /// the others.
    pub(crate) fn check_next(&mut self) -> Option<Result<()>> {
        self.advance(|values, mut outline, filed, _| {
            let Checkpoint {
                metadata,
                channel_versions,
                ..
            } = &outline.checkpoint;
            let texts = [metadata.as_str(), channel_versions.as_str(), &outline.shape];
            texts
                .iter()
                .try_for_each(|it| tokens::check(it.as_bytes()))?;
            filed.iter().try_for_each(|(channel, &number)| {
                let checked = values.check(channel, number, outline.sealer.as_mut());
                checked.map_err(|error| in_channel(error, channel))
            })
        })
    }
}

/// Puts each value in its place in the shape.
fn assemble(
    values: &Values,
    mut outline: Outline,
    filed: &BTreeMap<String, i64>,
    token: Option<i64>,
) -> Result<Loaded> {
    let shape = outline.shape.as_bytes();
    let mut state = Vec::with_capacity(shape.len() + values.least_bytes(filed));
    let (mut hints, mut copied) = (Vec::with_capacity(filed.len()), 0);
    let mut window = Window::default();
    for Slot {
        channel,
        version,
        span,
    } in outline.slots
    {
        state.extend_from_slice(&shape[copied..span.start]);
        copied = span.end;
        let (start, filed) = (state.len(), filed[&channel]);
        let value = values.write(&channel, filed, outline.sealer.as_mut(), &mut state);
        let value = value.map_err(|error| in_channel(error, &channel))?;
        window = value.window.unwrap_or_default();
        if let Some(digest) = value.digest {
            let (span, chain) = (start..state.len(), value.chain);
            hints.push((
                channel,
                Hint {
                    digest,
                    span,
                    version,
                    filed,
                    chain,
                },
            ));
        }
    }
    state.extend_from_slice(&shape[copied..]);
    let state = String::from_utf8(state).map_err(|_| Error::corrupt("its state is not UTF-8"))?;
    outline.checkpoint.channel_values = Json::trusted(state);
    // Format 1's compact rows have no mirrors for a save to share.
    let usable = outline.storage != Storage::Compatible
        || filed.values().all(|&number| filing::is_mirrored(number));
    let hints = token.filter(|_| usable).map(|token| Hints {
        checkpoint_id: outline.checkpoint.id.clone(),
        token,
        place: 0,
        storage: outline.storage,
        key: outline.sealer.map(|sealer| sealer.id),
        checked: true,
        values: hints.into_iter().collect(),
    });
    Ok(Loaded {
        checkpoint: outline.checkpoint,
        hints,
        window,
    })
}

impl Iterator for Checkpoints {
    type Item = Result<Checkpoint>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.next_with_hints()?.map(|loaded| loaded.checkpoint))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.heads.len(), Some(self.heads.len()))
    }
}

impl ExactSizeIterator for Checkpoints {}
