//! How far a job's earlier attempts brought its run.

use serde::Serialize;

use crate::Result;
use crate::db::jobs::JobRow;
use crate::db::summary::{RunState, summaries};
use crate::db::{Session, tables};

/// How far a job's earlier attempts brought its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Progress {
    /// They saved nothing, so the job's input or answer has still to be given.
    None,
    /// They left the run under way. It has to be resumed, without that input or answer.
    Unfinished,
    /// They brought it to a pause or to its end.
    Done,
}

/// The progress of a job that has just been taken, so that its claim keeps the family as it is.
///
/// `job.started_from` was the root's latest checkpoint when the job first started, at the server's
/// time `job.started_us`.
pub(crate) fn of(session: &mut Session, job: &JobRow) -> Result<Progress> {
    if job.attempts == 1 {
        return Ok(Progress::None);
    }
    let root = [job.thread_id.clone()];
    let root = tables::snapshot(session, |it| summaries(it, &root, Some(1)))?.remove(0);
    Ok(match root.state {
        _ if root.latest == job.started_from => Progress::None,
        RunState::Unfinished => Progress::Unfinished,
        RunState::Waiting | RunState::Finished => Progress::Done,
    })
}
