//! Removing the records that nothing in the database names.
//!
//! A run opens each record that it is about to name, whether it writes it afresh, takes an old one
//! up again, or carries it over to another checkpoint or thread. So the sweep first starts to
//! watch the folder, then waits for the writes that are under way, and then reads the database.
//! A record that a run needs is then in a row that was there throughout, or has been opened since.

use std::collections::HashMap;
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::folder::{self, Candidates};
use super::references::{Unreadable, read_page};
use crate::admin::scan::{Scan, Threads};
use crate::db::{Session, visibility};
use crate::pool::Intent;
use crate::sync::Mutex;
use crate::{Call, Error, ErrorKind, Result, Store};

/// Between two turns of the folder's lock, so that runs get theirs.
const LOCK_INTERVAL: Duration = Duration::from_millis(2);

/// Which archive to sweep.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SweepOptions {
    /// The folder of its records.
    pub folder: PathBuf,
    /// Records that were written less than this long ago stay.
    pub older_than: Duration,
    /// Only count.
    pub dry_run: bool,
}

/// What became of an archive's records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Swept {
    /// Those removed, or that would be.
    pub removed: u64,
    /// Their size.
    pub bytes: u64,
    /// Those that stay because the database names them.
    pub named: u64,
    /// Those that stay because they are new, or were opened during the sweep.
    pub recent: u64,
}

impl Store {
    /// Removes the records of a `NativeArchive` that nothing in the database names. The archive
    /// must serve this database alone, and be on this machine.
    ///
    /// It is safe beside live runs whose stores' timeout is no longer than this one's, and it
    /// waits that long before it starts. It removes nothing if a row cannot be read, a file is
    /// unknown, or the database names none of the records.
    pub fn sweep_archive(&self, options: SweepOptions) -> Call<Swept> {
        let timeout = self.pool.options.timeout;
        let mut first_pause = (!options.dry_run).then_some(timeout);
        let mut sweep = None;
        let step = move |session: &mut Session| match &mut sweep {
            Some(sweep) => Sweep::step(sweep, session, &options, timeout),
            None => {
                let begun = sweep.insert(Sweep::begin(session, &options)?);
                let is_empty = begun.files.is_empty();
                Ok(if is_empty {
                    Break(begun.swept)
                } else {
                    Continue(())
                })
            }
        };
        Call::steps(&self.pool, Intent::Reads, Ok(step))
            .pausing(move || first_pause.take().unwrap_or(LOCK_INTERVAL))
            .named("sweep_archive", None)
    }
}

struct Sweep {
    /// For each file that was in the folder: whether the database has been seen to name it.
    files: HashMap<String, bool>,
    candidates: Arc<Mutex<Candidates>>,
    scan: Scan,
    last_progress: Instant,
    swept: Swept,
}

impl Sweep {
    fn begin(session: &mut Session, options: &SweepOptions) -> Result<Self> {
        if let Some(why) = visibility::why_rows_may_be_missing(session)? {
            return Err(Error::invalid(format!("cannot tell what is in use: {why}")));
        }
        let listed = folder::list(&options.folder)?;
        let files = listed
            .iter()
            .map(|(name, ..)| (name.clone(), false))
            .collect();
        let old = listed
            .into_iter()
            .filter(|(.., age)| *age >= options.older_than);
        let sizes = old.map(|(name, size, _)| (name, size)).collect();
        Ok(Self {
            files,
            candidates: Candidates::watch(&options.folder, sizes)?,
            scan: Scan::new(Threads::with_prefix("")?, "true"),
            last_progress: Instant::now(),
            swept: Swept::default(),
        })
    }

    fn step(
        &mut self,
        session: &mut Session,
        options: &SweepOptions,
        timeout: Duration,
    ) -> Result<ControlFlow<Swept>> {
        if !self.scan.is_done() {
            return self.read(session).map(Continue);
        }
        if self.swept.named == 0 {
            return Err(Error::invalid(format!(
                "the database names none of the records in {:?}, so it may not be this archive's; \
                 if no chat needs them any more, remove them yourself",
                options.folder
            )));
        }
        let mut candidates = self.candidates.lock();
        let sizes = match options.dry_run {
            true => candidates.sizes.drain().map(|(_, size)| size).collect(),
            false => match candidates.remove_some()? {
                Some(sizes) => sizes,
                None if self.last_progress.elapsed() < timeout => return Ok(Continue(())),
                None => return Err(Error::new(ErrorKind::Timeout, "the archive stayed locked")),
            },
        };
        self.last_progress = Instant::now();
        self.swept.removed += sizes.len() as u64;
        self.swept.bytes += sizes.iter().sum::<u64>();
        self.swept.recent = self.files.len() as u64 - self.swept.named - self.swept.removed;
        Ok(if candidates.sizes.is_empty() {
            Break(self.swept)
        } else {
            Continue(())
        })
    }

    fn read(&mut self, session: &mut Session) -> Result<()> {
        read_page(session, &mut self.scan, Unreadable::Fail, |_, stored| {
            for (name, _) in stored.references() {
                if let Some(is_named @ false) = self.files.get_mut(name) {
                    *is_named = true;
                    self.swept.named += 1;
                    self.candidates.lock().sizes.remove(name);
                }
            }
        })?;
        self.last_progress = Instant::now();
        Ok(())
    }
}
