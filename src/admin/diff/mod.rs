//! What changed between two checkpoints, which may be named by the start of their ids.

mod align;
mod compare;
mod tree;

use crate::db::history::find;
use crate::db::load::{self, Pick};
use crate::db::{Session, tables};
use crate::format::limits::check_name;
use crate::{Call, Checkpoint, Error, Json, Result, Store};

/// How one checkpoint's state differs from another's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diff {
    /// The checkpoint that it starts from. Without one it starts from `{}`.
    pub from: Option<String>,
    /// The checkpoint that it leads to.
    pub to: String,
    /// To be applied in order.
    pub changes: Vec<Difference>,
}

/// A value that was added, removed or replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// A JSON Pointer into the state as the earlier changes leave it.
    pub path: String,
    /// What was there, unless the value is new.
    pub before: Option<Json>,
    /// What is there now, unless the value is gone.
    pub after: Option<Json>,
}

impl Diff {
    /// The changes as a JSON Patch (RFC 6902). Values are spelled as they were saved.
    pub fn patch(&self) -> Json {
        let operations = self.changes.iter().map(|change| {
            let path = serde_json::Value::from(change.path.as_str());
            match (&change.before, &change.after) {
                (_, None) => format!(r#"{{"op":"remove","path":{path}}}"#),
                (None, Some(value)) => format!(r#"{{"op":"add","path":{path},"value":{value}}}"#),
                (_, Some(value)) => format!(r#"{{"op":"replace","path":{path},"value":{value}}}"#),
            }
        });
        Json::trusted(format!("[{}]", Vec::from_iter(operations).join(",")))
    }
}

impl Json {
    /// The changes that turn it into `other`. Spacing and the order of members do not count.
    pub fn differences(&self, other: &Self) -> Result<Vec<Difference>> {
        compare::differences(self.as_str(), other.as_str())
    }
}

impl Store {
    /// The id of the thread's checkpoint that is called `prefix`, or else of the only one whose id
    /// starts with that. It is an error if several do.
    pub fn find_checkpoint(&self, thread_id: &str, prefix: &str) -> Call<Option<String>> {
        let body = check_names(thread_id, [Some(prefix)]).map(|()| {
            let (thread_id, prefix) = (thread_id.to_owned(), prefix.to_owned());
            move |session: &mut Session| {
                tables::snapshot(session, |session| find(session, &thread_id, &prefix))
            }
        });
        self.read(body).named("find_checkpoint", Some(thread_id))
    }

    /// How the state of the checkpoint `to`, by default the latest, differs from that of `from`, by
    /// default its parent. Each is named as for [`find_checkpoint`](Self::find_checkpoint).
    pub fn diff(&self, thread_id: &str, from: Option<&str>, to: Option<&str>) -> Call<Diff> {
        let body = check_names(thread_id, [from, to]).map(|()| {
            let thread_id = thread_id.to_owned();
            let [from, to] = [from, to].map(|id| id.map(str::to_owned));
            move |session: &mut Session| {
                let ends = |it: &mut Session| ends(it, &thread_id, from.as_deref(), to.as_deref());
                let (from, to) = tables::snapshot(session, ends)?;
                let start = from.as_ref().map_or("{}", |it| it.channel_values.as_str());
                Ok(Diff {
                    changes: compare::differences(start, to.channel_values.as_str())?,
                    from: from.map(|it| it.id),
                    to: to.id,
                })
            }
        });
        self.read(body).named("diff", Some(thread_id))
    }
}

fn check_names<const N: usize>(thread_id: &str, ids: [Option<&str>; N]) -> Result<()> {
    check_name("thread id", thread_id)?;
    (ids.into_iter().flatten()).try_for_each(|id| check_name("checkpoint id", id))
}

fn ends(
    session: &mut Session,
    thread_id: &str,
    from: Option<&str>,
    to: Option<&str>,
) -> Result<(Option<Checkpoint>, Checkpoint)> {
    let fetch = |session: &mut Session, pick: Pick| load::load(session, pick)?.next().transpose();
    let named = |session: &mut Session, prefix: &str| {
        let id = find(session, thread_id, prefix)?;
        let found = id.map(|id| fetch(session, Pick::InThread(thread_id, &id)));
        found.transpose()?.flatten().ok_or_else(|| {
            Error::invalid(format!("thread {thread_id:?} has no checkpoint {prefix:?}"))
        })
    };
    let to = match to {
        Some(prefix) => named(session, prefix)?,
        None => fetch(session, Pick::Last(thread_id, 1))?
            .ok_or_else(|| Error::invalid(format!("thread {thread_id:?} has no checkpoints")))?,
    };
    let from = match from {
        Some(prefix) => Some(named(session, prefix)?),
        None if to.parent_id.is_empty() => None,
        None => fetch(session, Pick::InThread(thread_id, &to.parent_id))?,
    };
    Ok((from, to))
}
