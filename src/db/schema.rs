//! What is in the database now.

use std::cmp::Ordering;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use postgres::types::Type;
use serde::Deserialize;

use super::scripts::{self, FORMAT_VERSION, REVISION};
use super::{Session, sql};
use crate::{Error, ErrorKind, Result};

pub(crate) const TABLES: [&str; 3] = [
    "neograph_checkpoints",
    "neograph_checkpoint_blobs",
    "neograph_checkpoint_writes",
];

/// The columns that queries read and that NeoGraph's own tables may lack, as in `TABLES`.
const ADDED_COLUMNS: [&[(&str, &str)]; 3] = [
    &[
        ("checkpoint_shape", "jsonb"),
        ("metadata_text", "text"),
        ("checkpoint_shape_text", "text"),
        ("save_seq", "bigint"),
        ("ngpg_shape", "text"),
        ("ngpg_versions", "text"),
        ("ngpg_token", "bigint"),
        ("ngpg_saved_at", "timestamptz"),
        ("ngpg_digest", "bytea"),
        ("ngpg_sealed", "bytea"),
    ],
    &[
        ("blob_text", "text"),
        ("ngpg_digest", "bytea"),
        ("ngpg_base", "bigint"),
        ("ngpg_tail", "text"),
        ("ngpg_floor", "bigint"),
        ("ngpg_patch", "bytea"),
    ],
    &[
        ("ngpg_writes", "text"),
        ("ngpg_command", "text"),
        ("ngpg_sends", "text"),
        ("ngpg_token", "bigint"),
        ("ngpg_saved_at", "timestamptz"),
        ("ngpg_digest", "bytea"),
        ("ngpg_sealed", "bytea"),
    ],
];

const NO_CLAIMS: &str =
    "neograph_pg_claims (thread_id, holder, expires_at) AS (SELECT '', 0, now() WHERE false)";

/// Each index's name and what it is on. The store is right without them, only slow.
pub(crate) const INDEXES: [(&str, &str); 5] = [
    (
        "neograph_checkpoints_save_order",
        "neograph_checkpoints (thread_id, save_seq DESC NULLS LAST, timestamp_ms DESC, step DESC)",
    ),
    (
        "neograph_checkpoints_ngpg_id",
        "neograph_checkpoints (checkpoint_id)",
    ),
    (
        "neograph_checkpoints_ngpg_family",
        "neograph_checkpoints ({family_key}) WHERE {has_family_key}",
    ),
    (
        "neograph_checkpoint_writes_ngpg_family",
        "neograph_checkpoint_writes ({family_key}) WHERE {has_family_key}",
    ),
    (
        "neograph_checkpoint_writes_ngpg_order",
        "neograph_checkpoint_writes (thread_id, parent_checkpoint_id, seq)",
    ),
];

/// The functions, triggers and tables, most of which a dump of the three tables leaves out.
static OBJECTS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    [
        "CREATE OR REPLACE FUNCTION ",
        "CREATE TRIGGER ",
        "CREATE TABLE IF NOT EXISTS ",
    ]
    .map(scripts::names)
    .concat()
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
    paths: Vec<String>,
    indexes: Vec<String>,
}

fn unusable(message: String) -> Error {
    Error::new(ErrorKind::Schema, message)
}

/// How many of the tables Citus distributes, and how many it does not.
fn count_distributed(session: &mut Session) -> Result<(usize, usize)> {
    let tables = sql::fill(sql::THREAD_TABLES);
    let tables = Vec::from_iter(tables.split(", "));
    let sql = include_str!("sql/distributed.sql");
    let row = session.query_one(sql, &[(&tables, Type::TEXT_ARRAY)])?;
    let distributed = row.get::<_, i64>(0) as usize;
    Ok((distributed, tables.len() - distributed))
}

impl Schema {
    /// Looks at the catalogs, and refuses a database that this release cannot use. It tells the
    /// store whether the tables are distributed.
    pub(crate) fn inspect(session: &mut Session) -> Result<Self> {
        let names = INDEXES.map(|(name, _)| name).to_vec();
        let row = session.query_one(
            include_str!("sql/inspect.sql"),
            &[(&names, Type::TEXT_ARRAY), (&*OBJECTS, Type::TEXT_ARRAY)],
        )?;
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
            indexes: row.get("indexes"),
        };
        // NeoGraph's own `drop_schema` takes the tables one at a time.
        let is_whole = schema.has_our_columns() && row.get("has_objects");
        let is_whole = is_whole
            && is_distributed == row.get::<_, bool>("made_for_citus")
            && !(is_distributed && local > 0);
        schema.is_current = match stamp.format.cmp(&FORMAT_VERSION) {
            Ordering::Less => false,
            Ordering::Equal => is_whole && stamp.revision >= REVISION,
            Ordering::Greater => true,
        };
        Ok(schema)
    }

    pub(crate) fn missing_indexes(&self) -> Vec<(&'static str, &'static str)> {
        let missing = |(name, _): &(&str, &str)| !self.indexes.iter().any(|have| have == name);
        INDEXES.into_iter().filter(missing).collect()
    }

    /// Refuses what cannot be read without a migration.
    pub(crate) fn require_readable(&self) -> Result<()> {
        match TABLES
            .into_iter()
            .find(|table| !self.has(table, "thread_id"))
        {
            None => Ok(()),
            Some(table) => Err(unusable(format!(
                "there is no table {table} here; check the database and search_path, or run \
                 `neograph-pg migrate`"
            ))),
        }
    }

    fn has_our_columns(&self) -> bool {
        let mut tables = TABLES.into_iter().zip(ADDED_COLUMNS);
        tables.all(|(table, columns)| columns.iter().all(|(column, _)| self.has(table, column)))
    }

    /// `sql`, made to see NULL in the columns that are missing, and no claims if their table is.
    pub(crate) fn pad(&self, sql: &str) -> String {
        let views = TABLES
            .into_iter()
            .zip(ADDED_COLUMNS)
            .map(|(table, columns)| {
                let missing = columns
                    .iter()
                    .filter(|(column, _)| !self.has(table, column));
                let nulls: Vec<_> = missing
                    .map(|(name, kind)| format!(", NULL::{kind} AS {name}"))
                    .collect();
                format!(
                    "{table} AS NOT MATERIALIZED (SELECT *{} FROM {table})",
                    nulls.concat()
                )
            });
        let views = views.collect::<Vec<_>>().join(", ");
        let views = match self.has("neograph_pg_claims", "thread_id") {
            true => views,
            false => format!("{views}, {NO_CLAIMS}"),
        };
        format!("WITH {views} SELECT * FROM ({sql}) AS padded")
    }

    fn has(&self, table: &str, column: &str) -> bool {
        self.paths
            .iter()
            .any(|path| path.split_once('.') == Some((table, column)))
    }
}
