//! Builds the indexes that `sql/indexes.sql` lists, without holding up writers.

use std::time::Duration;

use super::schema::TABLES;
use super::{Session, scripts};
use crate::Result;

/// Held by whoever is building a schema's indexes. Locks with two keys cannot collide with the
/// threads' locks, which have one.
const LOCK_KEYS: &str = "1852272744, hashtext(current_schema())";

/// Tables up to this size are indexed inside the migration, which takes some 50 ms.
const SMALL_BYTES: i64 = 4 << 20;

/// The settings that can end a build. The last is new in PostgreSQL 17.
const TIME_LIMITS: &str = "pg_settings WHERE setting <> '0'
    AND name IN ('statement_timeout', 'lock_timeout', 'transaction_timeout')";

/// A partitioned table's lock was not free. Or NeoGraph's own store started meanwhile, and its DDL
/// deadlocked with the build or made the same index.
const WORTH_RETRYING: [&str; 3] = ["55P03", "40P01", "42P07"];
const RETRIES: usize = 20;
const PAUSE: Duration = Duration::from_millis(200);

/// The query whose rows are the statements to run. `how` is `CONCURRENTLY`, or empty.
pub(super) fn steps_sql(how: &str) -> String {
    scripts::with_indexes(include_str!("sql/index_steps.sql")).replace("{concurrently}", how)
}

/// An expression for the size of `table` by `function`, with its partitions if it has any.
pub(crate) fn size_sql(function: &str, table: &str) -> String {
    format!(
        "(SELECT coalesce(sum({function}(relid)), {function}('{table}'))::bigint
        FROM pg_partition_tree('{table}'))"
    )
}

fn steps(session: &mut Session, how: &str) -> Result<Vec<String>> {
    let rows = session.query(&steps_sql(how), &[])?;
    Ok(rows.iter().map(|row| row.get(0)).collect())
}

fn run_steps(session: &mut Session, how: &str) -> Result<()> {
    let steps = steps(session, how)?;
    steps.iter().try_for_each(|step| session.script(step))
}

/// Builds them in the migration's own transaction, if that takes only a moment.
pub(super) fn build_if_small(session: &mut Session) -> Result<()> {
    let sizes = TABLES.map(|table| size_sql("pg_relation_size", table));
    let sql = format!("SELECT {} <= {SMALL_BYTES}", sizes.join(" + "));
    match session.query_one(&sql, &[])?.get(0) {
        true => run_steps(session, ""),
        false => Ok(()),
    }
}

/// Builds them concurrently, unless another process is doing so. On a direct connection the
/// session's time limits are lifted meanwhile, so give it up if this fails.
///
/// A concurrent build cannot run in a transaction, and a session's lock is unsafe behind a pooler,
/// so a transaction on a second connection, `guard`, holds the lock.
pub(crate) fn build(session: &mut Session, guard: &mut Session) -> Result<()> {
    guard.transaction(|guard| {
        let lock = format!("SELECT pg_try_advisory_xact_lock({LOCK_KEYS})");
        if !guard.query_one(&lock, &[])?.get::<_, bool>(0) {
            return Ok(());
        }
        // The last statement takes no snapshot, which the build would wait for.
        guard.script(&format!(
            "SELECT set_config(name, '0', true) FROM {TIME_LIMITS};
            SET LOCAL idle_in_transaction_session_timeout = 0"
        ))?;
        if session.direct_pid.is_some() {
            let lift = format!("SELECT set_config(name, '0', false) FROM {TIME_LIMITS}");
            session.script(&lift)?;
        } else if would_time_out_again(session)? {
            return Ok(());
        }
        for _ in 0..RETRIES {
            match run_steps(session, "CONCURRENTLY") {
                Err(error) if WORTH_RETRYING.contains(&error.sqlstate().unwrap_or_default()) => {
                    std::thread::sleep(PAUSE);
                }
                result => return result,
            }
        }
        Ok(())
    })?;
    (session.direct_pid).map_or(Ok(()), |_| session.script("RESET ALL"))
}

/// Whether a time limit is in force, and an earlier build was cut short. Behind a pooler the limit
/// cannot be lifted, since the setting would stay on a backend that others use. Every open would
/// then spend that long on a build that cannot finish.
fn would_time_out_again(session: &mut Session) -> Result<bool> {
    let limits = session.query(&format!("SELECT FROM {TIME_LIMITS}"), &[])?;
    let drops_a_leftover = |step: &String| step.starts_with("DROP");
    Ok(!limits.is_empty() && steps(session, "")?.iter().any(drops_a_leftover))
}
