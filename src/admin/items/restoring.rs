//! Storing the items of an export, without overwriting any.

use super::batches::Batches;
use crate::db::memory::{self, Address, Item, PAGE_ROWS};
use crate::db::{Session, Shared, memory_upkeep};
use crate::{Error, Result};

/// Items are read from the export until they take this much, and are then stored.
const HELD_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(crate) struct ItemRestore {
    /// Each item has its value as it is to be stored. A namespace's outcome is how many of its items
    /// were new, and the names of those that differ from the database's.
    batches: Batches<(Item, Vec<u8>), (u64, Vec<String>)>,
    held_bytes: usize,
    /// How many items have differed, and the name of the first.
    differing: Option<(usize, String)>,
}

impl ItemRestore {
    /// Takes an item, and says whether there is room for another before they are stored.
    pub(crate) fn add(&mut self, item: Item, shared: &Shared) -> Result<bool> {
        if item.version <= 0 {
            return Err(Error::invalid("an item's version must be positive"));
        }
        let address = Address::new(&item.namespace, &item.key)?;
        let document = address.seal(shared.key_for(shared.storage), &item.value)?;
        self.held_bytes += item.value.as_str().len();
        self.batches.waiting.push((address, (item, document)));
        Ok(self.held_bytes < HELD_BYTES && self.batches.waiting.len() < PAGE_ROWS)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.batches.waiting.is_empty()
    }

    /// Stores some of the items that it holds, and counts those that were new.
    pub(crate) fn step(&mut self, session: &mut Session) -> Result<u64> {
        self.held_bytes = 0;
        let outcomes = self.batches.step(session, |session, items| {
            let (mut new, mut differing) = (0, Vec::new());
            for (address, (item, document)) in items {
                session.restart_timeout();
                let Some(ours) = memory::get(session, address)? else {
                    memory_upkeep::restore(session, address, item, document)?;
                    new += 1;
                    continue;
                };
                if ours.open(&session.shared.keys)?.value != item.value {
                    differing.push(address.to_string());
                }
            }
            Ok((new, differing))
        })?;
        for name in outcomes.iter().flat_map(|(_, differing)| differing) {
            self.differing.get_or_insert_with(|| (0, name.clone())).0 += 1;
        }
        Ok(outcomes.iter().map(|(new, _)| new).sum())
    }

    /// What was refused, if anything was.
    pub(crate) fn refusal(&self) -> Option<String> {
        let (count, first) = self.differing.as_ref()?;
        let why = format!("{first} is here already and differs, so it was left as it is");
        Some(match count {
            1 => why,
            _ => format!("refused {count} items: {why}"),
        })
    }
}
