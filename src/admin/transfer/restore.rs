//! Storing a family's records, in a transaction that holds its root's lock.

use super::lines::{JobLine, Line};
use crate::admin::scan::BATCH_ROWS;
use crate::db::batch::{self, Change};
use crate::db::job_row::JobRow;
use crate::db::jobs;
use crate::db::labels::{self, SetLabels};
use crate::db::pending::{self, Put};
use crate::db::save::Save;
use crate::db::{Session, budgets, history};
use crate::{Checkpoint, Error, JobState, Result, Storage, lineage};

#[derive(Default)]
pub(super) struct Restore {
    /// The thread of the checkpoints in `times`.
    thread_id: String,
    /// A save stamps a checkpoint with the present. These have yet to get their old times back.
    times: Vec<(String, Option<i64>)>,
    /// The root, if the family has jobs. None is due until all are there, since they are not
    /// exported in the order that they run in.
    has_jobs: Option<String>,
}

impl Restore {
    /// False if the database has other totals for the budget that the record holds.
    pub(super) fn add(&mut self, session: &mut Session, line: Line) -> Result<bool> {
        let storage = session.shared.storage;
        let (shared, thread_id) = (session.shared.clone(), line.thread_id().unwrap_or_default());
        if matches!(line, Line::Job(_) | Line::Labels(_)) && lineage::is_subgraph(thread_id) {
            return Err(Error::invalid("only a family's root has jobs and labels"));
        }
        match line {
            Line::Checkpoint(line) => {
                let Checkpoint { thread_id, id, .. } = &line.checkpoint;
                if *thread_id != self.thread_id || self.times.len() == BATCH_ROWS {
                    self.set_times(session)?;
                    self.thread_id.clone_from(thread_id);
                }
                self.times.push((id.clone(), line.saved_at));
                let save = Save::new(line.checkpoint, storage, &session.shared)?;
                batch::apply_all(session, vec![Change::Save(Box::new(save))])?;
            }
            Line::PendingWrite(line) => {
                let (thread_id, parent_id) = (&line.thread_id, &line.parent_id);
                let put = Put::new(thread_id, parent_id, line.write, &session.shared)?;
                batch::apply_all(session, vec![Change::Put(Box::new(put))])?;
                pending::backdate_last(session, thread_id, parent_id, line.saved_at)?;
            }
            // An erased thread leaves its budget's totals behind. An older export must not renew
            // them.
            Line::Budget(budget) if budgets::differs(session, &budget)? => return Ok(false),
            Line::Budget(it) => budgets::write(session, &it.thread_id, it.head.as_deref(), None)?,
            Line::BudgetEffect(mut effect) => {
                if storage == Storage::Encrypted {
                    effect.blank_reply()?;
                }
                budgets::write(session, &effect.thread_id.clone(), None, Some(effect))?;
            }
            Line::Job(line) => {
                self.has_jobs = Some(line.thread_id.clone());
                add_job(session, line)?;
            }
            Line::Labels(it) => {
                let key = shared.key_for(storage);
                let new = SetLabels::new(&it.thread_id, &it.labels, key, "")?;
                labels::restore(session, &new, it.saved_us)?;
            }
            Line::MemoryItem(_)
            | Line::Header { .. }
            | Line::FamilyEnd { .. }
            | Line::End { .. } => {}
        }
        Ok(true)
    }

    /// Call it after the last record.
    pub(super) fn finish(mut self, session: &mut Session) -> Result<()> {
        self.set_times(session)?;
        (self.has_jobs.iter()).try_for_each(|root| jobs::advance(session, root))
    }

    fn set_times(&mut self, session: &mut Session) -> Result<()> {
        match std::mem::take(&mut self.times) {
            times if times.is_empty() => Ok(()),
            times => history::backdate(session, &self.thread_id, times),
        }
    }
}

fn add_job(session: &mut Session, line: JobLine) -> Result<()> {
    let is_open = matches!(line.state, JobState::Queued | JobState::SetAside);
    let is_whole = is_open == line.job.is_some() && is_open == line.ended_us.is_none();
    if !is_whole || line.state == JobState::Running {
        return Err(Error::invalid(
            "the job's state does not agree with its JSON and its end",
        ));
    }
    let mut row = JobRow {
        thread_id: line.thread_id,
        job_id: line.job_id,
        at: line.at,
        content: None,
        attempts: line.attempts.min(i32::MAX as u32 / 2).cast_signed(),
        started_from: line.started_from,
        started_us: line.started_us,
        submitted_us: line.submitted_us,
        ended_us: line.ended_us,
        state: line.state.as_str().to_owned(),
    };
    if let Some(job) = &line.job {
        row.seal(job, session.shared.key_for(session.shared.storage))?;
    }
    jobs::write(session, &row)
}
