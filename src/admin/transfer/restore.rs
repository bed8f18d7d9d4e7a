//! Storing a family's records, in a transaction that holds its root's lock.

use super::lines::Line;
use crate::admin::scan::BATCH_ROWS;
use crate::db::batch::{self, Change};
use crate::db::pending::{self, Put, Step};
use crate::db::save::Save;
use crate::db::{Session, budgets, history};
use crate::{Result, Storage};

#[derive(Default)]
pub(super) struct Restore {
    /// Checkpoints of this thread have yet to get their old times back.
    thread_id: String,
    times: Vec<(String, Option<i64>)>,
}

impl Restore {
    /// False if the database has something else in the record's place.
    pub(super) fn add(&mut self, session: &mut Session, line: Line) -> Result<bool> {
        let storage = session.shared.storage;
        match line {
            Line::Checkpoint(line) => {
                if line.thread_id != self.thread_id || self.times.len() == BATCH_ROWS {
                    self.set_times(session)?;
                    self.thread_id.clone_from(&line.thread_id);
                }
                self.times.push((line.checkpoint_id.clone(), line.saved_at));
                let save = Save::new(line.into_checkpoint(), storage, &session.shared)?;
                batch::apply_all(session, vec![Change::Save(Box::new(save))])?;
            }
            Line::PendingWrite(line) => {
                let (step, time) = (Step::new(&line.thread_id, &line.parent_id)?, line.saved_at);
                let put = Put::new(
                    &step.thread_id,
                    &step.parent_id,
                    line.into_write(),
                    &session.shared,
                )?;
                batch::apply_all(session, vec![Change::Put(Box::new(put))])?;
                pending::backdate_last(session, &step, time)?;
            }
            // An erased thread leaves its budget's totals behind. An older export must not renew them.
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
