//! The value rows of one answer, and how a value is put together from them.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};

use super::value_row::ValueRow;
use crate::format::baseline::{Chain, ROW_COST, StoredValue};
use crate::format::compress::{self, Window};
use crate::format::digest::{Digest, digest};
use crate::format::seal::{Sealer, stored_digest};
use crate::format::{numbers, patch, tail};
use crate::{Error, Json, Result};

/// Patches are decompressed once for all the checkpoints that share them, up to this much.
const MOST_UNPACKED: usize = 32 << 20;

/// One thread's rows, by channel and then by number.
#[derive(Default)]
pub(crate) struct Values {
    rows: HashMap<String, HashMap<i64, ValueRow>>,
    unpacked_bytes: Cell<usize>,
    /// They were found by following each base, so a chain's floor cannot be relied on.
    pub(super) without_floors: bool,
}

impl FromIterator<postgres::Row> for Values {
    fn from_iter<I: IntoIterator<Item = postgres::Row>>(rows: I) -> Self {
        let mut values = Self::default();
        rows.into_iter().for_each(|row| values.add(row));
        values
    }
}

impl Values {
    pub(super) fn add(&mut self, row: postgres::Row) {
        let row = ValueRow::new(row);
        let rows = match self.rows.get_mut(row.channel()) {
            Some(rows) => rows,
            None => self.rows.entry(row.channel().to_owned()).or_default(),
        };
        rows.insert(row.number, row);
    }

    pub(super) fn get(&self, channel: &str, number: i64) -> Option<&ValueRow> {
        self.rows.get(channel)?.get(&number)
    }

    pub(super) fn of(&self, channel: &str) -> impl Iterator<Item = &ValueRow> {
        self.rows.get(channel).into_iter().flat_map(HashMap::values)
    }

    pub(super) fn has_every_base(&self) -> bool {
        let whole = |rows: &HashMap<i64, ValueRow>| {
            let mut bases = rows.values().filter_map(|row| row.base);
            bases.all(|base| rows.contains_key(&base))
        };
        self.rows.values().all(whole)
    }

    /// The row that a checkpoint names, which must be there.
    pub(super) fn named(&self, channel: &str, number: i64) -> Result<&ValueRow> {
        match self.get(channel, number) {
            None => Err(Error::corrupt(format!(
                "the row of version {number} is missing"
            ))),
            Some(row) if row.digest.is_none() && !numbers::is_mirrored(number) => Err(
                Error::corrupt(format!("the compact row of version {number} has no digest")),
            ),
            Some(row) => Ok(row),
        }
    }

    /// The digest as stored, or zeros if the row has none.
    pub(super) fn stored_digest(&self, channel: &str, number: i64) -> Result<Digest> {
        Ok(self.named(channel, number)?.digest.unwrap_or_default())
    }

    /// The size of the plain text in these rows, which is about the least that their state takes.
    pub(super) fn least_bytes(&self, numbers: &BTreeMap<String, i64>) -> usize {
        let rows = numbers
            .iter()
            .filter_map(|(channel, &number)| self.get(channel, number));
        rows.map(|row| row.text().len()).sum()
    }

    /// The rows that make up a value, base first. Going back from the value's own row, it stops at
    /// a whole row or at one that is `far_enough`.
    pub(super) fn chain(
        &self,
        channel: &str,
        number: i64,
        far_enough: fn(&ValueRow) -> bool,
    ) -> Result<Vec<&ValueRow>> {
        let (mut link, rows) = (self.named(channel, number)?, &self.rows[channel]);
        let mut chain = vec![link];
        while let Some(base) = link.base.filter(|_| !far_enough(link)) {
            link = rows.get(&base).ok_or_else(|| {
                Error::corrupt(format!(
                    "the row of version {base}, which version {number} rests on, is missing"
                ))
            })?;
            chain.push(link);
            if chain.len() > rows.len() {
                let message = format!("the rows behind version {number} form a cycle");
                return Err(Error::corrupt(message));
            }
        }
        chain.reverse();
        Ok(chain)
    }

    /// Frees what was decompressed, if that has grown large.
    pub(super) fn trim(&mut self) {
        if self.unpacked_bytes.get() > MOST_UNPACKED {
            let rows = self.rows.values_mut().flat_map(HashMap::values_mut);
            rows.for_each(|row| drop(row.unpacked.take()));
            self.unpacked_bytes.set(0);
        }
    }

    /// A row's patch or whole text, if it has a frame. `window` comes in as the one after the row's
    /// base, and is moved on past this row.
    pub(super) fn content<'a>(
        &self,
        row: &'a ValueRow,
        base: Option<&ValueRow>,
        sealer: Option<&mut Sealer>,
        window: &mut Window,
    ) -> Result<Option<&'a [u8]>> {
        let content = match row.unpacked.get() {
            Some(content) => content,
            None => {
                let Some(packed) = row.open(base, sealer)? else {
                    return Ok(None);
                };
                match window.unpack(packed)? {
                    Cow::Borrowed(content) => content,
                    Cow::Owned(content) => {
                        self.unpacked_bytes.update(|bytes| bytes + content.len());
                        row.unpacked.get_or_init(|| content)
                    }
                }
            }
        };
        if !numbers::is_mirrored(row.number) {
            window.push(content);
        }
        Ok(Some(content))
    }

    /// Appends a value to `out`, checked against its digest.
    ///
    /// Returns what a save can build on, unless NeoGraph's own store wrote the row or it was
    /// edited. For a compact value in frames, it also returns the window after it.
    pub(super) fn assemble(
        &self,
        channel: &str,
        number: i64,
        mut sealer: Option<&mut Sealer>,
        out: &mut Vec<u8>,
    ) -> Result<(Option<StoredValue>, Option<Window>)> {
        let (chain, start) = (self.chain(channel, number, |_| false)?, out.len());
        let (root, top) = (chain[0], chain[chain.len() - 1]);
        let is_compact = !numbers::is_mirrored(number) && top.frame().is_some();
        // A load fetches every row between a chain's floor and its top, so other branches' rows
        // count toward the cost too.
        let (mut cost, mut window) = (self.rows[channel].len() * ROW_COST, Window::default());
        if let [_] = chain[..] {
            match root.open(None, sealer.as_deref_mut())? {
                Some(packed) => compress::unpack_into(&packed, out)?,
                None => out.extend_from_slice(root.text()),
            }
            cost += out.len() - start;
            if is_compact {
                window.push(&out[start..]);
            }
        } else {
            let mut content =
                |row, base| self.content(row, base, sealer.as_deref_mut(), &mut window);
            let mut text = Cow::from(content(root, None)?.unwrap_or(root.text()));
            let mut patches = Vec::with_capacity(chain.len());
            cost += text.len();
            for link in chain.windows(2) {
                match content(link[1], Some(link[0]))? {
                    Some(patch) => patches.push(patch),
                    None => extend(&mut text, &mut patches, link[1].text())?,
                }
            }
            cost += patches.iter().map(|patch| patch.len()).sum::<usize>();
            patch::apply(&text, &patches, out)?;
        }
        // A row without a digest is NeoGraph's own, or was edited. It only has to be JSON.
        let Some(stored) = top.digest else {
            Json::check(&out[start..])?;
            return Ok((None, None));
        };
        let digest = digest(&out[start..]);
        if stored_digest(sealer.as_deref(), &digest) != stored {
            return Err(Error::corrupt(format!(
                "version {number} does not match its digest"
            )));
        }
        let floor = match top.base {
            Some(_) => top.floor().filter(|_| !self.without_floors),
            // The server has to be able to read a mirrored value that others rest on.
            None => Some(number).filter(|_| top.frame().is_none() || !numbers::is_mirrored(number)),
        };
        let value = StoredValue {
            digest,
            span: start..out.len(),
            version: 0,
            number,
            chain: floor.map(|floor| Chain { floor, cost }),
        };
        Ok((Some(value), is_compact.then_some(window)))
    }
}

/// Extends the value that `patches` make of `text` by format 1's `tail`.
fn extend(text: &mut Cow<[u8]>, patches: &mut Vec<&[u8]>, tail: &[u8]) -> Result<()> {
    if !patches.is_empty() {
        let mut patched = Vec::new();
        patch::apply(text, &std::mem::take(patches), &mut patched)?;
        *text = patched.into();
    }
    let text = text.to_mut();
    text.pop();
    tail::ending(tail)?
        .into_iter()
        .for_each(|part| text.extend_from_slice(part));
    Ok(())
}
