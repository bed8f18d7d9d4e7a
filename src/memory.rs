//! Long-term memory: the items that NeoGraph's nodes keep across threads.

use std::ops::ControlFlow::{Break, Continue};

use serde::Deserialize;

use crate::db::Session;
use crate::db::batch::Change;
use crate::db::memory::{self, Address, Item, ItemWrite, PutOptions, Range};
use crate::format::namespace;
use crate::json::filter::Filter;
use crate::pool::Intent;
use crate::{Call, Json, Result, Store};

/// With a filter, the first page has at least this many rows. Each later one is four times as long,
/// so a filter that most items pass reads few, and one that few pass takes few round trips.
const FIRST_FILTERED_ROWS: usize = 128;

/// A store's long-term memory. An item has a key within a namespace, which is a list of labels.
///
/// Claims do not concern it.
#[derive(Clone, Copy)]
pub struct Memory<'a>(pub(crate) &'a Store);

/// Which items to list.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ItemQuery {
    /// The labels that their namespaces start with.
    pub prefix: Vec<String>,
    /// Conditions on the value, such as `{"kind": "diet", "score": {"$gte": 3}}`. Every item under
    /// the prefix is read until `limit` have passed.
    pub filter: Option<Json>,
    /// The namespace and key of the last item of the previous page.
    pub after: Option<(Vec<String>, String)>,
    /// The most items to return.
    pub limit: usize,
}

impl Store {
    /// The long-term memory in this store's database.
    pub fn memory(&self) -> Memory<'_> {
        Memory(self)
    }
}

impl Memory<'_> {
    fn write(
        self,
        address: Result<Address>,
        value: Option<&Json>,
        options: PutOptions,
    ) -> Call<()> {
        let pool = &self.0.pool;
        let write = address.and_then(|it| ItemWrite::new(it, value, options, &pool.shared));
        Call::write(pool, write.map(|it| Change::Side(Box::new(it))), ())
    }

    /// Stores an item, in place of any that has its namespace and key.
    pub fn put(
        self,
        labels: &[impl AsRef<str>],
        key: &str,
        value: &Json,
        options: PutOptions,
    ) -> Call<()> {
        self.write(Address::new(labels, key), Some(value), options)
            .named("put_item", Some(&namespace::encode(labels)))
    }

    /// Erases an item, if it is there.
    pub fn delete_item(self, labels: &[impl AsRef<str>], key: &str) -> Call<()> {
        self.write(Address::new(labels, key), None, PutOptions::default())
            .named("delete_item", Some(&namespace::encode(labels)))
    }

    /// One item.
    pub fn get(self, labels: &[impl AsRef<str>], key: &str) -> Call<Option<Item>> {
        let body = Address::new(labels, key).map(|address| {
            move |session: &mut Session| {
                let found = memory::get(session, &address)?;
                found.map(|it| it.open(&session.shared.keys)).transpose()
            }
        });
        (self.0.read(body)).named("get_item", Some(&namespace::encode(labels)))
    }

    /// One page of items, ordered by their labels and then their keys, byte by byte.
    pub fn search(self, query: ItemQuery) -> Call<Vec<Item>> {
        let filter = query.filter.as_ref().map(Filter::new).transpose();
        let step = filter.and_then(|filter| {
            let (mut range, mut found) = (Range::new(&query.prefix), Vec::new());
            if let Some((labels, key)) = &query.after {
                range.pass(Address::new(labels, key)?);
            }
            let mut least_rows = filter.as_ref().map_or(0, |_| FIRST_FILTERED_ROWS);
            Ok(move |session: &mut Session| {
                for stored in range.page(session, least_rows.max(query.limit - found.len()))? {
                    if found.len() == query.limit {
                        break;
                    }
                    let item = stored.open(&session.shared.keys)?;
                    if filter.as_ref().is_none_or(|it| it.matches(&item.value)) {
                        found.push(item);
                    }
                }
                least_rows = least_rows.saturating_mul(4);
                Ok(match range.is_done || found.len() == query.limit {
                    true => Break(std::mem::take(&mut found)),
                    false => Continue(()),
                })
            })
        });
        Call::steps(&self.0.pool, Intent::Reads, step).named("search_items", None)
    }

    /// The namespaces under a prefix that hold an item, in the order of [`search`](Self::search).
    pub fn list_namespaces(self, prefix: &[impl AsRef<str>]) -> Call<Vec<Vec<String>>> {
        let range = Range::new(prefix);
        let body = move |session: &mut Session| range.namespaces(session);
        self.0.read(Ok(body)).named("list_namespaces", None)
    }
}
