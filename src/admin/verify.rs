//! Finding what would not load, and paused runs that could not resume.

use std::ops::ControlFlow::{self, Break, Continue};

use serde::Serialize;

use super::groups::{self, Groups};
use super::pending::{self, Numbered};
use super::walk::{Chore, Threads, Walk};
use crate::db::checkpoints::in_checkpoint;
use crate::db::{Session, load, tables};
use crate::format::seal::Keys;
use crate::pool::Effect;
use crate::{Call, Checkpoints, Error, ErrorKind, Result, Store, lineage};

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
        let verified = Verified::default();
        let mut walk = Walk::new(Threads::families(""), Verify { report, verified });
        let step = move |session: &mut Session| {
            Ok(walk.step(session)?.map_break(|()| walk.chore.verified))
        };
        Call::steps(&self.pool, Effect::Reads, Ok(step)).named("verify", None)
    }
}

struct Verify<F> {
    report: F,
    verified: Verified,
}

#[derive(Default)]
struct Cursor {
    groups: Groups,
    after_write: Option<pending::After>,
}

impl<F: FnMut(u64, Vec<Damage>)> Verify<F> {
    fn record(&mut self, findings: Findings) {
        self.verified.checkpoints += findings.checked;
        self.verified.damaged += findings.damage.len() as u64;
        (self.report)(findings.checked, findings.damage);
    }
}

impl<F: FnMut(u64, Vec<Damage>)> Chore for Verify<F> {
    type Cursor = Cursor;

    fn short(&mut self, session: &mut Session, thread_ids: &[String]) -> Result<()> {
        let mut findings = Findings::new(session);
        tables::snapshot(session, |session| {
            for (id, loaded) in
                thread_ids
                    .iter()
                    .zip(load::fetch(session, thread_ids, "true", &[])?)
            {
                findings.check(id, loaded.oldest_first())?;
            }
            findings.check_writes(pending::all(session, thread_ids)?)?;
            findings.check_resumes(session, thread_ids)
        })?;
        self.record(findings);
        Ok(())
    }

    fn long(
        &mut self,
        session: &mut Session,
        thread_id: &str,
        cursor: &mut Cursor,
    ) -> Result<ControlFlow<()>> {
        let (mut findings, mut flow) = (Findings::new(session), Continue(()));
        let ids = cursor.groups.ahead(session, thread_id, "true")?;
        if ids.is_empty() {
            let after = cursor.after_write.as_ref();
            let page = tables::snapshot(session, |it| pending::page(it, thread_id, after))?;
            match page.last().map(Numbered::position) {
                Some(end) => cursor.after_write = Some(findings.check_writes(page).map(|()| end)?),
                None => {
                    let thread_ids = [thread_id.to_owned()];
                    tables::snapshot(session, |it| findings.check_resumes(it, &thread_ids))?;
                    flow = Break(());
                }
            }
        } else {
            match (groups::load(session, thread_id, ids), ids) {
                (Ok((loaded, covered)), _) => {
                    findings.check(thread_id, loaded)?;
                    cursor.groups.advance(covered);
                }
                // The server found a page or a compressed value damaged on disk.
                (Err(error), _) if error.sqlstate() != Some("XX001") => return Err(error),
                (Err(error), [id]) => {
                    findings.checked += 1;
                    findings.note(thread_id, id, Err(in_checkpoint(error, thread_id, id)))?;
                    cursor.groups.advance(1);
                }
                (Err(_), _) => {
                    let count = ids.len();
                    cursor.groups.halve(count);
                }
            }
        }
        self.record(findings);
        Ok(flow)
    }
}

struct Findings {
    keys: Keys,
    checked: u64,
    damage: Vec<Damage>,
}

impl Findings {
    fn new(session: &Session) -> Self {
        Self {
            keys: session.shared.keys.clone(),
            checked: 0,
            damage: Vec::new(),
        }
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

    fn check(&mut self, thread_id: &str, mut loaded: Checkpoints) -> Result<()> {
        while let Some((id, result)) = loaded.next_id().map(str::to_owned).zip(loaded.check_next())
        {
            self.checked += 1;
            self.note(thread_id, &id, result)?;
        }
        Ok(())
    }

    fn check_writes(&mut self, writes: Vec<Numbered>) -> Result<()> {
        writes.into_iter().try_for_each(|Numbered { row, .. }| {
            let (thread_id, parent_id) = (row.thread_id.clone(), row.parent_id.clone());
            let opened = row.open(&self.keys).map(drop);
            self.note(&thread_id, &parent_id, opened)
        })
    }

    fn check_resumes(&mut self, session: &mut Session, thread_ids: &[String]) -> Result<()> {
        let each = tables::read_each(session, thread_ids, lineage::STRANDED, &[])?;
        for (thread_id, rows) in thread_ids.iter().zip(each) {
            for row in rows {
                let (id, missing): (&str, &str) = (row.get(0), row.get(1));
                let error = Error::corrupt(format!(
                    "the paused run cannot resume, because the earlier checkpoint {missing:?} is gone"
                ));
                self.note(thread_id, id, Err(in_checkpoint(error, thread_id, id)))?;
            }
        }
        Ok(())
    }
}
