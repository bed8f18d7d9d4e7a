//! Finding chats whose rows all load, and which the engine will refuse all the same.

use std::collections::HashSet;
use std::fs;
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::PathBuf;

use serde_json::Value;

use super::folder::failed;
use super::references::{Stored, Unreadable, read_page};
use crate::admin::damage::Damage;
use crate::admin::scan::{Scan, Threads};
use crate::db::Session;
use crate::db::budgets::Budget;
use crate::db::checkpoints::in_checkpoint;
use crate::json::at;
use crate::{Checkpoint, Error, Result};

/// Picks each thread's latest checkpoint for a [`Scan`].
pub(crate) const LATEST: &str =
    "c.checkpoint_id = (SELECT l.checkpoint_id FROM neograph_checkpoints AS l
    WHERE l.thread_id = asked.thread_id ORDER BY {newest_first} LIMIT 1)";

const EDITED: &str = "the chat cannot continue, because its messages were edited and no longer \
    match the engine's other copy of them";
const REFUSED: &str = "the engine refuses this thread's budget";

/// Looks in the scan's next page for a thread that needs an archive. Ends with whether one does.
pub(crate) fn find_dependent(session: &mut Session, scan: &mut Scan) -> Result<ControlFlow<bool>> {
    let mut found = false;
    let look = |_: &str, stored: Stored| found |= stored.needs().next().is_some();
    read_page(session, scan, Unreadable::Skip, look)?;
    Ok(if found || scan.is_done() {
        Break(found)
    } else {
        Continue(())
    })
}

/// The part of `verify` that follows the check of the rows, which has named those that do not load.
pub(crate) struct ChatCheck {
    latest: Scan,
    /// The archive's folder, and a scan for the records that it should have.
    archive: Option<(PathBuf, Scan)>,
    /// The threads that have been named for lacking a record.
    lacking: HashSet<String>,
}

impl ChatCheck {
    pub(crate) fn new(
        mut threads: impl FnMut() -> Result<Threads>,
        archive: Option<PathBuf>,
    ) -> Result<Self> {
        let mut scan = |condition| threads().map(|it| Scan::new(it, condition));
        let archive = archive.map(|folder| {
            fs::read_dir(&folder).map_err(|error| failed(&folder, error))?;
            Ok::<_, Error>((folder, scan("true")?))
        });
        Ok(Self {
            archive: archive.transpose()?,
            latest: scan(LATEST)?,
            lacking: HashSet::new(),
        })
    }

    /// What is wrong in the next page. Nothing means the end.
    pub(crate) fn next_page(&mut self, session: &mut Session) -> Result<Option<Vec<Damage>>> {
        let mut found = Vec::<Damage>::new();
        if !self.latest.is_done() {
            let look = |thread_id: &str, stored: Stored| found.extend(refusal(thread_id, &stored));
            read_page(session, &mut self.latest, Unreadable::Skip, look)?;
        } else if let Some((folder, scan)) = self.archive.as_mut().filter(|it| !it.1.is_done()) {
            read_page(session, scan, Unreadable::Skip, |thread_id, stored| {
                let is_named = self.lacking.contains(thread_id)
                    || found.last().is_some_and(|it| it.thread_id == thread_id);
                // The engine never reads the record of an effect again.
                if !is_named
                    && !matches!(stored, Stored::Effect(_))
                    && let Some(name) = stored.needs().find(|name| !folder.join(name).is_file())
                {
                    let problem = format!("the archive lacks the record {name}");
                    found.push(damage(thread_id, &stored, problem));
                }
            })?;
            (self.lacking).extend(found.iter().map(|it| it.thread_id.clone()));
        } else {
            return Ok(None);
        }
        Ok(Some(found))
    }
}

fn damage(thread_id: &str, stored: &Stored, problem: impl Into<String>) -> Damage {
    let id = stored.checkpoint_id();
    let error = in_checkpoint(Error::corrupt(problem), thread_id, id);
    Damage::new(thread_id, id, &error)
}

/// Why the engine will not go on from a thread's latest checkpoint, or replay a pending write.
fn refusal(thread_id: &str, stored: &Stored) -> Option<Damage> {
    let found = |problem: &str| Some(damage(thread_id, stored, problem));
    let (latest, head) = match stored {
        Stored::Write(_, [writes, ..]) if stored.needs().next().is_some() => {
            return found(EDITED).filter(|_| is_from_jsonb(writes.as_str()));
        }
        Stored::Checkpoint(latest, _) if has_edited_messages(latest) => return found(EDITED),
        Stored::Checkpoint(latest, Some(Budget { head, .. })) => (latest, head.as_deref()),
        _ => return None,
    };
    let head: Value = serde_json::from_str(head.unwrap_or_default()).unwrap_or_default();
    match head["state"].as_str() {
        // The database cannot tell a run that waits for its model from one that has died.
        Some("owned") => Some(Damage {
            is_warning: true,
            ..found(&format!(
                "{REFUSED} while a run holds it, and for good if that was killed"
            ))?
        }),
        Some("blocked") => found(&format!("{REFUSED}, because a run ended in mid-call")),
        _ if head["head_checkpoint_id"] == *latest.id => None,
        _ => found(&format!(
            "{REFUSED}, because its last run did not save this checkpoint"
        )),
    }
}

/// Beside a channel of messages, the state has the engine's copy of it, which must be equal. If
/// the chat has an archive, then a record has the channel's very text, which no edit can follow.
fn has_edited_messages(checkpoint: &Checkpoint) -> bool {
    let state = &checkpoint.channel_values;
    let histories = at(state.as_str(), &["provider_histories"]).unwrap_or_default();
    let histories: Value = serde_json::from_str(histories).unwrap_or_default();
    (histories.as_object().into_iter().flatten()).any(|(channel, history)| {
        let messages = state.channel(channel).unwrap_or_default();
        let is_archived = history["outcome"]["native_archive_reference"].is_string();
        let parsed: Value = serde_json::from_str(messages).unwrap_or_default();
        parsed != history["portable_projection"] || (is_archived && is_from_jsonb(messages))
    })
}

/// Whether a list of objects is spelled as JSONB prints it, with a space after each name. The
/// engine writes none, so the row has lost its exact text, which only an edit does.
fn is_from_jsonb(list: &str) -> bool {
    (list.split_once(r#"":"#)).is_some_and(|(_, value)| value.starts_with(' '))
}
