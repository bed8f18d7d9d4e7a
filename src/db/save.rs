//! A checkpoint on its way to the server.

use std::mem::take;

use super::calls::{Arguments, Value};
use super::checkpoints::Loaded;
use super::load::{self, Pick};
use super::{Session, Shared};
use crate::format::compress::Window;
use crate::format::draft::Draft;
use crate::format::filing::random;
use crate::format::hint::{Hints, Texts};
use crate::format::plan::{self, Ground, Planned};
use crate::hints::Remembered;
use crate::{Checkpoint, ErrorKind, Result, Storage};

/// A compact state of this size is worth a read, to find a base that the store does not remember.
const SHORTEST_FETCHED: usize = 4 << 10;

pub(crate) struct Save {
    draft: Draft,
    /// Also record that the thread has a managed budget.
    pub(crate) obliged: bool,
    /// It replaces a checkpoint without changing its place in the history.
    pub(crate) keeps_place: bool,
    /// What the values become, once that is decided.
    plan: Option<Vec<Planned>>,
    /// The checkpoint that the plan builds on, and its token.
    anchor: Option<(String, i64)>,
    /// The place of the thread's last save that the store knows of.
    since: i64,
    /// How often the server has found its plan outdated.
    refusals: u32,
    token: i64,
}

impl Save {
    /// Plans the save at once, on the caller's thread, unless its base has to be fetched.
    pub(crate) fn new(checkpoint: Checkpoint, storage: Storage, shared: &Shared) -> Result<Self> {
        let mut save = Self {
            draft: Draft::new(checkpoint, storage, shared.key_for(storage))?,
            obliged: false,
            keeps_place: false,
            plan: None,
            anchor: None,
            since: 0,
            refusals: 0,
            token: (random() >> 2).cast_signed(),
        };
        let base = save.remembered(shared);
        if !save.wants_better_than(base.as_ref()) {
            save.plan_on(base)?;
        }
        Ok(save)
    }

    /// One that the server refuses, since no checkpoint has a negative token.
    pub(super) fn stale(shared: &Shared) -> Result<Self> {
        let anchor = Some((String::new(), -1));
        let save = Self::new(Checkpoint::default(), Storage::Compatible, shared);
        save.map(|save| Self { anchor, ..save })
    }

    pub(super) fn thread_id(&self) -> &str {
        &self.draft.head.routing.thread_id
    }

    pub(crate) fn bytes(&self) -> usize {
        self.draft.bytes
    }

    pub(super) fn bytes_unsent(&self) -> usize {
        let unsent = self.values().iter().map(|value| {
            let len = value.hint.span.len();
            len.saturating_sub(value.row.as_ref().map_or(0, |row| row.bytes(len)))
        });
        unsent.sum()
    }

    fn values(&self) -> &[Planned] {
        self.plan.as_deref().unwrap_or_default()
    }

    fn key_id(&self) -> Option<[u8; 4]> {
        self.draft.sealer.as_ref().map(|sealer| sealer.id)
    }

    /// Whether the rows that `hints` describe can be built on.
    ///
    /// A save that goes back to an earlier checkpoint may be a replay after damage, so it builds
    /// only on rows that a load has checked.
    fn suits(&self, hints: &Hints) -> bool {
        let Checkpoint { id, parent_id, .. } = &self.draft.head.routing;
        let follows = parent_id.is_empty() || [parent_id, id].contains(&&hints.checkpoint_id);
        (hints.storage, hints.key) == (self.draft.storage, self.key_id())
            && (hints.checked || follows)
    }

    fn remembered(&self, shared: &Shared) -> Option<Remembered> {
        (shared.hints.get(self.thread_id())).filter(|(hints, _)| self.suits(hints))
    }

    /// Compact storage stays small however little the store remembers.
    fn wants_better_than(&self, base: Option<&Remembered>) -> bool {
        self.draft.storage != Storage::Compatible
            && self.draft.state.len() >= SHORTEST_FETCHED
            && base.is_none_or(|(_, texts)| texts.is_none())
    }

    fn plan_on(&mut self, base: Option<Remembered>) -> Result<()> {
        let ground = match &base {
            Some((hints, texts)) => Ground::Hints(hints, texts.as_deref()),
            None if self.refusals > 0 => Ground::Refused,
            None => Ground::Nothing,
        };
        let values = plan::plan(&mut self.draft, ground)?;
        self.since = base.as_ref().map_or(0, |(hints, _)| hints.place);
        let stands_alone = |value: &Planned| value.row.as_ref().is_some_and(|it| it.base.is_none());
        let base = base.filter(|_| !values.iter().all(stands_alone));
        self.anchor = base.map(|(hints, _)| (hints.checkpoint_id.clone(), hints.token));
        self.plan = Some(values);
        Ok(())
    }

    /// Makes the plan, if there is none yet.
    pub(super) fn prepare(&mut self, session: &mut Session) -> Result<()> {
        if self.plan.is_some() {
            return Ok(());
        }
        let mut base = self
            .remembered(&session.shared)
            .filter(|_| self.refusals == 0);
        if self.refusals < 2 && self.wants_better_than(base.as_ref()) {
            base = self.fetch_base(session)?;
        }
        self.plan_on(base)
    }

    /// The parent, or for a new run the thread's latest checkpoint.
    fn fetch_base(&self, session: &mut Session) -> Result<Option<Remembered>> {
        let pick = match self.draft.head.routing.parent_id.as_str() {
            "" if self.keeps_place => return Ok(None),
            "" => Pick::Last(self.thread_id(), 1),
            parent_id => Pick::InThread(self.thread_id(), parent_id),
        };
        let loaded = load::load(session, pick).and_then(|mut it| it.next_with_hints().transpose());
        match loaded {
            Ok(Some(Loaded {
                checkpoint,
                hints: Some(hints),
                window,
            })) if self.suits(&hints) => {
                let state = checkpoint.channel_values.into_string();
                Ok(Some((hints.into(), Some(Texts { state, window }.into()))))
            }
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

    /// Keeps what was saved for the thread's next save. The `answer` is its place, and then the
    /// positions, from 1, of the new rows that took their spare numbers.
    pub(super) fn remember(&mut self, answer: &str, shared: &Shared) {
        let mut numbers = answer.split(' ').flat_map(str::parse::<i64>);
        let (place, mut refiled) = (numbers.next().unwrap_or(0), numbers.peekable());
        let mut position = 0;
        let values = self
            .draft
            .slots
            .iter()
            .zip(self.values())
            .map(|(slot, value)| {
                let mut hint = value.hint.clone();
                position += i64::from(value.row.is_some());
                if let Some(row) = &value.row
                    && refiled.next_if_eq(&position).is_some()
                {
                    hint.filed = row.spare;
                    hint.chain
                        .iter_mut()
                        .for_each(|chain| chain.floor = row.spare);
                }
                (slot.channel.clone(), hint)
            });
        let hints = Hints {
            checkpoint_id: self.draft.head.routing.id.clone(),
            token: self.token,
            place,
            storage: self.draft.storage,
            key: self.key_id(),
            checked: false,
            values: values.collect(),
        };
        let state = take(&mut self.draft.state).into();
        let window = self.values().first().map(|value| &value.window);
        (shared.hints).put(
            self.thread_id(),
            hints,
            state,
            window.unwrap_or(&Window::default()),
        );
    }

    pub(super) fn arguments<'a>(&'a self, call: &mut Arguments<'a>) {
        let (head, routing) = (&self.draft.head, &self.draft.head.routing);
        let json = |result: serde_json::Result<String>| {
            Value::Jsonb(result.expect("strings always serialize"))
        };
        call.with("id", &routing.id)
            .with("parent", &routing.parent_id)
            .with("node", &routing.current_node)
            .with(
                "next_nodes",
                json(serde_json::to_string(&routing.next_nodes)),
            )
            .with("phase", &head.phase)
            .with(
                "barriers",
                json(serde_json::to_string(&routing.barrier_state)),
            )
            .with(
                "map",
                Value::Jsonb(plan::version_map(&self.draft, self.values())),
            )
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
            .with("anchor_id", self.anchor.as_ref().map(|(id, _)| id.as_str()))
            .with(
                "anchor_token",
                self.anchor.as_ref().map(|(_, token)| *token),
            )
            .with("since", self.since);

        let all = self.draft.slots.iter().zip(self.values());
        let new = all.filter_map(|(slot, value)| Some((slot, &value.hint, value.row.as_ref()?)));
        let new = Vec::from_iter(new);
        let rows = || new.iter().copied();
        let floors = rows().map(|(_, hint, row)| row.base.and(hint.chain).map(|it| it.floor));
        let texts = rows().map(|(slot, _, row)| row.text(&self.draft.state[slot.span.clone()]));
        call.array("names", rows().map(|(slot, ..)| slot.channel.as_str()))
            .array("numbers", rows().map(|(_, hint, _)| hint.filed))
            .array("spares", rows().map(|(.., row)| row.spare))
            .array("digests", rows().map(|(.., row)| Some(&row.digest[..])))
            .array("bases", rows().map(|(.., row)| row.base))
            .array("floors", floors)
            .array("patches", rows().map(|(.., row)| row.frame.as_deref()))
            .array("texts", texts)
            .array("tails", rows().map(|(.., row)| row.is_tail()));
    }
}
