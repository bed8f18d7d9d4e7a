//! Decides how each value of a draft is stored: not again, as a patch, or whole.

use std::borrow::Cow;

use super::compress::{self, Window};
use super::digest::{Digest, digest};
use super::draft::Draft;
use super::frame::Owner;
use super::hint::{Chain, Hint, Hints, ROW_COST, Texts};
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
    /// Empty, unless the value is compact.
    pub(crate) window: Window,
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
    /// Values that the server should have, and their texts if those are at hand.
    Hints(&'a Hints, Option<&'a Texts>),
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

/// A patch, and the row that it would have.
struct Link<'a> {
    base: &'a Hint,
    patch: Vec<u8>,
    filed: i64,
    chain: Chain,
}

impl<'a> Link<'a> {
    /// Nothing, if the chain cannot take the patch within its `budget`.
    fn on(base: &'a Hint, patch: Vec<u8>, version: i64, budget: usize) -> Option<Self> {
        let mut chain = base.chain?;
        chain.cost += patch.len() + ROW_COST;
        let filed = filing::above(base.filed, version).filter(|_| chain.cost <= budget)?;
        Some(Self {
            base,
            patch,
            filed,
            chain,
        })
    }
}

fn value(draft: &Draft, slot: &Slot, ground: Ground) -> Result<Planned> {
    let text = &draft.state.as_bytes()[slot.span.clone()];
    let mirrored = draft.storage == Storage::Compatible;
    let (old, texts) = match ground {
        Ground::Hints(hints, texts) => (hints.values.get(&slot.channel), texts),
        Ground::Nothing | Ground::Refused => (None, None),
    };
    let no_window = Window::default();
    let old_window = texts.map_or(&no_window, |texts| &texts.window);
    let (digest, tail) = match old {
        Some(old) if mirrored => tail::digest_and_tail(text, old.span.len(), &old.digest),
        _ => (digest(text), None),
    };
    let hint = |filed, chain| Hint {
        digest,
        span: slot.span.clone(),
        version: slot.version,
        filed,
        chain,
    };
    if let Some(old) = old.filter(|old| (old.digest, old.version) == (digest, slot.version)) {
        return Ok(Planned {
            hint: hint(old.filed, old.chain),
            row: None,
            window: old_window.trimmed(),
        });
    }

    let old = old.filter(|_| text.len() >= SHORTEST_PATCHED);
    let old_text = old.and_then(|old| texts?.state.as_bytes().get(old.span.clone()));
    let patch = match (old, tail) {
        (Some(old), Some(_)) => Some(patch::after(old.span.len() - 1, text)),
        _ => old_text.and_then(|old_text| patch::between(old_text, text)),
    };
    let was_replaced = old_text.is_some() && patch.is_none();
    let budget = budget(draft.storage, text.len());
    let link = (old.zip(patch)).and_then(|(old, it)| Link::on(old, it, slot.version, budget));
    let base = link.as_ref().map(|link| link.base);

    let (hint, packed, window) = match link {
        Some(link) => {
            let (packed, window) = match mirrored {
                true => (compress::plain(&link.patch), no_window),
                false => old_window.pack(&link.patch),
            };
            (hint(link.filed, Some(link.chain)), Some(packed), window)
        }
        None if !mirrored => {
            let filed = filing::random_compact();
            let hint = hint(filed, Some(Chain::on(filed, text.len())));
            (hint, Some(compress::pack(text)), Window::of(text))
        }
        // A channel that was wholly replaced will likely be so again, and so never be a base.
        // NeoGraph 0.16 should still find exact text beside its provider state.
        None if was_replaced
            && text.len() >= SHORTEST_PACKED
            && draft.head.their_shape.is_none() =>
        {
            (
                hint(slot.version, None),
                Some(compress::pack(text)),
                no_window,
            )
        }
        None => {
            let chain = Chain::on(slot.version, text.len());
            (hint(slot.version, Some(chain)), None, no_window)
        }
    };
    let sealer = draft.sealer.as_ref();
    let owner = Owner {
        filed: hint.filed,
        digest: stored_digest(sealer, &digest),
        base_digest: base.map(|base| stored_digest(sealer, &base.digest)),
    };
    let row = Some(NewRow {
        spare: match ground {
            _ if base.is_some() || !mirrored => hint.filed,
            Ground::Refused => filing::random_spare(),
            _ => filing::spare(slot.version, &digest),
        },
        digest: owner.digest,
        base: base.map(|base| base.filed),
        frame: packed.map(|it| owner.wrap(it, sealer)).transpose()?,
        mirror: match base.and(tail) {
            Some(tail) => Mirror::Extended(tail),
            None if mirrored => Mirror::Whole,
            None => Mirror::None,
        },
    });
    Ok(Planned { hint, row, window })
}
