//! Rewriting checkpoints into another storage, by saving each again in its place.

use std::ops::ControlFlow::{self, Continue};
use std::sync::Arc;

use postgres::types::Type;
use serde::Serialize;

use super::groups::{self, Groups};
use super::pending::{self, Numbered};
use super::sweep::{self, Sweep};
use super::verify::Damage;
use super::walk::{Chore, Threads, Walk};
use crate::db::batch::{self, Change, Write};
use crate::db::checkpoints::in_checkpoint;
use crate::db::locks::locked;
use crate::db::save::Save;
use crate::db::{Session, Shared, load, tables};
use crate::format::filing::COMPACT_MARK;
use crate::format::pending::Row;
use crate::format::seal::{self, Keys};
use crate::pool::Effect;
use crate::{Call, Checkpoints, Error, ErrorKind, Result, Storage, Store};

/// A transaction ends once it has saved this much JSON.
const STEP_BYTES: usize = 32 << 20;

/// What `convert` did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Converted {
    /// Checkpoints rewritten.
    pub checkpoints: u64,
    /// Checkpoints and pending writes left as they were: damaged, or more than the other storage
    /// can hold.
    pub skipped: u64,
}

impl Store {
    /// Rewrites every checkpoint that is in another storage or in format 1, or encrypted with
    /// another key than the first, and deletes the rows that this frees. `progress` is told how
    /// many checkpoints each batch looked at.
    pub fn convert(
        &self,
        to: Storage,
        mut progress: impl FnMut(u64) + Send + 'static,
    ) -> Call<Converted> {
        self.convert_each(to, move |count, _| progress(count))
    }

    /// Like [`convert`](Self::convert), but also tells `report` of each that it skips.
    pub fn convert_each(
        &self,
        to: Storage,
        report: impl FnMut(u64, Vec<Damage>) + Send + 'static,
    ) -> Call<Converted> {
        let step = Target::new(to, &self.pool.shared).map(|target| {
            let converted = Converted::default();
            let convert = Convert {
                target,
                report,
                converted,
            };
            let mut walk = Walk::new(Threads::families(""), convert);
            move |session: &mut Session| {
                Ok(walk.step(session)?.map_break(|()| walk.chore.converted))
            }
        });
        Call::steps(&self.pool, Effect::Writes, step).named("convert", None)
    }
}

struct Target {
    storage: Storage,
    shared: Arc<Shared>,
    keys: Keys,
    /// The condition on a checkpoint `c` that is not yet as it should be.
    due: String,
}

/// What one transaction did.
#[derive(Default)]
struct Done {
    checkpoints: u64,
    /// Those, and the checkpoints that were skipped.
    looked_at: usize,
    /// Those that were loaded and not reached.
    left: usize,
    skipped: Vec<Damage>,
}

impl Done {
    /// Passes over what is wrong with one row. A missing key is wrong with the call.
    fn keep<T>(&mut self, thread_id: &str, id: &str, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::InvalidInput) => {
                self.skipped.push(Damage::new(thread_id, id, &error));
                Ok(None)
            }
            result => result.map(Some),
        }
    }
}

impl Target {
    fn new(storage: Storage, shared: &Arc<Shared>) -> Result<Self> {
        let due = match (storage, shared.key_for(storage)) {
            // Rows that NeoGraph's own stores wrote have no shape, and are as they should be.
            (Storage::Compatible, _) => "(strpos(c.interrupt_phase, ':') > 0
                OR c.ngpg_shape IS NOT NULL AND c.ngpg_digest IS NULL)"
                .to_owned(),
            (Storage::Compact, _) => {
                format!("NOT starts_with(c.interrupt_phase, '{COMPACT_MARK}')")
            }
            (Storage::Encrypted, Some(key)) => format!(
                "encode(substr(c.ngpg_sealed, 2, 4), 'hex') IS DISTINCT FROM '{}'",
                key.id()
            ),
            (Storage::Encrypted, None) => {
                return Err(Error::new(ErrorKind::Key, "encrypting needs a key"));
            }
        };
        // Reading plain rows is what a conversion is for. But a rotation, which has several keys,
        // must not make a planted row authentic.
        let rotates = storage == Storage::Encrypted && shared.keys.all.len() > 1;
        let keys = Keys {
            accept_plain: shared.keys.accept_plain || !rotates,
            ..shared.keys.clone()
        };
        Ok(Self {
            storage,
            shared: Arc::clone(shared),
            keys,
            due,
        })
    }

    /// Saves each thread's checkpoints, oldest first, until a step's worth is done. One statement
    /// takes the next of every thread.
    fn save(&self, session: &mut Session, mut threads: Vec<(&str, Checkpoints)>) -> Result<Done> {
        let (mut done, mut bytes) = (Done::default(), 0);
        (threads.iter_mut()).for_each(|(_, loaded)| loaded.keys = self.keys.clone());
        loop {
            done.left = threads.iter().map(|(_, loaded)| loaded.len()).sum();
            if done.left == 0 || bytes >= STEP_BYTES {
                return Ok(done);
            }
            let mut round = Vec::new();
            for (thread_id, loaded) in &mut threads {
                let id = loaded
                    .next_id()
                    .filter(|_| bytes < STEP_BYTES)
                    .map(str::to_owned);
                let Some((id, next)) = id.and_then(|id| Some((id, loaded.next()?))) else {
                    continue;
                };
                done.looked_at += 1;
                let save = next.and_then(|checkpoint| {
                    let save = Save::new(checkpoint, self.storage, &self.shared);
                    save.map_err(|error| in_checkpoint(error, thread_id, &id))
                });
                if let Some(mut save) = done.keep(thread_id, &id, save)? {
                    save.keeps_place = true;
                    let write = Write::new(Change::Save(Box::new(save)), &self.shared);
                    bytes += write.bytes();
                    round.push(write);
                }
            }
            done.checkpoints += round.len() as u64;
            batch::apply_all(session, round)?;
        }
    }

    /// Pending writes differ only in whether they are encrypted, and with which key.
    fn rewrite(&self, session: &mut Session, writes: Vec<Numbered>, done: &mut Done) -> Result<()> {
        let key = self.shared.key_for(self.storage);
        for Numbered { row, seq } in writes {
            if row.sealed.as_deref().and_then(seal::key_of) == key.map(|key| key.raw_id()) {
                continue;
            }
            let (thread_id, parent_id) = (row.thread_id.clone(), row.parent_id.clone());
            let new = row
                .open(&self.keys)
                .and_then(|it| Row::new(&thread_id, &parent_id, it, key));
            if let Some(new) = done.keep(&thread_id, &parent_id, new)? {
                pending::rewrite(session, &new, seq)?;
            }
        }
        Ok(())
    }

    /// A budget's settled effects hold the model's replies, which nothing reads again.
    fn blank_effects(&self, session: &mut Session, thread_ids: &[String]) -> Result<()> {
        if self.storage == Storage::Encrypted {
            let sql = "UPDATE neograph_checkpoint_managed_budget_effects
                SET effect_json = effect_json || '{\"outcome\":{}}'
                WHERE thread_id = ANY ($1) AND effect_json ->> 'state' <> 'pending'
                    AND effect_json -> 'outcome' <> '{}'";
            session.query(sql, &[(&thread_ids, Type::TEXT_ARRAY)])?;
        }
        Ok(())
    }
}

/// Among rows without a number their order in the table decides, which rewriting changes. So the
/// latest gets one.
fn keep_latest(session: &mut Session, thread_ids: &[String]) -> Result<()> {
    let latest = "SELECT checkpoint_id, save_seq IS NULL FROM neograph_checkpoints
        WHERE thread_id = asked.thread_id ORDER BY {newest_first} LIMIT 1";
    for (thread_id, rows) in
        thread_ids
            .iter()
            .zip(tables::read_each(session, thread_ids, latest, &[])?)
    {
        for row in rows.iter().filter(|row| row.get(1)) {
            let sql = "UPDATE neograph_checkpoints SET save_seq = 1
                WHERE thread_id = $1 AND checkpoint_id = $2";
            session.query(
                sql,
                &[
                    (thread_id, Type::TEXT),
                    (&row.get::<_, &str>(0), Type::TEXT),
                ],
            )?;
        }
    }
    Ok(())
}

/// Users' SQL takes no thread's lock. This waits for their edits, and holds off new ones.
fn hold_checkpoints(
    session: &mut Session,
    thread_ids: &[String],
    condition: &str,
    ids: Option<&[String]>,
) -> Result<()> {
    // A row that nobody is changing has no xmax, and locking all would rewrite them for each batch.
    let values = "SELECT FROM neograph_checkpoint_blobs AS b
        WHERE b.thread_id = asked.thread_id AND b.xmax <> '0' FOR SHARE";
    tables::read_each(session, thread_ids, values, &[])?;
    let sql = format!(
        "SELECT FROM neograph_checkpoints AS c WHERE c.thread_id = asked.thread_id
            AND ($2 IS NULL OR c.checkpoint_id = ANY ($2)) AND {condition} FOR UPDATE"
    );
    tables::read_each(session, thread_ids, &sql, &[(&ids, Type::TEXT_ARRAY)]).map(drop)
}

struct Convert<F> {
    target: Target,
    report: F,
    converted: Converted,
}

#[derive(Default)]
struct Cursor {
    groups: Groups,
    after_write: Option<pending::After>,
    /// Once the checkpoints and the pending writes are done.
    sweep: Option<Sweep>,
}

impl<F: FnMut(u64, Vec<Damage>)> Convert<F> {
    fn record(&mut self, done: Done) {
        self.converted.checkpoints += done.checkpoints;
        self.converted.skipped += done.skipped.len() as u64;
        (self.report)(done.looked_at as u64, done.skipped);
    }

    fn next_writes(
        &mut self,
        session: &mut Session,
        thread_id: &str,
        cursor: &mut Cursor,
    ) -> Result<()> {
        let (thread_ids, mut done) = ([thread_id.to_owned()], Done::default());
        let end = locked(session, &thread_ids, true, |session| {
            pending::hold(session, &thread_ids, cursor.after_write.as_ref())?;
            let page = pending::page(session, thread_id, cursor.after_write.as_ref())?;
            let end = page.last().map(Numbered::position);
            match end {
                Some(_) => self.target.rewrite(session, page, &mut done)?,
                None => self.target.blank_effects(session, &thread_ids)?,
            }
            Ok(end)
        })?;
        cursor.sweep = end.is_none().then(Sweep::default);
        cursor.after_write = end;
        self.record(done);
        Ok(())
    }
}

/// A thread's locks are held from the load to the save, so nothing newer is overwritten.
impl<F: FnMut(u64, Vec<Damage>)> Chore for Convert<F> {
    type Cursor = Cursor;

    fn short(&mut self, session: &mut Session, thread_ids: &[String]) -> Result<()> {
        let target = &self.target;
        let done = locked(session, thread_ids, false, |session| {
            keep_latest(session, thread_ids)?;
            hold_checkpoints(session, thread_ids, &target.due, None)?;
            let loaded = load::fetch(session, thread_ids, &target.due, &[])?;
            let loaded = loaded.into_iter().map(Checkpoints::oldest_first);
            let threads = thread_ids.iter().map(String::as_str).zip(loaded).collect();
            let mut done = target.save(session, threads)?;
            if done.left > 0 {
                return Err(Error::new(
                    ErrorKind::Overloaded,
                    "small rows make large states",
                ));
            }
            pending::hold(session, thread_ids, None)?;
            let writes = pending::all(session, thread_ids)?;
            target.rewrite(session, writes, &mut done)?;
            target.blank_effects(session, thread_ids)?;
            sweep::whole(session, thread_ids).map(|()| done)
        })?;
        self.record(done);
        Ok(())
    }

    fn long(
        &mut self,
        session: &mut Session,
        thread_id: &str,
        cursor: &mut Cursor,
    ) -> Result<ControlFlow<()>> {
        if let Some(sweep) = &mut cursor.sweep {
            let flow = sweep.step(session, thread_id)?;
            return sweep.no_room.take().map_or(Ok(flow), Err);
        }
        let (target, thread_ids) = (&self.target, [thread_id.to_owned()]);
        let ids = cursor
            .groups
            .ahead(session, thread_id, &target.due)?
            .to_vec();
        if ids.is_empty() {
            return self.next_writes(session, thread_id, cursor).map(Continue);
        }
        let converted = locked(session, &thread_ids, true, |session| {
            keep_latest(session, &thread_ids)?;
            hold_checkpoints(session, &thread_ids, &target.due, Some(&ids))?;
            let (loaded, covered) = groups::load(session, thread_id, &ids)?;
            let done = target.save(session, vec![(thread_id, loaded)])?;
            // Ids that have gone meanwhile make this too few, and some are then converted twice.
            Ok((
                if done.left > 0 {
                    done.looked_at
                } else {
                    covered
                },
                done,
            ))
        });
        match (converted, &ids[..]) {
            (Ok((count, done)), _) => {
                cursor.groups.advance(count);
                self.record(done);
            }
            (Err(error), _) if !is_refused(&error) => return Err(error),
            (Err(error), [id]) => {
                let skipped = vec![Damage::new(
                    thread_id,
                    id,
                    &in_checkpoint(error, thread_id, id),
                )];
                cursor.groups.advance(1);
                self.record(Done {
                    looked_at: 1,
                    skipped,
                    ..Done::default()
                });
            }
            (Err(_), _) => cursor.groups.halve(ids.len()),
        }
        Ok(Continue(()))
    }
}

/// Whether the server refused a value itself: as bad data, past a limit, or too large to allocate.
fn is_refused(error: &Error) -> bool {
    let class = error.sqlstate().and_then(|code| code.get(..2));
    error.kind() == ErrorKind::Database && matches!(class, Some("22" | "54" | "XX"))
}
