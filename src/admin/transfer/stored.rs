//! The records of some threads as the database has them, as lines of an export.

use std::collections::HashMap;

use super::lines::{CheckpointLine, JobLine, LabelsLine, Line, WriteLine};
use crate::admin::scan::{Scan, Threads};
use crate::db::{Session, budgets};
use crate::{JobState, Result};

/// Gives `visit` each thread's records, and its budget. Call it in a snapshot, or
/// under the threads' locks. The time that `visit` takes does not count against the server.
pub(super) fn each_record(
    session: &mut Session,
    thread_ids: Vec<String>,
    mut visit: impl FnMut(Line) -> Result<()>,
) -> Result<()> {
    let mut scan = Scan::new(Threads::named(thread_ids)?, "true");
    while !scan.is_done() {
        let (parts, records) = scan.ahead(session)?.fetch(session, false)?;
        let mut budgets = budgets::of(session, &scan.advance(&parts))?;
        for (part, records) in parts.iter().zip(records) {
            let keys = part.keys.iter().filter(|key| key.is_checkpoint());
            let times: HashMap<_, _> = keys.map(|key| (&key.id, key.saved_at)).collect();
            for checkpoint in records.checkpoints {
                let checkpoint = checkpoint?;
                let saved_at = times[&checkpoint.id];
                visit(Line::Checkpoint(CheckpointLine {
                    checkpoint,
                    saved_at,
                }))?;
            }
            for stored in records.writes {
                visit(Line::PendingWrite(WriteLine {
                    thread_id: part.thread_id.clone(),
                    parent_id: stored.row.parent_id.clone(),
                    write: stored.row.open(&session.shared.keys)?,
                    saved_at: stored.saved_at,
                }))?;
            }
            for job in records.jobs {
                visit(Line::Job(JobLine {
                    job: job.open(&session.shared.keys)?,
                    state: JobState::stored(&job.state)?,
                    thread_id: job.thread_id,
                    job_id: job.job_id,
                    at: job.at,
                    attempts: job.attempts.cast_unsigned(),
                    submitted_us: job.submitted_us,
                    started_from: job.started_from,
                    started_us: job.started_us,
                    ended_us: job.ended_us,
                }))?;
            }
            if let Some(row) = records.labels {
                visit(Line::Labels(LabelsLine {
                    labels: row.open(&session.shared.keys)?,
                    thread_id: row.thread_id,
                    saved_us: row.saved_us,
                }))?;
            }
            let budget = budgets.extract_if(.., |it| it.thread_id == part.thread_id);
            let effects = records.effects.into_iter().map(Line::BudgetEffect);
            let mut rest = budget.map(Line::Budget).chain(effects);
            rest.try_for_each(&mut visit)?;
        }
        session.restart_timeout();
    }
    Ok(())
}
