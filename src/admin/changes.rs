//! Which channels differ between a checkpoint and its parent.

use std::collections::{BTreeMap, HashMap};

use super::groups;
use crate::db::Session;
use crate::format::digest::{Digest, digest};
use crate::format::shape::Layout;
use crate::{Checkpoint, Json, Result};

/// By channel, something that differs whenever the channel does.
pub(super) type Marks<T> = BTreeMap<String, T>;

/// The channels of `now` that `before` lacks or marks otherwise.
pub(super) fn changed<T: PartialEq>(now: &Marks<T>, before: Option<&Marks<T>>) -> Vec<String> {
    let differs = |(name, mark): &(&String, &T)| before.and_then(|it| it.get(*name)) != Some(mark);
    now.iter()
        .filter(differs)
        .map(|(name, _)| name.clone())
        .collect()
}

/// What only loading a checkpoint shows.
pub(super) struct Loaded {
    pub(super) metadata: Json,
    /// Each channel's version and digest.
    pub(super) marks: Marks<(i64, Digest)>,
}

/// Loads the checkpoints `ids` of a thread a group at a time, and keeps only that of each.
pub(super) fn load(
    session: &mut Session,
    thread_id: &str,
    mut ids: &[String],
) -> Result<HashMap<String, Result<Loaded>>> {
    let mut all = HashMap::new();
    while !ids.is_empty() {
        let (mut group, covered) = groups::load(session, thread_id, ids)?;
        while let Some((id, next)) = group.next_id().map(str::to_owned).zip(group.next()) {
            all.insert(id, next.and_then(reduce));
        }
        ids = &ids[covered..];
    }
    Ok(all)
}

fn reduce(checkpoint: Checkpoint) -> Result<Loaded> {
    let state = checkpoint.channel_values.as_str();
    let slots = Layout::of(state)?.slots.into_iter();
    let marks = slots.map(|it| (it.channel, (it.version, digest(state[it.span].as_bytes()))));
    Ok(Loaded {
        marks: marks.collect(),
        metadata: checkpoint.metadata,
    })
}
