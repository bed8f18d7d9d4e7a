//! Queries on the tables themselves, which work before a migration too.

use postgres::Row;

use super::schema::Schema;
use super::{Param, Session, params, sql};
use crate::Result;

/// These queries look up one key after another. A planner that takes the tables for small, or every
/// thread for long, would read a whole table for each.
pub(crate) const USE_INDEXES: &str = "SET LOCAL enable_seqscan = off";

/// For a join of a list of keys with a table. Any other method would read all of a long thread for
/// each batch of its keys.
pub(super) const JOIN_BY_KEY: &str =
    "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off";

/// A count or limit as SQL takes it.
pub(crate) fn bigint(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

/// The `LIKE` pattern for names that start with `prefix`. Unlike `starts_with`, it becomes a range
/// of an index on every release.
pub(crate) fn pattern(prefix: &str) -> String {
    (prefix.replace('\\', r"\\").replace('%', r"\%")).replace('_', r"\_") + "%"
}

/// A count as SQL gave it.
pub(crate) fn count(row: &Row, column: &str) -> u64 {
    row.get::<_, i64>(column).cast_unsigned()
}

/// The schema, if it still lacks our columns or functions.
pub(crate) fn unmigrated(session: &mut Session) -> Result<Option<Schema>> {
    if session.migrated {
        return Ok(None);
    }
    let schema = Schema::inspect(session)?;
    schema.require_readable()?;
    session.migrated = schema.is_current;
    Ok((!schema.is_current).then_some(schema))
}

/// Runs a query, with its [pieces](sql::fill) filled in.
pub(crate) fn read(session: &mut Session, template: &str, params: &[Param]) -> Result<Vec<Row>> {
    let sql = sql::fill(template);
    match unmigrated(session)? {
        Some(schema) => session.query(&schema.pad(&sql), params),
        None => session.query(&sql, params),
    }
}

/// Runs a query about the thread `asked.thread_id` for each of some threads, and gives each one's
/// rows. Its own parameters start at `$2`.
pub(crate) fn read_each(
    session: &mut Session,
    thread_ids: &[String],
    template: &str,
    params: &[Param],
) -> Result<Vec<Vec<Row>>> {
    let asked = thread_ids.iter().map(|id| (id.as_str(), ()));
    read_by_keys(session, asked, template, params)
}

/// Like [`read_each`], with some keys for each thread, which the query gets as the JSONB
/// `asked.keys`.
pub(super) fn read_by_keys<'a>(
    session: &mut Session,
    asked: impl Iterator<Item = (&'a str, impl serde::Serialize)>,
    template: &str,
    params: &[Param],
) -> Result<Vec<Vec<Row>>> {
    let json = |keys| serde_json::to_string(&keys).expect("strings and numbers always serialize");
    let (thread_ids, keys): (Vec<_>, Vec<_>) = asked.map(|(id, keys)| (id, json(keys))).unzip();
    let one_by_one = session.shared.is_distributed() || thread_ids.len() < 2;
    let mut run = |asked: &str, [ids, keys]: [Param; 2]| {
        let asked = asked.replace("$keys", &format!("${}", params.len() + 2));
        let sql =
            format!("SELECT found.*, asked.nth FROM {asked}, LATERAL ({template}\n) AS found");
        read(session, &sql, &[&[ids], params, &[keys]].concat())
    };
    // Citus can send a query to a worker only if it names one thread.
    if one_by_one {
        let asked = "(SELECT $1 AS thread_id, $keys::jsonb AS keys, 1::bigint AS nth) AS asked";
        let each = thread_ids.iter().zip(&keys);
        return (each.map(|(id, keys)| run(asked, params![*id, *keys]))).collect();
    }
    let asked = "unnest($1, $keys::jsonb[]) WITH ORDINALITY AS asked (thread_id, keys, nth)";
    let mut each = vec![Vec::new(); thread_ids.len()];
    for row in run(asked, params![thread_ids, keys])? {
        let nth: i64 = row.get(row.len() - 1);
        each[nth as usize - 1].push(row);
    }
    Ok(each)
}

/// Runs lookups in one snapshot, or as part of the transaction that is open.
pub(crate) fn snapshot<T>(
    session: &mut Session,
    body: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    if session.in_transaction() {
        return body(session);
    }
    session.snapshot(|session| {
        session.script(USE_INDEXES)?;
        body(session)
    })
}

/// Deletes the rows of `table` whose `columns` match one position of the arrays in `params`, which
/// has an array for each column. The first column is `thread_id`.
pub(super) fn delete_by_key(
    session: &mut Session,
    table: &str,
    columns: &[&str],
    params: &[Param],
) -> Result<()> {
    let arrays = Vec::from_iter((1..=params.len()).map(|nth| format!("${nth}"))).join(", ");
    let matches = Vec::from_iter(columns.iter().map(|it| format!("t.{it} = k.{it}"))).join(" AND ");
    session.script(JOIN_BY_KEY)?;
    let columns = columns.join(", ");
    // Citus picks the shards by this.
    let shards = match session.shared.is_distributed() {
        true => " AND t.thread_id = ANY ($1)",
        false => "",
    };
    let sql = format!(
        "DELETE FROM {table} AS t USING unnest({arrays}) AS k ({columns}) WHERE {matches}{shards}"
    );
    session.query(&sql, params).map(drop)
}
