//! How far a job's earlier attempts brought its run.

use serde::Serialize;

use super::rewind::rewind;
use crate::Result;
use crate::db::job_row::JobRow;
use crate::db::summary::{RunState, summaries};
use crate::db::{Session, tables};

/// How far a job's earlier attempts brought its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Progress {
    /// They saved nothing on the root, so the job's input or answer has still to be given.
    None,
    /// They left the run under way. It has to be resumed, without that input or answer.
    Unfinished,
    /// They brought it to a pause or to its end.
    Done,
}

/// The progress of a job that has just been taken. It also [rewinds](rewind) the family's subgraphs,
/// so that acting on that progress is right for them too.
///
/// Only the root counts, because the store cannot tell an input from an answer, and the root's next
/// checkpoint is the first to hold either for good.
pub(crate) fn of(session: &mut Session, job: &JobRow) -> Result<Progress> {
    // An answer is checked on its first attempt too. An earlier answer to the same question may have
    // brought a subgraph to its next one, and then failed before the root could pause.
    let needs_a_look = job.attempts > 1 || job.at.is_some();
    let Some(started_us) = job.started_us.filter(|_| needs_a_look) else {
        return Ok(Progress::None);
    };
    let root = [job.thread_id.clone()];
    let summary = tables::snapshot(session, |it| summaries(it, &root, Some(1)))?.remove(0);
    let progress = match summary.state {
        _ if job.started_from == Some(summary.latest.unwrap_or_default()) => Progress::None,
        RunState::Unfinished => Progress::Unfinished,
        RunState::Waiting | RunState::Finished => return Ok(Progress::Done),
    };
    rewind(session, &root[0], started_us, progress == Progress::None)?;
    Ok(progress)
}
