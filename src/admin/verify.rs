//! Finding what would not load, and paused runs that could not resume.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{Break, Continue};

use serde::Serialize;

use super::scan::{Page, Progress, Records, Scan, Threads};
use crate::db::checkpoints::in_checkpoint;
use crate::db::{Session, family, retention, tables};
use crate::format::seal::Keys;
use crate::pool::Effect;
use crate::{Call, Error, ErrorKind, Result, Store};

/// The server found a page or a compressed value damaged on disk.
const DATA_CORRUPTED: &str = "XX001";

/// What to verify.
#[derive(Clone, Debug, Default)]
pub struct VerifyOptions {
    /// These threads, with their subgraphs.
    pub thread_ids: Vec<String>,
    /// If none is named, those whose ids start with this, with their subgraphs.
    pub prefix: String,
}

/// A checkpoint, or a pending write after it, that is not as it should be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Damage {
    /// Its thread.
    pub thread_id: String,
    /// Its id.
    pub checkpoint_id: String,
    /// What is wrong, and where.
    pub problem: String,
}

impl Damage {
    pub(super) fn new(thread_id: &str, checkpoint_id: &str, error: &Error) -> Self {
        Self {
            thread_id: thread_id.to_owned(),
            checkpoint_id: checkpoint_id.to_owned(),
            problem: error.to_string(),
        }
    }
}

/// What `verify` looked at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Verified {
    /// Checkpoints checked.
    pub checkpoints: u64,
    /// The number of faults reported.
    pub damaged: u64,
}

impl Store {
    /// Checks that every checkpoint and pending write would load, and that each paused run has the
    /// checkpoints that it needs in order to resume.
    /// After each batch, `report` is told how many checkpoints were checked, and what is wrong.
    pub fn verify(&self, report: impl FnMut(u64, Vec<Damage>) + Send + 'static) -> Call<Verified> {
        self.verify_threads(VerifyOptions::default(), report)
    }

    /// Like [`verify`](Self::verify), for some of the threads.
    pub fn verify_threads(
        &self,
        options: VerifyOptions,
        mut report: impl FnMut(u64, Vec<Damage>) + Send + 'static,
    ) -> Call<Verified> {
        let (mut named, mut verified) = (options.thread_ids, Verified::default());
        let threads = match named.is_empty() {
            true => Threads::with_prefix(&options.prefix),
            // They are added by the first step, which can look up their subgraphs.
            false => Threads::named(named.clone()).map(|_| Threads::default()),
        };
        let step = threads.map(|threads| {
            let mut scan = Scan::new(threads, "true");
            move |session: &mut Session| {
                if !named.is_empty() {
                    let below = tables::snapshot(session, |it| family::descendants(it, &named))?;
                    let all = named.drain(..).chain(below.into_iter().flatten());
                    scan.threads.add(BTreeSet::from_iter(all));
                } else if scan.is_done() {
                    return Ok(Break(verified));
                }
                let findings = Findings::of_next_page(session, &mut scan)?;
                verified.checkpoints += findings.checked;
                verified.damaged += findings.damage.len() as u64;
                report(findings.checked, findings.damage);
                Ok(Continue(()))
            }
        });
        Call::steps(&self.pool, Effect::Reads, step).named("verify", None)
    }
}

struct Findings {
    keys: Keys,
    checked: u64,
    damage: Vec<Damage>,
}

impl Findings {
    fn of_next_page(session: &mut Session, scan: &mut Scan) -> Result<Self> {
        let page = scan.ahead(session)?;
        let mut findings = Self {
            keys: session.shared.keys.clone(),
            checked: 0,
            damage: Vec::new(),
        };
        match tables::snapshot(session, |session| findings.check_page(session, &page)) {
            Ok(progress) => drop(scan.advance(&progress)),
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

    fn check_page(&mut self, session: &mut Session, page: &Page) -> Result<Progress> {
        let fetched = page.fetch(session, false)?;
        let progress = fetched.iter().map(|(part, _)| part).collect();
        let mut finished = Vec::new();
        for (part, records) in fetched {
            self.check_records(&part.thread_id, records)?;
            finished.extend(part.is_last.then_some(part.thread_id));
        }
        self.check_threads(session, &finished).map(|()| progress)
    }

    fn check_records(&mut self, thread_id: &str, mut records: Records) -> Result<()> {
        let checkpoints = &mut records.checkpoints;
        while let Some(id) = checkpoints.next_id().map(str::to_owned) {
            self.checked += 1;
            self.note(thread_id, &id, checkpoints.check_next().unwrap_or(Ok(())))?;
        }
        records.writes.into_iter().try_for_each(|stored| {
            let parent_id = stored.row.parent_id.clone();
            let checked = stored.row.check(&self.keys);
            self.note(thread_id, &parent_id, checked)
        })
    }

    /// The checks that concern a thread as a whole.
    fn check_threads(&mut self, session: &mut Session, thread_ids: &[String]) -> Result<()> {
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
