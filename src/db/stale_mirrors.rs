//! Finds rows whose mirror, the JSONB copy, disagrees with their exact text.
//!
//! An `UPDATE` of a mirror relies on a trigger to drop the exact text. If that trigger was missing
//! or disabled, the text stays: a redaction seems to have worked, yet the old text still loads.

use std::collections::BTreeSet;

use postgres::Row;

use super::{Session, params, tables};
use crate::Result;
use crate::format::compress;

/// The mirrors that one statement compares, by their size on disk.
const BATCH_BYTES: i64 = 16 << 20;

const MIRROR_BYTES: &str = "SELECT coalesce(sum(pg_column_size(b.blob_data)), 0)
    FROM neograph_checkpoint_blobs AS b WHERE b.thread_id = asked.thread_id";

const VALUE_ROW: &str =
    "neograph_checkpoint_blobs WHERE thread_id = $1 AND channel = $2 AND version = $3";

/// For each value that a thread's checkpoints name, the id of one checkpoint that does.
const NAMED: &str = "SELECT named.key, named.value, min(c.checkpoint_id)
    FROM neograph_checkpoints AS c, jsonb_each_text(c.channel_versions) AS named
    WHERE c.thread_id = $1 AND jsonb_typeof(c.channel_versions) = 'object' GROUP BY 1, 2";

/// The thread, the checkpoint's id and the problem, for each stale mirror of these threads. The id
/// is empty for a value that no checkpoint names.
///
/// A row whose exact text is damaged disagrees with its mirror too, so ask only about threads that
/// have no other damage. It finds nothing in a database that this release has never migrated.
pub(crate) fn stale_mirrors(
    session: &mut Session,
    thread_ids: &[String],
) -> Result<Vec<(String, String, String)>> {
    let has_function = "SELECT to_regproc('neograph_pg_stale_mirrors_v3') IS NOT NULL";
    if !session.migrated && !session.query_one(has_function, &[])?.get::<_, bool>(0) {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    for (thread_id, rows) in thread_ids.iter().zip(suspects(session, thread_ids)?) {
        for (checkpoint_id, what) in in_thread(session, thread_id, rows)? {
            let problem = format!(
                "checkpoint {checkpoint_id:?} of thread {thread_id:?}: {what} was edited while a \
                 trigger was missing or disabled, so its old text is still what loads"
            );
            found.push((thread_id.clone(), checkpoint_id, problem));
        }
    }
    Ok(found)
}

/// What the server finds in each thread. It parses every mirror, and a long chat's mirrors are
/// hundreds of times the size of its patches, so the threads go in batches by that size.
fn suspects(session: &mut Session, thread_ids: &[String]) -> Result<Vec<Vec<Row>>> {
    let sizes = tables::read_each(session, thread_ids, MIRROR_BYTES, &[])?;
    let (mut each, mut bytes) = (Vec::new(), 0);
    for (end, size) in (1..).zip(sizes) {
        bytes += size[0].get::<_, i64>(0);
        if bytes >= BATCH_BYTES || end == thread_ids.len() {
            // A thread is not split, so one of many batches' size gets the time of as many.
            session.allow_batches(1 + (bytes / BATCH_BYTES) as u32);
            let sql = "SELECT * FROM neograph_pg_stale_mirrors_v3(asked.thread_id)";
            let batch = &thread_ids[each.len()..end];
            each.extend(tables::read_each(session, batch, sql, &[])?);
            bytes = 0;
        }
    }
    Ok(each)
}

/// Each checkpoint's id, and which of its parts is stale, from the `rows` that the server suspects.
fn in_thread(
    session: &mut Session,
    thread_id: &str,
    rows: Vec<Row>,
) -> Result<Vec<(String, String)>> {
    let (mut found, mut values) = (Vec::new(), BTreeSet::new());
    for row in rows {
        let name: String = row.get("name");
        match row.get("kind") {
            "metadata" => found.push((name, "its metadata".to_owned())),
            "write" => found.push((name, "a pending write".to_owned())),
            kind => {
                let number: i64 = row.get("version");
                if kind == "value" || compressed_differs(session, thread_id, &name, number)? {
                    values.insert((name, number.to_string()));
                }
            }
        }
    }
    if values.is_empty() {
        return Ok(found);
    }
    let describe = |(channel, number)| format!("version {number} of channel {channel:?}");
    for row in session.query(NAMED, &params![thread_id])? {
        let value = (row.get(0), row.get::<_, Option<_>>(1).unwrap_or_default());
        found.extend(values.take(&value).map(|it| (row.get(2), describe(it))));
    }
    found.extend(values.into_iter().map(|it| (String::new(), describe(it))));
    Ok(found)
}

/// The server cannot read a compressed value, so this fetches it and sends back its text.
fn compressed_differs(
    session: &mut Session,
    thread_id: &str,
    channel: &str,
    number: i64,
) -> Result<bool> {
    let params = params![thread_id, channel, number];
    let rows = session.query(&format!("SELECT ngpg_patch FROM {VALUE_ROW}"), &params)?;
    let frame = rows.first().and_then(|row| row.get::<_, Option<&[u8]>>(0));
    // A frame ends in its checksum. One that does not unpack is damage of another kind.
    let packed = frame.and_then(|frame| frame.split_last_chunk::<8>());
    let Some(Ok(text)) = packed.map(|(packed, _)| compress::unpack(packed.into())) else {
        return Ok(false);
    };
    let params = params![thread_id, channel, number, &*text];
    let sql = format!("SELECT FROM {VALUE_ROW} AND neograph_pg_differs_v3(blob_data, $4)");
    Ok(!session.query(&sql, &params)?.is_empty())
}
