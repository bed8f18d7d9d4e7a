//! The table of long-term memory: its rows, and the statements that read and write them.
//!
//! A row's `thread_id` is its encoded namespace. `sql/schema/memory.sql` has the functions.

use std::fmt;
use std::time::Duration;

use postgres::Row;
use serde::{Deserialize, Serialize};

use super::batch::SideWrite;
use super::calls::Arguments;
use super::{Param, Session, Shared, params, tables};
use crate::format::limits::{MAX_KEY_BYTES, check_size, check_value};
use crate::format::numbers::random;
use crate::format::seal::{Key, Keys};
use crate::format::{document, namespace};
use crate::{Error, ErrorKind, Json, Result};

/// A page has at most this many rows, and ends with the one that takes its values past this size.
pub(crate) const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: i64 = 4 << 20;

/// Over 100,000 years. Any longer `ttl` counts as this, so that adding it to the time is safe.
const LONGEST_TTL_MS: u128 = 1 << 52;

/// One value in the long-term memory. Times are Unix milliseconds by the server's clock.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Item {
    /// Its namespace's labels.
    pub namespace: Vec<String>,
    /// Its name within the namespace.
    pub key: String,
    /// What was put.
    pub value: Json,
    /// When it was first put.
    pub created_at: i64,
    /// When it was last put.
    pub updated_at: i64,
    /// When its `ttl` runs out, if it has one.
    pub expires_at: Option<i64>,
    /// A positive number that each put replaces with another, in no order.
    pub version: i64,
}

/// Where an item is. Addresses sort as the table's index does.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address {
    pub(crate) thread_id: String,
    pub(crate) key: Vec<u8>,
}

impl Address {
    pub(crate) fn new(labels: &[impl AsRef<str>], key: &str) -> Result<Self> {
        let (thread_id, key) = (namespace::encode(labels), key.as_bytes().to_vec());
        check_size(thread_id.len() + key.len(), MAX_KEY_BYTES)
            .map_err(|error| error.context("namespace plus key"))?;
        Ok(Self { thread_id, key })
    }

    pub(super) fn of(row: &Row) -> Self {
        let (thread_id, key) = (row.get(0), row.get(1));
        Self { thread_id, key }
    }

    /// What the item's value is stored as.
    pub(crate) fn seal(&self, key: Option<&Key>, value: &Json) -> Result<Vec<u8>> {
        check_value("the value", value)?;
        let name = String::from_utf8_lossy(&self.key);
        document::seal(key, &self.thread_id, &["item", &name], value)
    }
}

/// How an error names the item.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = namespace::decode(&self.thread_id).unwrap_or_default();
        let key = String::from_utf8_lossy(&self.key);
        write!(f, "item {key:?} of {labels:?}")
    }
}

/// An item as its row has it.
pub(crate) struct StoredItem {
    pub(crate) address: Address,
    row: Row,
}

impl StoredItem {
    fn new(row: Row) -> Self {
        let address = Address::of(&row);
        Self { address, row }
    }

    pub(crate) fn document(&self) -> &[u8] {
        self.row.get(2)
    }

    pub(crate) fn open(&self, keys: &Keys) -> Result<Item> {
        let (thread_id, row) = (&self.address.thread_id, &self.row);
        let namespace = namespace::decode(thread_id)?;
        let key = String::from_utf8_lossy(&self.address.key).into_owned();
        let value = document::open(keys, thread_id, &["item", &key], self.document())
            .map_err(|error| error.context(&self.address))?;
        Ok(Item {
            namespace,
            key,
            value,
            version: row.get(3),
            created_at: row.get(4),
            updated_at: row.get(5),
            expires_at: row.get(6),
        })
    }
}

/// Whether the database has the table. A read-only store may be looking at one that an earlier
/// release prepared, whose memory is empty.
pub(crate) fn exists(session: &mut Session) -> Result<bool> {
    let sql = "SELECT to_regclass('neograph_pg_memory') IS NOT NULL";
    Ok(tables::unmigrated(session)?.is_none() || session.query_one(sql, &[])?.get(0))
}

pub(super) fn read(session: &mut Session, sql: &str, params: &[Param]) -> Result<Vec<Row>> {
    match exists(session)? {
        true => session.call(sql, params),
        false => Ok(Vec::new()),
    }
}

pub(crate) fn get(session: &mut Session, address: &Address) -> Result<Option<StoredItem>> {
    let sql = "SELECT * FROM neograph_pg_item_v3($1, $2)";
    let mut rows = read(session, sql, &params![address.thread_id, address.key])?;
    Ok(rows.pop().map(StoredItem::new))
}

/// The items under a prefix that are still to be read.
pub(crate) struct Range {
    pub(super) next: Address,
    /// The first namespace after the prefix.
    pub(super) beyond: String,
    /// Upkeep also reads the rows that have expired and are still there.
    with_expired: bool,
    pub(crate) is_done: bool,
}

impl Range {
    pub(crate) fn new(prefix: &[impl AsRef<str>]) -> Self {
        let (thread_id, key) = (namespace::encode(prefix), Vec::new());
        Self {
            beyond: namespace::beyond(&thread_id),
            next: Address { thread_id, key },
            with_expired: false,
            is_done: false,
        }
    }

    /// Every row of the table.
    pub(crate) fn everything() -> Self {
        Self {
            with_expired: true,
            ..Self::new(&[""; 0])
        }
    }

    /// Moves on to what follows `address`.
    pub(crate) fn pass(&mut self, mut address: Address) {
        // The lowest key above it.
        address.key.push(0);
        self.next = address.max(self.next.clone());
    }

    /// Reads up to `most` items, and moves past them.
    pub(crate) fn page(&mut self, session: &mut Session, most: usize) -> Result<Vec<StoredItem>> {
        let sql = "SELECT * FROM neograph_pg_items_v3($1, $2, $3, $4, $5, $6)";
        let (Address { thread_id, key }, most) = (&self.next, most.min(PAGE_ROWS));
        let (limit, with_expired) = (tables::bigint(most), self.with_expired);
        let params = params![thread_id, key, self.beyond, limit, PAGE_BYTES, with_expired];
        let mut rows = read(session, sql, &params)?;
        let found = rows.len();
        rows.retain(|row| row.get::<_, Option<&[u8]>>(2).is_some());
        self.is_done = found < most && rows.len() == found;
        if let Some(last) = rows.last() {
            self.pass(Address::of(last));
        }
        Ok(rows.into_iter().map(StoredItem::new).collect())
    }

    /// The namespaces that hold an item, in a range that has not been moved.
    pub(crate) fn namespaces(&self, session: &mut Session) -> Result<Vec<Vec<String>>> {
        let sql = "SELECT neograph_pg_namespaces_v3($1, $2)";
        let rows = read(session, sql, &params![self.next.thread_id, self.beyond])?;
        let encoded = rows.iter().flat_map(|row| row.get::<_, Vec<&str>>(0));
        encoded.map(namespace::decode).collect()
    }
}

/// How to put an item.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PutOptions {
    /// After this long the item is never returned. Without it the item stays, even if the one that
    /// it replaces had a `ttl`.
    pub ttl: Option<Duration>,
    /// Fail with [`ErrorKind::Conflict`] unless the item has this [`version`](Item::version). With
    /// 0 there must be no item.
    pub if_version: Option<i64>,
}

/// A put, or a deletion.
pub(crate) struct ItemWrite {
    address: Address,
    /// Nothing for a deletion.
    document: Option<Vec<u8>>,
    options: PutOptions,
    key_ids: String,
}

impl ItemWrite {
    pub(crate) fn new(
        address: Address,
        value: Option<&Json>,
        options: PutOptions,
        shared: &Shared,
    ) -> Result<Self> {
        if options.ttl.is_some_and(|ttl| ttl.is_zero()) {
            return Err(Error::invalid("ttl must be a positive duration"));
        }
        let seal = |value| address.seal(shared.key_for(shared.storage), value);
        Ok(Self {
            document: value.map(seal).transpose()?,
            address,
            options,
            key_ids: shared.key_ids.clone(),
        })
    }
}

/// Random, so that an item that was deleted and put again does not get an old version back. It has
/// 53 bits, which any reader of JSON keeps exactly.
fn new_version() -> i64 {
    (random() >> 11).max(1).cast_signed()
}

impl SideWrite for ItemWrite {
    fn thread_id(&self) -> &str {
        &self.address.thread_id
    }

    fn function(&self) -> &'static str {
        "neograph_pg_write_item_v3"
    }

    fn arguments<'a>(&'a self, call: &mut Arguments<'a>) {
        let milliseconds = |ttl: Duration| ttl.as_nanos().div_ceil(1_000_000).min(LONGEST_TTL_MS);
        call.with("item", Some(&self.address.key[..]))
            .with("document", self.document.as_deref())
            .with("new_version", new_version())
            .with(
                "ttl_ms",
                self.options.ttl.map(milliseconds).map(tables::bigint),
            )
            .with("expected", self.options.if_version)
            .with("keys", &self.key_ids);
    }

    fn bytes(&self) -> usize {
        self.document.as_ref().map_or(0, Vec::len)
    }

    fn is_shareable(&self) -> bool {
        true
    }

    fn refusal(&self, word: &str) -> Option<Error> {
        let (kind, why) = match word {
            "changed" => (ErrorKind::Conflict, "is not as it was read"),
            "sealed" => (ErrorKind::Key, "is encrypted with a key that was not given"),
            _ => return None,
        };
        Some(Error::new(kind, format!("{} {why}", self.address)))
    }
}
