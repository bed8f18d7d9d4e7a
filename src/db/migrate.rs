//! Brings a database up to this release's format, beside live writers and racing processes.

use std::time::{Duration, Instant};

use postgres_protocol::escape::escape_identifier;

use super::schema::{Schema, TABLES};
use super::{Session, indexes, scripts, sql};
use crate::{ErrorKind, Result};

/// Locks with two keys cannot collide with the threads' locks, which have one. Each schema has
/// its own.
const LOCK_KEYS: &str = "1852272743, hashtext(coalesce(current_schema(), ''))";

/// Between tries for the tables' locks, so that the writers who queued behind ours catch up.
const PAUSE: Duration = Duration::from_millis(200);

/// Lock timeout and deadlock; then the errors of creating a table as another store does the same.
const WORTH_RETRYING: [&str; 5] = ["55P03", "40P01", "23505", "42P07", "42710"];

/// No privilege, no schema to create in, and a read-only server.
const NOT_ALLOWED: [&str; 3] = ["42501", "3F000", "25006"];

/// The scripts found the server or the tables unsuitable, and say why.
const UNSUITABLE: &str = "55000";

/// Asks `citus_tables.sql` to distribute the tables.
const DISTRIBUTE: &str = "SET LOCAL neograph_pg.distribute = on;\n";

/// Citus sends its workers the whole text that a DDL statement came in, so each must come alone. In
/// a block each does, and they still take one round trip.
fn run_ddl(session: &mut Session, statements: &str) -> Result<()> {
    session.script(&format!("DO $ddl$ BEGIN\n{statements}\nEND $ddl$"))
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
    let (comment, role) = role.map_or(("-- ", "your_role".to_owned()), |role| {
        ("", escape_identifier(role))
    });
    let (tables, functions) = (
        [&TABLES[..], &[sql::SIDE_TABLES]].concat().join(", "),
        scripts::names("CREATE OR REPLACE FUNCTION ").join(", "),
    );
    let (migration, index_steps) = (&*scripts::MIGRATION, indexes::steps_sql("CONCURRENTLY"));
    format!(
        "BEGIN;\nSELECT pg_advisory_xact_lock({LOCK_KEYS});\n{first}\n{migration}COMMIT;\n\n\
         {index_steps}\\gexec\n\n\
         {comment}GRANT SELECT, INSERT, UPDATE, DELETE ON {tables} TO {role};\n\
         {comment}GRANT USAGE ON SEQUENCE neograph_checkpoints_save_seq TO {role};\n\
         {comment}GRANT EXECUTE ON FUNCTION {functions} TO {role};\n"
    )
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

/// Leaves the tables current and empty, in the transaction that is open.
///
/// They are emptied and not dropped, so that they keep their grants, policies, partitions and
/// shards. The receipts stay, since other stores' retries rely on them.
pub(crate) fn recreate(session: &mut Session) -> Result<()> {
    apply(session, "", |schema| schema.is_current)?;
    // In the order in which a save takes them.
    let [checkpoints, blobs, writes] = TABLES;
    let empty = format!(
        "TRUNCATE {blobs}, {checkpoints}, {writes}, neograph_pg_jobs, neograph_pg_labels,
            neograph_pg_memory;
        DELETE FROM neograph_pg_claims; DELETE FROM neograph_checkpoint_managed_budget_effects;"
    );
    run_ddl(session, &empty)
}

fn apply(session: &mut Session, first: &str, is_done: fn(&Schema) -> bool) -> Result<()> {
    session.script(&format!("SELECT pg_advisory_xact_lock({LOCK_KEYS})"))?;
    run_ddl(session, &[scripts::CITUS_SETTINGS, first].concat())?;
    // Another process may have migrated while this one waited for the lock.
    if is_done(&Schema::inspect(session)?) {
        return Ok(());
    }
    run_ddl(session, &scripts::MIGRATION)?;
    // The size of a distributed table is not known here.
    match Schema::inspect(session)?.is_distributed {
        true => Ok(()),
        false => indexes::build_if_small(session),
    }
}
