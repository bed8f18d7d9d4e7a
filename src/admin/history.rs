//! A thread's checkpoints without their values.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use postgres::Row;

use super::scan::PAGE_BYTES;
use crate::db::checkpoints::parse_column;
use crate::db::{Session, history, load, tables};
use crate::format::digest::{Digest, digest};
use crate::format::limits::check_name;
use crate::format::shape::Layout;
use crate::format::{envelope, numbers};
use crate::{Call, Checkpoint, Error, ErrorKind, Json, Phase, Result, Storage, Store};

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

/// A [`Checkpoint`] without its values.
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
        let before = query.before.as_deref().unwrap_or_default();
        let checked = check_name("thread id", &query.thread_id);
        let checked = checked.and(check_name("checkpoint id", before));
        let thread_id = query.thread_id.clone();
        let body = move |session: &mut Session| tables::snapshot(session, |it| page(it, &query));
        self.read(checked.map(|()| body))
            .named("history", Some(&thread_id))
    }
}

fn page(session: &mut Session, query: &HistoryQuery) -> Result<Vec<HistoryEntry>> {
    let (mut entries, mut before) = (Vec::new(), query.before.clone());
    let thread_id = &query.thread_id;
    // With keys the server is not shown the filter, so more rows may have to be read.
    loop {
        let filter = query.metadata.as_ref().filter(|_| !has_keys(session));
        let rows = history::page(session, thread_id, before.as_deref(), filter, query.limit)?;
        let loaded = load_where_needed(session, thread_id, &rows)?;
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

/// By channel, something that differs whenever the channel does.
type Marks<T> = BTreeMap<String, T>;

/// The channels of `now` that `before` lacks or marks otherwise.
fn changed<T: PartialEq>(now: &Marks<T>, before: Option<&Marks<T>>) -> Vec<String> {
    let differs = |(name, mark): &(&String, &T)| before.and_then(|it| it.get(*name)) != Some(mark);
    now.iter()
        .filter(differs)
        .map(|(name, _)| name.clone())
        .collect()
}

/// The numbers of the value rows of a checkpoint and of its parent, if those tell what changed.
/// They do in compatible storage, where each channel has a row and a changed value gets another. In
/// the other storages the whole state is one row, so the two checkpoints have to be loaded.
fn maps(row: &Row) -> Option<(Marks<i64>, Option<Marks<i64>>)> {
    let map = |text| {
        let map: Marks<i64> = serde_json::from_str(text).ok()?;
        map.values()
            .all(|&number| numbers::is_mirrored(number))
            .then_some(map)
    };
    let parent = match row.get::<_, Option<&str>>("parent_numbers") {
        Some(text) => Some(map(text)?),
        None => None,
    };
    Some((map(row.get("numbers"))?, parent))
}

/// What only loading a checkpoint shows.
struct Opened {
    metadata: Json,
    /// Each channel's version and digest.
    marks: Marks<(i64, Digest)>,
}

impl Opened {
    fn of(checkpoint: Checkpoint) -> Result<Self> {
        let state = checkpoint.channel_values.as_str();
        let extents = Layout::of(state)?.extents.into_iter();
        let marks = extents.map(|it| (it.channel, (it.version, digest(state[it.span].as_bytes()))));
        Ok(Self {
            marks: marks.collect(),
            metadata: checkpoint.metadata,
        })
    }
}

/// By the checkpoint's id.
type AllOpened = HashMap<String, Result<Opened>>;

/// Loads the checkpoints whose rows do not tell what changed, and their parents, a page at a time.
fn load_where_needed(session: &mut Session, thread_id: &str, rows: &[Row]) -> Result<AllOpened> {
    let can_load = |row: &Row| has_keys(session) || !row.get::<_, bool>("is_sealed");
    let needed = rows.iter().filter(|it| can_load(it) && maps(it).is_none());
    let mut seen = BTreeSet::new();
    let ids =
        needed.flat_map(|row| ["checkpoint_id", "parent_id"].map(|it| row.get::<_, &str>(it)));
    let mut ids = Vec::from_iter(ids.filter(|id| seen.insert(*id)));
    let mut all = HashMap::new();
    while !ids.is_empty() {
        let wanted = [(thread_id, ids.clone())];
        let (mut fetched, left_out) = load::fetch(session, &wanted, "true", PAGE_BYTES)?;
        let page = &mut fetched[0];
        while let Some((id, next)) = page.next_id().map(str::to_owned).zip(page.next()) {
            all.insert(id, next.and_then(Opened::of));
        }
        let rest = ids.iter().position(|id| Some(*id) == left_out.as_deref());
        ids.drain(..rest.unwrap_or(ids.len()));
    }
    Ok(all)
}

/// The entry, unless its metadata does not pass the `filter`.
fn entry(
    session: &Session,
    row: &Row,
    loaded: &AllOpened,
    filter: Option<&Json>,
) -> Result<Option<HistoryEntry>> {
    let (id, parent_id): (String, String) = (row.get("checkpoint_id"), row.get("parent_id"));
    let (interrupt_phase, storage) = numbers::parse_phase(row.get("interrupt_phase"))?;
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
