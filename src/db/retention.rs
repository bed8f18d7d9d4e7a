//! The statements that find and delete what a thread no longer needs.

use super::tables::{self, bigint, count};
use super::{Session, params};
use crate::{Result, lineage};

/// A thread's checkpoints beyond those that it keeps.
pub(crate) struct Surplus {
    pub(crate) checkpoints: u64,
    /// Their ids, if only some were asked for.
    pub(crate) ids: Vec<String>,
    /// Some older ones are not among them, because a resume would read those.
    pub(crate) spares_some: bool,
}

/// One value row of a channel that has rows to spare.
pub(crate) struct ValueLink {
    pub(crate) number: i64,
    pub(crate) base: Option<i64>,
    /// A checkpoint has this value.
    pub(crate) is_named: bool,
}

/// The server's clock, in Unix milliseconds.
pub(crate) fn now(session: &mut Session) -> Result<i64> {
    let row = session.query_one("SELECT (date_part('epoch', now()) * 1000)::bigint", &[])?;
    Ok(row.get(0))
}

/// Each thread's surplus if it keeps its last `keep`: all of it, or about `most` of the oldest.
pub(crate) fn surplus(
    session: &mut Session,
    thread_ids: &[String],
    keep: usize,
    most: Option<usize>,
) -> Result<Vec<Surplus>> {
    let params = params![bigint(keep), most.map(bigint)];
    let sql = include_str!("sql/surplus.sql");
    let each = tables::read_each(session, thread_ids, sql, &params)?;
    let surplus = each.iter().flatten().map(|row| Surplus {
        checkpoints: count(row, "checkpoints"),
        ids: row.get("ids"),
        spares_some: count(row, "spared") > 0,
    });
    Ok(surplus.collect())
}

/// Deletes checkpoints, each given by its thread and id, with the pending writes that follow them.
pub(crate) fn delete_checkpoints(session: &mut Session, keys: &[(&str, String)]) -> Result<()> {
    let (threads, ids): (Vec<&str>, Vec<_>) = keys.iter().map(|(of, id)| (of, id)).unzip();
    let params = params![threads, ids];
    let tables = [
        ("neograph_checkpoint_writes", "parent_checkpoint_id"),
        ("neograph_checkpoints", "checkpoint_id"),
    ];
    for (table, column) in tables.into_iter().filter(|_| !ids.is_empty()) {
        tables::delete_by_key(session, table, &["thread_id", column], &params)?;
    }
    Ok(())
}

/// The thread and the name of each channel that has value rows which no checkpoint names. With
/// each come those rows, and the named rows that have a base, in order of number.
pub(crate) fn unnamed_values<'a>(
    session: &mut Session,
    thread_ids: &'a [String],
) -> Result<Vec<(&'a str, String, Vec<ValueLink>)>> {
    let each = tables::read_each(session, thread_ids, include_str!("sql/unnamed.sql"), &[])?;
    let mut channels = Vec::new();
    for (thread_id, rows) in thread_ids.iter().zip(each) {
        for row in rows {
            let (numbers, bases, named): (Vec<_>, Vec<_>, Vec<_>) =
                (row.get(1), row.get(2), row.get(3));
            let links = numbers.into_iter().zip(bases).zip(named);
            let mut links = Vec::from_iter(links.map(|((number, base), is_named)| ValueLink {
                number,
                base,
                is_named,
            }));
            links.sort_unstable_by_key(|link| link.number);
            channels.push((thread_id.as_str(), row.get(0), links));
        }
    }
    Ok(channels)
}

/// Deletes value rows, each given by its thread, channel and number.
pub(crate) fn delete_values(session: &mut Session, keys: &[(&str, String, i64)]) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    let rows = keys
        .iter()
        .map(|(thread, name, number)| (thread, name, number));
    let (threads, channels, numbers): (Vec<&str>, Vec<_>, Vec<i64>) = rows.collect();
    let columns = ["thread_id", "channel", "version"];
    let params = params![threads, channels, numbers];
    tables::delete_by_key(session, "neograph_checkpoint_blobs", &columns, &params)
}

/// For each of the threads whose paused run could not resume: its id, its latest checkpoint, and a
/// checkpoint that is missing.
pub(crate) fn stranded(session: &mut Session, thread_ids: &[String]) -> Result<Vec<[String; 3]>> {
    let each = tables::read_each(session, thread_ids, lineage::STRANDED, &[])?;
    let found = thread_ids
        .iter()
        .zip(&each)
        .flat_map(|(id, rows)| (rows.iter()).map(|row| [id.clone(), row.get(0), row.get(1)]));
    Ok(found.collect())
}
