//! Storing a family's records, in a transaction that holds its root's lock.

use std::collections::BTreeMap;
use std::sync::Arc;

use postgres::types::Type;
use serde_json::value::RawValue;

use super::lines::{Budget, BudgetEffect, CheckpointLine, Line, WriteLine};
use crate::db::batch::{self, Change, Write};
use crate::db::pending::Put;
use crate::db::save::Save;
use crate::db::{Param, Session};
use crate::{Error, Result, Storage};

/// Checkpoints whose times are set in one statement.
const TIMES_AT_ONCE: usize = 1000;

#[derive(Default)]
pub(super) struct Restore {
    /// Checkpoints of one thread that have yet to get their old times back.
    thread_id: String,
    ids: Vec<String>,
    times: Vec<Option<i64>>,
}

impl Restore {
    /// False if the database has something else in the record's place.
    pub(super) fn add(&mut self, session: &mut Session, line: Line) -> Result<bool> {
        match line {
            Line::Checkpoint(line) => self.checkpoint(session, line)?,
            Line::PendingWrite(line) => pending_write(session, line)?,
            Line::Budget(line) => return budget(session, &line),
            Line::BudgetEffect(line) => effect(session, &line)?,
            Line::Header { .. } | Line::FamilyEnd { .. } | Line::End { .. } => {}
        }
        Ok(true)
    }

    fn checkpoint(&mut self, session: &mut Session, line: CheckpointLine) -> Result<()> {
        if line.thread_id != self.thread_id || self.ids.len() == TIMES_AT_ONCE {
            self.set_times(session)?;
            self.thread_id.clone_from(&line.thread_id);
        }
        self.ids.push(line.checkpoint_id.clone());
        self.times.push(line.saved_at);
        let shared = Arc::clone(&session.shared);
        let save = Save::new(line.into_checkpoint(), shared.storage, &shared)?;
        apply(session, Change::Save(Box::new(save)))
    }

    /// Call it after the last record.
    pub(super) fn set_times(&mut self, session: &mut Session) -> Result<()> {
        let (ids, times) = (
            std::mem::take(&mut self.ids),
            std::mem::take(&mut self.times),
        );
        if ids.is_empty() {
            return Ok(());
        }
        if ids.len() == TIMES_AT_ONCE {
            // Any other join would read all of a long thread for each batch.
            session.script("SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off")?;
        }
        let sql = "UPDATE neograph_checkpoints AS c
            SET ngpg_saved_at = to_timestamp(old.saved_at / 1000.0)
            FROM unnest($2, $3) AS old (id, saved_at)
            WHERE c.thread_id = $1 AND c.checkpoint_id = old.id";
        let params: [Param; 3] = [
            (&self.thread_id, Type::TEXT),
            (&ids, Type::TEXT_ARRAY),
            (&times, Type::INT8_ARRAY),
        ];
        session.query(sql, &params).map(drop)
    }
}

fn apply(session: &mut Session, change: Change) -> Result<()> {
    let write = Write::new(change, &session.shared);
    batch::apply_all(session, vec![write])
}

fn pending_write(session: &mut Session, line: WriteLine) -> Result<()> {
    let (thread_id, parent_id) = (line.thread_id.clone(), line.parent_id.clone());
    let saved_at = line.saved_at;
    let put = Put::new(&thread_id, &parent_id, line.into_write(), &session.shared)?;
    apply(session, Change::Put(Box::new(put)))?;
    let sql = "UPDATE neograph_checkpoint_writes SET ngpg_saved_at = to_timestamp($3 / 1000.0)
        WHERE thread_id = $1 AND parent_checkpoint_id = $2 AND seq = (
            SELECT max(seq) FROM neograph_checkpoint_writes
            WHERE thread_id = $1 AND parent_checkpoint_id = $2
        )";
    let params: [Param; 3] = [
        (&thread_id, Type::TEXT),
        (&parent_id, Type::TEXT),
        (&saved_at, Type::INT8),
    ];
    session.query(sql, &params).map(drop)
}

/// An erased thread leaves its budget's totals behind. An older export must not renew them.
fn budget(session: &mut Session, line: &Budget) -> Result<bool> {
    let params: [Param; 2] = [(&line.thread_id, Type::TEXT), (&line.head, Type::TEXT)];
    let sql = "INSERT INTO neograph_checkpoint_managed_budget_obligations (thread_id) VALUES ($1)
        ON CONFLICT DO NOTHING";
    session.query(sql, &params[..1])?;
    if line.head.is_some() {
        let sql = "INSERT INTO neograph_checkpoint_managed_budget_heads (thread_id, head_json)
            VALUES ($1, $2::jsonb) ON CONFLICT DO NOTHING";
        session.query(sql, &params)?;
    }
    let sql = "SELECT FROM neograph_checkpoint_managed_budget_heads
        WHERE thread_id = $1 AND head_json IS DISTINCT FROM $2::jsonb";
    Ok(session.query(sql, &params)?.is_empty())
}

fn effect(session: &mut Session, line: &BudgetEffect) -> Result<()> {
    let effect = match session.shared.storage {
        Storage::Encrypted => without_reply(line.effect.as_str())
            .map_err(|error| Error::invalid(format!("the effect is not an object: {error}")))?,
        _ => line.effect.to_string(),
    };
    let sql = "INSERT INTO neograph_checkpoint_managed_budget_effects
            (thread_id, bank_generation, effect_id, effect_json)
        VALUES ($1, $2, $3, $4::jsonb) ON CONFLICT DO NOTHING";
    let params = [&line.thread_id, &line.generation, &line.effect_id, &effect];
    (session.query(sql, &params.map(|text| (text as _, Type::TEXT)))).map(drop)
}

/// A settled effect's outcome is the model's reply, which nothing reads again.
fn without_reply(effect: &str) -> serde_json::Result<String> {
    let mut members: BTreeMap<String, &RawValue> = serde_json::from_str(effect)?;
    if (members.get("state")).is_some_and(|state| state.get() != r#""pending""#)
        && let Some(outcome) = members.get_mut("outcome")
    {
        *outcome = serde_json::from_str("{}")?;
    }
    serde_json::to_string(&members)
}
