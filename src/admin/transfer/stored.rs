//! The records of some threads as the database has them, in bounded memory.

use std::collections::HashMap;
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use postgres::Row;
use postgres::types::Type;

use super::lines::{Budget, BudgetEffect, CheckpointLine, Line, WriteLine};
use crate::admin::groups::{self, Groups};
use crate::admin::pending::{self, Numbered};
use crate::admin::walk::{Chore, Threads, Walk};
use crate::db::{Param, Session, load, tables};
use crate::{Checkpoints, Error, Json, Result};

const SAVED_AT: &str = "(date_part('epoch', ngpg_saved_at) * 1000)::bigint";

/// Each holds a model's reply.
const EFFECT_PAGE: i64 = 64;

/// Gives `visit` each thread's checkpoints, pending writes and budget. Call it in a snapshot, or
/// under the threads' locks. The server gets `timeout` anew after each record.
pub(super) fn each_record(
    session: &mut Session,
    thread_ids: Vec<String>,
    timeout: Duration,
    visit: impl FnMut(Line) -> Result<()>,
) -> Result<()> {
    let sql = "SELECT to_regclass('neograph_checkpoint_managed_budget_effects') IS NOT NULL";
    let reader = Reader {
        visit,
        timeout,
        has_budgets: session.query_one(sql, &[])?.get(0),
        failure: None,
    };
    let mut walk = Walk::new(Threads::only(thread_ids), reader);
    while walk.step(session)?.is_continue() {
        session.connection.allow(timeout);
        walk.chore.failure.take().map_or(Ok(()), Err)?;
    }
    Ok(())
}

struct Reader<F> {
    visit: F,
    timeout: Duration,
    has_budgets: bool,
    /// Kept from the walk, which would try again in a transaction that has failed.
    failure: Option<Error>,
}

/// Among old rows that tie, the server's choice of the latest is not the last in any order that can
/// be asked for. It must stay the latest, so it is held back until the end.
#[derive(Default)]
struct Latest {
    id: Option<String>,
    line: Option<Line>,
}

#[derive(Default)]
struct Cursor {
    groups: Groups,
    latest: Option<Latest>,
    after_write: Option<pending::After>,
}

fn latest(session: &mut Session, thread_ids: &[String]) -> Result<Vec<Latest>> {
    let sql = "SELECT checkpoint_id FROM neograph_checkpoints WHERE thread_id = asked.thread_id
        ORDER BY {newest_first} LIMIT 1";
    let each = tables::read_each(session, thread_ids, sql, &[])?.into_iter();
    let latest = each.map(|rows| Latest {
        id: rows.first().map(|row| row.get(0)),
        line: None,
    });
    Ok(latest.collect())
}

/// For each thread, when its checkpoints were saved: all, or those called `ids`.
fn checkpoint_times(
    session: &mut Session,
    thread_ids: &[String],
    ids: Option<&[String]>,
) -> Result<Vec<Vec<Row>>> {
    let sql = format!(
        "SELECT checkpoint_id, {SAVED_AT} FROM neograph_checkpoints
        WHERE thread_id = asked.thread_id AND ($2 IS NULL OR checkpoint_id = ANY ($2))"
    );
    tables::read_each(session, thread_ids, &sql, &[(&ids, Type::TEXT_ARRAY)])
}

/// For each thread, its budget's head if it has a budget.
fn budgets(session: &mut Session, thread_ids: &[String]) -> Result<Vec<Vec<Row>>> {
    let sql = "SELECT (
            SELECT head_json::text FROM neograph_checkpoint_managed_budget_heads
            WHERE thread_id = asked.thread_id
        ) FROM neograph_checkpoint_managed_budget_obligations WHERE thread_id = asked.thread_id";
    tables::read_each(session, thread_ids, sql, &[])
}

impl<F: FnMut(Line) -> Result<()>> Reader<F> {
    fn give(&mut self, session: &Session, line: Line) -> Result<()> {
        let visited = (self.visit)(line);
        session.connection.allow(self.timeout);
        visited
    }

    fn checkpoints(
        &mut self,
        session: &Session,
        loaded: Checkpoints,
        times: &[Row],
        latest: &mut Latest,
    ) -> Result<()> {
        let times: HashMap<&str, Option<i64>> =
            times.iter().map(|row| (row.get(0), row.get(1))).collect();
        for checkpoint in loaded {
            let checkpoint = checkpoint?;
            let saved_at = times.get(checkpoint.id.as_str()).copied().flatten();
            let is_latest = latest.id.as_ref() == Some(&checkpoint.id);
            let line = Line::Checkpoint(CheckpointLine::new(checkpoint, saved_at));
            match is_latest {
                true => latest.line = Some(line),
                false => self.give(session, line)?,
            }
        }
        Ok(())
    }

    fn writes(&mut self, session: &mut Session, thread: &str, page: Vec<Numbered>) -> Result<()> {
        let parents = Vec::from_iter(page.iter().map(|it| it.row.parent_id.as_str()));
        if parents.is_empty() {
            return Ok(());
        }
        let sql = format!(
            "SELECT parent_checkpoint_id, task_id, seq, {SAVED_AT} FROM neograph_checkpoint_writes
            WHERE thread_id = $1 AND parent_checkpoint_id = ANY ($2)"
        );
        let params: [Param; 2] = [(&thread, Type::TEXT), (&parents, Type::TEXT_ARRAY)];
        let rows = tables::read(session, &sql, &params)?;
        let times: HashMap<(&str, &str, i32), Option<i64>> = (rows.iter())
            .map(|row| ((row.get(0), row.get(1), row.get(2)), row.get(3)))
            .collect();
        for Numbered { row, seq } in page {
            let (parent_id, write) = (row.parent_id.clone(), row.open(&session.shared.keys)?);
            let saved_at = times.get(&(&*parent_id, &*write.task_id, seq)).copied();
            let line = WriteLine::new(thread, parent_id, write, saved_at.flatten());
            self.give(session, Line::PendingWrite(line))?;
        }
        Ok(())
    }

    fn budgets(&self, session: &mut Session, thread_ids: &[String]) -> Result<Vec<Vec<Row>>> {
        match self.has_budgets {
            true => budgets(session, thread_ids),
            false => Ok(vec![Vec::new(); thread_ids.len()]),
        }
    }

    fn budget(&mut self, session: &mut Session, thread_id: &str, found: &[Row]) -> Result<()> {
        let Some(row) = found.first() else {
            return Ok(());
        };
        let budget = Budget {
            thread_id: thread_id.to_owned(),
            head: row.get(0),
        };
        self.give(session, Line::Budget(budget))?;
        let sql = "SELECT bank_generation, effect_id, effect_json::text
            FROM neograph_checkpoint_managed_budget_effects
            WHERE thread_id = $1 AND ($2 IS NULL OR (bank_generation, effect_id) > ($2, $3))
            ORDER BY 1, 2 LIMIT $4";
        let mut last: Option<Row> = None;
        loop {
            let after = [0, 1].map(|column| last.as_ref().map(|row| row.get::<_, &str>(column)));
            let params: [Param; 4] = [
                (&thread_id, Type::TEXT),
                (&after[0], Type::TEXT),
                (&after[1], Type::TEXT),
                (&EFFECT_PAGE, Type::INT8),
            ];
            let mut rows = session.query(sql, &params)?;
            for row in &rows {
                let effect = BudgetEffect {
                    thread_id: thread_id.to_owned(),
                    generation: row.get(0),
                    effect_id: row.get(1),
                    effect: Json::trusted(row.get(2)),
                };
                self.give(session, Line::BudgetEffect(effect))?;
            }
            if rows.len() < EFFECT_PAGE as usize {
                return Ok(());
            }
            last = rows.pop();
        }
    }

    fn whole_threads(&mut self, session: &mut Session, thread_ids: &[String]) -> Result<()> {
        let loaded = load::fetch(session, thread_ids, "true", &[])?;
        let times = checkpoint_times(session, thread_ids, None)?;
        let mut latest = latest(session, thread_ids)?;
        let mut writes = pending::all(session, thread_ids)?.into_iter().peekable();
        let budgets = self.budgets(session, thread_ids)?;
        for (n, (thread_id, loaded)) in thread_ids.iter().zip(loaded).enumerate() {
            self.checkpoints(session, loaded.oldest_first(), &times[n], &mut latest[n])?;
            (latest[n].line.take()).map_or(Ok(()), |line| self.give(session, line))?;
            let own = std::iter::from_fn(|| writes.next_if(|it| it.row.thread_id == *thread_id));
            self.writes(session, thread_id, own.collect())?;
            self.budget(session, thread_id, &budgets[n])?;
        }
        Ok(())
    }
}

impl<F: FnMut(Line) -> Result<()>> Chore for Reader<F> {
    type Cursor = Cursor;

    fn short(&mut self, session: &mut Session, thread_ids: &[String]) -> Result<()> {
        self.failure = self.whole_threads(session, thread_ids).err();
        Ok(())
    }

    fn long(
        &mut self,
        session: &mut Session,
        thread_id: &str,
        cursor: &mut Cursor,
    ) -> Result<ControlFlow<()>> {
        let thread_ids = [thread_id.to_owned()];
        let latest = match &mut cursor.latest {
            Some(latest) => latest,
            none => none.insert(latest(session, &thread_ids)?.remove(0)),
        };
        let ids = cursor.groups.ahead(session, thread_id, "true")?;
        if !ids.is_empty() {
            let (loaded, covered) = groups::load(session, thread_id, ids)?;
            let times = checkpoint_times(session, &thread_ids, Some(&ids[..covered]))?;
            cursor.groups.advance(covered);
            return (self.checkpoints(session, loaded, &times[0], latest)).map(Continue);
        }
        (latest.line.take()).map_or(Ok(()), |line| self.give(session, line))?;
        let page = pending::page(session, thread_id, cursor.after_write.as_ref())?;
        if let Some(end) = page.last().map(Numbered::position) {
            cursor.after_write = Some(end);
            return self.writes(session, thread_id, page).map(Continue);
        }
        let budgets = self.budgets(session, &thread_ids)?;
        self.budget(session, thread_id, &budgets[0]).map(Break)
    }
}
