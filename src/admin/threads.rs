//! A page of threads or of families, by state and by labels.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::db::family::descendants;
use crate::db::summary::{activity, summaries};
use crate::db::threads::{self, IdRange};
use crate::db::{Session, labels, tables};
use crate::format::limits::check_name;
use crate::format::seal::unless_keyless;
use crate::{Call, Error, Json, Result, RunState, Store, ThreadInfo, lineage};

/// Candidates beyond those wanted, so that a page seldom takes a second pass over the table.
const SPARE_CANDIDATES: usize = 10_000;

/// The fewest and the most threads that are summed up at once.
const LOOKED_AT: (usize, usize) = (64, 2048);

/// The order of a list of threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// The database's order of their ids.
    #[default]
    Id,
    /// The last active first. Each page looks at every thread that the prefix and the labels match.
    Recent,
}

/// A page of threads.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ThreadQuery {
    /// Only ids that start with this.
    pub prefix: String,
    /// The last id of the previous page.
    pub after: Option<String>,
    /// That thread's `last_activity` as the page gave it, which the order `Recent` needs too.
    pub after_activity: Option<i64>,
    /// Which come first.
    pub order: Order,
    /// Only roots whose labels have each member of this object, with an equal value.
    pub labels: Option<Json>,
    /// The most threads to return.
    pub limit: usize,
    /// One entry for each family, under its root's id. A subgraph whose ancestors are gone is
    /// listed as if it were a root, and never waits.
    pub families: bool,
    /// Only threads in this state. Without `labels`, each page then reads the whole table of
    /// checkpoints once.
    pub state: Option<RunState>,
    /// Only the threads of this one's family, the root first.
    pub family_of: Option<String>,
}

impl Default for ThreadQuery {
    fn default() -> Self {
        Self {
            prefix: String::new(),
            after: None,
            after_activity: None,
            order: Order::Id,
            labels: None,
            limit: 100,
            families: false,
            state: None,
            family_of: None,
        }
    }
}

impl Store {
    /// One page of threads.
    pub fn threads(&self, mut query: ThreadQuery) -> Call<Vec<ThreadInfo>> {
        // Every family has all of no labels, even one that has no row of them.
        let is_empty = |it: &mut Json| it.as_str().split_whitespace().collect::<String>() == "{}";
        query.labels.take_if(is_empty);
        let mut ids = query.after.iter().chain(&query.family_of);
        let checked = check_name("prefix", &query.prefix)
            .and(ids.try_for_each(|id| check_name("thread id", id)));
        let body =
            move |session: &mut Session| tables::snapshot(session, |session| page(session, &query));
        self.read(checked.map(|()| body)).named("threads", None)
    }

    /// A thread's family as [`threads`](Self::threads) lists it, if its root has any rows.
    pub fn thread(&self, thread_id: &str) -> Call<Option<ThreadInfo>> {
        let root = [lineage::root(thread_id)];
        let query = ThreadQuery {
            families: true,
            ..ThreadQuery::default()
        };
        let body = move |session: &mut Session| {
            tables::snapshot(session, |session| {
                let found = matching(session, &root, &query)?;
                Ok(complete(session, found, &query)?.pop())
            })
        };
        let checked = check_name("thread id", thread_id);
        (self.read(checked.map(|()| body))).named("thread", Some(thread_id))
    }
}

/// Call it in a snapshot.
fn page(session: &mut Session, query: &ThreadQuery) -> Result<Vec<ThreadInfo>> {
    let (mut page, mut ahead) = (Vec::new(), query.clone());
    ahead.limit = match query.state {
        Some(_) => query.limit.saturating_add(SPARE_CANDIDATES),
        None => query.limit,
    };
    if query.order == Order::Recent {
        (ahead.after, ahead.limit) = (None, usize::MAX);
    }
    loop {
        let mut ids = candidates(session, &ahead)?;
        let is_last = ids.len() < ahead.limit || query.family_of.is_some();
        ahead.after = ids.last().cloned();
        ahead.limit = ahead.limit.saturating_mul(2).min(1 << 20);
        if query.families {
            ids = tops(session, ids, query.state)?;
        }
        if query.order == Order::Recent {
            ids = recent_first(session, ids, query)?;
        }
        for ids in ids.chunks(query.limit.clamp(LOOKED_AT.0, LOOKED_AT.1)) {
            if page.len() < query.limit {
                page.extend(matching(session, ids, query)?);
            }
        }
        if is_last || page.len() >= query.limit {
            break;
        }
    }
    page.truncate(query.limit);
    complete(session, page, query)
}

/// Adds what only the threads that made it onto the page need.
fn complete(
    session: &mut Session,
    mut page: Vec<ThreadInfo>,
    query: &ThreadQuery,
) -> Result<Vec<ThreadInfo>> {
    if query.families {
        add_subgraphs(session, &mut page)?;
    }
    let ids = Vec::from_iter(page.iter().map(|it| &*it.thread_id));
    let (rows, keys) = (labels::of(session, &ids)?, &session.shared.keys);
    for thread in &mut page {
        thread.labels = match rows.get(&thread.thread_id) {
            Some(row) => unless_keyless(keys, row.open(keys))?.unwrap_or_default(),
            None => Json::trusted("{}".to_owned()),
        };
    }
    Ok(page)
}

/// Those of the threads that follow the previous page, last active first, and by id where they tie.
fn recent_first(
    session: &mut Session,
    ids: Vec<String>,
    query: &ThreadQuery,
) -> Result<Vec<String>> {
    let after = query.after_activity.map(Reverse).zip(query.after.clone());
    if after.is_none() && query.after.is_some() {
        return Err(Error::invalid(
            "paging by recency needs the last thread's last_activity as well as its id",
        ));
    }
    let mut times = activity(session, &ids)?;
    if query.families {
        let below = descendants(session, &ids)?;
        let mut others = activity(session, &below.concat())?.into_iter();
        for (time, below) in times.iter_mut().zip(below) {
            *time = others.by_ref().take(below.len()).fold(*time, i64::max);
        }
    }
    let sorted = BTreeSet::from_iter(times.into_iter().map(Reverse).zip(ids));
    let is_later = |it: &_| after.as_ref().is_none_or(|after| it > after);
    Ok(sorted.into_iter().filter(is_later).map(|it| it.1).collect())
}

fn candidates(session: &mut Session, query: &ThreadQuery) -> Result<Vec<String>> {
    if query.family_of.is_some() && query.labels.is_some() {
        return Err(Error::invalid("give either family_of or labels"));
    } else if let Some(member) = &query.family_of {
        let root = [lineage::root(member)];
        let below = descendants(session, &root)?.remove(0);
        let mut ids = [&root[..], &below].concat();
        if let Some(after) = &query.after {
            ids.retain(|id| *id != root[0] && (*after == root[0] || id > after));
        }
        ids.retain(|id| id.starts_with(&query.prefix));
        return Ok(ids);
    }
    let range = IdRange {
        prefix: &query.prefix,
        after: query.after.as_deref(),
        limit: query.limit,
    };
    match (&query.labels, query.state) {
        (Some(filter), _) => labels::roots_with(session, range, filter),
        (None, Some(state)) => threads::maybe_in_state(session, range, state),
        (None, None) => threads::ids(session, range, "", false)
            .map(|it| it.into_iter().map(|it| it.0).collect()),
    }
}

/// Those of the threads that have no ancestor left.
fn tops(
    session: &mut Session,
    mut ids: Vec<String>,
    state: Option<RunState>,
) -> Result<Vec<String>> {
    ids.retain(|id| state != Some(RunState::Waiting) || !lineage::is_subgraph(id));
    let above = BTreeSet::from_iter(ids.iter().flat_map(|id| lineage::ancestors(id)));
    let present = threads::present(session, Vec::from_iter(above))?;
    ids.retain(|id| !lineage::ancestors(id).any(|it| present.contains(&it)));
    Ok(ids)
}

fn matching(session: &mut Session, ids: &[String], query: &ThreadQuery) -> Result<Vec<ThreadInfo>> {
    let mut found = summaries(session, ids, None)?;
    for thread in &mut found {
        // Only a root is ever resumed.
        if query.families && thread.interrupted && lineage::is_subgraph(&thread.thread_id) {
            thread.state = RunState::Unfinished;
            (thread.interrupted, thread.waiting_at) = (false, None);
        }
    }
    found.retain(|it| it.bytes > 0 && query.state.is_none_or(|state| state == it.state));
    Ok(found)
}

fn add_subgraphs(session: &mut Session, page: &mut [ThreadInfo]) -> Result<()> {
    let tops = Vec::from_iter(page.iter().map(|top| top.thread_id.clone()));
    let below = descendants(session, &tops)?;
    let mut subgraphs = summaries(session, &below.concat(), None)?.into_iter();
    for (top, below) in page.iter_mut().zip(below) {
        for subgraph in subgraphs.by_ref().take(below.len()) {
            top.subgraphs += 1;
            top.checkpoints += subgraph.checkpoints;
            top.bytes += subgraph.bytes;
            top.last_activity = top.last_activity.max(subgraph.last_activity);
        }
    }
    Ok(())
}
