//! Deleting the value rows that no checkpoint needs.
//!
//! A row that no checkpoint names may still be the base of one that is named, its heir. The heir is
//! made whole first. Where that cannot be, for damage or want of a key, what it rests on stays.
//! Deleting needs no room on the disk and making whole does, so all that can go goes before that.

use std::collections::HashMap;

use super::scan::{BATCH_ROWS, Threads};
use crate::db::retention::{self, ValueLink};
use crate::db::{Scope, Session, Transaction, rebase};
use crate::format::numbers;
use crate::{Error, Result};

/// A transaction ends once it has made values of this size whole.
const REBASED_BYTES: usize = 32 << 20;

const DISK_FULL: &str = "53100";

/// Takes threads a batch at a time, each batch in as many transactions as it needs: it deletes the
/// loose rows, makes heirs whole, which leaves their bases loose, and so on until nothing is left.
///
/// A transaction that deletes can start with other work, whose outcome is a `T`. That is where
/// `prune` deletes its checkpoints.
pub(super) struct ValueSweep<T> {
    pub(super) threads: Threads,
    batch: BatchState,
    /// Its outcome is that of the other work, and the batch's next state unless it is finished.
    transaction: Transaction<(T, Option<BatchState>)>,
    /// How many threads had heirs that there was no room for, and the last such error.
    no_room: Option<(u64, Error)>,
}

/// How far the sweep of one batch has got.
#[derive(Clone, Copy, Default)]
struct BatchState {
    /// Every loose row has gone, so heirs are next.
    is_rebasing: bool,
    /// How many heirs could not be made whole. They stay the first that a survey finds.
    stuck: usize,
    /// How many rows to delete at once. Each survey reads the whole thread, so this is at least a
    /// quarter of the loose rows, and a long thread takes few surveys.
    rows: usize,
}

impl<T: Default> ValueSweep<T> {
    pub(super) fn new(threads: Threads) -> Self {
        Self {
            threads,
            batch: BatchState::default(),
            transaction: Transaction::default(),
            no_room: None,
        }
    }

    /// Runs one transaction. `first` is the other work, which also says whether it is finished with
    /// these threads.
    pub(super) fn step(
        &mut self,
        session: &mut Session,
        first: impl Fn(&mut Session, &[String]) -> Result<(T, bool)>,
    ) -> Result<T> {
        let (ids, batch) = (self.threads.batch(session)?, self.batch);
        if ids.is_empty() {
            return Ok(T::default());
        }
        let swept = self
            .transaction
            .run(session, Scope::Upkeep(&ids), |session| {
                if batch.is_rebasing {
                    return Ok((T::default(), Some(batch.rebase(session, &ids)?)));
                }
                match first(session, &ids)? {
                    (outcome, false) => Ok((outcome, Some(batch))),
                    (outcome, true) => Ok((outcome, batch.delete(session, &ids)?)),
                }
            });
        let is_full = |error: &Error| error.sqlstate() == Some(DISK_FULL) && ids.len() == 1;
        let (outcome, next) = match swept {
            Ok(swept) => swept,
            Err(error) if batch.is_rebasing && is_full(&error) => {
                let earlier = self.no_room.take().map_or(0, |(threads, _)| threads);
                self.no_room = Some((earlier + 1, error));
                (T::default(), None)
            }
            Err(error) => {
                self.threads.split(&ids, error)?;
                (T::default(), Some(BatchState::default()))
            }
        };
        if next.is_none() {
            self.threads.advance(ids.len());
        }
        self.batch = next.unwrap_or_default();
        Ok(outcome)
    }

    /// Fails if some threads could not be swept for want of room.
    pub(super) fn finish(&self) -> Result<()> {
        self.no_room.clone().map_or(Ok(()), |(threads, error)| {
            Err(error.context(format_args!(
                "{threads} threads still hold old values that kept ones are patches on; freeing \
                 those needs room for one copy of the kept value, so VACUUM and prune again"
            )))
        })
    }
}

impl BatchState {
    /// Deletes loose rows, and returns the next state unless the batch is finished.
    fn delete(mut self, session: &mut Session, ids: &[String]) -> Result<Option<Self>> {
        let Survey { loose, heirs } = Survey::of(session, ids)?;
        self.rows = self.rows.max(BATCH_ROWS).max(loose.len().div_ceil(4));
        retention::delete_values(session, &loose[..loose.len().min(self.rows)])?;
        self.is_rebasing = loose.len() <= self.rows;
        Ok((!self.is_rebasing || heirs.len() > self.stuck).then_some(self))
    }

    /// Makes some heirs whole, one in memory at a time. That leaves their bases loose.
    fn rebase(mut self, session: &mut Session, ids: &[String]) -> Result<Self> {
        let mut bytes = 0;
        for heir in Survey::of(session, ids)?.heirs.iter().skip(self.stuck) {
            let (thread_id, channel, number) = &heir.row;
            match rebase::make_whole(session, (thread_id, channel, *number), &heir.followers)? {
                Some(size) => bytes += size,
                None => self.stuck += 1,
            }
            if bytes >= REBASED_BYTES {
                break;
            }
        }
        self.is_rebasing = false;
        Ok(self)
    }
}

/// A value's row, by its thread, channel and number.
type RowKey<'a> = (&'a str, String, i64);

/// What is left to do for some threads. Each transaction looks afresh, under their locks.
#[derive(Default)]
struct Survey<'a> {
    /// The rows that nothing names and nothing named rests on.
    loose: Vec<RowKey<'a>>,
    /// In an order that is the same each time, with lower numbers first.
    heirs: Vec<Heir<'a>>,
}

struct Heir<'a> {
    row: RowKey<'a>,
    /// If it is compact, the rows that rest on it.
    followers: Vec<i64>,
}

impl<'a> Survey<'a> {
    fn of(session: &mut Session, thread_ids: &'a [String]) -> Result<Self> {
        let mut survey = Self::default();
        let mut channels = retention::unnamed_values(session, thread_ids)?;
        channels.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        for (thread_id, channel, links) in channels {
            survey.add(|number| (thread_id, channel.clone(), number), &links);
        }
        Ok(survey)
    }

    /// Sorts one channel's rows into loose ones and heirs. `key` names a row of it by its number.
    fn add(&mut self, key: impl Fn(i64) -> RowKey<'a>, links: &[ValueLink]) {
        let unnamed = links.iter().filter(|link| !link.is_named);
        let mut unnamed: HashMap<_, _> = unnamed.map(|link| (link.number, link.base)).collect();
        let mut patches: HashMap<_, Vec<_>> = HashMap::new();
        for link in links.iter().filter(|it| !numbers::is_mirrored(it.number)) {
            patches.entry(link.base).or_default().push(link.number);
        }
        let is_unnamed = |number| unnamed.contains_key(&number);
        let is_heir = |link: &&ValueLink| link.is_named && link.base.is_some_and(is_unnamed);
        for heir in Vec::from_iter(links.iter().filter(is_heir)) {
            // What an heir rests on is not loose.
            let mut base = heir.base;
            while let Some(next) = base.and_then(|base| unnamed.remove(&base)) {
                base = next;
            }
            let (mut followers, mut bases) = (Vec::new(), vec![heir.number]);
            while let Some(base) = bases.pop() {
                // A patch's number is above its base's, unless damage has made a cycle.
                let next = patches.get(&Some(base)).into_iter().flatten();
                let next = next.filter(|&&number| number > base);
                followers.extend(next.clone());
                bases.extend(next);
            }
            let row = key(heir.number);
            self.heirs.push(Heir { row, followers });
        }
        self.loose.extend(unnamed.into_keys().map(key));
    }
}
