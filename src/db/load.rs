//! Fetching checkpoints.
//!
//! [`load`] first asks a function, which answers in one round trip. If that answer lacks a row, or
//! the tables have not been migrated, it reads the tables themselves in one snapshot. That takes
//! several round trips and works on any rows, format 1's and damaged ones too. [`fetch`] does the
//! same for upkeep, a page at a time. Either gives rows, which `checkpoints.rs` checks and puts
//! together.

use std::collections::HashMap;

use super::checkpoints::{Checkpoints, Named};
use super::head_row::HeadRow;
use super::values::Values;
use super::{Param, Session, params, tables};
use crate::{Checkpoint, Error, ErrorKind, Result};

/// A value row as `neograph_pg_load_v2` gives it, after the column for a head.
const VALUE_COLUMNS: &str = "NULL::text[], {value}";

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
    let params = params![thread_id, id, most];
    if tables::unmigrated(session)?.is_none() {
        match quickly(session, pick, &params) {
            Ok(loaded) if loaded.is_complete() => return Ok(loaded),
            // The server chokes on a version map of the wrong form.
            Err(error) if is_bad_data(&error) && !session.in_transaction() => {}
            Err(error) => return Err(error),
            Ok(_) => {}
        }
    }
    tables::snapshot(session, |session| {
        let sql = "SELECT {head}, c.ngpg_digest, c.ngpg_sealed FROM neograph_checkpoints AS c
            WHERE ($1 IS NULL OR c.thread_id = $1) AND ($2 IS NULL OR c.checkpoint_id = $2)
            ORDER BY {newest_first} LIMIT $3";
        let mut loaded = from_heads(&tables::read(session, sql, &params)?, session);
        loaded.values = values(session, loaded.named())?;
        loaded.values.without_floors = true;
        Ok(loaded)
    })
}

/// On Citus, finds the thread of the checkpoint `id` and then loads from that thread. Only a call
/// that names its thread runs on one worker, and so in one snapshot.
fn on_its_worker(session: &mut Session, id: &str) -> Result<Checkpoints> {
    let sql = "SELECT thread_id FROM neograph_checkpoints WHERE checkpoint_id = $1
        ORDER BY {newest_first}";
    for row in tables::read(session, sql, &params![id])? {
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
    let (Some(thread_id), Some(result)) = (thread_id, loaded.next_with_baseline()) else {
        return Ok(None);
    };
    // The rows are freed before the state is copied into the baseline.
    drop(loaded);
    let baselines = &session.shared.baselines;
    let (checkpoint, baseline) = result.inspect_err(|error| {
        if error.kind() == ErrorKind::Corrupt {
            baselines.forget(&thread_id);
        }
    })?;
    if let Some(baseline) = baseline {
        let state = checkpoint.channel_values.as_str();
        baselines.put(&thread_id, baseline, state.into());
    }
    Ok(Some(checkpoint))
}

fn is_bad_data(error: &Error) -> bool {
    error.sqlstate().is_some_and(|code| code.starts_with("22"))
}

/// Loads in one round trip. The function finds each chain by its floor, so the answer may lack rows
/// of a chain that has none, or a damaged one.
fn quickly(session: &mut Session, pick: Pick, params: &[Param]) -> Result<Checkpoints> {
    let mut loaded = from_heads(&[], session);
    let sql = match pick {
        // The tables may have been distributed since the store last looked, and Citus 13.2 crashes
        // looking for the worker of a NULL thread. A subquery keeps the call on the coordinator.
        Pick::Anywhere(_) => "SELECT * FROM neograph_pg_load_v2((SELECT $1), $2, $3)",
        _ => "SELECT * FROM neograph_pg_load_v2($1, $2, $3)",
    };
    // A row is a checkpoint's head if its first column is set, and otherwise a value's row.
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
    let head = |row: &postgres::Row| HeadRow::new(row.get(0), row.get(1), row.get(2));
    Checkpoints {
        heads: rows.iter().map(head).collect(),
        values: Values::default(),
        keys: session.shared.keys.clone(),
    }
}

/// For each thread, the checkpoints `c` with these ids that still meet a `condition`, in that
/// order. Call it in a snapshot, or under the threads' locks.
///
/// It stops where the values' rows would pass `bytes`, though not before the second checkpoint. The
/// threads from there on are left out, and the id of the first checkpoint that is left out comes
/// too.
pub(crate) fn fetch(
    session: &mut Session,
    wanted: &[(&str, Vec<&str>)],
    condition: &str,
    bytes: usize,
) -> Result<(Vec<Checkpoints>, Option<String>)> {
    let sql = format!(
        "SELECT {{head}}, c.ngpg_digest, c.ngpg_sealed
        FROM jsonb_array_elements_text(asked.keys) AS wanted (id), LATERAL (
            SELECT * FROM neograph_checkpoints AS c
            WHERE c.thread_id = asked.thread_id AND c.checkpoint_id = wanted.id AND {condition}
            OFFSET 0
        ) AS c"
    );
    let asked = wanted.iter().map(|(thread_id, ids)| (*thread_id, ids));
    let heads = tables::read_by_keys(session, asked, &sql, &[])?;
    let mut loaded = Vec::from_iter(heads.into_iter().map(|rows| from_heads(&rows, session)));
    let left_out = first_over(session, &loaded, bytes)?.map(|(thread, head)| {
        loaded.truncate(thread + 1);
        let first = loaded[thread].heads.drain(head..).next();
        first.expect("it was counted").id
    });
    let named = loaded.iter().map(Checkpoints::named);
    let each = value_rows(session, named, VALUE_COLUMNS)?;
    for (checkpoints, rows) in loaded.iter_mut().zip(each) {
        checkpoints.values = Values::from_iter(rows);
    }
    Ok((loaded, left_out))
}

/// The indexes of the thread and the head with which the rows that the heads need pass `bytes`.
fn first_over(
    session: &mut Session,
    loaded: &[Checkpoints],
    bytes: usize,
) -> Result<Option<(usize, usize)>> {
    // The length of text is known without reading it. JSONB may be compressed, so it counts many
    // times over.
    let columns = "b.channel, b.version, b.ngpg_base, 256 + coalesce(
        octet_length(b.ngpg_patch), octet_length(b.ngpg_tail), octet_length(b.blob_text),
        32 * pg_column_size(b.blob_data)::bigint
    )";
    let each = value_rows(session, loaded.iter().map(Checkpoints::named), columns)?;
    let (mut sum, mut is_first) = (0, true);
    for (thread, (checkpoints, rows)) in loaded.iter().zip(&each).enumerate() {
        // A row is taken out of here once it has been counted.
        let mut sizes: HashMap<(&str, i64), (Option<i64>, i64)> = (rows.iter())
            .map(|row| ((row.get(0), row.get(1)), (row.get(2), row.get(3))))
            .collect();
        for (nth, head) in checkpoints.heads.iter().enumerate() {
            for (channel, number) in head.named() {
                let mut next = Some(number);
                while let Some((base, size)) = next.and_then(|it| sizes.remove(&(channel, it))) {
                    (next, sum) = (base, sum + size as usize);
                }
            }
            if !std::mem::take(&mut is_first) && sum > bytes {
                return Ok(Some((thread, nth)));
            }
        }
    }
    Ok(None)
}

/// A thread's rows with these channels and numbers, and all that they rest on.
pub(super) fn values(session: &mut Session, named: Named) -> Result<Values> {
    let rows = value_rows(session, [named].into_iter(), VALUE_COLUMNS)?;
    Ok(rows.into_iter().flatten().collect())
}

fn value_rows<'a>(
    session: &mut Session,
    wanted: impl Iterator<Item = Named<'a>>,
    columns: &str,
) -> Result<Vec<Vec<postgres::Row>>> {
    let sql = include_str!("sql/values.sql").replace("{columns}", columns);
    tables::read_by_keys(session, wanted, &sql, &[])
}
