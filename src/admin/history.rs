//! A thread's checkpoints without their values.

use postgres::Row;
use postgres::types::Type;

use super::{bigint, by_index};
use crate::db::Session;
use crate::db::load::parse_column;
use crate::format::limits::check_name;
use crate::format::{filing, foreign};
use crate::pool::Effect;
use crate::{Call, Error, Json, Phase, Result, Store};

/// A page of one thread's history.
#[derive(Clone, Debug)]
pub struct HistoryQuery {
    /// The thread.
    pub thread_id: String,
    /// The last checkpoint id of the previous page.
    pub before: Option<String>,
    /// Only checkpoints whose metadata contains this, as JSONB's `@>` decides.
    pub metadata: Option<Json>,
    /// The most checkpoints to return.
    pub limit: usize,
}

impl HistoryQuery {
    /// The last 100 checkpoints of a thread.
    pub fn new(thread_id: impl Into<String>) -> Self {
        Self {
            thread_id: thread_id.into(),
            before: None,
            metadata: None,
            limit: 100,
        }
    }
}

/// A [`Checkpoint`](crate::Checkpoint) without its values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HistoryEntry {
    /// Its id.
    pub id: String,
    /// The checkpoint that it follows, or empty.
    pub parent_id: String,
    /// The node that was running.
    pub current_node: String,
    /// The nodes to run on resume.
    pub next_nodes: Vec<String>,
    /// Why it was taken.
    pub interrupt_phase: Phase,
    /// What the user attached.
    pub metadata: Json,
    /// The step number within its run.
    pub step: i64,
    /// Unix milliseconds by the writer's clock.
    pub timestamp: i64,
    /// The channels whose row is not the parent's; all of them if the thread has no such parent.
    pub changed_channels: Vec<String>,
    /// Whether the parent has an earlier child.
    pub starts_branch: bool,
}

impl Store {
    /// One page of a thread's checkpoints, last saved first. No value is fetched.
    pub fn history(&self, query: HistoryQuery) -> Call<Vec<HistoryEntry>> {
        let checked = check_name("thread id", &query.thread_id).and(check_name(
            "checkpoint id",
            query.before.as_deref().unwrap_or_default(),
        ));
        let body = move |session: &mut Session| by_index(session, |session| page(session, &query));
        Call::once(&self.pool, Effect::Reads, checked.map(|()| body))
    }
}

fn page(session: &mut Session, query: &HistoryQuery) -> Result<Vec<HistoryEntry>> {
    let thread = (&query.thread_id as _, Type::TEXT);
    let (mut below, mut timestamp, mut step, mut id) = (i64::MAX, 0_i64, 0_i64, None);
    if let Some(before) = &query.before {
        let sql = "SELECT save_seq, timestamp_ms, step FROM neograph_checkpoints
            WHERE thread_id = $1 AND checkpoint_id = $2";
        let rows = session.read(sql, &[thread.clone(), (before, Type::TEXT)])?;
        let row = rows.first().ok_or_else(|| {
            let thread_id = &query.thread_id;
            Error::invalid(format!(
                "thread {thread_id:?} has no checkpoint {before:?} to go on from"
            ))
        })?;
        match row.get(0) {
            Some(number) => below = number,
            None => (below, timestamp, step, id) = (i64::MIN, row.get(1), row.get(2), Some(before)),
        }
    }
    let params = [
        thread,
        (&query.metadata.as_ref().map(Json::as_str) as _, Type::TEXT),
        (&bigint(query.limit), Type::INT8),
        (&below, Type::INT8),
        (&timestamp, Type::INT8),
        (&step, Type::INT8),
        (&id, Type::TEXT),
        (&foreign::ENVELOPE, Type::TEXT),
    ];
    session
        .read(include_str!("../db/sql/history.sql"), &params)?
        .iter()
        .map(|row| {
            let id: &str = row.get("checkpoint_id");
            entry(row).map_err(|error| error.context(format_args!("checkpoint {id:?}")))
        })
        .collect()
}

fn entry(row: &Row) -> Result<HistoryEntry> {
    let mut metadata = row.get("metadata");
    if row.get("is_foreign") {
        metadata = foreign::open_envelope(metadata, &mut "{}".to_owned())?;
    }
    Ok(HistoryEntry {
        id: row.get("checkpoint_id"),
        parent_id: row.get("parent_id"),
        current_node: row.get("current_node"),
        next_nodes: parse_column("next_nodes", row.get("next_nodes"))?,
        interrupt_phase: filing::parse_phase(row.get("interrupt_phase"))?,
        metadata: Json::trusted(metadata.to_owned()),
        step: row.get("step"),
        timestamp: row.get("timestamp_ms"),
        changed_channels: row.get("changed_channels"),
        starts_branch: row.get("starts_branch"),
    })
}
