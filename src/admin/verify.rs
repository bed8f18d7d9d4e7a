//! Loading every checkpoint, to find those that cannot be loaded.

use std::ops::ControlFlow::{self, Break, Continue};

use serde::Serialize;

use super::by_index;
use super::groups::{Groups, load_group, load_threads};
use super::walk::{Chore, Threads, Walk};
use crate::db::Session;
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
    /// Puts every checkpoint together from its rows and checks each value against its digest.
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
    fn record(&mut self, findings: Findings) {
        self.verified.checkpoints += findings.checked;
        self.verified.damaged += findings.damage.len() as u64;
        (self.report)(findings.checked, findings.damage);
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
        self.record(findings);
        Ok(())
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
            by_index(session, |session| load_group(session, thread_id, ids)),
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
        groups.advance(findings.bytes);
        self.record(findings);
        Ok(Continue(()))
    }
}

/// Whether the server choked on a row: a version map of the wrong form, or corruption on disk.
fn is_unreadable(error: &Error) -> bool {
    error
        .sqlstate()
        .is_some_and(|code| code.starts_with("22") || code == "XX001")
}

fn in_checkpoint(error: Error, thread_id: &str, id: &str) -> Error {
    error.context(format_args!("checkpoint {id:?} of thread {thread_id:?}"))
}

#[derive(Default)]
struct Findings {
    checked: u64,
    /// The JSON of the sound checkpoints.
    bytes: usize,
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
            Ok(size) => self.bytes += size,
            Err(error) => self.damage.push(Damage {
                thread_id: thread_id.to_owned(),
                checkpoint_id: id.to_owned(),
                problem: error.to_string(),
            }),
        }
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
