//! Brings a database up to this release's format, beside live writers and racing processes.

use std::fmt::Write;
use std::time::{Duration, Instant};

use postgres_protocol::escape::{escape_identifier, escape_literal};

use super::schema::{INDEXES, Schema, TABLES};
use super::{Session, scripts, sql};
use crate::{ErrorKind, Result};

/// Locks with two keys cannot collide with the threads' locks, which have one. Each schema has
/// its own.
const LOCK_KEYS: &str = "1852272743, hashtext(coalesce(current_schema(), ''))";
const INDEXING_LOCK_KEYS: &str = "1852272744, hashtext(current_schema())";

/// Tables up to this size are indexed inside the migration, which takes some 50 ms.
const SMALL_BYTES: i64 = 4 << 20;

/// Between tries for the tables' locks, so that the writers who queued behind ours catch up.
const PAUSE: Duration = Duration::from_millis(200);

/// Lock timeout and deadlock; then the errors of creating a table as another store does the same.
const WORTH_RETRYING: [&str; 5] = ["55P03", "40P01", "23505", "42P07", "42710"];

/// No privilege, no schema to create in, and a read-only server.
const NOT_ALLOWED: [&str; 3] = ["42501", "3F000", "25006"];

/// Citus is missing, or distributes the tables in another way.
const UNSUITABLE: &str = "55000";

/// Asks `citus_tables.sql` to distribute the tables. Writers take these two before the others.
const DISTRIBUTE: &str = "SET LOCAL neograph_pg.distribute = on;
SET LOCAL lock_timeout = '100ms';
DO $$
BEGIN
    IF to_regclass('neograph_pg_claims') IS NOT NULL THEN
        LOCK neograph_pg_receipts, neograph_pg_claims;
    END IF;
END
$$;
";

/// Citus sends its workers the whole text that a DDL statement came in, so each must come alone. In
/// a block each does, and they still take one round trip.
fn run_ddl(session: &mut Session, statements: &str) -> Result<()> {
    session.script(&format!("DO $ddl$ BEGIN\n{statements}\nEND $ddl$"))
}

fn index_sql(how: &str, (name, target): (&str, &str)) -> String {
    sql::fill(&format!("CREATE INDEX {how} {name} ON {target};\n"))
}

/// The SQL that prepares a database, for a DBA to run with `psql` as the owner of the tables.
///
/// It ends with the grants that a store needs: for `role` if one is given, or else as a comment.
pub fn migration_sql(role: Option<&str>) -> String {
    script_for_psql("", role)
}

/// Like [`migration_sql`], and it also does what [`Store::distribute`](crate::Store::distribute)
/// does.
pub fn distribution_sql(role: Option<&str>) -> String {
    script_for_psql(DISTRIBUTE, role)
}

fn script_for_psql(first: &str, role: Option<&str>) -> String {
    let mut sql = format!(
        "BEGIN;\nSELECT pg_advisory_xact_lock({LOCK_KEYS});\n{first}\n{}COMMIT;\n\n",
        *scripts::MIGRATION
    );
    // With IF NOT EXISTS, Citus would mark an index that exists as invalid.
    for index @ (name, _) in INDEXES {
        let build = escape_literal(index_sql("CONCURRENTLY", index).trim_end());
        let _ = writeln!(
            sql,
            "SELECT {build}\nWHERE to_regclass('{name}') IS NULL \\gexec"
        );
    }
    let (comment, role) = role.map_or(("-- ", "your_role".to_owned()), |role| {
        ("", escape_identifier(role))
    });
    let (tables, functions) = (
        [&TABLES[..], &[sql::SIDE_TABLES]].concat().join(", "),
        scripts::names("CREATE OR REPLACE FUNCTION ").join(", "),
    );
    let _ = write!(
        sql,
        "\n{comment}GRANT SELECT, INSERT, UPDATE, DELETE ON {tables} TO {role};\n\
         {comment}GRANT EXECUTE ON FUNCTION {functions} TO {role};\n"
    );
    sql
}

/// Runs the migrations that are due, and says what the schema is then. With none due it only
/// reads the catalogs.
pub(crate) fn upgrade(session: &mut Session, deadline: Instant) -> Result<Schema> {
    reach(session, deadline, "", |schema| schema.is_current)
}

/// Has Citus distribute the tables, unless it does already.
pub(crate) fn distribute(session: &mut Session, deadline: Instant) -> Result<()> {
    let is_done = |schema: &Schema| schema.is_current && schema.is_distributed;
    reach(session, deadline, DISTRIBUTE, is_done).map(drop)
}

/// Runs `first` and the migration, unless the schema `is_done`.
fn reach(
    session: &mut Session,
    deadline: Instant,
    first: &str,
    is_done: fn(&Schema) -> bool,
) -> Result<Schema> {
    loop {
        let schema = Schema::inspect(session)?;
        if is_done(&schema) {
            return Ok(schema);
        }
        let Err(error) = session.transaction(|session| apply(session, first, is_done)) else {
            return Schema::inspect(session);
        };
        let code = error.sqlstate().unwrap_or_default();
        if NOT_ALLOWED.contains(&code) {
            return Err(error.with_kind(ErrorKind::Schema).context(
                "the database is not prepared, and this connection cannot prepare it; run \
                 `neograph-pg migrate` as the owner of the tables, or give the output of \
                 `neograph-pg migrate --print` to a DBA",
            ));
        }
        if code == UNSUITABLE {
            return Err(error.with_kind(ErrorKind::Schema));
        }
        if !WORTH_RETRYING.contains(&code) {
            return Err(error);
        }
        if Instant::now() + 2 * PAUSE >= deadline {
            return Err(error.with_kind(ErrorKind::Timeout).context(
                "the tables need upgrading, but another client's open transaction kept them locked",
            ));
        }
        std::thread::sleep(PAUSE);
    }
}

/// Drops the tables and creates them again, in one transaction. Distributed ones are emptied: Citus
/// would wait for itself as it made their sequence again.
pub(crate) fn recreate(session: &mut Session) -> Result<()> {
    // In the order in which a save takes them.
    let [checkpoints, blobs, writes] = TABLES;
    let schema = Schema::inspect(session)?;
    let remove = match schema.is_distributed && schema.is_current {
        true => "TRUNCATE",
        false => "DROP TABLE IF EXISTS",
    };
    let drop = format!(
        "{remove} {blobs}, {checkpoints}, {writes};
        DELETE FROM neograph_pg_claims; DELETE FROM neograph_checkpoint_managed_budget_effects;"
    );
    session.transaction(|session| apply(session, &drop, |schema| schema.is_current))
}

fn apply(session: &mut Session, first: &str, is_done: fn(&Schema) -> bool) -> Result<()> {
    session.script(&format!("SELECT pg_advisory_xact_lock({LOCK_KEYS})"))?;
    run_ddl(session, &[scripts::CITUS_SETTINGS, first].concat())?;
    if is_done(&Schema::inspect(session)?) {
        return Ok(());
    }
    run_ddl(session, &scripts::MIGRATION)?;
    // The size of a distributed table is not known here.
    if Schema::inspect(session)?.is_distributed {
        return Ok(());
    }
    let sizes = TABLES.map(|table| format!("pg_relation_size('{table}')"));
    let size: i64 = session
        .query_one(&format!("SELECT {}", sizes.join(" + ")), &[])?
        .get(0);
    if size <= SMALL_BYTES {
        let indexes = INDEXES.map(|index| index_sql("IF NOT EXISTS", index));
        run_ddl(session, &indexes.concat())?;
    }
    Ok(())
}

/// Builds the missing indexes without blocking writers, unless another process is doing so.
///
/// A concurrent build cannot run in a transaction, and a session's lock is unsafe behind a pooler,
/// so a transaction on a second connection, `guard`, holds the lock.
pub(crate) fn build_indexes(session: &mut Session, guard: &mut Session) -> Result<()> {
    guard.transaction(|guard| {
        let lock = format!("SELECT pg_try_advisory_xact_lock({INDEXING_LOCK_KEYS})");
        if !guard.query_one(&lock, &[])?.get::<_, bool>(0) {
            return Ok(());
        }
        // This also ends the statement above, whose snapshot the build would wait for.
        guard.script("SET LOCAL idle_in_transaction_session_timeout = 0")?;
        // A setting made behind a pooler would stay on a backend that others use.
        if session.direct_pid.is_some() {
            session.script("SET statement_timeout = 0; SET lock_timeout = 0")?;
        }
        Schema::inspect(session)?
            .missing_indexes()
            .into_iter()
            .try_for_each(|index| build_index(session, index))
    })
}

fn build_index(session: &mut Session, index @ (name, _): (&str, &str)) -> Result<()> {
    let mut build = || {
        // An interrupted build leaves an invalid index under the name.
        session.script(&format!("DROP INDEX CONCURRENTLY IF EXISTS {name}"))?;
        session.script(&index_sql("CONCURRENTLY IF NOT EXISTS", index))
    };
    // The DDL of a NeoGraph store that starts meanwhile can deadlock with the build.
    match build() {
        Err(error) if error.sqlstate() == Some("40P01") => build(),
        result => result,
    }
    .map_err(|error| error.context(format_args!("building the index {name}")))
}
