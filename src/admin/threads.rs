//! A page of threads or of families, in any state or in one.

use std::collections::BTreeSet;

use crate::db::family::descendants;
use crate::db::summary::summaries;
use crate::db::threads::{self, IdRange};
use crate::db::{Session, tables};
use crate::format::limits::check_name;
use crate::{Call, Result, RunState, Store, ThreadInfo, lineage};

/// Candidates beyond those wanted, so that a page seldom takes a second pass over the table.
const SPARE_CANDIDATES: usize = 10_000;

/// The fewest and the most threads that are summed up at once.
const LOOKED_AT: (usize, usize) = (64, 2048);

/// A page of threads.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ThreadQuery {
    /// Only ids that start with this.
    pub prefix: String,
    /// The last id of the previous page.
    pub after: Option<String>,
    /// The most threads to return.
    pub limit: usize,
    /// One entry for each family, under its root's id. A subgraph whose ancestors are gone is
    /// listed as if it were a root, and never waits.
    pub families: bool,
    /// Only threads in this state. Each page then reads the whole table of checkpoints once.
    pub state: Option<RunState>,
    /// Only the threads of this one's family, the root first.
    pub family_of: Option<String>,
}

impl Default for ThreadQuery {
    fn default() -> Self {
        Self {
            prefix: String::new(),
            after: None,
            limit: 100,
            families: false,
            state: None,
            family_of: None,
        }
    }
}

impl Store {
    /// One page of threads, in the database's order of their ids.
    pub fn threads(&self, query: ThreadQuery) -> Call<Vec<ThreadInfo>> {
        let mut ids = query.after.iter().chain(&query.family_of);
        let checked = check_name("prefix", &query.prefix)
            .and(ids.try_for_each(|id| check_name("thread id", id)));
        let body =
            move |session: &mut Session| tables::snapshot(session, |session| page(session, &query));
        self.read(checked.map(|()| body)).named("threads", None)
    }
}

/// Call it in a snapshot.
fn page(session: &mut Session, query: &ThreadQuery) -> Result<Vec<ThreadInfo>> {
    let (mut page, mut ahead) = (Vec::new(), query.clone());
    ahead.limit = match query.state {
        Some(_) => query.limit.saturating_add(SPARE_CANDIDATES),
        None => query.limit,
    };
    loop {
        let mut ids = candidates(session, &ahead)?;
        let is_last = ids.len() < ahead.limit || query.family_of.is_some();
        ahead.after = ids.last().cloned();
        ahead.limit = ahead.limit.saturating_mul(2).min(1 << 20);
        if query.families {
            ids = tops(session, ids, query.state)?;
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
    if query.families {
        add_subgraphs(session, &mut page)?;
    }
    Ok(page)
}

fn candidates(session: &mut Session, query: &ThreadQuery) -> Result<Vec<String>> {
    if let Some(member) = &query.family_of {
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
    match query.state {
        Some(state) => threads::maybe_in_state(session, range, state),
        None => threads::ids(session, range, "", false)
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
