//! A checkpoint on its way to the server.
//!
//! [`Save::new`] checks the checkpoint and plans its rows against the thread's baseline. `batch.rs`
//! then calls [`Save::prepare`], and sends [`Save::arguments`] to the function in `save.sql`. If the
//! server finds the baseline outdated, [`Save::start_over`] has it planned again. Otherwise
//! [`Save::remember`] makes it the next save's baseline.

use std::mem::take;
use std::sync::Arc;

use super::calls::{Arguments, Value};
use super::load::{self, Pick};
use super::{Session, Shared};
use crate::format::baseline::Baseline;
use crate::format::draft::Draft;
use crate::format::numbers::random;
use crate::format::plan::{NewRow, Plan};
use crate::json::to_text;
use crate::{Checkpoint, ErrorKind, Result, Storage};

/// A compact state of this size is worth a load, to find a baseline that the store has not kept.
const SHORTEST_FETCHED: usize = 4 << 10;

pub(crate) struct Save {
    draft: Draft,
    /// Also record that the thread has a managed budget.
    pub(crate) obliged: bool,
    /// It replaces a checkpoint and keeps its `save_seq`, and so its place in the history.
    pub(crate) keeps_place: bool,
    /// It also erases the pending writes that follow its parent: see `steps.rs`.
    pub(crate) ends_step: bool,
    /// What the values become, once that is decided.
    plan: Option<Plan>,
    /// What the plan was made against.
    baseline: Option<Arc<Baseline>>,
    /// How often the server has found a plan outdated.
    refusals: u32,
    /// The checkpoint's [token](Baseline::token).
    token: i64,
}

impl Save {
    /// Plans the save at once, on the caller's thread, unless its baseline has to be loaded.
    pub(crate) fn new(checkpoint: Checkpoint, storage: Storage, shared: &Shared) -> Result<Self> {
        let mut save = Self {
            draft: Draft::new(checkpoint, storage, shared.key_for(storage))?,
            obliged: false,
            keeps_place: false,
            ends_step: false,
            plan: None,
            baseline: None,
            refusals: 0,
            token: (random() >> 2).cast_signed(),
        };
        save.baseline = save.remembered(shared);
        if !save.needs_better_baseline() {
            save.make_plan()?;
        }
        Ok(save)
    }

    /// A save that the server refuses as stale: it shares its one value with a baseline that cannot
    /// exist, since no checkpoint has a negative token.
    pub(super) fn stale(shared: &Shared) -> Result<Self> {
        let mut save = Self::new(Checkpoint::default(), Storage::Compact, shared)?;
        save.plan.as_mut().expect("its state is small").values[0].1 = None;
        save.baseline = Some(Arc::new(Baseline {
            token: -1,
            ..Baseline::default()
        }));
        Ok(save)
    }

    pub(super) fn thread_id(&self) -> &str {
        &self.draft.head.routing.thread_id
    }

    /// The size of its JSON.
    pub(crate) fn bytes(&self) -> usize {
        self.draft.bytes
    }

    /// [`bytes`](Self::bytes), with each value counted as `size` says of its new row and its
    /// length. A value that the server has counts for nothing.
    pub(super) fn bytes_by(&self, size: fn(&NewRow, usize) -> usize) -> usize {
        let values = self.plan.iter().flat_map(|plan| &plan.values);
        values.fold(self.bytes(), |bytes, (value, row)| {
            bytes - value.span.len() + row.as_ref().map_or(0, |row| size(row, value.span.len()))
        })
    }

    fn key_id(&self) -> Option<[u8; 4]> {
        self.draft.sealer.as_ref().map(|sealer| sealer.id)
    }

    /// Whether the rows of a baseline can be built on.
    ///
    /// A save that goes back to an earlier checkpoint may be a replay after damage, so it builds
    /// only on rows that a load has checked.
    fn suits(&self, baseline: &Baseline) -> bool {
        let Checkpoint { id, parent_id, .. } = &self.draft.head.routing;
        let follows = parent_id.is_empty() || [parent_id, id].contains(&&baseline.checkpoint_id);
        (baseline.storage, baseline.key) == (self.draft.storage, self.key_id())
            && (baseline.checked || follows)
    }

    /// The store's baseline for the thread, unless the server has found this save's plan outdated.
    fn remembered(&self, shared: &Shared) -> Option<Arc<Baseline>> {
        (shared.baselines.get(self.thread_id())).filter(|it| self.refusals == 0 && self.suits(it))
    }

    /// Compact storage stays small however little the store remembers, so it loads what it lacks.
    fn needs_better_baseline(&self) -> bool {
        self.draft.storage != Storage::Compatible
            && self.draft.state.len() >= SHORTEST_FETCHED
            && self.baseline.as_ref().is_none_or(|it| it.state.is_none())
    }

    fn make_plan(&mut self) -> Result<()> {
        let plan = Plan::new(&mut self.draft, self.baseline.as_deref(), self.refusals > 0)?;
        self.plan = Some(plan);
        // A save that waits in the queue must not keep a second state in memory.
        self.baseline = self.baseline.take().map(|baseline| match baseline.state {
            Some(_) => Arc::new(Baseline {
                state: None,
                ..Baseline::clone(&baseline)
            }),
            None => baseline,
        });
        Ok(())
    }

    /// Makes the plan, if there is none yet.
    pub(super) fn prepare(&mut self, session: &mut Session) -> Result<()> {
        if self.plan.is_some() {
            return Ok(());
        }
        self.baseline = self.remembered(&session.shared);
        // After two refusals the plan rests on nothing, so that nothing can outdate it again.
        if self.refusals < 2 && self.needs_better_baseline() {
            self.baseline = self.load_baseline(session)?.map(Arc::new);
        }
        self.make_plan()
    }

    /// The parent, or for a new run the thread's latest checkpoint, unless that does not load.
    fn load_baseline(&self, session: &mut Session) -> Result<Option<Baseline>> {
        let pick = match self.draft.head.routing.parent_id.as_str() {
            "" if self.keeps_place => return Ok(None),
            "" => Pick::Last(self.thread_id(), 1),
            parent_id => Pick::InThread(self.thread_id(), parent_id),
        };
        match load::load(session, pick).and_then(|mut it| it.next_with_baseline().transpose()) {
            Ok(Some((checkpoint, Some(baseline)))) if self.suits(&baseline) => Ok(Some(Baseline {
                state: Some(checkpoint.channel_values.into_string().into()),
                ..baseline
            })),
            Err(error) if !matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Key) => {
                Err(error)
            }
            _ => Ok(None),
        }
    }

    /// The server found the plan outdated, so the next try builds on nothing that is remembered.
    pub(super) fn start_over(&mut self) {
        (self.plan, self.refusals) = (None, self.refusals + 1);
    }

    /// Keeps what was saved as the baseline of the thread's next save. The server's `answer` is the
    /// checkpoint's `save_seq`, and then the positions, from 1, of the new rows that had to take
    /// their spare numbers.
    pub(super) fn remember(&mut self, answer: &str, shared: &Shared) {
        let plan = self.plan.as_ref().expect("it was sent");
        let mut numbers = answer.split(' ').flat_map(str::parse::<i64>);
        let (save_seq, mut took_spare) = (numbers.next().unwrap_or(0), numbers.peekable());
        let mut position = 0;
        let values = (self.draft.extents.iter().zip(&plan.values)).map(|(extent, (value, row))| {
            let mut value = value.clone();
            position += i64::from(row.is_some());
            if let Some(row) = row
                && took_spare.next_if_eq(&position).is_some()
            {
                value.number = row.spare;
                value.chain.iter_mut().for_each(|it| it.floor = row.spare);
            }
            (extent.channel.clone(), value)
        });
        let baseline = Baseline {
            checkpoint_id: self.draft.head.routing.id.clone(),
            token: self.token,
            save_seq,
            storage: self.draft.storage,
            key: self.key_id(),
            checked: false,
            values: Arc::new(values.collect()),
            state: None,
            window: Arc::clone(&plan.window),
        };
        let state = take(&mut self.draft.state).into();
        shared.baselines.put(self.thread_id(), baseline, state);
    }

    /// Adds the arguments of the function in `save.sql`. `key_ids` names the store's keys.
    pub(super) fn arguments<'a>(&'a self, call: &mut Arguments<'a>, key_ids: &'a str) {
        let (head, routing) = (&self.draft.head, &self.draft.head.routing);
        let plan = self.plan.as_ref().expect("it was prepared");
        let baseline = self.baseline.as_ref();
        // The server checks that the baseline is unchanged only if the save needs its rows.
        let needed = baseline.filter(|_| plan.rests_on_baseline());
        call.with("id", &routing.id)
            .with("parent", &routing.parent_id)
            .with("node", &routing.current_node)
            .with("next_nodes", Value::Jsonb(to_text(&routing.next_nodes)))
            .with("phase", &head.phase)
            .with("barriers", Value::Jsonb(to_text(&routing.barrier_state)))
            .with("map", Value::Jsonb(plan.version_map(&self.draft)))
            .with("global_version", head.global_version)
            .with("metadata", &head.metadata)
            .with("step", routing.step)
            .with("saved_ms", routing.timestamp)
            // The column is signed, and gives the same bits back.
            .with("schema_version", routing.schema_version.cast_signed())
            .with("shape", head.shape.as_deref())
            .with("versions", head.versions.as_deref())
            .with("their_shape", head.their_shape.as_deref())
            .with("digest", head.digest.as_deref())
            .with("sealed", head.sealed.as_deref())
            .with("token", self.token)
            .with("obliged", self.obliged)
            .with("keep_place", self.keeps_place)
            .with("ends_step", self.ends_step)
            .with("keys", (!self.keeps_place).then_some(key_ids))
            .with("baseline_id", needed.map(|it| &*it.checkpoint_id))
            .with("baseline_token", baseline.map(|it| it.token))
            .with("least_seq", baseline.map_or(0, |it| it.save_seq));

        let all = self.draft.extents.iter().zip(&plan.values);
        let new = all.filter_map(|(extent, (value, row))| Some((extent, value, row.as_ref()?)));
        let new = Vec::from_iter(new);
        let rows = || new.iter().copied();
        let floors = rows().map(|(_, value, row)| row.base.and(value.chain).map(|it| it.floor));
        let texts = rows().map(|(extent, _, row)| row.text(&self.draft.state[extent.span.clone()]));
        call.array("names", rows().map(|(extent, ..)| extent.channel.as_str()))
            .array("numbers", rows().map(|(_, value, _)| value.number))
            .array("spares", rows().map(|(.., row)| row.spare))
            .array("digests", rows().map(|(.., row)| Some(&row.digest[..])))
            .array("bases", rows().map(|(.., row)| row.base))
            .array("floors", floors)
            .array("patches", rows().map(|(.., row)| row.frame.as_deref()))
            .array("texts", texts)
            .array("tails", rows().map(|(.., row)| row.is_tail()));
    }
}
