//! The value rows of one answer, and how a value is put together from them.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::collections::{BTreeMap, HashMap};

use postgres::Row;
use postgres::types::{FromSql, Type};

use crate::format::digest::{Digest, digest};
use crate::format::frame::{self, Place, Wrapping};
use crate::format::hint::{Chain, ROW_COST};
use crate::format::seal::{Keys, Sealer, stored_digest};
use crate::format::tail::OpenEnd;
use crate::format::{filing, patch, tail};
use crate::{Error, Json, Result};

/// Patches are decompressed once for all the checkpoints that share them, up to this much.
const MOST_UNPACKED: usize = 32 << 20;

/// A column's bytes as they came. The finished state is checked to be UTF-8, once.
struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(
        _: &Type,
        raw: &'a [u8],
    ) -> std::result::Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// A row whose columns from the second on are those of `sql::VALUE`.
struct Stored {
    row: Row,
    filed: i64,
    base: Option<i64>,
    digest: Option<Digest>,
    /// Its frame's content, if that had to be decompressed or decrypted.
    unpacked: OnceCell<Vec<u8>>,
    /// `check` has found it and all that it rests on sound.
    sound: Cell<bool>,
    /// For checking the tail that extends this one, without going over the value again.
    open_end: Cell<Option<Box<OpenEnd>>>,
}

impl Stored {
    fn frame(&self) -> Option<&[u8]> {
        self.row.get(6)
    }

    /// The whole value, or format 1's tail.
    fn text(&self) -> &[u8] {
        self.row.get::<_, Option<Raw>>(7).map_or(&[], |raw| raw.0)
    }

    /// Its frame, checked and decrypted. With a `sealer`, only a sealed row will do.
    fn open(
        &self,
        base: Option<&Self>,
        sealer: Option<&mut Sealer>,
    ) -> Result<Option<Cow<'_, [u8]>>> {
        if self.frame().is_none() && sealer.is_none() {
            return Ok(None);
        }
        let place = Place {
            filed: self.filed,
            digest: &self.digest.unwrap_or_default(),
            base_digest: base.and_then(|base| base.digest.as_ref()),
        };
        let opened = frame::check(self.frame().unwrap_or_default(), sealer, &place);
        let context = |error: Error| error.context(format_args!("version {}", self.filed));
        opened.map(Some).map_err(context)
    }
}

/// What was learned of a value while it was put together.
pub(crate) struct Assembled {
    /// Missing for a row that NeoGraph's own store wrote, or that was edited.
    pub(crate) digest: Option<Digest>,
    pub(crate) chain: Option<Chain>,
}

pub(crate) enum Whole {
    Text(String),
    Frame(Vec<u8>),
}

/// One thread's rows, by channel and then by the number that they are filed under.
#[derive(Default)]
pub(crate) struct Values {
    rows: HashMap<String, HashMap<i64, Stored>>,
    unpacked_bytes: Cell<usize>,
    /// They were found by following each base, so a chain's floor cannot be relied on.
    pub(super) without_floors: bool,
}

impl Values {
    pub(super) fn add(&mut self, row: Row) {
        // A digest of the wrong length becomes one that nothing matches.
        let digest = row.get::<_, Option<&[u8]>>(5);
        let digest = digest.map(|bytes| bytes.try_into().unwrap_or_default());
        let rows = match self.rows.get_mut(row.get::<_, &str>(1)) {
            Some(rows) => rows,
            None => self.rows.entry(row.get(1)).or_default(),
        };
        let (filed, base) = (row.get(2), row.get(3));
        let (unpacked, sound, open_end) = Default::default();
        rows.insert(
            filed,
            Stored {
                row,
                filed,
                base,
                digest,
                unpacked,
                sound,
                open_end,
            },
        );
    }

    fn get(&self, channel: &str, filed: i64) -> Option<&Stored> {
        self.rows.get(channel)?.get(&filed)
    }

    pub(super) fn has(&self, channel: &str, filed: i64) -> bool {
        self.get(channel, filed).is_some()
    }

    pub(super) fn has_every_base(&self) -> bool {
        let whole = |rows: &HashMap<i64, Stored>| {
            let mut bases = rows.values().filter_map(|row| row.base);
            bases.all(|base| rows.contains_key(&base))
        };
        self.rows.values().all(whole)
    }

    fn named(&self, channel: &str, filed: i64) -> Result<&Stored> {
        match self.get(channel, filed) {
            None => Err(Error::corrupt(format!(
                "the row of version {filed} is missing"
            ))),
            Some(row) if row.digest.is_none() && !filing::is_mirrored(filed) => Err(
                Error::corrupt(format!("the compact row of version {filed} has no digest")),
            ),
            Some(row) => Ok(row),
        }
    }

    /// The digest as stored, or zeros if the row has none.
    pub(super) fn stored_digest(&self, channel: &str, filed: i64) -> Result<Digest> {
        Ok(self.named(channel, filed)?.digest.unwrap_or_default())
    }

    /// The size of those of the `filed` values that are stored as plain text.
    pub(super) fn least_bytes(&self, filed: &BTreeMap<String, i64>) -> usize {
        let rows = filed
            .iter()
            .filter_map(|(channel, &number)| self.get(channel, number));
        rows.map(|row| row.text().len()).sum()
    }

    /// A value's rows from a whole one on, or from the last that is `far_enough`.
    fn chain(
        &self,
        channel: &str,
        filed: i64,
        far_enough: fn(&Stored) -> bool,
    ) -> Result<Vec<&Stored>> {
        let (mut link, rows) = (self.named(channel, filed)?, &self.rows[channel]);
        let mut chain = vec![link];
        while let Some(base) = link.base.filter(|_| !far_enough(link)) {
            link = rows.get(&base).ok_or_else(|| {
                Error::corrupt(format!(
                    "the row of version {base}, which version {filed} rests on, is missing"
                ))
            })?;
            chain.push(link);
            if chain.len() > rows.len() {
                let message = format!("the rows behind version {filed} form a cycle");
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

    /// A row's patch or whole text, if it has a frame.
    fn content<'a>(
        &self,
        row: &'a Stored,
        base: Option<&Stored>,
        sealer: Option<&mut Sealer>,
    ) -> Result<Option<&'a [u8]>> {
        if let Some(content) = row.unpacked.get() {
            return Ok(Some(content));
        }
        Ok(
            match row.open(base, sealer)?.map(frame::inflate).transpose()? {
                None => None,
                Some(Cow::Borrowed(content)) => Some(content),
                Some(Cow::Owned(content)) => {
                    self.unpacked_bytes.update(|bytes| bytes + content.len());
                    Some(row.unpacked.get_or_init(|| content))
                }
            },
        )
    }

    /// Appends a value to `out`, checked against its digest.
    pub(crate) fn write(
        &self,
        channel: &str,
        filed: i64,
        mut sealer: Option<&mut Sealer>,
        out: &mut Vec<u8>,
    ) -> Result<Assembled> {
        let (chain, start) = (self.chain(channel, filed, |_| false)?, out.len());
        let (root, top) = (chain[0], chain[chain.len() - 1]);
        let mut cost = self.rows[channel].len() * ROW_COST;
        if let [_] = chain[..] {
            match root.open(None, sealer.as_deref_mut())? {
                Some(frame) => frame::inflate_into(&frame, out)?,
                None => out.extend_from_slice(root.text()),
            }
            cost += out.len() - start;
        } else {
            let whole = self.content(root, None, sealer.as_deref_mut())?;
            let (mut text, mut patches) = (Cow::from(whole.unwrap_or(root.text())), Vec::new());
            cost += text.len();
            for link in chain.windows(2) {
                match self.content(link[1], Some(link[0]), sealer.as_deref_mut())? {
                    Some(patch) => patches.push(patch),
                    None => extend(&mut text, &mut patches, link[1].text())?,
                }
            }
            cost += patches.iter().map(|patch| patch.len()).sum::<usize>();
            patch::apply(&text, &patches, out)?;
        }
        let Some(stored) = top.digest else {
            Json::check(&out[start..])?;
            return Ok(Assembled {
                digest: None,
                chain: None,
            });
        };
        let digest = digest(&out[start..]);
        if stored_digest(sealer.as_deref(), &digest) != stored {
            return Err(Error::corrupt(format!(
                "version {filed} does not match its digest"
            )));
        }
        let floor = match top.base {
            Some(_) => top
                .row
                .get::<_, Option<i64>>(4)
                .filter(|_| !self.without_floors),
            // The server has to be able to read a mirrored value that others rest on.
            None => Some(filed).filter(|_| top.frame().is_none() || !filing::is_mirrored(filed)),
        };
        Ok(Assembled {
            digest: Some(digest),
            chain: floor.map(|floor| Chain { floor, cost }),
        })
    }

    /// What a row has to hold if it is to need no base.
    pub(crate) fn whole(
        &self,
        thread_id: &str,
        channel: &str,
        filed: i64,
        keys: &Keys,
    ) -> Result<Whole> {
        let (row, mut text) = (self.named(channel, filed)?, Vec::new());
        let sealed = row.frame().filter(|frame| frame::is_sealed(frame));
        let mut sealer = sealed
            .map(|_| keys.sealer(thread_id, sealed))
            .transpose()?
            .flatten();
        self.write(channel, filed, sealer.as_mut(), &mut text)?;
        if filing::is_mirrored(filed) || row.frame().is_none() {
            let text = String::from_utf8(text).map_err(|_| Error::corrupt("a value is not UTF-8"));
            return text.map(Whole::Text);
        }
        let place = Place {
            filed,
            digest: &row.digest.unwrap_or_default(),
            base_digest: None,
        };
        let wrapping = sealer
            .as_ref()
            .map_or(Wrapping::Compressed, Wrapping::Sealed);
        frame::wrap(&text, wrapping, &place).map(Whole::Frame)
    }

    /// Fails where `write` would, but looks at each patch only once for all that rest on it.
    pub(super) fn check(
        &self,
        channel: &str,
        filed: i64,
        mut sealer: Option<&mut Sealer>,
    ) -> Result<()> {
        // Damage further back may lie in text that this value does not use.
        if self
            .check_links(channel, filed, sealer.as_deref_mut())
            .is_err()
        {
            self.write(channel, filed, sealer, &mut Vec::new())?;
            self.named(channel, filed)?.sound.set(true);
        }
        Ok(())
    }

    fn check_value(&self, channel: &str, row: &Stored, sealer: Option<&mut Sealer>) -> Result<()> {
        let base = row.base.and_then(|base| self.get(channel, base));
        let extended = (base.filter(|_| sealer.is_none()))
            .and_then(|base| base.open_end.take())
            .and_then(|end| end.extend(row.text(), row.digest.as_ref()?));
        let open_end = match extended {
            Some(end) => Some(end),
            None => {
                let mut text = Vec::new();
                self.write(channel, row.filed, sealer, &mut text)?;
                base.map(|_| OpenEnd::of(&text))
            }
        };
        row.open_end.set(open_end.map(Box::new));
        row.sound.set(true);
        Ok(())
    }

    fn check_links(
        &self,
        channel: &str,
        filed: i64,
        mut sealer: Option<&mut Sealer>,
    ) -> Result<()> {
        let chain = self.chain(channel, filed, |row| row.sound.get())?;
        // Only a frame can be checked by itself. Other rows are checked by the value that they make.
        let framed = chain
            .iter()
            .rposition(|row| row.frame().is_none() || row.base.is_none());
        let anchor = framed.unwrap_or(0);
        if !chain[anchor].sound.get() {
            self.check_value(channel, chain[anchor], sealer.as_deref_mut())?;
        }
        for link in chain[anchor..].windows(2) {
            link[1].open(Some(link[0]), sealer.as_deref_mut())?;
            link[1].sound.set(true);
        }
        Ok(())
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
