//! Which threads there are, and how big and how active each is.

use postgres::types::Type;
use serde::Serialize;

use super::{bigint, count};
use crate::db::schema::TABLES;
use crate::db::{Session, tables};
use crate::format::limits::check_name;
use crate::pool::Effect;
use crate::{Call, Result, Store};

/// A page of threads.
#[derive(Clone, Debug)]
pub struct ThreadQuery {
    /// Only ids that start with this.
    pub prefix: String,
    /// The last id of the previous page.
    pub after: Option<String>,
    /// The most threads to return.
    pub limit: usize,
}

impl Default for ThreadQuery {
    fn default() -> Self {
        Self {
            prefix: String::new(),
            after: None,
            limit: 100,
        }
    }
}

/// One thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ThreadInfo {
    /// Its id.
    pub thread_id: String,
    /// How many checkpoints it has.
    pub checkpoints: u64,
    /// About how much room its rows take, without indexes.
    pub bytes: u64,
    /// Unix milliseconds of its last save or pending write, by the server's clock. Rows from before
    /// the migration count with their own timestamps.
    pub last_activity: i64,
    /// Whether it is waiting at an interrupt.
    pub interrupted: bool,
    /// Whether a store holds a claim on it.
    pub claimed: bool,
}

impl Store {
    /// One page of threads, in the database's order of their ids.
    pub fn threads(&self, query: ThreadQuery) -> Call<Vec<ThreadInfo>> {
        let checked = check_name("prefix", &query.prefix).and(check_name(
            "thread id",
            query.after.as_deref().unwrap_or_default(),
        ));
        let page = move |session: &mut Session| {
            tables::snapshot(session, |session| {
                let ids = ids(session, &query)?;
                summaries(session, &ids, None)
            })
        };
        Call::once(&self.pool, Effect::Reads, checked.map(|()| page)).named("threads", None)
    }
}

/// The ids of a page of threads that have a row in any table.
pub(super) fn ids(session: &mut Session, query: &ThreadQuery) -> Result<Vec<String>> {
    // Hops from each id to the next in the index, so a long thread costs no more than a short one.
    let hops = TABLES.map(|table| {
        let first = |condition| {
            format!(
                "SELECT t.thread_id FROM {table} AS t
                WHERE t.thread_id LIKE $1 AND {condition} ORDER BY 1 LIMIT 1"
            )
        };
        let (start, hop) = (
            first("($2 IS NULL OR t.thread_id > $2)"),
            first("t.thread_id > hop.id"),
        );
        format!(
            "(WITH RECURSIVE hop (id) AS (
                ({start}) UNION ALL SELECT ({hop}) FROM hop WHERE id IS NOT NULL
            ) SELECT id FROM hop WHERE id IS NOT NULL LIMIT $3)"
        )
    });
    let sql = format!("{} ORDER BY 1 LIMIT $3", hops.join(" UNION "));
    // Unlike `starts_with`, LIKE becomes a range of the index on every release, in the C collation.
    let literal = query
        .prefix
        .replace('\\', r"\\")
        .replace('%', r"\%")
        .replace('_', r"\_");
    let pattern = literal + "%";
    let params = [
        (&pattern as _, Type::TEXT),
        (&query.after as _, Type::TEXT),
        (&bigint(query.limit) as _, Type::INT8),
    ];
    Ok(tables::read(session, &sql, &params)?
        .iter()
        .map(|row| row.get(0))
        .collect())
}

/// One summary for each id, whose count and size take in at most `rows` of each table. A thread
/// with no rows has no bytes, and no activity since the epoch.
pub(super) fn summaries(
    session: &mut Session,
    ids: &[String],
    rows: Option<i64>,
) -> Result<Vec<ThreadInfo>> {
    let sql = include_str!("../db/sql/thread_summary.sql");
    let each = tables::read_each(session, ids, sql, &[(&rows, Type::INT8)])?;
    let summaries = ids.iter().zip(each).map(|(thread_id, rows)| ThreadInfo {
        thread_id: thread_id.clone(),
        checkpoints: count(&rows[0], "checkpoints"),
        bytes: count(&rows[0], "bytes"),
        last_activity: rows[0].get("last_activity"),
        interrupted: rows[0].get("interrupted"),
        claimed: rows[0].get("claimed"),
    });
    Ok(summaries.collect())
}
