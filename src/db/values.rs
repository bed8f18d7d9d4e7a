//! The value rows of one answer, and how a value is put together from them.

use std::collections::HashMap;

use postgres::Row;

use crate::format::delta::{self, Digest};
use crate::format::filing;
use crate::hints::Hint;
use crate::{Error, Result, Storage};

struct Stored {
    row: Row,
    base: Option<i64>,
    digest: Option<Digest>,
}

/// Rows by channel, then by the number that they are filed under.
#[derive(Default)]
pub(super) struct Values(HashMap<String, HashMap<i64, Stored>>);

/// A whole value and the tails after it, in order.
pub(super) struct Chain<'a> {
    pieces: Vec<&'a str>,
    digest: Option<Digest>,
    filed: i64,
}

impl Values {
    /// Takes a row of `load_body.sql` that has no head.
    pub(super) fn add(&mut self, row: Row) {
        let (channel, filed, base) = (row.get::<_, String>(1), row.get(2), row.get(3));
        // A digest of the wrong length becomes one that nothing matches.
        let digest = row
            .get::<_, Option<&[u8]>>(4)
            .map(|bytes| bytes.try_into().unwrap_or_default());
        self.0
            .entry(channel)
            .or_default()
            .insert(filed, Stored { row, base, digest });
    }

    pub(super) fn chain(&self, channel: &str, filed: i64) -> Result<Chain<'_>> {
        let rows = self.0.get(channel);
        let find = |number| rows.and_then(|rows| rows.get(&number));
        let head = find(filed)
            .ok_or_else(|| Error::corrupt(format!("the row of version {filed} is missing")))?;
        if head.digest.is_none() && filing::storage_of(filed) == Storage::Compact {
            return Err(Error::corrupt(format!(
                "the compact row of version {filed} has no digest"
            )));
        }
        let (mut pieces, mut link) = (vec![head.row.get(5)], head);
        while let Some(base) = link.base {
            link = find(base).ok_or_else(|| {
                Error::corrupt(format!(
                    "the row of version {base}, which version {filed} extends, is missing"
                ))
            })?;
            pieces.push(link.row.get(5));
            if pieces.len() > rows.map_or(0, HashMap::len) {
                return Err(Error::corrupt(format!(
                    "the rows behind version {filed} form a cycle"
                )));
            }
        }
        pieces.reverse();
        Ok(Chain {
            pieces,
            digest: head.digest,
            filed,
        })
    }
}

impl Chain<'_> {
    /// No less than the value's length.
    pub(super) fn capacity(&self) -> usize {
        self.pieces.iter().map(|piece| piece.len()).sum()
    }

    /// Appends the value to `out`, checked against its digest. A row without one gives no hint.
    pub(super) fn write(&self, version: i64, out: &mut String) -> Result<Option<Hint>> {
        let start = out.len();
        out.push_str(self.pieces[0]);
        for tail in &self.pieces[1..] {
            delta::append(out, tail)?;
        }
        let (Some(digest), filed) = (self.digest, self.filed) else {
            return Ok(None);
        };
        match out.get(start..) {
            Some(text) if delta::digest(text) == digest => Ok(Some(Hint {
                digest,
                len: text.len(),
                version,
                filed,
                links: self.pieces.len() - 1,
            })),
            _ => Err(Error::corrupt(format!(
                "version {filed} does not match its digest"
            ))),
        }
    }
}
