//! Rewriting checkpoints into the other kind of storage, by saving each again in its place.

use std::collections::{BTreeMap, HashSet};
use std::ops::ControlFlow::{self, Continue};

use postgres::types::Type;
use serde::Serialize;

use super::groups::{Groups, load_threads};
use super::walk::{Chore, Threads, Walk};
use super::{locked, sweep};
use crate::db::Session;
use crate::db::batch::{self, Applied, Write};
use crate::db::load;
use crate::db::save::Save;
use crate::format::filing::COMPACT_MARK;
use crate::format::foreign::ENVELOPE;
use crate::hints::Hints;
use crate::pool::Effect;
use crate::{Call, Checkpoints, Result, Storage, Store};

/// What `convert` did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Converted {
    /// Checkpoints rewritten.
    pub checkpoints: u64,
    /// Checkpoints left as they were: damaged, past a limit, or holding state that only NeoGraph
    /// 0.16 can write back.
    pub skipped: u64,
}

impl Store {
    /// Rewrites every checkpoint that is in the other kind of storage, and deletes the rows that
    /// this frees. `progress` is told how many checkpoints each batch looked at.
    pub fn convert(
        &self,
        to: Storage,
        progress: impl FnMut(u64) + Send + 'static,
    ) -> Call<Converted> {
        let negation = if to == Storage::Compact { "NOT" } else { "" };
        let convert = Convert {
            to,
            due: format!("{negation} starts_with(interrupt_phase, '{COMPACT_MARK}')"),
            progress,
            converted: Converted::default(),
        };
        let mut walk = Walk::new(Threads::all(), convert);
        let step = move |session: &mut Session| {
            Ok(walk.step(session)?.map_break(|()| walk.chore.converted))
        };
        Call::steps(&self.pool, Effect::Writes, Ok(step))
    }
}

struct Convert<F> {
    to: Storage,
    /// The condition on a checkpoint that is in the other storage.
    due: String,
    progress: F,
    converted: Converted,
}

#[derive(Default)]
struct Cursor {
    groups: Groups,
    hints: Hints,
}

/// The checkpoints that one transaction has locked.
#[derive(Default)]
struct Due {
    count: u64,
    /// By thread, the ids of those that this store can write back in full.
    possible: BTreeMap<String, HashSet<String>>,
}

/// What one transaction saved.
#[derive(Default)]
struct Saved {
    checkpoints: u64,
    bytes: usize,
}

/// A thread's locks are held from the load to the save, so nothing newer is overwritten.
impl<F: FnMut(u64)> Chore for Convert<F> {
    type Cursor = Cursor;

    fn short(&mut self, session: &mut Session, thread_ids: &[String]) -> Result<()> {
        let (due, saved) = locked(session, thread_ids, false, |session| {
            let due = self.lock_rows(session, thread_ids, None)?;
            let loaded = load_threads(session, &Vec::from_iter(due.possible.keys().cloned()))?;
            let mut hints = vec![Hints::new(); loaded.len()];
            let saved = self.save(session, &due, loaded, &mut hints)?;
            sweep::whole(session, thread_ids).map(|()| (due, saved))
        })?;
        self.record(&due, &saved);
        Ok(())
    }

    fn long(
        &mut self,
        session: &mut Session,
        thread_id: &str,
        cursor: &mut Cursor,
    ) -> Result<ControlFlow<()>> {
        let ids = cursor.groups.ahead(session, thread_id, &self.due)?;
        if ids.is_empty() {
            return sweep::step(session, thread_id);
        }
        let thread_ids = [thread_id.to_owned()];
        let (due, saved) = locked(session, &thread_ids, true, |session| {
            let due = self.lock_rows(session, &thread_ids, Some(ids))?;
            let loaded = vec![load::group(session, thread_id, ids)?];
            let saved = self.save(
                session,
                &due,
                loaded,
                std::slice::from_mut(&mut cursor.hints),
            )?;
            Ok((due, saved))
        })?;
        cursor.groups.advance(saved.bytes);
        self.record(&due, &saved);
        Ok(Continue(()))
    }
}

impl<F: FnMut(u64)> Convert<F> {
    fn record(&mut self, due: &Due, saved: &Saved) {
        self.converted.checkpoints += saved.checkpoints;
        self.converted.skipped += due.count - saved.checkpoints;
        (self.progress)(due.count);
    }

    /// Finds the checkpoints that are due, and holds off users' SQL, which takes no thread's lock.
    fn lock_rows(
        &self,
        session: &mut Session,
        thread_ids: &[String],
        ids: Option<&[String]>,
    ) -> Result<Due> {
        let threads = [(&thread_ids as _, Type::TEXT_ARRAY)];
        session.query(include_str!("../db/sql/pin_latest.sql"), &threads)?;
        let sql = format!(
            "SELECT thread_id, checkpoint_id, ngpg_shape IS NULL AND metadata ? $3 AS is_wrapped
            FROM neograph_checkpoints
            WHERE thread_id = ANY ($1) AND ($2 IS NULL OR checkpoint_id = ANY ($2)) AND {}
            FOR UPDATE",
            self.due
        );
        let params = [
            (&thread_ids as _, Type::TEXT_ARRAY),
            (&ids as _, Type::TEXT_ARRAY),
            (&ENVELOPE as _, Type::TEXT),
        ];
        let mut due = Due::default();
        for row in session.query(&sql, &params)? {
            due.count += 1;
            if !row.get::<_, bool>("is_wrapped") {
                due.possible
                    .entry(row.get(0))
                    .or_default()
                    .insert(row.get(1));
            }
        }
        Ok(due)
    }

    /// The save of a thread's next checkpoint that is due and sound.
    fn next_save(&self, due: &Due, thread: &mut Checkpoints, hints: &Hints) -> Option<Write> {
        let mut wanted = thread.flatten().filter(|checkpoint| {
            let ids = due.possible.get(&checkpoint.thread_id);
            ids.is_some_and(|ids| ids.contains(&checkpoint.id))
        });
        let save = wanted.find_map(|checkpoint| Save::new(checkpoint, self.to, hints).ok())?;
        Some(Write::Save(Box::new(save)))
    }

    /// Saves each thread's checkpoints oldest first. One statement takes the next of every thread.
    fn save(
        &self,
        session: &mut Session,
        due: &Due,
        threads: Vec<Checkpoints>,
        hints: &mut [Hints],
    ) -> Result<Saved> {
        let mut threads: Vec<_> = threads.into_iter().map(Checkpoints::oldest_first).collect();
        let (mut saved, mut round) = (Saved::default(), Vec::new());
        loop {
            if round.is_empty() {
                round.extend(
                    threads
                        .iter_mut()
                        .enumerate()
                        .filter_map(|(index, thread)| {
                            Some((index, self.next_save(due, thread, &hints[index])?))
                        }),
                );
            }
            if round.is_empty() {
                return Ok(saved);
            }
            let mut writes: Vec<_> = round.iter_mut().map(|(_, write)| write).collect();
            let mut applied = batch::apply(session, &mut writes, true)?.into_iter();
            // A save whose hint was outdated stays in the round, to be sent whole.
            round.retain(|(index, write)| {
                let Some(Applied::Saved(next)) = applied.next() else {
                    return true;
                };
                hints[*index] = next;
                saved.checkpoints += 1;
                saved.bytes += write.bytes();
                false
            });
        }
    }
}
