//! A checkpoint on its way to the server: checked, split into values, and compared with the hints.

use std::borrow::Cow;
use std::fmt::Write;

use super::batch::Arguments;
use crate::format::delta::{self, Digest, Tail};
use crate::format::filing;
use crate::format::limits::{self, MAX_CALL_BYTES, MAX_VALUE_BYTES};
use crate::format::shape::{self, Layout, Slot};
use crate::hints::{Hint, Hints};
use crate::{Checkpoint, Result, Storage};

/// What the server is sent of one value.
enum Form {
    Whole,
    /// Nothing: this row holds it.
    Unchanged(Hint),
    /// What it adds to this row.
    Appended(Hint, Tail),
}

struct Value {
    slot: Slot,
    digest: Digest,
    form: Form,
}

pub(crate) struct Save {
    checkpoint: Checkpoint,
    storage: Storage,
    values: Vec<Value>,
    global_version: i64,
    shape: String,
    /// Tells a retry from a second save of the same id.
    token: i64,
}

/// One element of each `v_` array of `neograph_pg_save_v1`.
struct ValueRow<'a> {
    owner: i32,
    channel: &'a str,
    filed: i64,
    spare: i64,
    digest: &'a [u8],
    base: Option<i64>,
    text: Option<Cow<'a, str>>,
}

fn check(checkpoint: &Checkpoint) -> Result<()> {
    limits::check_key(&[
        ("thread id", &checkpoint.thread_id),
        ("checkpoint id", &checkpoint.id),
    ])?;
    limits::check_name("parent id", &checkpoint.parent_id)?;
    let barriers = checkpoint.barrier_state.iter();
    let in_barriers = barriers.flat_map(|(barrier, arrived)| arrived.iter().chain([barrier]));
    for node in in_barriers
        .chain(&checkpoint.next_nodes)
        .chain([&checkpoint.current_node])
    {
        limits::check_name("a node's name", node)?;
    }
    limits::check_size(payload(checkpoint), MAX_CALL_BYTES)
        .map_err(|error| error.context("checkpoint"))?;
    limits::check_value("metadata", &checkpoint.metadata)?;
    limits::check_value("channel_versions", &checkpoint.channel_versions)
}

fn payload(checkpoint: &Checkpoint) -> usize {
    let parts = [
        &checkpoint.channel_values,
        &checkpoint.channel_versions,
        &checkpoint.metadata,
    ];
    parts.iter().map(|json| json.as_str().len()).sum()
}

impl Value {
    fn new(slot: Slot, text: &str, hint: Option<&Hint>) -> Self {
        let Some(&hint) = hint else {
            return Self {
                slot,
                digest: delta::digest(text),
                form: Form::Whole,
            };
        };
        let (digest, tail) = delta::digest_and_tail(text, hint.len, &hint.digest);
        let form = match tail {
            _ if digest == hint.digest && slot.version == hint.version => Form::Unchanged(hint),
            Some(tail) if delta::chain_fits(hint.links + 1, text.len()) => {
                Form::Appended(hint, tail)
            }
            _ => Form::Whole,
        };
        Self { slot, digest, form }
    }
}

impl Save {
    pub(crate) fn new(checkpoint: Checkpoint, storage: Storage, hints: &Hints) -> Result<Self> {
        check(&checkpoint)?;
        let state = checkpoint.channel_values.as_str();
        let Layout {
            slots,
            global_version,
        } = Layout::of(state)?;
        let shape = shape::hollow(state, &slots)?;
        let mut values = Vec::with_capacity(slots.len());
        for slot in slots {
            limits::check_key(&[
                ("thread id", &checkpoint.thread_id),
                ("channel name", &slot.channel),
            ])?;
            limits::check_size(slot.span.len(), MAX_VALUE_BYTES)
                .map_err(|error| error.context(format_args!("channel {:?}", slot.channel)))?;
            // A compact row has no mirror to extend, and a mirrored one would outlive a conversion.
            let hint = hints
                .get(&slot.channel)
                .filter(|hint| filing::storage_of(hint.filed) == storage);
            let text = &state[slot.span.clone()];
            values.push(Value::new(slot, text, hint));
        }
        Ok(Self {
            checkpoint,
            storage,
            values,
            global_version,
            shape,
            token: super::batch::token(),
        })
    }

    pub(crate) fn thread_id(&self) -> &str {
        &self.checkpoint.thread_id
    }

    pub(crate) fn bytes(&self) -> usize {
        payload(&self.checkpoint)
    }

    pub(crate) fn bytes_unsent(&self) -> usize {
        let unsent = self.values.iter().map(|value| match value.form {
            Form::Whole => 0,
            Form::Unchanged(hint) | Form::Appended(hint, _) => hint.len,
        });
        unsent.sum()
    }

    /// Reads this save's share of the server's answer: the hints for the thread's next save, or
    /// `None` if a hint was outdated. Then nothing was saved, and the next try sends everything.
    pub(crate) fn settle(
        &mut self,
        answer: &mut impl Iterator<Item = Option<i64>>,
    ) -> Option<Hints> {
        let mut hints = Hints::with_capacity(self.values.len());
        for value in &self.values {
            let (base_is_there, links) = match value.form {
                Form::Whole => (true, 0),
                Form::Unchanged(hint) => (true, hint.links),
                Form::Appended(base, _) => (answer.next().flatten().is_some(), base.links + 1),
            };
            if let Some(filed) = answer.next().flatten().filter(|_| base_is_there) {
                let Slot {
                    channel,
                    version,
                    span,
                } = &value.slot;
                let hint = Hint {
                    digest: value.digest,
                    len: span.len(),
                    version: *version,
                    filed,
                    links,
                };
                hints.insert(channel.clone(), hint);
            }
        }
        if hints.len() == self.values.len() {
            return Some(hints);
        }
        self.values
            .iter_mut()
            .for_each(|value| value.form = Form::Whole);
        None
    }

    /// Appends the value rows in the order that `settle` expects, and returns the members of the
    /// version map.
    fn rows<'a>(&'a self, owner: i32, rows: &mut Vec<ValueRow<'a>>) -> String {
        let mut map = String::new();
        for value in &self.values {
            let channel = value.slot.channel.as_str();
            let text = &self.checkpoint.channel_values.as_str()[value.slot.span.clone()];
            let relied_on = |hint: &'a Hint| ValueRow {
                owner,
                channel,
                filed: hint.filed,
                spare: 0,
                digest: &hint.digest,
                base: None,
                text: None,
            };
            let added = |base, text| {
                let (filed, spare) =
                    filing::numbers(self.storage, value.slot.version, &value.digest);
                ValueRow {
                    owner,
                    channel,
                    filed,
                    spare,
                    digest: &value.digest,
                    base,
                    text: Some(text),
                }
            };
            let row = match &value.form {
                Form::Whole => added(None, Cow::Borrowed(text)),
                Form::Unchanged(hint) => relied_on(hint),
                Form::Appended(base, tail) => {
                    rows.push(relied_on(base));
                    added(Some(base.filed), Cow::Owned(tail.text(text)))
                }
            };
            let comma = if map.is_empty() { "" } else { "," };
            let _ = write!(
                map,
                "{comma}{}:{}",
                serde_json::Value::from(channel),
                row.filed
            );
            rows.push(row);
        }
        map
    }
}

/// Adds a call of `neograph_pg_save_v1`. With `keep_order`, a checkpoint that is saved again keeps
/// its place in the history.
pub(super) fn call<'a>(saves: &[&'a Save], keep_order: bool, arguments: &mut Arguments<'a>) {
    let mut rows = Vec::new();
    let maps = saves
        .iter()
        .zip(1..)
        .map(|(save, owner)| save.rows(owner, &mut rows));
    let checkpoints = || saves.iter().map(|save| &save.checkpoint);
    let json = |result: serde_json::Result<String>| result.expect("strings always serialize");
    arguments
        .function("neograph_pg_save_v1")
        .texts(checkpoints().map(|c| c.thread_id.as_str()))
        .texts(checkpoints().map(|c| c.id.as_str()))
        .texts(checkpoints().map(|c| c.parent_id.as_str()))
        .texts(checkpoints().map(|c| c.current_node.as_str()))
        .texts(checkpoints().map(|c| json(serde_json::to_string(&c.next_nodes))))
        .texts(
            saves
                .iter()
                .map(|s| filing::stored_phase(s.checkpoint.interrupt_phase, s.storage)),
        )
        .texts(checkpoints().map(|c| json(serde_json::to_string(&c.barrier_state))))
        .texts(maps)
        .bigints(saves.iter().map(|s| s.global_version))
        .texts(checkpoints().map(|c| c.metadata.as_str()))
        .bigints(checkpoints().map(|c| c.step))
        .bigints(checkpoints().map(|c| c.timestamp))
        // The column is signed, and gives the same bits back.
        .integers(checkpoints().map(|c| c.schema_version.cast_signed()))
        .texts(saves.iter().map(|s| s.shape.as_str()))
        .texts(checkpoints().map(|c| c.channel_versions.as_str()))
        .bigints(saves.iter().map(|s| s.token))
        .integers(rows.iter().map(|row| row.owner))
        .texts(rows.iter().map(|row| row.channel))
        .bigints(rows.iter().map(|row| row.filed))
        .bigints(rows.iter().map(|row| row.spare))
        .byteas(rows.iter().map(|row| row.digest))
        .bigints(rows.iter().map(|row| row.base))
        .texts(rows.into_iter().map(|row| row.text))
        .boolean(keep_order);
}
