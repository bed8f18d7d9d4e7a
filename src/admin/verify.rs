//! Loading every checkpoint, to find those that cannot be loaded.

use std::ops::ControlFlow::{Break, Continue};

use serde::Serialize;

use super::walk::{self, Groups, Threads};
use crate::db::Session;
use crate::pool::Effect;
use crate::{Call, Checkpoint, Json, Result, Store};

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
    pub fn verify(
        &self,
        mut report: impl FnMut(u64, Vec<Damage>) + Send + 'static,
    ) -> Call<Verified> {
        let (mut threads, mut groups) = (Threads::with_prefix(""), Groups::new("true"));
        let mut verified = Verified::default();
        let step = move |session: &mut Session| {
            let Some(thread_id) = threads.current(session)? else {
                return Ok(Break(verified));
            };
            let ids = groups.ahead(session, &thread_id)?;
            if ids.is_empty() {
                threads.advance(1);
                groups = Groups::new("true");
                return Ok(Continue(()));
            }
            let mut loaded = walk::load(session, &thread_id, ids)?;
            let (checked, mut bytes, mut damage) = (loaded.len() as u64, 0, Vec::new());
            while let Some((checkpoint_id, result)) =
                loaded.next_id().map(str::to_owned).zip(loaded.next())
            {
                match result.and_then(check_json) {
                    Ok(size) => bytes += size,
                    Err(error) => {
                        let (thread_id, problem) = (thread_id.clone(), error.to_string());
                        damage.push(Damage {
                            thread_id,
                            checkpoint_id,
                            problem,
                        });
                    }
                }
            }
            groups.advance(bytes);
            verified.checkpoints += checked;
            verified.damaged += damage.len() as u64;
            report(checked, damage);
            Ok(Continue(()))
        };
        Call::steps(&self.pool, Effect::Reads, Ok(step))
    }
}

/// Checks what no digest covers, and returns the checkpoint's size.
fn check_json(checkpoint: Checkpoint) -> Result<usize> {
    let Checkpoint {
        id,
        thread_id,
        channel_values,
        channel_versions,
        metadata,
        ..
    } = checkpoint;
    let parts = [
        ("channel_values", channel_values),
        ("channel_versions", channel_versions),
        ("metadata", metadata),
    ];
    let check = |(what, json): (&str, Json)| {
        let checked = Json::parse(json.into_string());
        let place = format_args!("checkpoint {id:?} of thread {thread_id:?}: {what}");
        checked
            .map(|json| json.as_str().len())
            .map_err(|error| error.context(place))
    };
    parts.into_iter().map(check).sum()
}
