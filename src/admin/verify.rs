//! Finding what would not load, and runs that could not go on.

use std::collections::{BTreeSet, HashSet};
use std::ops::ControlFlow::{Break, Continue};
use std::path::PathBuf;

use serde::Serialize;

use super::archive::{self, ChatCheck};
use super::damage::{DATA_CORRUPTED, Damage};
use super::scan::{Page, Part, Records, Scan, Threads};
use crate::db::checkpoints::in_checkpoint;
use crate::db::memory::{PAGE_ROWS, Range};
use crate::db::stale_mirrors::stale_mirrors;
use crate::db::{Session, family, retention, tables};
use crate::format::seal::Keys;
use crate::pool::Intent;
use crate::{Call, Error, ErrorKind, Result, Store};

/// What to verify.
#[derive(Clone, Debug, Default)]
pub struct VerifyOptions {
    /// These threads, with their subgraphs.
    pub thread_ids: Vec<String>,
    /// If none is named, those whose ids start with this, with their subgraphs.
    pub prefix: String,
    /// The folder of the engine's `NativeArchive`, which should have every record that they name.
    pub archive: Option<PathBuf>,
}

impl VerifyOptions {
    fn threads(&self, session: &mut Session) -> Result<Threads> {
        let named = &self.thread_ids;
        if named.is_empty() {
            return Threads::with_prefix(&self.prefix);
        }
        // Only checks the names, before the server sees them.
        Threads::named(named.clone())?;
        let below = tables::snapshot(session, |it| family::descendants(it, named))?;
        let all = named.iter().cloned().chain(below.into_iter().flatten());
        Threads::named(BTreeSet::from_iter(all))
    }
}

/// What `verify` looked at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Verified {
    /// Checkpoints checked.
    pub checkpoints: u64,
    /// Items of the long-term memory checked.
    #[serde(skip_serializing_if = "crate::admin::items::is_zero")]
    pub items: u64,
    /// The number of faults reported.
    pub damaged: u64,
}

impl Store {
    /// Checks that every record would load, that each paused run has the checkpoints that it needs
    /// in order to resume, and that the engine would go on with each chat. After each batch,
    /// `report` is told how many checkpoints were checked, and what is wrong.
    pub fn verify(&self, report: impl FnMut(u64, Vec<Damage>) + Send + 'static) -> Call<Verified> {
        self.verify_threads(VerifyOptions::default(), report)
    }

    /// Like [`verify`](Self::verify), for some of the threads. Naming any leaves the memory out.
    pub fn verify_threads(
        &self,
        options: VerifyOptions,
        mut report: impl FnMut(u64, Vec<Damage>) + Send + 'static,
    ) -> Call<Verified> {
        let (mut passes, mut verified) = (None, Verified::default());
        let mut damaged_threads = HashSet::new();
        let mut items = Range::everything();
        items.is_done = !(options.thread_ids.is_empty() && options.prefix.is_empty());
        let step = move |session: &mut Session| {
            let Some((rows, chats)) = &mut passes else {
                let chats = ChatCheck::new(|| options.threads(session), options.archive.clone())?;
                passes = Some((Scan::new(options.threads(session)?, "true"), chats));
                return Ok(Continue(()));
            };
            let (checked, damage) = if !rows.is_done() {
                let found = Findings::of_next_page(session, rows, &damaged_threads)?;
                (found.checked, found.damage)
            } else if let Some(damage) = chats.next_page(session)? {
                (0, damage)
            } else if !items.is_done {
                let found = Findings::of_next_items(session, &mut items, &damaged_threads)?;
                verified.items += found.checked;
                (0, found.damage)
            } else {
                return Ok(Break(verified));
            };
            damaged_threads.extend(damage.iter().map(|it| it.thread_id.clone()));
            verified.checkpoints += checked;
            verified.damaged += damage.iter().filter(|it| !it.is_warning).count() as u64;
            report(checked, damage);
            Ok(Continue(()))
        };
        Call::steps(&self.pool, Intent::Reads, Ok(step)).named("verify", None)
    }

    /// Whether any of the threads needs the engine's `NativeArchive` in order to go on. No export
    /// holds that archive, and erasing does not reach it. Rows that do not load are passed over.
    pub fn depends_on_archive(&self, options: VerifyOptions) -> Call<bool> {
        let mut scan = None;
        let step = move |session: &mut Session| match &mut scan {
            Some(scan) => archive::find_dependent(session, scan),
            None => {
                scan = Some(Scan::new(options.threads(session)?, archive::LATEST));
                Ok(Continue(()))
            }
        };
        Call::steps(&self.pool, Intent::Reads, Ok(step)).named("depends_on_archive", None)
    }
}

/// What is wrong in one page.
struct Findings<'a> {
    /// The threads in which earlier pages found damage.
    earlier: &'a HashSet<String>,
    keys: Keys,
    checked: u64,
    damage: Vec<Damage>,
}

impl<'a> Findings<'a> {
    fn new(session: &Session, earlier: &'a HashSet<String>) -> Self {
        Self {
            earlier,
            keys: session.shared.keys.clone(),
            checked: 0,
            damage: Vec::new(),
        }
    }

    fn of_next_items(
        session: &mut Session,
        items: &mut Range,
        earlier: &'a HashSet<String>,
    ) -> Result<Self> {
        let mut findings = Self::new(session, earlier);
        for stored in items.page(session, PAGE_ROWS)? {
            findings.checked += 1;
            let opened = stored.open(&findings.keys).map(drop);
            findings.note(&stored.address.thread_id, "", opened)?;
        }
        Ok(findings)
    }

    fn of_next_page(
        session: &mut Session,
        scan: &mut Scan,
        earlier: &'a HashSet<String>,
    ) -> Result<Self> {
        let page = scan.ahead(session)?;
        let mut findings = Self::new(session, earlier);
        match tables::snapshot(session, |session| findings.check_page(session, &page)) {
            Ok(parts) => drop(scan.advance(&parts)),
            Err(error) if error.sqlstate() == Some(DATA_CORRUPTED) => {
                (findings.checked, findings.damage) = (0, Vec::new());
                if let Some((thread_id, id)) = scan.isolate(&page, &error)? {
                    findings.checked = 1;
                    findings.note(&thread_id, &id, Err(in_checkpoint(error, &thread_id, &id)))?;
                }
            }
            Err(error) => return Err(error),
        }
        Ok(findings)
    }

    fn check_page(&mut self, session: &mut Session, page: &Page) -> Result<Vec<Part>> {
        let (parts, records) = page.fetch(session, false)?;
        let mut finished = Vec::new();
        for (part, records) in parts.iter().zip(records) {
            self.check_records(&part.thread_id, records)?;
            finished.extend(part.is_last.then(|| part.thread_id.clone()));
        }
        self.check_threads(session, &finished).map(|()| parts)
    }

    fn check_records(&mut self, thread_id: &str, mut records: Records) -> Result<()> {
        let checkpoints = &mut records.checkpoints;
        while let Some(id) = checkpoints.next_id().map(str::to_owned) {
            self.checked += 1;
            self.note(thread_id, &id, checkpoints.check_next().unwrap_or(Ok(())))?;
        }
        for job in records.jobs {
            self.note(thread_id, "", job.open(&self.keys).map(drop))?;
        }
        if let Some(labels) = records.labels {
            self.note(thread_id, "", labels.open(&self.keys).map(drop))?;
        }
        records.writes.into_iter().try_for_each(|stored| {
            let parent_id = stored.row.parent_id.clone();
            let checked = stored.row.check(&self.keys);
            self.note(thread_id, &parent_id, checked)
        })
    }

    /// The checks that concern a thread as a whole.
    fn check_threads(&mut self, session: &mut Session, thread_ids: &[String]) -> Result<()> {
        // A damaged text disagrees with its mirror too, and has been reported already.
        let is_sound = |id: &&String| {
            !self.earlier.contains(*id) && self.damage.iter().all(|it| it.thread_id != **id)
        };
        let sound = Vec::from_iter(thread_ids.iter().filter(is_sound).cloned());
        for (thread_id, id, problem) in stale_mirrors(session, &sound)? {
            self.note(&thread_id, &id, Err(Error::corrupt(problem)))?;
        }
        for [thread_id, id, missing] in retention::stranded(session, thread_ids)? {
            let error = Error::corrupt(format!(
                "the paused run cannot resume, because the earlier checkpoint {missing:?} is gone"
            ));
            self.note(&thread_id, &id, Err(in_checkpoint(error, &thread_id, &id)))?;
        }
        Ok(())
    }

    /// Without any key, an encrypted row says nothing about the data, so the whole check fails.
    fn note(&mut self, thread_id: &str, id: &str, result: Result<()>) -> Result<()> {
        match result {
            Err(error) if error.kind() == ErrorKind::Key && self.keys.all.is_empty() => {
                return Err(error);
            }
            Err(error) => self.damage.push(Damage::new(thread_id, id, &error)),
            Ok(()) => {}
        }
        Ok(())
    }
}
