//! The reads that the engine makes.
//!
//! The migration wraps each in a function, which keeps its plans between calls and behind any
//! pooler. On tables that are not migrated, and so hold no tails, the same queries go as text.

use postgres::Row;
use postgres::types::Type;

use super::Session;
use super::session::Param;
use crate::Result;

/// Last saved first. Rows from before the migration have no number, and keep their old order.
const NEWEST_FIRST: &str = "save_seq DESC NULLS LAST, timestamp_ms DESC, step DESC";

const VALUES: &str = include_str!("sql/load_values.sql");
const WRITES: &str = include_str!("sql/get_writes.sql");

#[derive(Clone, Copy)]
pub(crate) enum Query {
    /// By thread.
    Latest,
    /// By checkpoint id.
    ById,
    /// By thread and limit.
    List,
    /// By thread and checkpoint ids.
    Group,
    /// By thread and parent checkpoint id.
    Writes,
}

impl Query {
    pub(crate) const ALL: [Self; 5] = [
        Self::Latest,
        Self::ById,
        Self::List,
        Self::Group,
        Self::Writes,
    ];

    /// The function's name, its parameters, and a call's arguments.
    fn function(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Latest => ("neograph_pg_latest_v1", "text", "($1)"),
            Self::ById => ("neograph_pg_by_id_v1", "text", "($1)"),
            Self::List => ("neograph_pg_list_v1", "text, bigint", "($1, $2)"),
            Self::Group => ("neograph_pg_group_v1", "text, text[]", "($1, $2)"),
            Self::Writes => ("neograph_pg_get_writes_v1", "text, text", "($1, $2)"),
        }
    }

    /// The query that chooses the checkpoints, unless this one is for pending writes.
    fn heads(self) -> Option<String> {
        let (rows, limit) = match self {
            Self::Latest => ("neograph_checkpoints WHERE thread_id = $1", "1"),
            Self::ById => ("neograph_checkpoints WHERE checkpoint_id = $1", "1"),
            Self::List => ("neograph_checkpoints WHERE thread_id = $1", "$2"),
            Self::Group => (
                "unnest($2) AS wanted (id), LATERAL (SELECT * FROM neograph_checkpoints
                WHERE thread_id = $1 AND checkpoint_id = wanted.id OFFSET 0) AS c",
                "ALL",
            ),
            Self::Writes => return None,
        };
        Some(format!(
            "WITH chosen AS (SELECT * FROM {rows} ORDER BY {NEWEST_FIRST} LIMIT {limit})\n{}",
            include_str!("sql/load_heads.sql")
        ))
    }

    pub(crate) fn definition(self) -> String {
        let (name, parameters, _) = self.function();
        let (columns, body) = match self.heads() {
            Some(heads) => (
                "OUT head text[], OUT name text, OUT filed bigint, OUT base bigint, \
                 OUT digest bytea, OUT piece text",
                include_str!("sql/load_body.sql")
                    .replace("{heads}", &heads)
                    .replace("{values}", VALUES),
            ),
            None => (
                "OUT text, OUT text, OUT text, OUT text, OUT text, OUT text, OUT bigint, OUT bigint",
                format!("BEGIN RETURN QUERY {WRITES}; END\n"),
            ),
        };
        // With sorting ruled out, only the index that is already in order can be chosen.
        let sort = if matches!(self, Self::ById | Self::Group) {
            "on"
        } else {
            "off"
        };
        format!(
            "CREATE OR REPLACE FUNCTION {name}({parameters}, {columns})
RETURNS SETOF record LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_sort = {sort} SET jit = off AS $$
{body}$$;

"
        )
    }

    fn text(self) -> String {
        let Some(heads) = self.heads() else {
            return WRITES.to_owned();
        };
        format!(
            "WITH picked AS MATERIALIZED (
                SELECT *, lag(named) OVER () AS neighbour FROM ({heads}) AS heads
            )
            SELECT head, NULL AS name, NULL AS filed, NULL AS base, NULL AS digest, NULL AS piece
            FROM picked
            UNION ALL
            SELECT NULL, channel, version, ngpg_base, ngpg_digest, piece
            FROM picked, LATERAL ({VALUES}) AS found"
        )
    }

    fn call(self) -> String {
        let (name, _, arguments) = self.function();
        ["SELECT * FROM ", name, arguments].concat()
    }

    pub(crate) fn run(self, session: &mut Session, params: &[Param]) -> Result<Vec<Row>> {
        if let Some(schema) = session.unmigrated()? {
            return session.query(&schema.pad(&self.text()), params);
        }
        session.call(&self.call(), params)
    }
}

/// Loads all the checkpoints of several threads. Each row ends with its thread's index, `owner`.
pub(crate) fn list_each(session: &mut Session, thread_ids: &[String]) -> Result<Vec<Row>> {
    let each = |list: &str| {
        let list = list.replace("$1", "asked.id").replace("$2", "NULL");
        format!(
            "SELECT own.*, asked.place - 1 AS owner
            FROM unnest($1) WITH ORDINALITY AS asked (id, place), LATERAL ({list}) AS own"
        )
    };
    let params = [(&thread_ids as _, Type::TEXT_ARRAY)];
    match session.unmigrated()? {
        Some(schema) => session.query(&schema.pad(&each(&Query::List.text())), &params),
        None => session.call(&each(&Query::List.call()), &params),
    }
}
