//! Storing a family's records, in a transaction that holds its root's lock.

use super::lines::Line;
use crate::admin::scan::BATCH_ROWS;
use crate::db::batch::{self, Change};
use crate::db::pending::{self, Put};
use crate::db::save::Save;
use crate::db::{Session, budgets, history};
use crate::{Checkpoint, Result, Storage};

#[derive(Default)]
pub(super) struct Restore {
    /// The thread of the checkpoints in `times`.
    thread_id: String,
    /// A save stamps a checkpoint with the present. These have yet to get their old times back.
    times: Vec<(String, Option<i64>)>,
}

impl Restore {
    /// False if the database has other totals for the budget that the record holds.
    pub(super) fn add(&mut self, session: &mut Session, line: Line) -> Result<bool> {
        let storage = session.shared.storage;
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
            Line::Header { .. } | Line::FamilyEnd { .. } | Line::End { .. } => {}
        }
        Ok(true)
    }

    /// Call it after the last record.
    pub(super) fn set_times(&mut self, session: &mut Session) -> Result<()> {
        match std::mem::take(&mut self.times) {
            times if times.is_empty() => Ok(()),
            times => history::backdate(session, &self.thread_id, times),
        }
    }
}
