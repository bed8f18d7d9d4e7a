//! The engine's tables for managed budgets: a thread's obligation, its head, and its effects.

use std::collections::BTreeMap;

use postgres::Row;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::records::{self, RecordKey};
use super::{Session, params};
use crate::{Error, Json, Result};

/// That a thread has a budget, and that budget's totals.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Budget {
    pub(crate) thread_id: String,
    pub(crate) head: Option<String>,
}

/// One call to a model under a budget.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BudgetEffect {
    pub(crate) thread_id: String,
    pub(crate) generation: String,
    pub(crate) effect_id: String,
    pub(crate) effect: Json,
}

impl BudgetEffect {
    /// Takes out the model's reply, and says whether there was one.
    ///
    /// A settled effect quotes the reply, which encrypted storage must not leave readable. The
    /// engine never reads it again, and asks only that something is there.
    pub(crate) fn blank_reply(&mut self) -> Result<bool> {
        let malformed = |error| Error::invalid(format!("a budget's effect is malformed: {error}"));
        let mut members: BTreeMap<String, &RawValue> =
            serde_json::from_str(self.effect.as_str()).map_err(malformed)?;
        let outcome = members.get_mut("outcome");
        let Some(reply) = outcome.filter(|it| !matches!(it.get(), "null" | "{}")) else {
            return Ok(false);
        };
        *reply = serde_json::from_str("{}").map_err(malformed)?;
        self.effect = Json::trusted(serde_json::to_string(&members).map_err(malformed)?);
        Ok(true)
    }
}

/// Whether a thread has ever had a budget.
pub(crate) fn is_obliged(session: &mut Session, thread_id: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM neograph_checkpoint_managed_budget_obligations WHERE thread_id = $1";
    Ok(!session.call(sql, &params![thread_id])?.is_empty())
}

/// The columns `head`, `effect` and `obliged` for a thread, and an effect's generation and id.
pub(crate) fn journal(
    session: &mut Session,
    thread_id: &str,
    effect: Option<&(String, String)>,
) -> Result<Row> {
    let (generation, id) = effect.map(|(generation, id)| (generation, id)).unzip();
    let params = params![thread_id, generation, id];
    let rows = session.call(include_str!("sql/journal.sql"), &params);
    rows.map(|mut rows| rows.remove(0))
}

/// Obliges a thread, and stores its `head` and an `effect` where those are given.
pub(crate) fn write(
    session: &mut Session,
    thread_id: &str,
    head: Option<&str>,
    effect: Option<BudgetEffect>,
) -> Result<()> {
    let (generation, id) = (effect.as_ref().map(|it| (&it.generation, &it.effect_id))).unzip();
    let text = effect.as_ref().map(|it| it.effect.as_str());
    let params = params![thread_id, generation, id, head, text];
    (session.call(include_str!("sql/write_journal.sql"), &params)).map(drop)
}

/// Whether the database has a head for the budget's thread that is not the budget's.
pub(crate) fn differs(session: &mut Session, budget: &Budget) -> Result<bool> {
    let sql = "SELECT FROM neograph_checkpoint_managed_budget_heads
        WHERE thread_id = $1 AND head_json IS DISTINCT FROM $2::jsonb";
    let params = params![budget.thread_id, budget.head];
    Ok(!session.query(sql, &params)?.is_empty())
}

/// The budgets of those of the threads that have one.
pub(crate) fn of(session: &mut Session, thread_ids: &[String]) -> Result<Vec<Budget>> {
    if thread_ids.is_empty() || !records::have_budget_tables(session)? {
        return Ok(Vec::new());
    }
    let sql = "SELECT o.thread_id, h.head_json::text
        FROM neograph_checkpoint_managed_budget_obligations AS o
        LEFT JOIN neograph_checkpoint_managed_budget_heads AS h USING (thread_id)
        WHERE o.thread_id = ANY ($1)";
    let rows = session.query(sql, &params![thread_ids])?;
    let budgets = rows.iter().map(|row| Budget {
        thread_id: row.get(0),
        head: row.get(1),
    });
    Ok(budgets.collect())
}

/// For each thread, the effects among these records.
pub(crate) fn effects(
    session: &mut Session,
    wanted: &[(&str, &[RecordKey])],
) -> Result<Vec<Vec<BudgetEffect>>> {
    let lookup = "SELECT thread_id, bank_generation, effect_id, effect_json::text
        FROM neograph_checkpoint_managed_budget_effects
        WHERE thread_id = asked.thread_id AND bank_generation = wanted.key ->> 0
            AND effect_id = wanted.key ->> 1
        OFFSET 0";
    let effect = |(_, row): &(_, Row)| BudgetEffect {
        thread_id: row.get(0),
        generation: row.get(1),
        effect_id: row.get(2),
        effect: Json::trusted(row.get(3)),
    };
    let each = records::rows(session, wanted, RecordKey::of_effect, lookup)?;
    let effects = each.iter().map(|rows| rows.iter().map(effect).collect());
    Ok(effects.collect())
}
