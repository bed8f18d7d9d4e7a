//! How big and how active a thread is, and how far its run has got.

use serde::{Deserialize, Serialize};

use super::tables::{self, count};
use super::{Session, params};
use crate::{Json, Result};

/// How far a thread's run has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunState {
    /// It is paused at an interrupt.
    Waiting,
    /// It has nodes to run, and is not paused: it is under way, or it failed.
    Unfinished,
    /// It reached its end.
    Finished,
}

impl RunState {
    /// Every state.
    pub const ALL: [Self; 3] = [Self::Waiting, Self::Unfinished, Self::Finished];

    /// Its name.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Unfinished => "unfinished",
            Self::Finished => "finished",
        }
    }

    /// The state called `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.as_str() == name)
    }
}

/// One thread. In a list of families, the count, the size and the activity are the whole family's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ThreadInfo {
    /// Its id.
    pub thread_id: String,
    /// The id of its latest checkpoint, if it has one.
    pub latest: Option<String>,
    /// How many checkpoints it has.
    pub checkpoints: u64,
    /// About how much room its rows take, without indexes.
    pub bytes: u64,
    /// Unix milliseconds of its last save or pending write, by the server's clock. Rows from before
    /// the migration count with their own timestamps.
    pub last_activity: i64,
    /// Whether it is waiting at an interrupt.
    pub interrupted: bool,
    /// Whether a store holds a claim on it.
    pub claimed: bool,
    /// Whether it has a job that has not ended.
    pub has_job: bool,
    /// How far its run has got.
    pub state: RunState,
    /// The node before, in or after which it waits.
    pub waiting_at: Option<String>,
    /// In a list of families, how many threads of subgraphs it has.
    pub subgraphs: u64,
    /// From `threads` and `thread`, a root's labels. It is `null` if they are encrypted and the
    /// store has no keys.
    pub labels: Json,
}

/// Each thread's `last_activity`, for much less than its whole summary costs.
pub(crate) fn activity(session: &mut Session, ids: &[String]) -> Result<Vec<i64>> {
    let each = tables::read_each(session, ids, "{activity}", &[])?;
    Ok(each.iter().map(|rows| rows[0].get(0)).collect())
}

/// One summary for each id, whose count and size take in at most `rows` of each table. A thread
/// with no rows has no bytes, and no activity since the epoch.
pub(crate) fn summaries(
    session: &mut Session,
    ids: &[String],
    rows: Option<i64>,
) -> Result<Vec<ThreadInfo>> {
    let sql = include_str!("sql/thread_summary.sql");
    let each = tables::read_each(session, ids, sql, &params![rows])?;
    let summaries = ids.iter().zip(each).map(|(thread_id, rows)| {
        let row = &rows[0];
        let waiting_at: Option<String> = row.get("waiting_at");
        ThreadInfo {
            thread_id: thread_id.clone(),
            latest: row.get("latest_id"),
            checkpoints: count(row, "checkpoints"),
            bytes: count(row, "bytes"),
            last_activity: row.get("last_activity"),
            interrupted: waiting_at.is_some(),
            claimed: row.get("claimed"),
            has_job: row.get("has_job"),
            state: match (&waiting_at, row.get("is_last")) {
                (Some(_), _) => RunState::Waiting,
                (None, false) => RunState::Unfinished,
                (None, true) => RunState::Finished,
            },
            waiting_at,
            subgraphs: 0,
            labels: Json::default(),
        }
    });
    Ok(summaries.collect())
}
