//! Encrypting items, moving them to a new key, or making them plain again.

use super::batches::Batches;
use crate::admin::damage::Damage;
use crate::db::memory::{PAGE_ROWS, Range};
use crate::db::{Session, memory_upkeep};
use crate::format::seal::{self, Key, Keys};
use crate::{ErrorKind, Result};

/// Goes through every row, since one that has expired would keep its plain text or its old key too.
pub(crate) struct ItemConversion {
    /// What the rows are read with.
    keys: Keys,
    /// What they are to be encrypted with, if anything.
    key: Option<Key>,
    range: Range,
    /// For each item, the version that was read, and its value as it is to be stored.
    batches: Batches<(i64, Vec<u8>), u64>,
}

impl ItemConversion {
    pub(crate) fn new(keys: Keys, key: Option<Key>) -> Self {
        Self {
            keys,
            key,
            range: Range::everything(),
            batches: Batches::default(),
        }
    }

    /// Does a bounded piece, and gives how many items it rewrote and those that it had to skip. At
    /// the end it returns nothing.
    pub(crate) fn step(&mut self, session: &mut Session) -> Result<Option<(u64, Vec<Damage>)>> {
        if self.batches.waiting.is_empty() {
            return match self.range.is_done {
                true => Ok(None),
                false => self.read_page(session).map(|skipped| Some((0, skipped))),
            };
        }
        // An item that has been put since it was read has another version, and is left as it is.
        let rewritten = self.batches.step(session, |session, items| {
            let each = items.iter().map(|(address, (version, document))| {
                memory_upkeep::reseal(session, address, *version, document).map(u64::from)
            });
            each.sum()
        })?;
        Ok(Some((rewritten.iter().sum(), Vec::new())))
    }

    fn read_page(&mut self, session: &mut Session) -> Result<Vec<Damage>> {
        let (key, mut skipped) = (self.key.as_ref(), Vec::new());
        for stored in self.range.page(session, PAGE_ROWS)? {
            if seal::key_of(stored.document()) == key.map(Key::raw_id) {
                continue;
            }
            let resealed = (stored.open(&self.keys))
                .and_then(|item| Ok((item.version, stored.address.seal(key, &item.value)?)));
            match resealed {
                Ok(work) => self.batches.waiting.push((stored.address, work)),
                // A missing key is wrong with the call, and not with one row.
                Err(error) if error.kind() == ErrorKind::Key => return Err(error),
                Err(error) => skipped.push(Damage::new(&stored.address.thread_id, "", &error)),
            }
        }
        Ok(skipped)
    }
}
