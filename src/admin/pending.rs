//! Reading and rewriting pending writes in bulk.

use postgres::types::Type;

use super::groups::GROUP_BYTES;
use crate::Result;
use crate::db::{Param, Session, tables};
use crate::format::pending::Row;

/// A pending write's row, and its number within its step.
pub(super) struct Numbered {
    pub(super) row: Row,
    pub(super) seq: i32,
}

/// Where a page of a thread's pending writes ended.
#[derive(Clone)]
pub(super) struct After(String, i32, String);

impl Numbered {
    pub(super) fn position(&self) -> After {
        let (parent_id, task_id) = (&self.row.parent_id, &self.row.write.task_id);
        After(parent_id.clone(), self.seq, task_id.clone())
    }
}

/// All those of some short threads.
pub(super) fn all(session: &mut Session, thread_ids: &[String]) -> Result<Vec<Numbered>> {
    fetch(session, thread_ids, None, i64::MAX)
}

/// The next page of a long thread's, which is empty only at the end.
pub(super) fn page(
    session: &mut Session,
    thread_id: &str,
    after: Option<&After>,
) -> Result<Vec<Numbered>> {
    fetch(session, &[thread_id.to_owned()], after, GROUP_BYTES)
}

/// Waits for users' edits of the rows that the next page may have, and holds off new ones.
pub(super) fn hold(
    session: &mut Session,
    thread_ids: &[String],
    after: Option<&After>,
) -> Result<()> {
    let sql = "SELECT FROM {next_writes} FOR UPDATE";
    read_after(session, thread_ids, sql, after, &[]).map(drop)
}

fn read_after(
    session: &mut Session,
    thread_ids: &[String],
    sql: &str,
    after: Option<&After>,
    more: &[Param],
) -> Result<Vec<Vec<postgres::Row>>> {
    let position: [Param; 3] = [
        (&after.map(|it| &it.0), Type::TEXT),
        (&after.map(|it| it.1), Type::INT4),
        (&after.map(|it| &it.2), Type::TEXT),
    ];
    tables::read_each(session, thread_ids, sql, &[&position, more].concat())
}

fn fetch(
    session: &mut Session,
    thread_ids: &[String],
    after: Option<&After>,
    bytes: i64,
) -> Result<Vec<Numbered>> {
    let sql = include_str!("../db/sql/pending_page.sql");
    let rows = read_after(session, thread_ids, sql, after, &[(&bytes, Type::INT8)])?;
    let each = thread_ids.iter().zip(rows);
    let numbered = each.flat_map(|(thread_id, rows)| {
        rows.into_iter().map(move |row| Numbered {
            row: crate::db::pending::stored(thread_id, &row),
            seq: row.get("seq"),
        })
    });
    Ok(numbered.collect())
}

/// Puts `row` in the place of the one that it was made from.
pub(super) fn rewrite(session: &mut Session, row: &Row, seq: i32) -> Result<()> {
    let sql = "UPDATE neograph_checkpoint_writes SET
            ngpg_writes = $5, writes_json = neograph_pg_mirror_v2($5),
            ngpg_command = $6, command_json = neograph_pg_mirror_v2($6),
            ngpg_sends = $7, sends_json = neograph_pg_mirror_v2($7),
            ngpg_digest = $8, ngpg_sealed = $9
        WHERE thread_id = $1 AND parent_checkpoint_id = $2 AND task_id = $3 AND seq = $4";
    let params: [Param; 9] = [
        (&row.thread_id, Type::TEXT),
        (&row.parent_id, Type::TEXT),
        (&row.write.task_id, Type::TEXT),
        (&seq, Type::INT4),
        (&row.write.writes.as_str(), Type::TEXT),
        (&row.write.command.as_str(), Type::TEXT),
        (&row.write.sends.as_str(), Type::TEXT),
        (&row.digest, Type::BYTEA),
        (&row.sealed, Type::BYTEA),
    ];
    session.query(sql, &params).map(drop)
}
