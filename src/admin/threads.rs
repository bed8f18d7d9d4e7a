//! Which threads there are, and how big and how active each is.

use postgres::types::Type;
use serde::Serialize;

use super::{bigint, count, listing};
use crate::db::schema::TABLES;
use crate::db::{Session, tables};
use crate::format::limits::check_name;
use crate::pool::Effect;
use crate::{Call, Result, Store};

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

/// How far a thread's run has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunState {
    /// It is paused at an interrupt.
    Waiting,
    /// It has nodes to run, and is not paused: it is under way, or it failed.
    Unfinished,
    /// It reached its end.
    Finished,
}

impl RunState {
    /// Every state.
    pub const ALL: [Self; 3] = [Self::Waiting, Self::Unfinished, Self::Finished];

    /// Its name.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Unfinished => "unfinished",
            Self::Finished => "finished",
        }
    }

    /// The state called `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.as_str() == name)
    }
}

/// One thread. In a list of families, the count, the size and the activity are the whole family's.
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
    /// How far its run has got.
    pub state: RunState,
    /// The node before, in or after which it waits.
    pub waiting_at: Option<String>,
    /// In a list of families, how many threads of subgraphs it has.
    pub subgraphs: u64,
}

impl Store {
    /// One page of threads, in the database's order of their ids.
    pub fn threads(&self, query: ThreadQuery) -> Call<Vec<ThreadInfo>> {
        let mut ids = query.after.iter().chain(&query.family_of);
        let checked = check_name("prefix", &query.prefix)
            .and(ids.try_for_each(|id| check_name("thread id", id)));
        let page = move |session: &mut Session| {
            tables::snapshot(session, |session| listing::page(session, &query))
        };
        Call::once(&self.pool, Effect::Reads, checked.map(|()| page)).named("threads", None)
    }
}

/// The ids of a page of threads that have a row in any table.
pub(super) fn ids(session: &mut Session, query: &ThreadQuery) -> Result<Vec<String>> {
    // Hops from each id to the next in the index, so a long thread costs no more than a short one.
    let hops = TABLES.map(|table| {
        // Citus cannot recurse across shards, so each gives its own first ids.
        if session.shared.is_distributed() {
            return format!(
                "(SELECT thread_id FROM {table}
                WHERE thread_id LIKE $1 AND ($2 IS NULL OR thread_id > $2)
                GROUP BY 1 ORDER BY 1 LIMIT $3)"
            );
        }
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
    ids_from(session, &sql, query)
}

/// The ids that `sql` gives for the query's prefix as a pattern, its cursor and its limit.
pub(super) fn ids_from(
    session: &mut Session,
    sql: &str,
    query: &ThreadQuery,
) -> Result<Vec<String>> {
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
    Ok(tables::read(session, sql, &params)?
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
    let summaries = ids.iter().zip(each).map(|(thread_id, rows)| {
        let row = &rows[0];
        let waiting_at: Option<String> = row.get("waiting_at");
        ThreadInfo {
            thread_id: thread_id.clone(),
            checkpoints: count(row, "checkpoints"),
            bytes: count(row, "bytes"),
            last_activity: row.get("last_activity"),
            interrupted: waiting_at.is_some(),
            claimed: row.get("claimed"),
            state: match (&waiting_at, row.get("is_last")) {
                (Some(_), _) => RunState::Waiting,
                (None, false) => RunState::Unfinished,
                (None, true) => RunState::Finished,
            },
            waiting_at,
            subgraphs: 0,
        }
    });
    Ok(summaries.collect())
}
