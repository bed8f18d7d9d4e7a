//! Rewriting checkpoints into the other kind of storage, by saving each again in its place.

use std::ops::ControlFlow::{self, Break, Continue};

use postgres::types::Type;
use serde::Serialize;

use super::prune::Sweep;
use super::walk::{self, Groups, Threads};
use crate::db::Session;
use crate::db::batch::{self, Applied, Arguments, Write};
use crate::db::save::Save;
use crate::format::filing::COMPACT_MARK;
use crate::format::foreign::ENVELOPE;
use crate::hints::Hints;
use crate::pool::Effect;
use crate::{Call, Result, Storage, Store};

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
        mut progress: impl FnMut(u64) + Send + 'static,
    ) -> Call<Converted> {
        let (mut threads, mut current) = (Threads::with_prefix(""), Conversion::new(to));
        let mut converted = Converted::default();
        let step = move |session: &mut Session| {
            let Some(thread_id) = threads.current(session)? else {
                return Ok(Break(converted));
            };
            match current.step(session, &thread_id)? {
                Continue(batch) => {
                    converted.checkpoints += batch.checkpoints;
                    converted.skipped += batch.skipped;
                    progress(batch.checkpoints + batch.skipped);
                }
                Break(()) => {
                    threads.advance(1);
                    current = Conversion::new(to);
                }
            }
            Ok(Continue(()))
        };
        Call::steps(&self.pool, Effect::Writes, Ok(step))
    }
}

/// The conversion of one thread.
struct Conversion {
    to: Storage,
    groups: Groups,
    hints: Hints,
    sweep: Sweep,
}

impl Conversion {
    fn new(to: Storage) -> Self {
        let negation = if to == Storage::Compact { "NOT" } else { "" };
        let groups = Groups::new(&format!(
            "{negation} starts_with(interrupt_phase, '{COMPACT_MARK}')"
        ));
        Self {
            to,
            groups,
            hints: Hints::new(),
            sweep: Sweep::default(),
        }
    }

    fn step(
        &mut self,
        session: &mut Session,
        thread_id: &str,
    ) -> Result<ControlFlow<(), Converted>> {
        let ids = self.groups.ahead(session, thread_id)?.to_vec();
        if ids.is_empty() {
            return Ok(self
                .sweep
                .step(session, thread_id)?
                .map_continue(|()| Converted::default()));
        }
        let (converted, bytes) =
            session.transaction(|session| self.rewrite(session, thread_id, &ids))?;
        self.groups.advance(bytes);
        Ok(Continue(converted))
    }

    /// The locks are held from the load to the save, so nothing newer is overwritten.
    fn rewrite(
        &mut self,
        session: &mut Session,
        thread_id: &str,
        ids: &[String],
    ) -> Result<(Converted, usize)> {
        Arguments::locking(vec![thread_id], true).send(session)?;
        let sql = "SELECT checkpoint_id, ngpg_shape IS NULL AND metadata ? $3
            FROM neograph_checkpoints WHERE thread_id = $1 AND checkpoint_id = ANY ($2) FOR UPDATE";
        let rows = session.query(
            sql,
            &[
                (&thread_id, Type::TEXT),
                (&ids, Type::TEXT_ARRAY),
                (&ENVELOPE, Type::TEXT),
            ],
        )?;
        let plain: Vec<String> = rows
            .iter()
            .filter(|row| !row.get::<_, bool>(1))
            .map(|row| row.get(0))
            .collect();
        let (mut checkpoints, mut bytes) = (0, 0);
        for loaded in walk::load(session, thread_id, &plain)?.oldest_first() {
            let Ok(save) =
                loaded.and_then(|checkpoint| Save::new(checkpoint, self.to, &self.hints))
            else {
                continue;
            };
            bytes += save.bytes();
            let mut write = Write::Save(Box::new(save));
            self.hints = loop {
                if let Some(Applied::Saved(hints)) =
                    batch::apply(session, &mut [&mut write], true)?.pop()
                {
                    break hints;
                }
            };
            checkpoints += 1;
        }
        Ok((
            Converted {
                checkpoints,
                skipped: rows.len() as u64 - checkpoints,
            },
            bytes,
        ))
    }
}
