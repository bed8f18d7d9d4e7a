//! The statements by which upkeep counts, erases and rewrites items of the long-term memory.
//!
//! Each change names one namespace, so that Citus sends it to the worker that has its lock. The
//! caller has a transaction open that holds that lock.

use super::memory::{self, Address, Item, Range};
use super::{Session, params, tables};
use crate::Result;

/// The rows of the namespace `$1`; `sql/schema/memory.sql` says why it is compared twice.
const IN_NAMESPACE: &str = r#"thread_id = $1 AND thread_id COLLATE "C" = $1"#;

/// Some rows that are to be erased, and how far that has got.
pub(crate) enum Doomed {
    /// Those under a prefix.
    Under(Range),
    /// Those that expired from the time `since` to the time `until`, which is set once the server's
    /// clock has been read.
    Expired { since: i64, until: Option<i64> },
}

impl Doomed {
    /// Selects `what` from all the doomed rows, or from the next `page` of them.
    fn select(&self, session: &mut Session, what: &str, page: bool) -> Result<Vec<postgres::Row>> {
        let (condition, order, params) = match self {
            Self::Under(Range { next, beyond, .. }) => (
                r#"(thread_id COLLATE "C", key) >= ($1, $2) AND thread_id COLLATE "C" < $3"#,
                r#"thread_id COLLATE "C", key"#,
                &params![next.thread_id, next.key, *beyond][..],
            ),
            Self::Expired { since, until } => (
                "expires_ms BETWEEN $1 AND $2",
                "expires_ms",
                &params![*since, *until][..],
            ),
        };
        let mut sql = format!("SELECT {what} FROM neograph_pg_memory WHERE {condition}");
        if page {
            sql += &format!(" ORDER BY {order} LIMIT {}", memory::PAGE_ROWS);
        }
        tables::snapshot(session, |session| session.query(&sql, params))
    }

    pub(crate) fn count(&self, session: &mut Session) -> Result<u64> {
        match memory::exists(session)? {
            true => Ok(tables::count(
                &self.select(session, "count(*)", false)?[0],
                "count",
            )),
            false => Ok(0),
        }
    }

    /// The next of them, in order of address. They must be erased before more are asked for.
    pub(crate) fn page(&mut self, session: &mut Session) -> Result<Vec<Address>> {
        let rows = self.select(session, "thread_id, key, expires_ms", true)?;
        // Starting over each time would walk past all that was erased and is not yet vacuumed.
        match (self, rows.last()) {
            (Self::Under(range), Some(last)) => range.pass(Address::of(last)),
            (Self::Expired { since, .. }, Some(last)) => *since = last.get(2),
            (_, None) => {}
        }
        let mut addresses = Vec::from_iter(rows.iter().map(Address::of));
        addresses.sort();
        Ok(addresses)
    }

    /// Erases some that are of one namespace, and counts them. An expired item that has been put
    /// again since it was found stays.
    pub(crate) fn erase(&self, session: &mut Session, addresses: &[(Address, ())]) -> Result<u64> {
        let until = match self {
            Self::Under(_) => Some(i64::MAX),
            Self::Expired { until, .. } => *until,
        };
        let sql = format!(
            "DELETE FROM neograph_pg_memory WHERE {IN_NAMESPACE} AND key = ANY ($2)
                AND coalesce(expires_ms, {}) <= $3 RETURNING true",
            i64::MAX
        );
        let keys = Vec::from_iter(addresses.iter().map(|it| &it.0.key[..]));
        let erased = session.call(&sql, &params![addresses[0].0.thread_id, keys, until])?;
        Ok(erased.len() as u64)
    }
}

/// Replaces how an item's value is stored, and says whether the item still had this `version`.
pub(crate) fn reseal(
    session: &mut Session,
    address: &Address,
    version: i64,
    document: &[u8],
) -> Result<bool> {
    let sql = format!(
        "UPDATE neograph_pg_memory SET value = $4
        WHERE {IN_NAMESPACE} AND key = $2 AND version = $3 RETURNING true"
    );
    let params = params![address.thread_id, address.key, version, document];
    Ok(!session.call(&sql, &params)?.is_empty())
}

/// Stores an item with its own times and version, in place of any that has expired.
pub(crate) fn restore(
    session: &mut Session,
    address: &Address,
    item: &Item,
    document: &[u8],
) -> Result<()> {
    let sql = "INSERT INTO neograph_pg_memory (
            thread_id, key, value, version, created_ms, updated_ms, expires_ms
        ) VALUES ($1, $2, $3, $4, $5, $6, $7)
        ON CONFLICT (thread_id, key) DO UPDATE SET
            value = excluded.value, version = excluded.version, created_ms = excluded.created_ms,
            updated_ms = excluded.updated_ms, expires_ms = excluded.expires_ms";
    let (thread_id, key) = (&address.thread_id, &address.key);
    let (created, updated, expires) = (item.created_at, item.updated_at, item.expires_at);
    let params = params![
        thread_id,
        key,
        document,
        item.version,
        created,
        updated,
        expires
    ];
    session.call(sql, &params).map(drop)
}

/// How many rows each key encrypts, by its id. The plain ones are counted under none.
pub(crate) fn count_by_key(session: &mut Session) -> Result<Vec<(Option<String>, u64)>> {
    // A sealed text starts with the byte 2 and its key's id.
    let sql = r"SELECT count(*),
        CASE substr(value, 1, 1) WHEN '\x02' THEN encode(substr(value, 2, 4), 'hex') END AS id
        FROM neograph_pg_memory GROUP BY id";
    let rows = memory::read(session, sql, &[])?;
    Ok(Vec::from_iter(
        rows.iter()
            .map(|row| (row.get("id"), tables::count(row, "count"))),
    ))
}
