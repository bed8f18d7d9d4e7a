//! A thread's checkpoints without their values.

use std::collections::{BTreeSet, HashMap};

use postgres::Row;
use postgres::types::Type;

use super::bigint;
use super::changes::{self, Loaded, Marks, changed};
use crate::db::checkpoints::parse_column;
use crate::db::{Param, Session, tables};
use crate::format::limits::check_name;
use crate::format::{envelope, filing};
use crate::pool::Effect;
use crate::{Call, Error, ErrorKind, Json, Phase, Result, Storage, Store};

/// A page of one thread's history.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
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
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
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
    /// What the user attached, or null if it is encrypted with a key that was not given.
    pub metadata: Json,
    /// The step number within its run.
    pub step: i64,
    /// Unix milliseconds by the writer's clock.
    pub timestamp: i64,
    /// The channels that differ from the parent's; all of them if the thread has no such parent.
    /// None where that would take a key that was not given, or values that are damaged.
    pub changed_channels: Vec<String>,
    /// Whether the parent has an earlier child.
    pub starts_branch: bool,
}

impl Store {
    /// One page of a thread's checkpoints, last saved first.
    pub fn history(&self, query: HistoryQuery) -> Call<Vec<HistoryEntry>> {
        let checked = check_name("thread id", &query.thread_id).and(check_name(
            "checkpoint id",
            query.before.as_deref().unwrap_or_default(),
        ));
        let thread_id = query.thread_id.clone();
        let body = move |session: &mut Session| tables::snapshot(session, |it| page(it, &query));
        Call::once(&self.pool, Effect::Reads, checked.map(|()| body))
            .named("history", Some(&thread_id))
    }
}

fn page(session: &mut Session, query: &HistoryQuery) -> Result<Vec<HistoryEntry>> {
    let (mut entries, mut before) = (Vec::new(), query.before.clone());
    // With keys the server is not shown the filter, so more rows may have to be read.
    loop {
        let rows = rows(session, query, before.as_deref())?;
        let loaded = load_where_needed(session, &query.thread_id, &rows)?;
        for row in &rows {
            let id: &str = row.get("checkpoint_id");
            let entry = entry(session, row, &loaded, query.metadata.as_ref());
            entries
                .extend(entry.map_err(|error| error.context(format_args!("checkpoint {id:?}")))?);
        }
        if rows.len() < query.limit || entries.len() >= query.limit {
            entries.truncate(query.limit);
            return Ok(entries);
        }
        before = rows.last().map(|row| row.get("checkpoint_id"));
    }
}

fn has_keys(session: &Session) -> bool {
    !session.shared.keys.all.is_empty()
}

fn rows(session: &mut Session, query: &HistoryQuery, before: Option<&str>) -> Result<Vec<Row>> {
    let thread: Param = (&query.thread_id, Type::TEXT);
    let (mut below, mut timestamp, mut step, mut id) = (i64::MAX, 0_i64, 0_i64, None);
    if let Some(before) = before {
        let sql = "SELECT save_seq, timestamp_ms, step FROM neograph_checkpoints
            WHERE thread_id = $1 AND checkpoint_id = $2";
        let rows = tables::read(session, sql, &[thread.clone(), (&before, Type::TEXT)])?;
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
    let filter = query.metadata.as_ref().filter(|_| !has_keys(session));
    let params: [Param; 8] = [
        thread,
        (&filter.map(Json::as_str), Type::TEXT),
        (&bigint(query.limit), Type::INT8),
        (&below, Type::INT8),
        (&timestamp, Type::INT8),
        (&step, Type::INT8),
        (&id, Type::TEXT),
        (&envelope::ENVELOPE, Type::TEXT),
    ];
    tables::read(session, include_str!("../db/sql/history.sql"), &params)
}

/// The version maps of a checkpoint and its parent, if they tell what changed. A mirrored value
/// that changes gets another row.
fn maps(row: &Row) -> Option<(Marks<i64>, Option<Marks<i64>>)> {
    let map = |text| {
        let map: Marks<i64> = serde_json::from_str(text).ok()?;
        map.values()
            .all(|&filed| filing::is_mirrored(filed))
            .then_some(map)
    };
    let parent = match row.get::<_, Option<&str>>("parent_filed") {
        Some(text) => Some(map(text)?),
        None => None,
    };
    Some((map(row.get("filed"))?, parent))
}

type AllLoaded = HashMap<String, Result<Loaded>>;

fn load_where_needed(session: &mut Session, thread_id: &str, rows: &[Row]) -> Result<AllLoaded> {
    let can_load = |row: &&Row| has_keys(session) || !row.get::<_, bool>("is_sealed");
    let needed = rows
        .iter()
        .filter(can_load)
        .filter(|row| maps(row).is_none());
    let mut seen = BTreeSet::new();
    let ids =
        needed.flat_map(|row| ["checkpoint_id", "parent_id"].map(|it| row.get::<_, String>(it)));
    let ids = Vec::from_iter(ids.filter(|id| seen.insert(id.clone())));
    changes::load(session, thread_id, &ids)
}

/// The entry, unless its metadata does not pass the `filter`.
fn entry(
    session: &Session,
    row: &Row,
    loaded: &AllLoaded,
    filter: Option<&Json>,
) -> Result<Option<HistoryEntry>> {
    let (id, parent_id): (String, String) = (row.get("checkpoint_id"), row.get("parent_id"));
    let (interrupt_phase, storage) = filing::parse_phase(row.get("interrupt_phase"))?;
    let metadata = match (storage, loaded.get(&id), filter) {
        (Some(Storage::Encrypted), Some(Ok(own)), _) => own.metadata.clone(),
        (Some(Storage::Encrypted), _, None) => Json::default(),
        (Some(Storage::Encrypted), Some(Err(error)), _) => return Err(error.clone()),
        (Some(Storage::Encrypted), None, _) => {
            let message = "it is encrypted, so filtering by its metadata needs the key";
            return Err(Error::new(ErrorKind::Key, message));
        }
        _ => {
            let stored: &str = row.get("metadata");
            let contents = row
                .get::<_, bool>("may_be_wrapped")
                .then(|| envelope::open(stored));
            let contents = contents.transpose()?.flatten();
            Json::trusted(contents.map_or(stored, |it| it.metadata).to_owned())
        }
    };
    if filter.is_some_and(|filter| has_keys(session) && !metadata.contains(filter)) {
        return Ok(None);
    }
    let changed_channels = match (maps(row), loaded.get(&id), loaded.get(&parent_id)) {
        (Some((own, parent)), ..) => changed(&own, parent.as_ref()),
        (_, Some(Ok(own)), Some(Ok(parent))) => changed(&own.marks, Some(&parent.marks)),
        (_, Some(Ok(own)), None) => changed(&own.marks, None),
        _ => Vec::new(),
    };
    Ok(Some(HistoryEntry {
        id,
        parent_id,
        current_node: row.get("current_node"),
        next_nodes: parse_column("next_nodes", row.get("next_nodes"))?,
        interrupt_phase,
        metadata,
        step: row.get("step"),
        timestamp: row.get("timestamp_ms"),
        changed_channels,
        starts_branch: row.get("starts_branch"),
    }))
}
