//! What is in the database now.

use std::cmp::Ordering;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use serde::Deserialize;

use super::scripts::{self, FORMAT_VERSION, REVISION};
use super::{Session, params, sql};
use crate::{Error, ErrorKind, Result};

pub(crate) const TABLES: [&str; 3] = [
    "neograph_checkpoints",
    "neograph_checkpoint_blobs",
    "neograph_checkpoint_writes",
];

/// The table, name and type of each column that a migration adds, and that NeoGraph's own tables
/// may therefore lack. `tables.sql` has each on a line of its own, below the line with its table.
static ADDED_COLUMNS: LazyLock<Vec<[&str; 3]>> = LazyLock::new(|| {
    let mut table = "";
    Vec::from_iter(scripts::MIGRATION.lines().filter_map(|line| {
        table = line.strip_prefix("ALTER TABLE ").unwrap_or(table);
        let column = line.strip_prefix("ADD COLUMN IF NOT EXISTS ")?;
        let (name, kind) = column.trim_end_matches([',', ';']).split_once(' ')?;
        Some([table, name, kind])
    }))
});

/// The side tables that reads look at, each with the columns of an empty one to stand in for it.
const STAND_INS: [(&str, &str); 4] = [
    (
        "neograph_pg_claims",
        "0::bigint AS holder, now() AS expires_at",
    ),
    (
        "neograph_pg_labels",
        "''::bytea AS content, '{}'::text[] AS tags, 0::bigint AS saved_us",
    ),
    (
        "neograph_pg_jobs",
        "'' AS job_id, '' AS state, ''::bytea AS content, '' AS at_checkpoint, 0::bigint AS holder,
        0 AS attempts, '' AS started_from, 0::bigint AS started_us, 0::bigint AS submitted_us,
        0::bigint AS ended_us",
    ),
    (
        "neograph_checkpoint_managed_budget_effects",
        "'' AS bank_generation, '' AS effect_id, 'null'::jsonb AS effect_json",
    ),
];

/// The functions, tables and triggers that a migration makes. A user can drop any of them, and a
/// dump of the tables alone leaves out the functions. A trigger is given as `name ON table`.
static OBJECTS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let commands = [
        "CREATE OR REPLACE FUNCTION ",
        "CREATE TABLE IF NOT EXISTS ",
        "DROP TRIGGER IF EXISTS ",
    ];
    commands.map(scripts::names).concat()
});

/// The comment on the column `ngpg_shape`.
#[derive(Clone, Copy, Default, Deserialize)]
struct Stamp {
    format: u32,
    #[serde(default)]
    revision: u32,
    /// The oldest format whose releases can still use the database.
    compatible_with: u32,
}

pub(crate) struct Schema {
    /// Zero where no migration has run.
    pub(crate) format: u32,
    /// The role owns the tables, and the server takes writes.
    pub(crate) may_alter: bool,
    /// No migration is due.
    pub(crate) is_current: bool,
    /// Citus distributes some of the tables.
    pub(crate) is_distributed: bool,
    /// The indexes that have yet to be built. The store is right without them, only slow.
    pub(crate) missing_indexes: Vec<String>,
    wanted_indexes: Vec<String>,
    /// Each column of our tables, as `table.column`.
    paths: Vec<String>,
}

fn unusable(message: String) -> Error {
    Error::new(ErrorKind::Schema, message)
}

/// How many of the tables Citus distributes, and how many it does not.
fn count_distributed(session: &mut Session) -> Result<(usize, usize)> {
    let tables = sql::fill(sql::THREAD_TABLES);
    let tables = Vec::from_iter(tables.split(", "));
    let sql = include_str!("sql/distributed.sql");
    let row = session.query_one(sql, &params![tables])?;
    let distributed = row.get::<_, i64>(0) as usize;
    Ok((distributed, tables.len() - distributed))
}

impl Schema {
    /// Looks at the catalogs, and refuses a database that this release cannot use. It tells the
    /// store whether the tables are distributed.
    pub(crate) fn inspect(session: &mut Session) -> Result<Self> {
        let sql = scripts::with_indexes(include_str!("sql/inspect.sql"));
        let row = session.query_one(&sql, &params![*OBJECTS])?;
        if row.get::<_, i32>("server_version") < 120_000 {
            return Err(unusable("PostgreSQL 12 or later is needed".to_owned()));
        }
        // SQL_ASCII converts nothing, so it keeps UTF-8 as it is.
        let encoding: &str = row.get("encoding");
        if !matches!(encoding, "UTF8" | "SQL_ASCII") {
            return Err(unusable(format!(
                "the database's encoding is {encoding}, which cannot hold all text; use a database \
                 created with ENCODING 'UTF8'"
            )));
        }
        let stamp = match row.get::<_, Option<&str>>("stamp") {
            None => Stamp::default(),
            Some(text) => serde_json::from_str(text).map_err(|_| {
                unusable(format!(
                    "the comment on neograph_checkpoints.ngpg_shape should name the stored format, \
                     but is {text:?}"
                ))
            })?,
        };
        if stamp.compatible_with > FORMAT_VERSION {
            return Err(unusable(format!(
                "the database is in format {}, newer than this release's {FORMAT_VERSION}; upgrade \
                 neograph-pg",
                stamp.format
            )));
        }
        let (distributed, local) = match row.get("has_citus") {
            true => count_distributed(session)?,
            false => (0, 0),
        };
        let is_distributed = distributed > 0;
        session.shared.distributed.store(is_distributed, Relaxed);
        let mut schema = Self {
            is_distributed,
            format: stamp.format,
            may_alter: row.get("may_alter"),
            is_current: false,
            paths: row.get("paths"),
            missing_indexes: row.get("missing_indexes"),
            wanted_indexes: row.get("wanted_indexes"),
        };
        // NeoGraph's own `drop_schema` takes the tables one at a time.
        let is_whole = schema.missing_columns().next().is_none()
            && row.get::<_, bool>("has_objects")
            && !row.get::<_, bool>("has_disabled_trigger")
            && is_distributed == row.get::<_, bool>("made_for_citus")
            && !(is_distributed && local > 0);
        schema.is_current = match stamp.format.cmp(&FORMAT_VERSION) {
            Ordering::Less => false,
            Ordering::Equal => is_whole && stamp.revision >= REVISION,
            Ordering::Greater => true,
        };
        Ok(schema)
    }

    /// What must follow `thread_id` for a comparison of it to go by bytes and use an index, in each
    /// of the three tables. `None` while the indexes for that are missing.
    pub(crate) fn prefix_collation(&self) -> Option<&'static str> {
        let any_for_prefixes = |names: &[String]| names.iter().any(|it| it.ends_with("_prefix"));
        if !any_for_prefixes(&self.wanted_indexes) {
            return Some("");
        }
        (!any_for_prefixes(&self.missing_indexes)).then_some(" COLLATE \"C\"")
    }

    /// Refuses what cannot be read without a migration.
    pub(crate) fn require_readable(&self) -> Result<()> {
        match TABLES.iter().find(|table| !self.has(table, "thread_id")) {
            None => Ok(()),
            Some(table) => Err(unusable(format!(
                "there is no table {table} here; check the database and search_path, or run \
                 `neograph-pg migrate`"
            ))),
        }
    }

    fn missing_columns(&self) -> impl Iterator<Item = &[&'static str; 3]> {
        (ADDED_COLUMNS.iter()).filter(|[table, name, _]| !self.has(table, name))
    }

    /// `sql`, made to see NULL in the columns that are missing, and no rows in missing tables.
    pub(crate) fn pad(&self, sql: &str) -> String {
        let views = TABLES.map(|table| {
            let missing = self.missing_columns().filter(|[of, ..]| *of == table);
            let nulls = missing.map(|[_, name, kind]| format!(", NULL::{kind} AS {name}"));
            let nulls = String::from_iter(nulls);
            format!("{table} AS NOT MATERIALIZED (SELECT *{nulls} FROM {table})")
        });
        let missing = (STAND_INS.iter()).filter(|(table, _)| !self.has(table, "thread_id"));
        let stand_ins = missing.map(|(table, columns)| {
            format!("{table} AS (SELECT '' AS thread_id, {columns} WHERE false)")
        });
        let views = Vec::from_iter(views.into_iter().chain(stand_ins)).join(", ");
        format!("WITH {views} SELECT * FROM ({sql}) AS padded")
    }

    fn has(&self, table: &str, column: &str) -> bool {
        self.paths.contains(&format!("{table}.{column}"))
    }
}
