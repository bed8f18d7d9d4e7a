//! Which threads there are.

use std::collections::HashSet;

use postgres::Row;

use super::summary::RunState;
use super::{Session, params, tables};
use crate::Result;

/// A pass groups by hashing, at about 200 bytes a thread. Up to 300,000 threads stay in memory.
const FOR_A_PASS: &str = "SET LOCAL enable_seqscan = on;
    SELECT set_config('work_mem', greatest(setting::int, 65536)::text, true)
    FROM pg_settings WHERE name = 'work_mem'";

/// The tables in which a thread can show, and when a row of each was last active. A thread in its
/// first step has nothing but its claim.
const TABLES: [(&str, &str); 6] = [
    ("neograph_checkpoints", "coalesce({saved_at}, timestamp_ms)"),
    (
        "neograph_checkpoint_writes",
        "coalesce({saved_at}, timestamp_ms)",
    ),
    ("neograph_checkpoint_blobs", "0::bigint"),
    ("neograph_pg_claims", "0::bigint"),
    ("neograph_pg_jobs", "0::bigint"),
    ("neograph_pg_labels", "0::bigint"),
];

/// The first so many ids that start with a prefix and follow another id.
#[derive(Clone, Copy)]
pub(crate) struct IdRange<'a> {
    pub(crate) prefix: &'a str,
    pub(crate) after: Option<&'a str>,
    pub(crate) limit: usize,
}

impl IdRange<'_> {
    /// Runs `sql`, which takes the prefix as a pattern, the id to follow, and the limit.
    pub(super) fn read(self, session: &mut Session, sql: &str) -> Result<Vec<Row>> {
        let (pattern, limit) = (tables::pattern(self.prefix), tables::bigint(self.limit));
        tables::read(session, sql, &params![pattern, self.after, limit])
    }
}

/// The ids of threads that have a row in any table, in the order that the clause `collate` gives.
///
/// Each comes with a time in Unix milliseconds, at or after which the thread was last active. That
/// is zero unless `with_activity`, which costs a visit to a row for each thread.
pub(crate) fn ids(
    session: &mut Session,
    range: IdRange,
    collate: &str,
    with_activity: bool,
) -> Result<Vec<(String, i64)>> {
    let each_table = TABLES.map(|(table, active)| {
        let active = if with_activity { active } else { "0::bigint" };
        let id = format!("thread_id{collate}");
        let from = format!("FROM {table} WHERE thread_id LIKE $1");
        let start = format!("{from} AND ($2 IS NULL OR {id} > $2)");
        // Citus cannot recurse across shards, and claims are few.
        if session.shared.is_distributed() || table == "neograph_pg_claims" {
            return format!("(SELECT {id}, max({active}) {start} GROUP BY 1 ORDER BY 1 LIMIT $3)");
        }
        let order = match (table, collate, with_activity) {
            ("neograph_checkpoints", "", true) => "ORDER BY 1, {newest_first} LIMIT 1",
            _ => "ORDER BY 1 LIMIT 1",
        };
        // Hops from each id to the next in the index, so a long thread costs no more than a short
        // one.
        format!(
            "(WITH RECURSIVE hop (id, active) AS (
                (SELECT {id}, {active} {start} {order})
                UNION ALL SELECT next.* FROM hop,
                    LATERAL (SELECT {id}, {active} {from} AND {id} > hop.id {order}) AS next
            ) SELECT * FROM hop LIMIT $3)"
        )
    });
    let sql = format!(
        "SELECT id, max(active) FROM ({}) AS found (id, active) GROUP BY id ORDER BY id LIMIT $3",
        each_table.join(" UNION ALL ")
    );
    let rows = range.read(session, &sql)?;
    Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
}

/// The ids of the threads that are in a state, and of a few that are not. Call it in a snapshot.
pub(crate) fn maybe_in_state(
    session: &mut Session,
    range: IdRange,
    state: RunState,
) -> Result<Vec<String>> {
    let condition = match state {
        RunState::Waiting => "completed IS NULL OR paused >= completed",
        RunState::Finished => "ended = latest",
        RunState::Unfinished => {
            "CASE WHEN paused > completed OR paused IS NOT NULL AND completed IS NULL
                THEN {has_family_key} ELSE going = latest OR paused = completed END"
        }
    };
    let mut sql = include_str!("sql/in_state.sql").replace("{in_state}", condition);
    if state == RunState::Unfinished {
        // A run in its first step has only pending writes.
        sql = format!(
            "({sql}) UNION (SELECT DISTINCT thread_id FROM neograph_checkpoint_writes
                WHERE thread_id LIKE $1 AND ($2 IS NULL OR thread_id > $2) ORDER BY 1 LIMIT $3
            ) ORDER BY 1 LIMIT $3"
        );
    }
    session.script(FOR_A_PASS)?;
    let rows = range.read(session, &sql)?;
    session.script(tables::USE_INDEXES)?;
    Ok(rows.iter().map(|row| row.get(0)).collect())
}

/// Those of the threads that have a checkpoint, a pending write, a job or labels.
pub(crate) fn present(session: &mut Session, ids: Vec<String>) -> Result<HashSet<String>> {
    let sql = "(SELECT true FROM neograph_checkpoints WHERE thread_id = asked.thread_id LIMIT 1)
        UNION ALL
        (SELECT true FROM neograph_checkpoint_writes WHERE thread_id = asked.thread_id LIMIT 1)
        UNION ALL (SELECT true FROM neograph_pg_jobs WHERE thread_id = asked.thread_id LIMIT 1)
        UNION ALL (SELECT true FROM neograph_pg_labels WHERE thread_id = asked.thread_id)
        LIMIT 1";
    let each = tables::read_each(session, &ids, sql, &[])?;
    let found = ids.into_iter().zip(each);
    Ok(found
        .filter_map(|(id, rows)| (!rows.is_empty()).then_some(id))
        .collect())
}
