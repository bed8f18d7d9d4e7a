//! Deleting the value rows that no checkpoint needs.
//!
//! A row that no checkpoint names may still be the base of one that is named, its heir. The heir is
//! made whole first. Where that cannot be, for damage or want of a key, what it rests on stays.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::ControlFlow::{self, Break, Continue};

use postgres::types::Type;

use crate::db::locks::locked;
use crate::db::rebase::Rebase;
use crate::db::{Param, Session, load, tables};
use crate::format::filing;
use crate::{Error, Result};

/// Rows for each transaction: a thread's writers wait some tens of milliseconds.
pub(super) const BATCH_ROWS: usize = 1000;

const DISK_FULL: &str = "53100";

/// One channel's rows, by their numbers.
struct Channel {
    thread_id: String,
    name: String,
    /// Nothing rests on these.
    loose: Vec<i64>,
    /// In order.
    heirs: Vec<i64>,
    /// Those, and the compact rows that rest on them.
    rebased: HashSet<i64>,
}

impl Channel {
    /// Takes a row of `unnamed.sql`.
    fn new(thread_id: &str, row: &postgres::Row) -> Self {
        let (numbers, bases): (Vec<i64>, Vec<Option<i64>>) = (row.get(1), row.get(2));
        let links = numbers.into_iter().zip(bases);
        let mut rows = Vec::from_iter(links.zip(row.get::<_, Vec<bool>>(3)));
        rows.sort_unstable();
        let unnamed = rows.iter().filter(|(_, is_named)| !is_named);
        let mut unnamed: HashMap<_, _> = unnamed.map(|(link, _)| *link).collect();
        let (mut heirs, mut rebased) = (Vec::new(), HashSet::new());
        for &((number, base), is_named) in &rows {
            if is_named && base.is_some_and(|base| unnamed.contains_key(&base)) {
                heirs.push((number, base));
                rebased.insert(number);
            } else if !filing::is_mirrored(number) && base.is_some_and(|it| rebased.contains(&it)) {
                rebased.insert(number);
            }
        }
        for &(_, mut base) in &heirs {
            while let Some(next) = base.and_then(|base| unnamed.remove(&base)) {
                base = next;
            }
        }
        Self {
            thread_id: thread_id.to_owned(),
            name: row.get(0),
            loose: unnamed.into_keys().collect(),
            heirs: heirs.into_iter().map(|(number, _)| number).collect(),
            rebased,
        }
    }
}

fn survey(session: &mut Session, thread_ids: &[String]) -> Result<Vec<Channel>> {
    let sql = include_str!("../db/sql/unnamed.sql");
    let each = thread_ids
        .iter()
        .zip(tables::read_each(session, thread_ids, sql, &[])?);
    let rows = each.flat_map(|(id, rows)| rows.into_iter().map(move |row| (id, row)));
    Ok(rows.map(|(id, row)| Channel::new(id, &row)).collect())
}

/// Deletes up to `most` loose rows.
fn delete_loose(session: &mut Session, channels: &[Channel], most: usize) -> Result<()> {
    let keys = channels.iter().flat_map(|it| {
        (it.loose.iter()).map(|&number| (it.thread_id.as_str(), it.name.as_str(), number))
    });
    let (threads, names, numbers): (Vec<_>, Vec<_>, Vec<_>) = keys.take(most).collect();
    if threads.is_empty() {
        return Ok(());
    }
    let keys: [(&str, Param); 3] = [
        ("thread_id", (&threads, Type::TEXT_ARRAY)),
        ("channel", (&names, Type::TEXT_ARRAY)),
        ("version", (&numbers, Type::INT8_ARRAY)),
    ];
    tables::delete_by_key(session, "neograph_checkpoint_blobs", &keys)
}

/// Makes the heirs whole, and says whether there were any that could be.
fn rebase(session: &mut Session, channels: &[Channel]) -> Result<bool> {
    let channels = || channels.iter().filter(|it| !it.heirs.is_empty());
    let mut wanted: BTreeMap<String, BTreeSet<_>> = BTreeMap::new();
    for channel in channels() {
        let keys = channel
            .rebased
            .iter()
            .map(|&number| (&*channel.name, number));
        (wanted.entry(channel.thread_id.clone()).or_default()).extend(keys);
    }
    let (values, mut any) = (load::values(session, &wanted)?, false);
    for channel in channels() {
        let rebase = Rebase::new(
            &channel.thread_id,
            &channel.name,
            &values[&channel.thread_id],
        );
        for &heir in &channel.heirs {
            any |= rebase.make_whole(session, heir)?;
        }
    }
    Ok(any)
}

/// Sweeps short threads, in a transaction that holds their locks.
pub(super) fn whole(session: &mut Session, thread_ids: &[String]) -> Result<()> {
    let mut channels = survey(session, thread_ids)?;
    if rebase(session, &channels)? {
        channels = survey(session, thread_ids)?;
    }
    delete_loose(session, &channels, usize::MAX)
}

/// The sweep of a long thread. Deleting needs no free space, so it comes before rebasing too.
#[derive(Default)]
pub(super) struct Sweep {
    rebased: bool,
    /// Rows for each transaction. Each reads the whole thread, so a long one has larger batches.
    batch: usize,
    /// Why the heirs could not be made whole.
    pub(super) no_room: Option<Error>,
}

impl Sweep {
    pub(super) fn step(
        &mut self,
        session: &mut Session,
        thread_id: &str,
    ) -> Result<ControlFlow<()>> {
        let (thread_ids, mut rebasing) = ([thread_id.to_owned()], false);
        let swept = locked(session, &thread_ids, true, |session| {
            let channels = survey(session, &thread_ids)?;
            let loose: usize = channels.iter().map(|channel| channel.loose.len()).sum();
            let has_heirs = !self.rebased && channels.iter().any(|it| !it.heirs.is_empty());
            if loose == 0 && has_heirs {
                rebasing = true;
                return rebase(session, &channels);
            }
            self.batch = self.batch.max(BATCH_ROWS).max(loose.div_ceil(4));
            delete_loose(session, &channels, self.batch).map(|()| loose > self.batch || has_heirs)
        });
        match swept {
            Ok(more) => {
                self.rebased |= rebasing;
                Ok(if more { Continue(()) } else { Break(()) })
            }
            Err(error) if rebasing && error.sqlstate() == Some(DISK_FULL) => {
                self.no_room = Some(error);
                Ok(Break(()))
            }
            Err(error) => Err(error),
        }
    }
}
