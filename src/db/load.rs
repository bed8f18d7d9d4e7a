//! Fetching checkpoints.
//!
//! The engine's loads take one round trip, through a function. [`fetch`] takes several, and works
//! on any rows: those of unmigrated tables, format 1's, and damaged ones.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use postgres::types::Type;

use super::checkpoints::{Checkpoints, Loaded};
use super::head_row::HeadRow;
use super::values::Values;
use super::{Param, Session, tables};
use crate::{Checkpoint, Error, ErrorKind, Result};

/// Which checkpoints to load.
#[derive(Clone, Copy)]
pub(crate) enum Pick<'a> {
    /// The last so many of a thread.
    Last(&'a str, i64),
    /// By thread and id.
    InThread(&'a str, &'a str),
    /// By id, from the thread that saved it last.
    Anywhere(&'a str),
}

pub(crate) fn load(session: &mut Session, pick: Pick) -> Result<Checkpoints> {
    if let (Pick::Anywhere(id), true) = (pick, session.shared.is_distributed()) {
        return on_its_worker(session, id);
    }
    let (thread_id, id, most) = match pick {
        Pick::Last(thread_id, most) => (Some(thread_id), None, most),
        Pick::InThread(thread_id, id) => (Some(thread_id), Some(id), 1),
        Pick::Anywhere(id) => (None, Some(id), 1),
    };
    let params: [Param; 3] = [
        (&thread_id, Type::TEXT),
        (&id, Type::TEXT),
        (&most, Type::INT8),
    ];
    if tables::unmigrated(session)?.is_none() {
        match quickly(session, pick, &params) {
            Ok(loaded) if loaded.is_complete() => return Ok(loaded),
            // The server chokes on a version map of the wrong form.
            Err(error) if is_bad_data(&error) && !session.in_transaction() => {}
            Err(error) => return Err(error),
            Ok(_) => {}
        }
    }
    let mut loaded = tables::snapshot(session, |session| {
        let sql = "SELECT {head}, c.ngpg_digest, c.ngpg_sealed FROM neograph_checkpoints AS c
            WHERE ($1 IS NULL OR c.thread_id = $1) AND ($2 IS NULL OR c.checkpoint_id = $2)
            ORDER BY {newest_first} LIMIT $3";
        let mut loaded = [from_heads(&tables::read(session, sql, &params)?, session)];
        add_values(session, &mut loaded)?;
        Ok(loaded.into_iter().next().expect("it was just made"))
    })?;
    loaded.values.without_floors = true;
    Ok(loaded)
}

/// Only a call that names its thread runs on one worker, and so in one snapshot.
fn on_its_worker(session: &mut Session, id: &str) -> Result<Checkpoints> {
    let sql = "SELECT thread_id FROM neograph_checkpoints WHERE checkpoint_id = $1
        ORDER BY {newest_first}";
    for row in tables::read(session, sql, &[(&id, Type::TEXT)])? {
        let loaded = load(session, Pick::InThread(row.get(0), id))?;
        if loaded.len() > 0 {
            return Ok(loaded);
        }
    }
    Ok(from_heads(&[], session))
}

/// One checkpoint. The thread's next save may build on it.
pub(crate) fn one(session: &mut Session, pick: Pick) -> Result<Option<Checkpoint>> {
    let mut loaded = load(session, pick)?;
    let thread_id = loaded.heads.front().map(|head| head.thread_id.clone());
    let (Some(thread_id), Some(result)) = (thread_id, loaded.next_with_hints()) else {
        return Ok(None);
    };
    drop(loaded);
    let cache = &session.shared.hints;
    match result {
        Ok(Loaded {
            checkpoint,
            hints: Some(hints),
            window,
        }) => {
            let state = checkpoint.channel_values.as_str();
            cache.put(&thread_id, hints, state.into(), &window);
            Ok(Some(checkpoint))
        }
        Err(error) if error.kind() == ErrorKind::Corrupt => {
            cache.forget(&thread_id);
            Err(error)
        }
        other => other.map(|loaded| Some(loaded.checkpoint)),
    }
}

fn is_bad_data(error: &Error) -> bool {
    error.sqlstate().is_some_and(|code| code.starts_with("22"))
}

fn quickly(session: &mut Session, pick: Pick, params: &[Param]) -> Result<Checkpoints> {
    let mut loaded = Checkpoints::new(session.shared.keys.clone());
    let sql = match pick {
        // The tables may have been distributed since the store last looked, and Citus 13.2 crashes
        // looking for the worker of a NULL thread. A subquery keeps the call on the coordinator.
        Pick::Anywhere(_) => "SELECT * FROM neograph_pg_load_v2((SELECT $1), $2, $3)",
        _ => "SELECT * FROM neograph_pg_load_v2($1, $2, $3)",
    };
    for row in session.call(sql, params)? {
        match row.get(0) {
            Some(head) => loaded
                .heads
                .push_back(HeadRow::new(head, row.get(5), row.get(6))),
            None => loaded.values.add(row),
        }
    }
    Ok(loaded)
}

fn from_heads(rows: &[postgres::Row], session: &Session) -> Checkpoints {
    let mut loaded = Checkpoints::new(session.shared.keys.clone());
    let heads = rows
        .iter()
        .map(|row| HeadRow::new(row.get(0), row.get(1), row.get(2)));
    loaded.heads.extend(heads);
    loaded
}

/// For each of some threads, its checkpoints `c` that meet a `condition`, last saved first. The
/// condition's parameters start at `$2`. Call it in a snapshot, or under the threads' locks.
pub(crate) fn fetch(
    session: &mut Session,
    thread_ids: &[String],
    condition: &str,
    params: &[Param],
) -> Result<Vec<Checkpoints>> {
    let sql = format!(
        "SELECT {{head}}, c.ngpg_digest, c.ngpg_sealed FROM neograph_checkpoints AS c
        WHERE c.thread_id = asked.thread_id AND {condition} ORDER BY {{newest_first}}"
    );
    let each = tables::read_each(session, thread_ids, &sql, params)?;
    let mut loaded = Vec::from_iter(each.iter().map(|rows| from_heads(rows, session)));
    add_values(session, &mut loaded).map(|()| loaded)
}

/// The checkpoints `ids` of a thread, in that order, for as long as their values fit in about
/// `bytes`. Also returns how many of the ids that covers, which is at least one.
pub(crate) fn fetch_some(
    session: &mut Session,
    thread_id: &str,
    ids: &[String],
    bytes: i64,
) -> Result<(Checkpoints, usize)> {
    let sql = "SELECT {head}, c.ngpg_digest, c.ngpg_sealed, wanted.nth
        FROM unnest($2) WITH ORDINALITY AS wanted (id, nth), LATERAL (
            SELECT * FROM neograph_checkpoints WHERE thread_id = $1 AND checkpoint_id = wanted.id
            OFFSET 0
        ) AS c ORDER BY wanted.nth";
    let thread: Param = (&thread_id, Type::TEXT);
    let rows = tables::read(session, sql, &[thread.clone(), (&ids, Type::TEXT_ARRAY)])?;
    let mut loaded = [from_heads(&rows, session)];

    let (mut seen, mut channels, mut numbers, mut owners) =
        (HashSet::new(), vec![], vec![], vec![]);
    for (owner, head) in loaded[0].heads.iter().enumerate() {
        for (channel, number) in head.named().filter(|key| seen.insert(*key)) {
            channels.push(channel);
            numbers.push(number);
            owners.push(owner as i64);
        }
    }
    let params: [Param; 5] = [
        thread,
        (&channels, Type::TEXT_ARRAY),
        (&numbers, Type::INT8_ARRAY),
        (&owners, Type::INT8_ARRAY),
        (&bytes, Type::INT8),
    ];
    let over = tables::read(session, include_str!("sql/first_over.sql"), &params)?;
    let fitting = over
        .first()
        .map_or(rows.len(), |row| row.get::<_, i64>(0).max(1) as usize);
    let covered = rows
        .get(fitting)
        .map_or(ids.len(), |row| row.get::<_, i64>(3) as usize - 1);
    loaded[0].heads.truncate(fitting);
    add_values(session, &mut loaded)?;
    let [loaded] = loaded;
    Ok((loaded, covered))
}

/// Fetches the rows that the heads name. Each of `loaded` is of a thread of its own.
fn add_values(session: &mut Session, loaded: &mut [Checkpoints]) -> Result<()> {
    let wanted = loaded.iter().filter_map(|checkpoints| {
        let keys = checkpoints.heads.iter().flat_map(HeadRow::named);
        Some((checkpoints.heads.front()?.thread_id.clone(), keys.collect()))
    });
    let mut found = values(session, &wanted.collect())?;
    for checkpoints in loaded {
        let thread_id = checkpoints.heads.front().map(|head| &head.thread_id);
        checkpoints.values = thread_id
            .and_then(|id| found.remove(id))
            .unwrap_or_default();
    }
    Ok(())
}

/// For each thread, the rows with these channels and numbers, and all that they rest on.
pub(crate) fn values(
    session: &mut Session,
    wanted: &BTreeMap<String, BTreeSet<(&str, i64)>>,
) -> Result<BTreeMap<String, Values>> {
    if wanted.is_empty() {
        return Ok(BTreeMap::new());
    }
    let thread_ids = Vec::from_iter(wanted.keys().cloned());
    let keys = serde_json::to_string(wanted).expect("strings and numbers always serialize");
    let sql = include_str!("sql/values.sql");
    let each = tables::read_each(session, &thread_ids, sql, &[(&keys, Type::TEXT)])?;
    let values = each.into_iter().map(|rows| {
        let mut values = Values::default();
        rows.into_iter().for_each(|row| values.add(row));
        values
    });
    Ok(thread_ids.into_iter().zip(values).collect())
}
