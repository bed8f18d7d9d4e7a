//! Deleting the value rows that no checkpoint needs.
//!
//! A row that no checkpoint names may still be the base of one that is named, its heir. The heir is
//! made whole first. Where that cannot be, for damage or want of a key, what it rests on stays.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::ControlFlow::{self, Break, Continue};

use postgres::types::Type;

use crate::db::locks::locked;
use crate::db::values::Whole;
use crate::db::{Param, Session, load, tables};
use crate::{Error, ErrorKind, Result};

/// Rows for each transaction: a thread's writers wait some tens of milliseconds.
pub(super) const BATCH_ROWS: usize = 1000;

const DISK_FULL: &str = "53100";

/// One channel's rows, by their numbers.
struct Channel {
    thread_id: String,
    name: String,
    /// Nothing rests on these.
    loose: Vec<i64>,
    heirs: Vec<i64>,
}

fn survey(session: &mut Session, thread_ids: &[String]) -> Result<Vec<Channel>> {
    let each = tables::read_each(
        session,
        thread_ids,
        include_str!("../db/sql/unnamed.sql"),
        &[],
    )?;
    let channels = thread_ids.iter().zip(each).flat_map(|(thread_id, rows)| {
        rows.into_iter().map(move |row| {
            let (numbers, bases): (Vec<i64>, Vec<Option<i64>>) = (row.get(1), row.get(2));
            let rows = numbers
                .into_iter()
                .zip(bases)
                .zip(row.get::<_, Vec<bool>>(3));
            let (named, unnamed): (Vec<_>, Vec<_>) = rows.partition(|(_, is_named)| *is_named);
            let mut unnamed: HashMap<_, _> = unnamed.into_iter().map(|(row, _)| row).collect();
            let is_heir =
                |(_, base): &(i64, Option<i64>)| base.is_some_and(|it| unnamed.contains_key(&it));
            let heirs = Vec::from_iter(named.into_iter().map(|(row, _)| row).filter(is_heir));
            for &(_, mut base) in &heirs {
                while let Some(next) = base.and_then(|base| unnamed.remove(&base)) {
                    base = next;
                }
            }
            Channel {
                thread_id: thread_id.clone(),
                name: row.get(0),
                loose: unnamed.into_keys().collect(),
                heirs: heirs.into_iter().map(|(number, _)| number).collect(),
            }
        })
    });
    Ok(channels.collect())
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
    let mut wanted: BTreeMap<String, BTreeSet<_>> = BTreeMap::new();
    for channel in channels.iter().filter(|it| !it.heirs.is_empty()) {
        let heirs = channel
            .heirs
            .iter()
            .map(|&number| (channel.name.as_str(), number));
        wanted
            .entry(channel.thread_id.clone())
            .or_default()
            .extend(heirs);
    }
    let mut any = false;
    for (thread_id, values) in load::values(session, &wanted)? {
        for (channel, number) in &wanted[&thread_id] {
            let (text, frame) =
                match values.whole(&thread_id, channel, *number, &session.shared.keys) {
                    Ok(Whole::Text(text)) => (Some(text), None),
                    Ok(Whole::Frame(frame)) => (None, Some(frame)),
                    Err(error) if error.kind() == ErrorKind::Internal => return Err(error),
                    Err(_) => continue,
                };
            let sql = "UPDATE neograph_checkpoint_blobs SET blob_text = $4, ngpg_patch = $5,
                    ngpg_base = NULL, ngpg_tail = NULL, ngpg_place = NULL
                WHERE thread_id = $1 AND channel = $2 AND version = $3";
            let params: [Param; 5] = [
                (&thread_id, Type::TEXT),
                (channel, Type::TEXT),
                (number, Type::INT8),
                (&text, Type::TEXT),
                (&frame, Type::BYTEA),
            ];
            session.query(sql, &params)?;
            any = true;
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
