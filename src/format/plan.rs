//! Decides how each value of a draft is stored: not again, as a patch, or whole.

use std::borrow::Cow;
use std::sync::Arc;

use super::baseline::{Baseline, Chain, ROW_COST, StoredValue};
use super::compress::{self, Window};
use super::digest::{Digest, digest};
use super::draft::Draft;
use super::frame::Owner;
use super::seal::stored_digest;
use super::shape::Extent;
use super::tail::{self, Tail};
use super::{envelope, numbers, patch};
use crate::{Result, Storage};

/// Below this, a patch's row is hardly smaller than a whole one.
pub(crate) const SHORTEST_PATCHED: usize = 4 * ROW_COST;

/// The server compresses a row from about this size. Below it, an exact copy stays readable.
const SHORTEST_PACKED: usize = 2 << 10;

/// What a chain may cost to load, for a value of `len` bytes. Past that the value is stored whole
/// again, which keeps loads in proportion to the value, and room in proportion to the changes.
/// Patches that need no decompressing are cheaper.
fn allowance(storage: Storage, len: usize) -> usize {
    match storage {
        Storage::Compatible => 2 * len,
        Storage::Compact | Storage::Encrypted => len + len / 3 + 16 * ROW_COST,
    }
}

/// How a save stores its values.
#[derive(Default)]
pub(crate) struct Plan {
    /// In the order of the draft's extents: each value as it will be stored, and its row unless the
    /// server has that already.
    pub(crate) values: Vec<(StoredValue, Option<NewRow>)>,
    /// For a compact state, the window after its row.
    pub(crate) window: Arc<Window>,
}

pub(crate) struct NewRow {
    /// The number to use if another value has the one that was planned. A patch has no other.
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
    pub(crate) fn bytes_sent(&self, len: usize) -> usize {
        match (self.mirror, &self.frame) {
            (Mirror::Whole, _) | (_, None) => len,
            (_, Some(frame)) => frame.len().min(len),
        }
    }

    /// About how much the server has to write for it. A mirror is written whole, however little
    /// of it was sent.
    pub(crate) fn bytes_written(&self, len: usize) -> usize {
        match self.mirror {
            Mirror::None => self.bytes_sent(len),
            Mirror::Whole | Mirror::Extended(_) => len,
        }
    }
}

impl Plan {
    /// Plans each of the draft's values, and signs its head. If the server has `refused` an earlier
    /// plan, even the usual spare numbers may be taken, so random ones are used.
    pub(crate) fn new(
        draft: &mut Draft,
        baseline: Option<&Baseline>,
        refused: bool,
    ) -> Result<Self> {
        let mut plan = Self::default();
        for extent in &draft.extents {
            plan.add(draft, extent, baseline, refused)?;
        }
        let values = plan.values.iter();
        let digests = values.map(|(value, _)| stored_digest(draft.sealer.as_ref(), &value.digest));
        draft.sign(&Vec::from_iter(digests)).map(|()| plan)
    }

    /// The `channel_versions` column: the number of each value's row.
    pub(crate) fn version_map(&self, draft: &Draft) -> String {
        let values = draft.extents.iter().zip(&self.values);
        envelope::object(values.map(|(it, (value, _))| (&it.channel, value.number.to_string())))
    }

    /// Whether it shares a row with its baseline, or has a patch on one.
    pub(crate) fn rests_on_baseline(&self) -> bool {
        (self.values.iter()).any(|(_, row)| row.as_ref().is_none_or(|row| row.base.is_some()))
    }

    /// Plans one value. It shares its baseline's row if it is unchanged. Otherwise it is a patch on
    /// that row if a patch is worth having and the chain has room for it, and else it is whole.
    fn add(
        &mut self,
        draft: &Draft,
        extent: &Extent,
        baseline: Option<&Baseline>,
        refused: bool,
    ) -> Result<()> {
        let text = &draft.state.as_bytes()[extent.span.clone()];
        let mirrored = draft.storage == Storage::Compatible;
        let old = baseline.and_then(|baseline| baseline.values.get(&extent.channel));
        let (digest, tail) = match old {
            Some(old) if mirrored => tail::digest_and_tail(text, old.span.len(), &old.digest),
            _ => (digest(text), None),
        };
        let stored = |number, chain| StoredValue {
            digest,
            span: extent.span.clone(),
            version: extent.version,
            number,
            chain,
        };
        if let Some(baseline) = baseline.filter(|_| !mirrored) {
            self.window = Arc::clone(&baseline.window);
        }
        if let Some(old) = old.filter(|old| (old.digest, old.version) == (digest, extent.version)) {
            self.values.push((stored(old.number, old.chain), None));
            return Ok(());
        }

        let old = old.filter(|_| text.len() >= SHORTEST_PATCHED);
        let old_state = baseline.and_then(|baseline| baseline.state.as_ref());
        let old_text = old.and_then(|old| old_state?.as_bytes().get(old.span.clone()));
        let patch = match (old, tail) {
            (Some(old), Some(_)) => Some(patch::after(old.span.len() - 1, text)),
            _ => old_text.and_then(|old_text| patch::between(old_text, text)),
        };
        // A channel that was wholly replaced will likely be so again, and so never be a base. Its
        // text can then be compressed, unless NeoGraph 0.16 should find it beside provider state.
        let is_no_base = old_text.is_some()
            && patch.is_none()
            && text.len() >= SHORTEST_PACKED
            && draft.head.their_shape.is_none();
        let allowance = allowance(draft.storage, text.len());
        let link =
            (old.zip(patch)).and_then(|(old, it)| Link::on(old, it, extent.version, allowance));
        let base = link.as_ref().map(|link| link.base);

        // `packed` is the row's exact copy, unless that is the value's plain text.
        let whole = |number| stored(number, Some(Chain::on(number, text.len())));
        let (value, packed) = match link {
            Some(link) if mirrored => {
                let packed = compress::plain(&link.patch);
                (stored(link.number, Some(link.chain)), Some(packed))
            }
            Some(link) => {
                let (packed, window) = self.window.pack(&link.patch);
                self.window = window.into();
                (stored(link.number, Some(link.chain)), Some(packed))
            }
            None if !mirrored => {
                self.window = Window::of(text).into();
                (whole(numbers::random_compact()), Some(compress::pack(text)))
            }
            None if is_no_base => (stored(extent.version, None), Some(compress::pack(text))),
            None => (whole(extent.version), None),
        };
        let sealer = draft.sealer.as_ref();
        let owner = Owner {
            number: value.number,
            digest: stored_digest(sealer, &digest),
            base_digest: base.map(|base| stored_digest(sealer, &base.digest)),
        };
        let row = NewRow {
            spare: match refused {
                _ if base.is_some() || !mirrored => value.number,
                true => numbers::random_spare(),
                false => numbers::spare(extent.version, &digest),
            },
            digest: owner.digest,
            base: base.map(|base| base.number),
            frame: packed.map(|it| owner.wrap(it, sealer)).transpose()?,
            mirror: match base.and(tail) {
                Some(tail) => Mirror::Extended(tail),
                None if mirrored => Mirror::Whole,
                None => Mirror::None,
            },
        };
        self.values.push((value, Some(row)));
        Ok(())
    }
}

/// A patch, and the row that it would have.
struct Link<'a> {
    base: &'a StoredValue,
    patch: Vec<u8>,
    number: i64,
    chain: Chain,
}

impl<'a> Link<'a> {
    /// Nothing, if the chain cannot take the patch within its `allowance`.
    fn on(base: &'a StoredValue, patch: Vec<u8>, version: i64, allowance: usize) -> Option<Self> {
        let mut chain = base.chain?;
        chain.cost += patch.len() + ROW_COST;
        let number = numbers::above(base.number, version).filter(|_| chain.cost <= allowance)?;
        Some(Self {
            base,
            patch,
            number,
            chain,
        })
    }
}
