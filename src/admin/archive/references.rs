//! Reading the database for the names of an archive's records.

use memchr::memmem;

use crate::admin::damage::DATA_CORRUPTED;
use crate::admin::scan::Scan;
use crate::db::budgets::{self, Budget};
use crate::db::{Session, tables};
use crate::{Checkpoint, Json, Result};

/// A reference is this, and then the name of a file.
const SCHEME: &str = "spna3:";
const NAME_LENGTH: usize = 64;

/// The member in which the engine keeps a reference. Within a string, its quotes would be escaped.
const MEMBER: &str = r#""native_archive_reference":"#;

pub(super) fn is_record_name(name: &str) -> bool {
    name.len() == NAME_LENGTH
        && name
            .bytes()
            .all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
}

/// One thing that a thread has in the database.
pub(super) enum Stored<'a> {
    /// With its thread's budget, from the same snapshot.
    Checkpoint(&'a Checkpoint, Option<&'a Budget>),
    /// A pending write's parent, and its JSON.
    Write(&'a str, [&'a Json; 3]),
    Effect(&'a Json),
}

impl<'a> Stored<'a> {
    /// The id of the checkpoint that it is or follows. A budget's effect has none.
    pub(super) fn checkpoint_id(&self) -> &'a str {
        match self {
            Self::Checkpoint(checkpoint, _) => &checkpoint.id,
            Self::Write(parent_id, _) => parent_id,
            Self::Effect(_) => "",
        }
    }

    /// Each record's name in it, and whether the engine follows that reference. Any other may be
    /// a quotation, or a copy that the application keeps.
    pub(super) fn references(&self) -> impl Iterator<Item = (&'a str, bool)> {
        let texts = match *self {
            Self::Checkpoint(it, _) => vec![&it.channel_values, &it.metadata],
            Self::Write(_, texts) => texts.to_vec(),
            Self::Effect(effect) => vec![effect],
        };
        texts.into_iter().map(Json::as_str).flat_map(|text| {
            memmem::find_iter(text.as_bytes(), SCHEME).filter_map(|start| {
                let name = text[start + SCHEME.len()..].get(..NAME_LENGTH)?;
                let is_followed = text[..start].trim_end_matches(['"', ' ']).ends_with(MEMBER);
                is_record_name(name).then_some((name, is_followed))
            })
        })
    }

    /// The names of the records that the engine needs in order to read it.
    pub(super) fn needs(&self) -> impl Iterator<Item = &'a str> {
        (self.references()).filter_map(|(name, is_followed)| is_followed.then_some(name))
    }
}

/// What to do about a row that does not load.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unreadable {
    Fail,
    Skip,
}

/// Gives `look` each thing in the scan's next page, with its thread's id. If this fails, the page
/// will come again.
pub(super) fn read_page(
    session: &mut Session,
    scan: &mut Scan,
    unreadable: Unreadable,
    mut look: impl FnMut(&str, Stored),
) -> Result<()> {
    let (page, keys) = (scan.ahead(session)?, session.shared.keys.clone());
    let skips = unreadable == Unreadable::Skip;
    let read = tables::snapshot(session, |session| {
        let (parts, records) = page.fetch(session, false)?;
        let thread_ids = Vec::from_iter(parts.iter().map(|part| part.thread_id.clone()));
        let budgets = budgets::of(session, &thread_ids)?;
        for (thread_id, records) in thread_ids.iter().zip(records) {
            let budget = budgets.iter().find(|it| it.thread_id == *thread_id);
            for checkpoint in records.checkpoints.filter(|it| it.is_ok() || !skips) {
                look(thread_id, Stored::Checkpoint(&checkpoint?, budget));
            }
            for stored in records.writes {
                let parent_id = stored.row.parent_id.clone();
                match stored.row.open(&keys) {
                    Ok(it) => {
                        let texts = [&it.writes, &it.command, &it.sends];
                        look(thread_id, Stored::Write(&parent_id, texts));
                    }
                    Err(_) if skips => {}
                    Err(error) => return Err(error),
                }
            }
            (records.effects.iter()).for_each(|it| look(thread_id, Stored::Effect(&it.effect)));
        }
        Ok(parts)
    });
    match read {
        Err(error) if skips && error.sqlstate() == Some(DATA_CORRUPTED) => {
            scan.isolate(&page, &error).map(drop)
        }
        _ => read.map(|parts| drop(scan.advance(&parts))),
    }
}
