//! Reading an export back, a family or some items in each transaction.

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use serde::Serialize;

use super::abortable::abortable;
use super::export::Exported;
use super::input::{Entry, Input, InputLine};
use super::lines::Line;
use super::restore::Restore;
use super::stored;
use crate::admin::items::ItemRestore;
use crate::db::family::descendants;
use crate::db::threads::present;
use crate::db::{Scope, Session, Shared, Transaction};
use crate::pool::Intent;
use crate::sync::Mutex;
use crate::{Call, Checkpoint, Error, ErrorKind, Json, Result, Store};

/// This much of a family is read before its transaction begins. One that fits holds its lock only
/// briefly, and can be tried again after a lost connection.
const HELD_BYTES: usize = 8 << 20;

/// What `import` stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Imported {
    /// Families that were new.
    pub families: u64,
    /// Their checkpoints.
    pub checkpoints: u64,
    /// Their pending writes.
    pub pending_writes: u64,
    /// Families that were there already.
    pub unchanged: u64,
    /// Items of the long-term memory that were new.
    #[serde(skip_serializing_if = "crate::admin::items::is_zero")]
    pub items: u64,
}

/// What became of a family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Arrival {
    /// It was stored.
    Imported,
    /// It was there already, with the same records.
    Unchanged,
    /// Refused: the database has other records for it, or other totals for its budget.
    Differs,
    /// Refused: another store holds a claim on it.
    Claimed,
}

impl Store {
    /// Stores what [`export`](Self::export) wrote, in this store's storage, and tells `report` of
    /// each family by its root. A family is stored whole or not at all, and nothing is overwritten,
    /// so it is safe to run again.
    ///
    /// It stops at a bad line, which the error names. It goes on past a family or an item that it
    /// refuses, and then ends with [`ErrorKind::Conflict`]. `source` is read on any thread, and may block
    /// until the call is cancelled or the store closes.
    pub fn import(
        &self,
        source: impl Read + Send + 'static,
        mut report: impl FnMut(&str, Arrival) + Send + 'static,
    ) -> Call<Imported> {
        let (source, watch) = abortable(source);
        let mut import = Import {
            input: Input::new(source),
            family: None,
            items: ItemRestore::default(),
            transaction: Transaction::default(),
            imported: Arc::default(),
            refused: None,
        };
        let so_far = Arc::clone(&import.imported);
        let step =
            move |session: &mut Session| watch.during(session, |it| import.step(it, &mut report));
        let explain = move |error: Error| match *so_far.lock() {
            Imported {
                families: 0,
                items: 0,
                ..
            } => error,
            Imported {
                families, items: 0, ..
            } => error.context(format_args!(
                "imported {families} of the families, which stay"
            )),
            Imported {
                families, items, ..
            } => error.context(format_args!(
                "imported {families} of the families and {items} of the items, which stay"
            )),
        };
        Call::steps(&self.pool, Intent::Writes, Ok(step))
            .explaining(explain)
            .named("import", None)
    }
}

struct Import<R> {
    input: Input<R>,
    /// The family that is next, or whose last try failed.
    family: Option<Family>,
    /// The items that came before it in the input.
    items: ItemRestore,
    transaction: Transaction<(Arrival, Exported)>,
    imported: Arc<Mutex<Imported>>,
    /// How many families were refused, and why the first was.
    refused: Option<(u64, String)>,
}

struct Family {
    root: String,
    /// Its first records, up to [`HELD_BYTES`].
    held: Vec<InputLine>,
    /// Records beyond `held` have been read. Those are gone from the input, so another try would
    /// store only a part of the family.
    is_streamed: bool,
    /// Why the last try failed.
    failure: Option<Error>,
}

impl<R: Read> Import<R> {
    fn step(
        &mut self,
        session: &mut Session,
        report: &mut impl FnMut(&str, Arrival),
    ) -> Result<ControlFlow<Imported>> {
        if self.family.is_none() && self.items.is_empty() {
            self.read_ahead(&session.shared)?;
        }
        session.restart_timeout();
        if !self.items.is_empty() {
            let new = self.items.step(session)?;
            self.imported.lock().items += new;
            return Ok(Continue(()));
        }
        let Some(mut family) = self.family.take() else {
            let families = self.refused.clone().map(|(count, why)| match count {
                1 => why,
                _ => format!("refused {count} families: {why}"),
            });
            let refusals = Vec::from_iter(families.into_iter().chain(self.items.refusal()));
            return match refusals.is_empty() {
                true => Ok(Break(*self.imported.lock())),
                false => Err(conflict(refusals.join("; "))),
            };
        };
        let (root, mut refusal) = (family.root.clone(), Arrival::Claimed);
        let result = self
            .transaction
            .run(session, Scope::Writing(&root), |session| {
                if let (true, Some(failure)) = (family.is_streamed, &family.failure) {
                    // Without its SQLSTATE, which could ask for yet another try.
                    return Err(Error::new(failure.kind(), failure.to_string()));
                }
                let taken = family.take_in(session, &mut self.input);
                family.failure = taken.as_ref().err().cloned();
                taken?.ok_or_else(|| {
                    // An error, so that whatever was stored of the family is rolled back.
                    refusal = Arrival::Differs;
                    conflict(String::new())
                })
            });
        let (arrival, counted) = match result {
            Ok(outcome) => outcome,
            // It differs or is claimed. The rest of its lines are passed over.
            Err(error) if error.kind() == ErrorKind::Conflict => {
                while self.input.next_record()?.is_some() {}
                (refusal, Exported::default())
            }
            Err(error) => {
                family.failure = Some(error.clone());
                self.family = Some(family);
                return Err(error);
            }
        };
        self.tally(&root, arrival, counted);
        report(&root, arrival);
        Ok(Continue(()))
    }

    /// Reads up to the start of the next family, or as many items as may be held, or to the end.
    fn read_ahead(&mut self, shared: &Shared) -> Result<()> {
        let (root, first) = loop {
            match self.input.next_entry()? {
                Some(Entry::Family(root, first)) => break (root, first),
                Some(Entry::Item(item)) => {
                    if !(self.items.add(item, shared)).map_err(|error| self.input.bad(error))? {
                        return Ok(());
                    }
                }
                None => return Ok(()),
            }
        };
        let (mut bytes, mut held) = (first.bytes, vec![first]);
        while bytes < HELD_BYTES
            && let Some(record) = self.input.next_record()?
        {
            bytes += record.bytes;
            held.push(record);
        }
        self.family = Some(Family {
            root,
            held,
            is_streamed: false,
            failure: None,
        });
        Ok(())
    }

    fn tally(&mut self, root: &str, arrival: Arrival, counted: Exported) {
        let mut imported = self.imported.lock();
        let why = match arrival {
            Arrival::Imported => {
                imported.families += 1;
                imported.checkpoints += counted.checkpoints;
                imported.pending_writes += counted.pending_writes;
                return;
            }
            Arrival::Unchanged => return imported.unchanged += 1,
            Arrival::Differs => "is here already and differs, so it was left as it is",
            Arrival::Claimed => "is claimed by another store, so it was left as it is",
        };
        let first = || (0, format!("thread {root:?} {why}"));
        self.refused.get_or_insert_with(first).0 += 1;
    }
}

impl Family {
    /// Stores the family if the database has nothing of it, and otherwise compares the two. It
    /// returns nothing if they differ.
    fn take_in(
        &mut self,
        session: &mut Session,
        input: &mut Input<impl Read>,
    ) -> Result<Option<(Arrival, Exported)>> {
        let root = vec![self.root.clone()];
        let below = descendants(session, &root)?.remove(0);
        let is_new = below.is_empty() && present(session, root.clone())?.is_empty();
        let (mut restore, mut theirs) = (Restore::default(), Fingerprint::default());
        let (mut held, mut counted) = (self.held.iter(), Exported::default());
        loop {
            let record = held.next().cloned().map(Ok).or_else(|| {
                let next = input.next_record().transpose();
                self.is_streamed |= next.is_some();
                next
            });
            session.restart_timeout();
            let Some(InputLine { line, number, .. }) = record.transpose()? else {
                break;
            };
            counted.count(&line);
            if !is_new {
                theirs.add(line);
            } else if !(restore.add(session, line))
                .map_err(|error| error.context(format_args!("line {number}")))?
            {
                return Ok(None);
            }
        }
        if is_new {
            restore.finish(session)?;
            return Ok(Some((Arrival::Imported, counted)));
        }
        let mut ours = Fingerprint::default();
        stored::each_record(session, [root, below].concat(), |line| {
            ours.add(line);
            Ok(())
        })?;
        Ok((ours == theirs).then_some((Arrival::Unchanged, counted)))
    }
}

fn conflict(message: String) -> Error {
    Error::new(ErrorKind::Conflict, message)
}

/// Stands for a family's records, without their times. The order of old checkpoints that tie is not
/// fixed, so of their order only each thread's latest counts.
#[derive(Default, PartialEq)]
struct Fingerprint {
    sum: u128,
    latest: BTreeMap<String, String>,
}

impl Fingerprint {
    fn add(&mut self, mut line: Line) {
        match &mut line {
            Line::Checkpoint(it) => {
                it.saved_at = None;
                let Checkpoint { thread_id, id, .. } = &it.checkpoint;
                self.latest.insert(thread_id.clone(), id.clone());
            }
            Line::PendingWrite(it) => it.saved_at = None,
            Line::Labels(it) => it.saved_us = 0,
            // Encrypted storage drops the reply, and the budget's head has the totals.
            Line::BudgetEffect(it) => it.effect = Json::default(),
            _ => {}
        }
        let (mut hasher, mut digest) = (blake3::Hasher::new(), [0; 16]);
        line.write(std::io::BufWriter::new(&mut hasher));
        hasher.finalize_xof().fill(&mut digest);
        self.sum = self.sum.wrapping_add(u128::from_le_bytes(digest));
    }
}
