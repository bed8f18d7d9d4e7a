//! Looking for due jobs, at a cost that does not grow with those that have ended.
//!
//! An ended job leaves entries at the front of the index until a vacuum removes them, which an open
//! snapshot forbids. A search from the front has to step over them all, and over other prefixes'
//! jobs. So when that has become slow, a store mostly starts at the floors where its last search
//! found jobs. A job can become due below the floors, as when its family's earlier job ends, so one
//! search in a while still starts from the front.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::Result;
use crate::db::Session;
use crate::db::taking::{self, Due, Search};
use crate::sync::Mutex;

/// A search from the front is slow if it takes longer than about a commit on a quick disk.
const SLOW: Duration = Duration::from_micros(500);

/// Slow searches take at most one part in this many of the time.
const SHARE: u32 = 20;

/// With more prefixes than this, what is known of them is forgotten.
const MOST_PREFIXES: usize = 1024;

#[derive(Default)]
pub(super) struct Backlog(Mutex<HashMap<String, Shortcut>>);

#[derive(Clone, Default)]
struct Shortcut {
    floors: Vec<i64>,
    /// What the last searches from the front took. Only the least counts, because any one may have
    /// been held up, or have been a connection's first.
    took: [Duration; 3],
    /// Until when searches may start at the floors.
    until: Option<Instant>,
}

impl Backlog {
    /// The families with a due job. If the search took the shortcut, this
    /// also gives the time from which it will not. With `is_last`, a shortcut that finds none is
    /// followed by a search from the front.
    pub(super) fn look(
        &self,
        session: &mut Session,
        search: Search,
        is_last: bool,
    ) -> Result<(Due, Option<Instant>)> {
        let prefix = search.prefix;
        let mut shortcut = self.0.lock().get(prefix).cloned().unwrap_or_default();
        let mut search = |floors: &[i64]| taking::due(session, search, floors);
        let until = shortcut.until.filter(|until| Instant::now() < *until);
        let short = until.map(|_| search(&shortcut.floors)).transpose()?;
        let (due, until) = match short.filter(|due| !is_last || !due.roots.is_empty()) {
            Some(due) => (due, until),
            None => {
                let due = search(&[0, 0])?;
                shortcut.took = [shortcut.took[1], shortcut.took[2], due.took];
                let least = shortcut.took.into_iter().min().filter(|it| *it > SLOW);
                shortcut.until = least.map(|took| Instant::now() + took * SHARE);
                (due, None)
            }
        };
        shortcut.floors.clone_from(&due.floors);
        let mut known = self.0.lock();
        if known.len() > MOST_PREFIXES {
            known.clear();
        }
        known.insert(prefix.to_owned(), shortcut);
        Ok((due, until))
    }
}
