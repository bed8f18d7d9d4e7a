//! A page of threads or of families, in any state or in one.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::threads::{self, RunState, ThreadInfo, ThreadQuery, summaries};
use crate::db::{Session, family, tables};
use crate::{Result, lineage};

/// Candidates beyond those wanted, so that a page seldom takes a second pass over the table.
const SPARE_CANDIDATES: usize = 10_000;

/// The fewest and the most threads that are summed up at once.
const LOOKED_AT: (usize, usize) = (64, 2048);

/// A pass groups by hashing, at about 200 bytes a thread. Up to 300,000 threads stay in memory.
const FOR_A_PASS: &str = "SET LOCAL enable_seqscan = on;
    SELECT set_config('work_mem', greatest(setting::int, 65536)::text, true)
    FROM pg_settings WHERE name = 'work_mem'";

/// Call it in a snapshot.
pub(super) fn page(session: &mut Session, query: &ThreadQuery) -> Result<Vec<ThreadInfo>> {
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
    let Some(state) = query.state else {
        return threads::ids(session, query);
    };
    let condition = match state {
        RunState::Waiting => "completed IS NULL OR paused >= completed",
        RunState::Finished => "ended = latest",
        RunState::Unfinished => {
            "CASE WHEN paused > completed OR paused IS NOT NULL AND completed IS NULL
                THEN {has_family_key} ELSE going = latest OR paused = completed END"
        }
    };
    let mut sql = include_str!("../db/sql/in_state.sql").replace("{in_state}", condition);
    if state == RunState::Unfinished {
        // A run in its first step has only pending writes.
        sql = format!(
            "({sql}) UNION (SELECT DISTINCT thread_id FROM neograph_checkpoint_writes
                WHERE thread_id LIKE $1 AND ($2 IS NULL OR thread_id > $2) ORDER BY 1 LIMIT $3
            ) ORDER BY 1 LIMIT $3"
        );
    }
    session.script(FOR_A_PASS)?;
    let ids = threads::ids_from(session, &sql, query)?;
    session.script(tables::USE_INDEXES).map(|()| ids)
}

/// Those of the threads that have no ancestor left.
fn tops(
    session: &mut Session,
    mut ids: Vec<String>,
    state: Option<RunState>,
) -> Result<Vec<String>> {
    ids.retain(|id| state != Some(RunState::Waiting) || !lineage::is_subgraph(id));
    let above = BTreeSet::from_iter(ids.iter().flat_map(|id| lineage::ancestors(id)));
    let present = present(session, Vec::from_iter(above))?;
    ids.retain(|id| !lineage::ancestors(id).any(|it| present.contains(&it)));
    Ok(ids)
}

/// Those of the threads that have a checkpoint or a pending write.
pub(super) fn present(session: &mut Session, ids: Vec<String>) -> Result<HashSet<String>> {
    let sql = "(SELECT true FROM neograph_checkpoints WHERE thread_id = asked.thread_id LIMIT 1)
        UNION ALL
        (SELECT true FROM neograph_checkpoint_writes WHERE thread_id = asked.thread_id LIMIT 1)
        LIMIT 1";
    let each = tables::read_each(session, &ids, sql, &[])?;
    let found = ids.into_iter().zip(each);
    Ok(found
        .filter_map(|(id, rows)| (!rows.is_empty()).then_some(id))
        .collect())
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

/// [`family::descendants`], but in one pass where a search for each thread would have no index, or
/// would ask every shard.
pub(super) fn descendants(session: &mut Session, tops: &[String]) -> Result<Vec<Vec<String>>> {
    let is_scattered = session.shared.is_distributed() && tops.len() > 1;
    if tops.is_empty() {
        return Ok(Vec::new());
    } else if !is_scattered && tables::unmigrated(session)?.is_none() {
        return family::descendants(session, tops);
    }
    let sql = "SELECT thread_id FROM neograph_checkpoints WHERE {has_family_key}
        UNION SELECT thread_id FROM neograph_checkpoint_writes WHERE {has_family_key}";
    let rows = tables::read(session, sql, &[])?;
    let mut below: HashMap<_, _> = tops.iter().map(|top| (top.as_str(), Vec::new())).collect();
    for id in BTreeSet::<&str>::from_iter(rows.iter().map(|row| row.get(0))) {
        for ancestor in lineage::ancestors(id) {
            if let Some(ids) = below.get_mut(ancestor.as_str()) {
                ids.push(id.to_owned());
            }
        }
    }
    Ok(tops.iter().map(|top| below[top.as_str()].clone()).collect())
}
