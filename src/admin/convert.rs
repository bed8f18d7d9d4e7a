//! Rewriting checkpoints into another storage, by saving each again in its place.

use std::ops::ControlFlow::{self, Break, Continue};

use serde::Serialize;

use super::damage::Damage;
use super::items::ItemConversion;
use super::scan::{Page, Part, Records, Scan, Threads};
use super::sweep::ValueSweep;
use crate::db::batch::{self, Change};
use crate::db::checkpoints::in_checkpoint;
use crate::db::labels::{self, SetLabels};
use crate::db::save::Save;
use crate::db::{Scope, Session, Shared, Transaction, budgets, jobs, locks, pending};
use crate::format::numbers::COMPACT_MARK;
use crate::format::pending::WriteRow;
use crate::format::seal::{self, Keys};
use crate::pool::Intent;
use crate::{Call, Error, ErrorKind, Result, Storage, Store};

/// A transaction ends once it has saved this much JSON.
const STEP_BYTES: usize = 32 << 20;

/// What `convert` did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Converted {
    /// Checkpoints rewritten.
    pub checkpoints: u64,
    /// Items of the long-term memory rewritten.
    #[serde(skip_serializing_if = "crate::admin::items::is_zero")]
    pub items: u64,
    /// Rows left as they were: damaged, or more than the other storage can hold.
    pub skipped: u64,
}

impl Store {
    /// Rewrites every checkpoint that is in another storage or in format 1, or encrypted with
    /// another key than the first, and deletes the rows that this frees. `progress` is told how
    /// many checkpoints each batch looked at. The long-term memory is encrypted or decrypted to
    /// match.
    pub fn convert(
        &self,
        to: Storage,
        mut progress: impl FnMut(u64) + Send + 'static,
    ) -> Call<Converted> {
        self.convert_each(to, move |count, _| progress(count))
    }

    /// Like [`convert`](Self::convert), but also tells `report` of each that it skips.
    pub fn convert_each(
        &self,
        to: Storage,
        mut report: impl FnMut(u64, Vec<Damage>) + Send + 'static,
    ) -> Call<Converted> {
        let step = Converter::new(to, &self.pool.shared).and_then(|converter| {
            let key = self.pool.shared.key_for(to).cloned();
            let mut convert = Convert {
                items: ItemConversion::new(converter.keys.clone(), key),
                scan: Scan::new(Threads::with_prefix("")?, &converter.due),
                converter,
                transaction: Transaction::default(),
                sweep: ValueSweep::new(Threads::default()),
                converted: Converted::default(),
            };
            Ok(move |session: &mut Session| convert.step(session, &mut report))
        });
        Call::steps(&self.pool, Intent::Writes, step).named("convert", None)
    }
}

struct Convert {
    converter: Converter,
    scan: Scan,
    transaction: Transaction<(PageReport, Vec<Part>)>,
    /// Of the threads that have been converted, whose old values are now spare.
    sweep: ValueSweep<()>,
    items: ItemConversion,
    converted: Converted,
}

/// What one transaction did.
#[derive(Default)]
struct PageReport {
    checkpoints: u64,
    /// The checkpoints that were rewritten or skipped.
    looked_at: u64,
    skipped: Vec<Damage>,
}

impl Convert {
    fn step(
        &mut self,
        session: &mut Session,
        report: &mut impl FnMut(u64, Vec<Damage>),
    ) -> Result<ControlFlow<Converted>> {
        if !self.sweep.threads.is_done() {
            let nothing_first = |_: &mut Session, _: &[String]| Ok(((), true));
            return self.sweep.step(session, nothing_first).map(Continue);
        }
        let mut done = PageReport::default();
        if !self.scan.is_done() {
            done = self.convert_next_page(session)?;
        } else if let Some((rewritten, skipped)) = self.items.step(session)? {
            self.converted.items += rewritten;
            done.skipped = skipped;
        } else {
            return self.sweep.finish().map(|()| Break(self.converted));
        }
        self.converted.checkpoints += done.checkpoints;
        self.converted.skipped += done.skipped.len() as u64;
        report(done.looked_at, done.skipped);
        Ok(Continue(()))
    }

    /// The threads' locks are held from the load to the save, so nothing newer is overwritten.
    fn convert_next_page(&mut self, session: &mut Session) -> Result<PageReport> {
        let (page, mut done) = (self.scan.ahead(session)?, PageReport::default());
        let with_records = page.parts.iter().filter(|part| !part.keys.is_empty());
        let ids = Vec::from_iter(with_records.map(|part| part.thread_id.clone()));
        let converted = match ids.is_empty() {
            true => Ok((PageReport::default(), page.parts.clone())),
            false => (self.transaction).run(session, Scope::Upkeep(&ids), |session| {
                self.converter.convert(session, &page)
            }),
        };
        match converted {
            Ok((done, parts)) => {
                self.sweep.threads.add(self.scan.advance(&parts));
                return Ok(done);
            }
            Err(error) if is_refused(&error) || locks::gave_way(&error) => {
                if let Some((thread_id, id)) = self.scan.isolate(&page, &error)? {
                    let error = in_checkpoint(error, &thread_id, &id);
                    done.looked_at = 1;
                    done.skipped.push(Damage::new(&thread_id, &id, &error));
                }
            }
            Err(error) => return Err(error),
        }
        Ok(done)
    }
}

/// Whether the server refused a value itself: as bad data, past a limit, or too large to allocate.
fn is_refused(error: &Error) -> bool {
    let class = error.sqlstate().and_then(|code| code.get(..2));
    error.kind() == ErrorKind::Database && matches!(class, Some("22" | "54" | "XX"))
}

impl PageReport {
    /// Passes over what is wrong with one row. A missing key is wrong with the call.
    fn keep<T>(&mut self, thread_id: &str, id: &str, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::InvalidInput) => {
                self.skipped.push(Damage::new(thread_id, id, &error));
                Ok(None)
            }
            result => result.map(Some),
        }
    }
}

/// Rewrites pages into one storage.
struct Converter {
    storage: Storage,
    /// What the old rows are read with.
    keys: Keys,
    /// The condition on a checkpoint `c` that is not yet as it should be.
    due: String,
}

impl Converter {
    fn new(storage: Storage, shared: &Shared) -> Result<Self> {
        let due = match (storage, shared.key_for(storage)) {
            // Rows that NeoGraph's own stores wrote have no shape, and are as they should be.
            (Storage::Compatible, _) => "(strpos(c.interrupt_phase, ':') > 0
                OR c.ngpg_shape IS NOT NULL AND c.ngpg_digest IS NULL)"
                .to_owned(),
            (Storage::Compact, _) => {
                format!("NOT starts_with(c.interrupt_phase, '{COMPACT_MARK}')")
            }
            (Storage::Encrypted, Some(key)) => format!(
                "encode(substr(c.ngpg_sealed, 2, 4), 'hex') IS DISTINCT FROM '{}'",
                key.id()
            ),
            (Storage::Encrypted, None) => {
                return Err(Error::new(ErrorKind::Key, "encrypting needs a key"));
            }
        };
        // Reading plain rows is what a conversion is for. But a rotation, which has several keys,
        // must not make a planted row authentic.
        let rotates = storage == Storage::Encrypted && shared.keys.all.len() > 1;
        let keys = Keys {
            accept_plain: shared.keys.accept_plain || !rotates,
            ..shared.keys.clone()
        };
        Ok(Self { storage, keys, due })
    }

    /// Converts a page, or as much of it as makes a step's worth. Returns the parts that are done.
    fn convert(&self, session: &mut Session, page: &Page) -> Result<(PageReport, Vec<Part>)> {
        let (mut parts, mut records) = page.fetch(session, true)?;
        let mut done = self.save_again(session, &parts, &mut records)?;
        for (part, records) in parts.iter_mut().zip(records) {
            match records.checkpoints.next_id() {
                Some(id) => part.end_before(id),
                None => self.rewrite_others(session, records, &mut done)?,
            }
        }
        Ok((done, parts))
    }

    /// Saves each thread's checkpoints, oldest first. One statement takes the next of every thread.
    fn save_again(
        &self,
        session: &mut Session,
        parts: &[Part],
        records: &mut [Records],
    ) -> Result<PageReport> {
        let (mut bytes, mut done) = (0, PageReport::default());
        while bytes < STEP_BYTES && records.iter().any(|it| it.checkpoints.len() > 0) {
            let mut round = Vec::new();
            for (part, Records { checkpoints, .. }) in parts.iter().zip(&mut *records) {
                checkpoints.keys = self.keys.clone();
                let id = checkpoints.next_id().filter(|_| bytes < STEP_BYTES);
                let Some(id) = id.map(str::to_owned) else {
                    continue;
                };
                done.looked_at += 1;
                let save = checkpoints.next().expect("it has an id").and_then(|it| {
                    let save = Save::new(it, self.storage, &session.shared);
                    save.map_err(|error| in_checkpoint(error, &part.thread_id, &id))
                });
                if let Some(mut save) = done.keep(&part.thread_id, &id, save)? {
                    (save.keeps_place, bytes) = (true, bytes + save.bytes());
                    round.push(Change::Save(Box::new(save)));
                }
            }
            done.checkpoints += round.len() as u64;
            batch::apply_all(session, round)?;
        }
        Ok(done)
    }

    /// Pending writes, jobs and labels differ only in whether they are encrypted, and with which
    /// key. A budget's effects are never encrypted, so under a key they lose the model's replies.
    fn rewrite_others(
        &self,
        session: &mut Session,
        records: Records,
        done: &mut PageReport,
    ) -> Result<()> {
        let key = session.shared.key_for(self.storage).cloned();
        let key_id = key.as_ref().map(|it| it.raw_id());
        let is_due = |content: &Vec<u8>| seal::key_of(content) != key_id;
        for mut job in records.jobs {
            if job.content.as_ref().is_some_and(is_due) {
                let json = job.open(&self.keys);
                let sealed = json.and_then(|it| job.seal(&it.unwrap_or_default(), key.as_ref()));
                if done.keep(&job.thread_id, "", sealed)?.is_some() {
                    jobs::write(session, &job)?;
                }
            }
        }
        if let Some(row) = records.labels.filter(|it| is_due(&it.content)) {
            let json = row.open(&self.keys);
            let new = json.and_then(|it| SetLabels::new(&row.thread_id, &it, key.as_ref(), ""));
            if let Some(new) = done.keep(&row.thread_id, "", new)? {
                labels::restore(session, &new, row.saved_us)?;
            }
        }
        for pending::StoredWrite { row, seq, .. } in records.writes {
            if row.sealed.as_deref().and_then(seal::key_of) == key_id {
                continue;
            }
            let (thread_id, parent_id) = (row.thread_id.clone(), row.parent_id.clone());
            let write = row.open(&self.keys);
            let new = write.and_then(|it| WriteRow::new(&thread_id, &parent_id, it, key.as_ref()));
            if let Some(new) = done.keep(&thread_id, &parent_id, new)? {
                pending::rewrite(session, &new, seq)?;
            }
        }
        for mut effect in records.effects.into_iter().filter(|_| key.is_some()) {
            let (thread_id, blanked) = (effect.thread_id.clone(), effect.blank_reply());
            if done.keep(&thread_id, "", blanked)? == Some(true) {
                budgets::write(session, &thread_id, None, Some(effect))?;
            }
        }
        Ok(())
    }
}
