//! The store at a glance.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::db::schema::{Schema, TABLES};
use crate::db::summary::{ThreadInfo, summaries};
use crate::db::tables::count;
use crate::db::{Session, indexes, memory, memory_upkeep, params, tables};
use crate::{Call, Result, Store};

const LARGEST_THREADS: i64 = 5;

/// The server, the format and the sizes.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    /// PostgreSQL's version.
    pub server_version: String,
    /// Whether the server is a standby.
    pub standby: bool,
    /// The TLS version and cipher, if the connection has them.
    pub tls: Option<String>,
    /// The database.
    pub database: String,
    /// The schema that holds the tables.
    pub schema: String,
    /// The stored format, or 0 for tables that only NeoGraph's own store has prepared.
    pub format: u32,
    /// Whether the SQL is an earlier release's, or one of our tables, functions or triggers has
    /// been dropped or disabled.
    pub migration_due: bool,
    /// Indexes that a migration has yet to build.
    pub missing_indexes: Vec<String>,
    /// Threads that have a checkpoint.
    pub threads: u64,
    /// All checkpoints.
    pub checkpoints: u64,
    /// Those in compact storage.
    pub compact_checkpoints: u64,
    /// Those that are encrypted.
    pub encrypted_checkpoints: u64,
    /// The keys that stored rows are encrypted with.
    pub keys: Vec<KeyUse>,
    /// Value rows.
    pub values: u64,
    /// Pending writes.
    pub pending_writes: u64,
    /// Jobs that are queued or running.
    pub open_jobs: u64,
    /// How long ago the oldest of those was submitted, in milliseconds.
    pub oldest_job_ms: Option<i64>,
    /// Jobs that are set aside.
    pub set_aside_jobs: u64,
    /// The checkpoints' table on disk, with its indexes.
    pub checkpoint_bytes: u64,
    /// The values' table on disk, with its indexes.
    pub value_bytes: u64,
    /// The pending writes' table on disk, with its indexes.
    pub pending_write_bytes: u64,
    /// Items of the long-term memory, with those that have expired and are not yet removed.
    pub items: u64,
    /// Those that are encrypted.
    pub encrypted_items: u64,
    /// Their table on disk, with its indexes.
    pub item_bytes: u64,
    /// The threads whose values take the most room.
    pub largest_threads: Vec<ThreadInfo>,
}

/// An encryption key that is still needed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct KeyUse {
    /// As [`Key::id`](crate::Key::id) gives it.
    pub id: String,
    /// The rows that it encrypts, of every kind.
    pub rows: u64,
}

impl Store {
    /// The server, the format and the sizes. It reads the whole of each table.
    pub fn status(&self) -> Call<Status> {
        let body = |session: &mut Session| session.snapshot(status);
        self.read(Ok(body)).named("status", None)
    }
}

fn status(session: &mut Session) -> Result<Status> {
    let schema = Schema::inspect(session)?;
    let totals = include_str!("../db/sql/totals.sql");
    let rows = tables::read(session, totals, &params![LARGEST_THREADS])?;
    let mut sized = TABLES.to_vec();
    sized.extend(memory::exists(session)?.then_some("neograph_pg_memory"));
    let sizes = Vec::from_iter(sized.iter().map(|table| match schema.is_distributed {
        true => format!("citus_total_relation_size('{table}')"),
        false => indexes::size_sql("pg_total_relation_size", table),
    }));
    let sizes = session.query_one(&format!("SELECT {}", sizes.join(", ")), &[])?;
    let size = |table: usize| sizes.try_get(table).map_or(0, i64::cast_unsigned);
    let row = &rows[0];
    let keys = tables::read(session, include_str!("../db/sql/keys_in_use.sql"), &[])?;
    let mut keys = BTreeMap::from_iter(keys.iter().map(|row| (row.get("id"), count(row, "rows"))));
    let (mut items, mut encrypted_items) = (0, 0);
    for (key_id, rows) in memory_upkeep::count_by_key(session)? {
        items += rows;
        if let Some(id) = key_id {
            encrypted_items += rows;
            *keys.entry(id).or_default() += rows;
        }
    }
    session.script(tables::USE_INDEXES)?;
    let mut largest_threads = summaries(session, &row.get::<_, Vec<String>>("largest"), None)?;
    largest_threads.sort_by_key(|thread| std::cmp::Reverse(thread.bytes));
    Ok(Status {
        server_version: row.get("server_version"),
        standby: row.get("standby"),
        tls: session.connection.tls(),
        database: row.get("database_name"),
        schema: row.get("schema_name"),
        format: schema.format,
        migration_due: !schema.is_current,
        missing_indexes: schema.missing_indexes,
        threads: count(row, "threads"),
        checkpoints: count(row, "checkpoints"),
        compact_checkpoints: count(row, "compact"),
        encrypted_checkpoints: count(row, "encrypted"),
        keys: Vec::from_iter(keys.into_iter().map(|(id, rows)| KeyUse { id, rows })),
        values: count(row, "value_rows"),
        pending_writes: count(row, "pending_writes"),
        open_jobs: count(row, "open_jobs"),
        oldest_job_ms: row.get("oldest_ms"),
        set_aside_jobs: count(row, "set_aside"),
        checkpoint_bytes: size(0),
        value_bytes: size(1),
        pending_write_bytes: size(2),
        items,
        encrypted_items,
        item_bytes: size(3),
        largest_threads,
    })
}
