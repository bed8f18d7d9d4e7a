//! What is in the database now.

use std::sync::LazyLock;

use postgres::types::Type;
use serde::Deserialize;

use super::Session;
use super::scripts::{self, FORMAT_VERSION};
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
        ("ngpg_saved_at", "timestamptz"),
    ],
    &[
        ("blob_text", "text"),
        ("ngpg_digest", "bytea"),
        ("ngpg_base", "bigint"),
        ("ngpg_tail", "text"),
        ("ngpg_place", "bigint"),
    ],
    &[
        ("ngpg_writes", "text"),
        ("ngpg_command", "text"),
        ("ngpg_sends", "text"),
        ("ngpg_saved_at", "timestamptz"),
    ],
];

/// Each index's name and what it is on. The store is right without them, only slow.
pub(crate) const INDEXES: [(&str, &str); 4] = [
    (
        "neograph_checkpoints_save_order",
        "neograph_checkpoints (thread_id, save_seq DESC NULLS LAST, timestamp_ms DESC, step DESC)",
    ),
    (
        "neograph_checkpoints_ngpg_id",
        "neograph_checkpoints (checkpoint_id)",
    ),
    (
        "neograph_checkpoint_blobs_ngpg_place",
        "neograph_checkpoint_blobs (ngpg_place) WHERE ngpg_place IS NOT NULL",
    ),
    (
        "neograph_checkpoint_writes_ngpg_order",
        "neograph_checkpoint_writes (thread_id, parent_checkpoint_id, seq)",
    ),
];

/// The functions and triggers, which a dump of the tables alone leaves out.
static ROUTINES: LazyLock<Vec<String>> = LazyLock::new(|| {
    ["CREATE OR REPLACE FUNCTION ", "CREATE TRIGGER "]
        .map(scripts::names)
        .concat()
});

/// The comment on the column `ngpg_shape`, so that it goes whenever the table does.
#[derive(Clone, Copy, Default, Deserialize)]
struct Stamp {
    format: u32,
    /// The oldest format whose releases can still use the database.
    compatible_with: u32,
}

pub(crate) struct Schema {
    /// Zero where no migration has run.
    pub(crate) format: u32,
    /// The role owns the tables, and the server takes writes.
    pub(crate) may_alter: bool,
    has_routines: bool,
    paths: Vec<String>,
    indexes: Vec<String>,
}

fn unusable(message: String) -> Error {
    Error::new(ErrorKind::Schema, message)
}

impl Schema {
    /// Looks at the catalogs, and refuses a database that this release cannot use.
    pub(crate) fn inspect(session: &mut Session) -> Result<Self> {
        let names = INDEXES.map(|(name, _)| name).to_vec();
        let row = session.query_one(
            include_str!("sql/inspect.sql"),
            &[(&names, Type::TEXT_ARRAY), (&*ROUTINES, Type::TEXT_ARRAY)],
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
        let mut schema = Self {
            format: stamp.format,
            may_alter: row.get("may_alter"),
            has_routines: row.get("has_routines"),
            paths: row.get("paths"),
            indexes: row.get("indexes"),
        };
        // NeoGraph's own `drop_schema` takes the tables one at a time.
        if schema.format == FORMAT_VERSION && !(schema.has_our_columns() && schema.has_routines) {
            schema.format = 0;
        }
        Ok(schema)
    }

    pub(crate) fn stamp_sql() -> String {
        format!(
            "COMMENT ON COLUMN neograph_checkpoints.ngpg_shape IS \
             '{{\"format\":{FORMAT_VERSION},\"compatible_with\":1}}';\n"
        )
    }

    pub(crate) fn missing_indexes(&self) -> Vec<(&'static str, &'static str)> {
        let missing = |(name, _): &(&str, &str)| !self.indexes.iter().any(|have| have == name);
        INDEXES.into_iter().filter(missing).collect()
    }

    /// Refuses what cannot be read without a migration.
    pub(crate) fn require_readable(&self) -> Result<()> {
        if self.has_our_columns() && !self.has_routines {
            return Err(unusable(
                "the store's functions or triggers are missing; run `neograph-pg migrate`"
                    .to_owned(),
            ));
        }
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

    pub(crate) fn has_our_columns(&self) -> bool {
        let mut tables = TABLES.into_iter().zip(ADDED_COLUMNS);
        tables.all(|(table, columns)| columns.iter().all(|(column, _)| self.has(table, column)))
    }

    /// `sql`, made to see NULL in the columns that are missing.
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
        format!("WITH {views} SELECT * FROM ({sql}) AS padded")
    }

    fn has(&self, table: &str, column: &str) -> bool {
        self.paths
            .iter()
            .any(|path| path.split_once('.') == Some((table, column)))
    }
}
