//! A thread's order of checkpoints: reading it, and keeping it while they are saved again.

use postgres::Row;

use super::{Session, params, tables};
use crate::format::envelope;
use crate::{Error, Json, Result};

/// The rows of `history.sql`: up to `limit` checkpoints from before the one called `before`, whose
/// metadata contains the `filter` or is encrypted.
pub(crate) fn page(
    session: &mut Session,
    thread_id: &str,
    before: Option<&str>,
    filter: Option<&Json>,
    limit: usize,
) -> Result<Vec<Row>> {
    let (mut below, mut timestamp, mut step, mut id) = (i64::MAX, 0_i64, 0_i64, None);
    if let Some(before) = before {
        let sql = "SELECT save_seq, timestamp_ms, step FROM neograph_checkpoints
            WHERE thread_id = $1 AND checkpoint_id = $2";
        let rows = tables::read(session, sql, &params![thread_id, before])?;
        let row = rows.first().ok_or_else(|| {
            Error::invalid(format!(
                "thread {thread_id:?} has no checkpoint {before:?} to go on from"
            ))
        })?;
        match row.get(0) {
            Some(save_seq) => below = save_seq,
            None => (below, timestamp, step, id) = (i64::MIN, row.get(1), row.get(2), Some(before)),
        }
    }
    let (filter, limit) = (filter.map(Json::as_str), tables::bigint(limit));
    let envelope = envelope::ENVELOPE;
    let params = params![
        thread_id, filter, limit, below, timestamp, step, id, envelope
    ];
    tables::read(session, include_str!("sql/history.sql"), &params)
}

/// The id of the thread's checkpoint that is called `prefix`, or else of the only one whose id
/// starts with that. It is an error if several do.
pub(crate) fn find(session: &mut Session, thread_id: &str, prefix: &str) -> Result<Option<String>> {
    let sql = "(SELECT checkpoint_id FROM neograph_checkpoints
            WHERE thread_id = $1 AND checkpoint_id = $2)
        UNION ALL (SELECT checkpoint_id FROM neograph_checkpoints
            WHERE thread_id = $1 AND $2 <> '' AND starts_with(checkpoint_id, $2))
        LIMIT 2";
    let rows = tables::read(session, sql, &params![thread_id, prefix])?;
    match Vec::<&str>::from_iter(rows.iter().map(|row| row.get(0)))[..] {
        [] => Ok(None),
        ref ids if ids.contains(&prefix) => Ok(Some(prefix.to_owned())),
        [id] => Ok(Some(id.to_owned())),
        [one, another, ..] => Err(Error::invalid(format!(
            "several checkpoints of thread {thread_id:?} start with {prefix:?}, such as {one:?} \
             and {another:?}"
        ))),
    }
}

/// Prepares for the checkpoints with these ids to be loaded and saved again in their places.
///
/// Users' SQL takes no thread's lock until it has changed its rows. So this waits for their edits
/// of these checkpoints and of the threads' values, and holds off new ones.
pub(crate) fn hold(session: &mut Session, wanted: &[(&str, Vec<&str>)]) -> Result<()> {
    // A row that nobody is changing has no xmax, and locking all would rewrite them for each page.
    let values = "SELECT FROM neograph_checkpoint_blobs AS b
        WHERE b.thread_id = asked.thread_id AND b.xmax <> '0' FOR SHARE";
    let checkpoints = "SELECT FROM neograph_checkpoints AS c WHERE c.thread_id = asked.thread_id
        AND c.checkpoint_id = ANY (ARRAY(SELECT jsonb_array_elements_text(asked.keys))) FOR UPDATE";
    let latest = "SELECT asked.thread_id, checkpoint_id, save_seq IS NULL FROM neograph_checkpoints
        WHERE thread_id = asked.thread_id ORDER BY {newest_first} LIMIT 1";
    let mut run = |sql| {
        let asked = wanted.iter().filter(|(_, ids)| !ids.is_empty());
        tables::read_by_keys(session, asked.map(|(id, ids)| (*id, ids)), sql, &[])
    };
    run(values)?;
    run(checkpoints)?;
    // Among rows without a `save_seq`, their order in the table breaks a tie, and rewriting changes
    // that order. So the latest is given one.
    for row in run(latest)?.iter().flatten().filter(|row| row.get(2)) {
        let sql = "UPDATE neograph_checkpoints SET save_seq = 1
            WHERE thread_id = $1 AND checkpoint_id = $2";
        let key = [0, 1].map(|column| row.get::<_, &str>(column));
        session.query(sql, &params![key[0], key[1]])?;
    }
    Ok(())
}

/// Gives checkpoints, by their ids, the times that they had before they were exported.
pub(crate) fn backdate(
    session: &mut Session,
    thread_id: &str,
    times: Vec<(String, Option<i64>)>,
) -> Result<()> {
    let (ids, times): (Vec<_>, Vec<_>) = times.into_iter().unzip();
    let sql = "UPDATE neograph_checkpoints AS c
        SET ngpg_saved_at = to_timestamp(old.saved_at / 1000.0)
        FROM unnest($2, $3) AS old (id, saved_at)
        WHERE c.thread_id = $1 AND c.checkpoint_id = old.id AND c.checkpoint_id = ANY ($2)";
    session
        .query(sql, &params![thread_id, ids, times])
        .map(drop)
}
