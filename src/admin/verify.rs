//! Loading every checkpoint, to find those that cannot be loaded.

use std::ops::ControlFlow::{self, Break, Continue};

use postgres::types::Type;
use serde::Serialize;

use super::by_index;
use super::groups::{Groups, load_threads};
use super::walk::{Chore, Threads, Walk};
use crate::db::Session;
use crate::db::load::{self, in_checkpoint};
use crate::pool::Effect;
use crate::{Call, Checkpoint, Checkpoints, Error, Json, Result, Store};

/// A checkpoint that cannot be loaded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Damage {
    /// Its thread.
    pub thread_id: String,
    /// Its id.
    pub checkpoint_id: String,
    /// What is wrong, and where.
    pub problem: String,
}

/// What `verify` looked at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Verified {
    /// Checkpoints checked.
    pub checkpoints: u64,
    /// Those of them that are damaged.
    pub damaged: u64,
}

impl Store {
    /// Puts every checkpoint together from its rows and checks each value against its digest
    /// and its JSONB mirror.
    /// After each batch, `report` is told how many were checked, and which are damaged.
    pub fn verify(&self, report: impl FnMut(u64, Vec<Damage>) + Send + 'static) -> Call<Verified> {
        let verified = Verified::default();
        let mut walk = Walk::new(Threads::all(), Verify { report, verified });
        let step = move |session: &mut Session| {
            Ok(walk.step(session)?.map_break(|()| walk.chore.verified))
        };
        Call::steps(&self.pool, Effect::Reads, Ok(step))
    }
}

struct Verify<F> {
    report: F,
    verified: Verified,
}

impl<F: FnMut(u64, Vec<Damage>)> Verify<F> {
    fn record(&mut self, session: &mut Session, mut findings: Findings) -> Result<()> {
        findings.check_mirrors(session)?;
        self.verified.checkpoints += findings.checked;
        self.verified.damaged += findings.damage.len() as u64;
        (self.report)(findings.checked, findings.damage);
        Ok(())
    }
}

impl<F: FnMut(u64, Vec<Damage>)> Chore for Verify<F> {
    type Cursor = Groups;

    fn short(&mut self, session: &mut Session, thread_ids: &[String]) -> Result<()> {
        let loaded = by_index(session, |session| load_threads(session, thread_ids))?;
        let mut findings = Findings::default();
        for (thread_id, checkpoints) in thread_ids.iter().zip(loaded) {
            findings.check(thread_id, checkpoints);
        }
        self.record(session, findings)
    }

    fn long(
        &mut self,
        session: &mut Session,
        thread_id: &str,
        groups: &mut Groups,
    ) -> Result<ControlFlow<()>> {
        let ids = groups.ahead(session, thread_id, "true")?;
        if ids.is_empty() {
            return Ok(Break(()));
        }
        let mut findings = Findings::default();
        match (
            by_index(session, |session| load::group(session, thread_id, ids)),
            ids,
        ) {
            (Ok(checkpoints), _) => findings.check(thread_id, checkpoints),
            (Err(error), _) if !is_unreadable(&error) => return Err(error),
            (Err(error), [id]) => {
                findings.add(thread_id, id, Err(in_checkpoint(error, thread_id, id)))
            }
            (Err(_), _) => {
                groups.halve();
                return Ok(Continue(()));
            }
        }
        let bytes = findings.bytes;
        self.record(session, findings)?;
        groups.advance(bytes);
        Ok(Continue(()))
    }
}

/// Whether the server choked on a row: a version map of the wrong form, or corruption on disk.
fn is_unreadable(error: &Error) -> bool {
    error
        .sqlstate()
        .is_some_and(|code| code.starts_with("22") || code == "XX001")
}

#[derive(Default)]
struct Findings {
    checked: u64,
    /// The JSON of the sound checkpoints.
    bytes: usize,
    /// The thread and the id of each of them.
    sound: (Vec<String>, Vec<String>),
    damage: Vec<Damage>,
}

impl Findings {
    fn check(&mut self, thread_id: &str, checkpoints: Checkpoints) {
        let mut checkpoints = checkpoints.oldest_first();
        while let Some((id, loaded)) = checkpoints
            .next_id()
            .map(str::to_owned)
            .zip(checkpoints.next())
        {
            let size = loaded.and_then(|checkpoint| {
                check_json(checkpoint).map_err(|error| in_checkpoint(error, thread_id, &id))
            });
            self.add(thread_id, &id, size);
        }
    }

    fn add(&mut self, thread_id: &str, id: &str, size: Result<usize>) {
        self.checked += 1;
        match size {
            Ok(size) => {
                self.bytes += size;
                self.sound.extend([(thread_id.to_owned(), id.to_owned())]);
            }
            Err(error) => self.add_damage(thread_id, id, &error),
        }
    }

    fn add_damage(&mut self, thread_id: &str, id: &str, error: &Error) {
        self.damage.push(Damage {
            thread_id: thread_id.to_owned(),
            checkpoint_id: id.to_owned(),
            problem: error.to_string(),
        });
    }

    /// No load reads the mirrors, but NeoGraph's own store and users' SQL do.
    fn check_mirrors(&mut self, session: &mut Session) -> Result<()> {
        if session.unmigrated()?.is_some() {
            return Ok(());
        }
        let sql = include_str!("../db/sql/wrong_mirrors.sql");
        let (threads, ids) = &self.sound;
        let params = [
            (threads as _, Type::TEXT_ARRAY),
            (ids as _, Type::TEXT_ARRAY),
        ];
        for row in by_index(session, |session| session.query(sql, &params))? {
            let (thread_id, id, channel, filed): (_, _, &str, i64) =
                (row.get(0), row.get(1), row.get(2), row.get(3));
            let error = Error::corrupt(format!(
                "channel {channel:?}: the JSONB mirror of version {filed}, or of the row that it \
                 extends, differs from the exact value"
            ));
            self.add_damage(thread_id, id, &in_checkpoint(error, thread_id, id));
        }
        Ok(())
    }
}

/// Checks what no digest covers, and returns the checkpoint's size.
fn check_json(checkpoint: Checkpoint) -> Result<usize> {
    let parts = [
        ("channel_values", checkpoint.channel_values),
        ("channel_versions", checkpoint.channel_versions),
        ("metadata", checkpoint.metadata),
    ];
    let check = |(what, json): (&str, Json)| match Json::parse(json.into_string()) {
        Ok(json) => Ok(json.as_str().len()),
        Err(error) => Err(error.context(what)),
    };
    parts.into_iter().map(check).sum()
}
