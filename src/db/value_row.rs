//! A value's row, as it arrives.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};

use postgres::Row;
use postgres::types::{FromSql, Type};

use crate::Result;
use crate::format::compress::Window;
use crate::format::digest::Digest;
use crate::format::frame::Owner;
use crate::format::seal::Sealer;

/// A column's bytes as they came. The finished state is checked to be UTF-8, once.
struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

pub(super) struct ValueRow {
    row: Row,
    pub(super) number: i64,
    pub(super) base: Option<i64>,
    /// As stored. Missing for a row that NeoGraph's own store wrote, or that was edited.
    pub(super) digest: Option<Digest>,
    /// Its frame's content, if that had to be decompressed or decrypted.
    pub(super) unpacked: OnceCell<Vec<u8>>,
    /// It and all that it rests on have been found sound.
    pub(super) sound: Cell<bool>,
    /// The window after it, kept so that the next compact patch can be checked by itself.
    pub(super) window: Cell<Option<Window>>,
}

impl ValueRow {
    /// Takes a row whose columns from the second on are those of `sql::VALUE`.
    pub(super) fn new(row: Row) -> Self {
        // A digest of the wrong length becomes one that nothing matches.
        let digest = row.get::<_, Option<&[u8]>>(5);
        Self {
            digest: digest.map(|bytes| bytes.try_into().unwrap_or_default()),
            number: row.get(2),
            base: row.get(3),
            row,
            unpacked: OnceCell::new(),
            sound: Cell::new(false),
            window: Cell::new(None),
        }
    }

    pub(super) fn channel(&self) -> &str {
        self.row.get(1)
    }

    pub(super) fn floor(&self) -> Option<i64> {
        self.row.get(4)
    }

    pub(super) fn frame(&self) -> Option<&[u8]> {
        self.row.get(6)
    }

    /// The whole value, or format 1's tail.
    pub(super) fn text(&self) -> &[u8] {
        self.row.get::<_, Option<Raw>>(7).map_or(&[], |raw| raw.0)
    }

    /// What its frame is tied to, if it rests on `base`.
    pub(super) fn owner(&self, base: Option<&Self>) -> Owner {
        Owner {
            number: self.number,
            digest: self.digest.unwrap_or_default(),
            base_digest: base.and_then(|base| base.digest),
        }
    }

    /// Its frame's packed content, checked and decrypted. With a `sealer`, only a sealed row will
    /// do.
    pub(super) fn open(
        &self,
        base: Option<&Self>,
        sealer: Option<&mut Sealer>,
    ) -> Result<Option<Cow<'_, [u8]>>> {
        let frame = self.frame();
        if frame.is_none() && sealer.is_none() {
            return Ok(None);
        }
        match self.owner(base).unwrap(frame.unwrap_or_default(), sealer) {
            Ok(packed) => Ok(Some(packed)),
            Err(error) => Err(error.context(format_args!("version {}", self.number))),
        }
    }
}
