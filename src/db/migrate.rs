//! Brings a database up to this release's format, beside live writers and racing processes.

use std::fmt::Write;
use std::time::{Duration, Instant};

use postgres_protocol::escape::escape_identifier;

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

fn index_sql(how: &str, (name, target): (&str, &str)) -> String {
    sql::fill(&format!("CREATE INDEX {how} {name} ON {target};\n"))
}

/// The SQL that prepares a database, for a DBA to run with `psql` as the owner of the tables.
///
/// It ends with the grants that a store needs: for `role` if one is given, or else as a comment.
pub fn migration_sql(role: Option<&str>) -> String {
    let mut sql = format!(
        "BEGIN;\nSELECT pg_advisory_xact_lock({LOCK_KEYS});\n\n{}COMMIT;\n\n",
        *scripts::MIGRATION
    );
    sql.extend(INDEXES.map(|index| index_sql("CONCURRENTLY IF NOT EXISTS", index)));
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
    loop {
        let schema = Schema::inspect(session)?;
        if schema.is_current {
            return Ok(schema);
        }
        let Err(error) = session.transaction(|session| apply(session, "")) else {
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

/// Drops the tables and creates them again, in one transaction.
pub(crate) fn recreate(session: &mut Session) -> Result<()> {
    // In the order in which a save takes them.
    let [checkpoints, blobs, writes] = TABLES;
    let drop = format!(
        "DROP TABLE IF EXISTS {blobs}, {checkpoints}, {writes};
        DELETE FROM neograph_pg_claims; DELETE FROM neograph_checkpoint_managed_budget_effects"
    );
    session.transaction(|session| apply(session, &drop))
}

fn apply(session: &mut Session, first: &str) -> Result<()> {
    session.script(&format!(
        "SELECT pg_advisory_xact_lock({LOCK_KEYS}); {first}"
    ))?;
    if Schema::inspect(session)?.is_current {
        return Ok(());
    }
    session.script(&scripts::MIGRATION)?;
    let sizes = TABLES.map(|table| format!("pg_relation_size('{table}')"));
    let size: i64 = session
        .query_one(&format!("SELECT {}", sizes.join(" + ")), &[])?
        .get(0);
    if size <= SMALL_BYTES {
        session.script(
            &INDEXES
                .map(|index| index_sql("IF NOT EXISTS", index))
                .concat(),
        )?;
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
