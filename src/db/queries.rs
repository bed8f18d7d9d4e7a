//! The reads that the engine makes.
//!
//! Each is written once. The migration wraps it in a function, which keeps its plan between calls
//! and behind any pooler; a read-only store, which cannot count on the migration, sends the text.

use postgres::Row;

use super::Session;
use super::session::Param;
use crate::{Access, Result};

/// Last saved first. Rows from before the migration have no number, and keep their old order.
pub(crate) const NEWEST_FIRST: &str = "save_seq DESC NULLS LAST, timestamp_ms DESC, step DESC";
pub(crate) const OLDEST_FIRST: &str = "save_seq NULLS FIRST, timestamp_ms, step";

const LOAD: &str = include_str!("sql/load.sql");
const LOAD_COLUMNS: &str = "text[], OUT text, OUT bigint, OUT bigint, OUT bytea, OUT text";

#[derive(Clone, Copy)]
pub(crate) enum Query {
    Latest,
    ById,
    List,
    Writes,
}

/// The query that loads the checkpoints of one thread for which `choice` holds.
pub(crate) fn load_where(choice: &str, limit: &str) -> String {
    format!(
        "WITH picked AS MATERIALIZED (
            SELECT * FROM neograph_checkpoints WHERE {choice} ORDER BY {NEWEST_FIRST} LIMIT {limit}
        ) SELECT * FROM ({LOAD}) AS loaded"
    )
}

impl Query {
    pub(crate) const ALL: [Self; 4] = [Self::Latest, Self::ById, Self::List, Self::Writes];

    fn text(self) -> String {
        match self {
            Self::Latest => load_where("thread_id = $1", "1"),
            Self::ById => load_where("checkpoint_id = $1", "1"),
            Self::List => load_where("thread_id = $1", "$2"),
            Self::Writes => include_str!("sql/get_writes.sql").to_owned(),
        }
    }

    /// The function's name, its parameters, and a call of it.
    fn function(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Latest => ("neograph_pg_latest_v1", "text", "($1)"),
            Self::ById => ("neograph_pg_by_id_v1", "text", "($1)"),
            Self::List => ("neograph_pg_list_v1", "text, bigint", "($1, $2)"),
            Self::Writes => ("neograph_pg_get_writes_v1", "text, text", "($1, $2)"),
        }
    }

    pub(crate) fn definition(self) -> String {
        let (name, parameters, _) = self.function();
        let columns = match self {
            Self::Writes => {
                "text, OUT text, OUT text, OUT text, OUT text, OUT text, OUT bigint, OUT bigint"
            }
            _ => LOAD_COLUMNS,
        };
        // With sorting ruled out, only the index that is already in order can be chosen.
        let sort = if matches!(self, Self::ById) {
            "on"
        } else {
            "off"
        };
        format!(
            "CREATE OR REPLACE FUNCTION {name}({parameters}, OUT {columns}) RETURNS SETOF record
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_sort = {sort} SET jit = off AS $$
BEGIN RETURN QUERY {}; END
$$;
",
            self.text()
        )
    }

    pub(crate) fn run(self, session: &mut Session, params: &[Param]) -> Result<Vec<Row>> {
        let (name, _, arguments) = self.function();
        match session.access {
            Access::ReadWrite => {
                session.query(&["SELECT * FROM ", name, arguments].concat(), params)
            }
            Access::ReadOnly => session.read(&self.text(), params),
        }
    }
}
