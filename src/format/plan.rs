//! Decides how each value of a draft is stored: not again, as a patch, or whole.

use std::borrow::Cow;

use super::digest::{Digest, digest};
use super::draft::Draft;
use super::frame::{self, Place, Wrapping};
use super::hint::{Chain, Hint, Hints, ROW_COST};
use super::seal::stored_digest;
use super::shape::Slot;
use super::tail::{self, Tail};
use super::{envelope, filing, patch};
use crate::{Result, Storage};

/// Below this, a patch's row is hardly smaller than a whole one.
pub(crate) const SHORTEST_PATCHED: usize = 4 * ROW_COST;

/// The server compresses a row from about this size. Below it, an exact copy stays readable.
const SHORTEST_PACKED: usize = 2 << 10;

/// What a chain may cost to load, for a value of `len` bytes. Past that the value is stored whole
/// again, which keeps loads in proportion to the value, and room in proportion to the changes.
/// Patches that need no decompressing are cheaper.
fn budget(storage: Storage, len: usize) -> usize {
    match storage {
        Storage::Compatible => 2 * len,
        Storage::Compact | Storage::Encrypted => len + len / 3 + 16 * ROW_COST,
    }
}

/// One value.
pub(crate) struct Planned {
    /// What the next save will know of it.
    pub(crate) hint: Hint,
    /// Nothing, if the server has it.
    pub(crate) row: Option<NewRow>,
}

pub(crate) struct NewRow {
    /// The number to use if another value has `hint.filed`. A patch has no other.
    pub(crate) spare: i64,
    pub(crate) digest: Digest,
    pub(crate) base: Option<i64>,
    /// Without one, the value's text is the exact copy.
    pub(crate) frame: Option<Vec<u8>>,
    mirror: Mirror,
}

/// What the server makes a row's JSONB mirror of.
#[derive(Clone, Copy)]
enum Mirror {
    None,
    Whole,
    /// The base's mirror, and this.
    Extended(Tail),
}

impl NewRow {
    /// The text that is sent of `value`.
    pub(crate) fn text<'a>(&self, value: &'a str) -> Option<Cow<'a, str>> {
        match self.mirror {
            Mirror::None => None,
            Mirror::Whole => Some(value.into()),
            Mirror::Extended(tail) => Some(tail.text(value).into()),
        }
    }

    pub(crate) fn is_tail(&self) -> bool {
        matches!(self.mirror, Mirror::Extended(_))
    }

    /// About how much is sent of a value of `len` bytes.
    pub(crate) fn bytes(&self, len: usize) -> usize {
        match (self.mirror, &self.frame) {
            (Mirror::Whole, _) | (_, None) => len,
            (_, Some(frame)) => frame.len(),
        }
    }
}

/// What a plan may build on.
#[derive(Clone, Copy)]
pub(crate) enum Ground<'a> {
    /// Values that the server should have, and the state that they are part of if it is at hand.
    Hints(&'a Hints, Option<&'a str>),
    Nothing,
    /// The server refused an earlier plan, so even the usual spare numbers may be taken.
    Refused,
}

/// Plans each of the draft's values, in the order of its slots, and signs its head.
pub(crate) fn plan(draft: &mut Draft, ground: Ground) -> Result<Vec<Planned>> {
    let values = draft.slots.iter().map(|slot| value(draft, slot, ground));
    let values = values.collect::<Result<Vec<_>>>()?;
    let stored = |value: &Planned| stored_digest(draft.sealer.as_ref(), &value.hint.digest);
    draft.sign(&Vec::from_iter(values.iter().map(stored)))?;
    Ok(values)
}

/// The `channel_versions` column: the number of each value's row.
pub(crate) fn version_map(draft: &Draft, values: &[Planned]) -> String {
    let numbers = values.iter().map(|value| value.hint.filed.to_string());
    envelope::object(draft.slots.iter().map(|it| &*it.channel).zip(numbers))
}

fn value(draft: &Draft, slot: &Slot, ground: Ground) -> Result<Planned> {
    let text = &draft.state.as_bytes()[slot.span.clone()];
    let mirrored = draft.storage == Storage::Compatible;
    let (old, old_state) = match ground {
        Ground::Hints(hints, state) => (hints.values.get(&slot.channel), state),
        Ground::Nothing | Ground::Refused => (None, None),
    };
    let (digest, tail) = match old {
        Some(old) if mirrored => tail::digest_and_tail(text, old.span.len(), &old.digest),
        _ => (digest(text), None),
    };
    let span = slot.span.clone();
    if let Some(old) = old.filter(|old| (old.digest, old.version) == (digest, slot.version)) {
        let hint = Hint {
            span,
            ..old.clone()
        };
        return Ok(Planned { hint, row: None });
    }

    let old = old.filter(|_| text.len() >= SHORTEST_PATCHED);
    let old_text = old.and_then(|old| old_state?.as_bytes().get(old.span.clone()));
    let patch = match (old, tail) {
        (Some(old), Some(_)) => Some(patch::after(old.span.len() - 1, text)),
        _ => old_text.and_then(|old_text| patch::between(old_text, text)),
    };
    // A channel that was wholly replaced will likely be so again, and so never be a base. NeoGraph
    // 0.16 should still find exact text beside its provider state.
    let packed = old_text.is_some()
        && patch.is_none()
        && text.len() >= SHORTEST_PACKED
        && draft.head.their_shape.is_none();
    let link = old.zip(patch).and_then(|(old, patch)| {
        let Chain { floor, cost } = old.chain?;
        let cost = cost + patch.len() + ROW_COST;
        let filed = filing::above(old.filed, slot.version)?;
        (cost <= budget(draft.storage, text.len())).then_some((
            old,
            patch,
            filed,
            Chain { floor, cost },
        ))
    });

    let sealer = draft.sealer.as_ref();
    let wrapping = match sealer {
        Some(sealer) => Wrapping::Sealed(sealer),
        None if mirrored && link.is_some() => Wrapping::Plain,
        None => Wrapping::Compressed,
    };
    let stored = stored_digest(sealer, &digest);
    let wrap = |content: &[u8], filed, base: Option<&Hint>| {
        let base_digest = base.map(|base| stored_digest(sealer, &base.digest));
        let (digest, base_digest) = (&stored, base_digest.as_ref());
        frame::wrap(
            content,
            wrapping,
            &Place {
                filed,
                digest,
                base_digest,
            },
        )
    };
    let (filed, spare, base, frame, chain) = match link {
        Some((old, patch, filed, chain)) => {
            let frame = wrap(&patch, filed, Some(old))?;
            (filed, filed, Some(old.filed), Some(frame), Some(chain))
        }
        None if !mirrored => {
            let filed = filing::random_compact();
            let chain = Chain::on(filed, text.len());
            (
                filed,
                filed,
                None,
                Some(wrap(text, filed, None)?),
                Some(chain),
            )
        }
        None => {
            let spare = match ground {
                Ground::Refused => filing::random_spare(),
                _ => filing::spare(slot.version, &digest),
            };
            let frame = packed.then(|| wrap(text, slot.version, None)).transpose()?;
            let chain = (!packed).then(|| Chain::on(slot.version, text.len()));
            (slot.version, spare, None, frame, chain)
        }
    };
    let mirror = match base.and(tail) {
        Some(tail) => Mirror::Extended(tail),
        None if mirrored => Mirror::Whole,
        None => Mirror::None,
    };
    Ok(Planned {
        hint: Hint {
            digest,
            span,
            version: slot.version,
            filed,
            chain,
        },
        row: Some(NewRow {
            spare,
            digest: stored,
            base,
            frame,
            mirror,
        }),
    })
}
