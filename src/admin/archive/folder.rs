//! The archive's folder: which files are records, and removing some beside a live engine.
//!
//! The engine names a record after its content. So a run that has the same thing to store as an
//! old record takes that record up again, and leaves its times as they were. The only sign is that
//! the engine opens the file, which it does while it holds the folder's lock.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use super::references::is_record_name;
use crate::pool::background::{no_thread, thread};
use crate::sync::Mutex;
use crate::{Error, ErrorKind, Result};

/// The first field of every record.
const FORMAT: &[u8] = b"sp.native.local-custody.archive.v3";

/// How the purposes start for which a graph's run stores records: its state, its pending writes,
/// its budget and that budget's effects. A Program's journal, say, has other purposes, and keeps
/// its references where we cannot see them.
const PURPOSES: [&str; 4] = ["graph-", "channel-write:", "neograph.graph-", "sha256:"];

/// Before the name of a record that is being written. A killed process leaves such a file behind.
const UNFINISHED: &str = ".pending-";

/// Enough of a record to reach its purpose, which follows its owner's name and a digest.
const HEADER_BYTES: u64 = 4096;

/// Files to remove for each turn of the lock: runs wait some milliseconds.
const BATCH_FILES: usize = 256;

/// The kernel holds 16,384 events by default, which a busy engine makes in about half a second.
const WATCH_INTERVAL: Duration = Duration::from_millis(10);

pub(super) fn failed(path: &Path, error: impl Into<io::Error>) -> Error {
    Error::invalid(format!("cannot use {path:?}: {}", error.into()))
}

/// A file's name, size and age.
pub(super) type Listed = (String, u64, Duration);

/// Every file in the folder. It fails if one is anything but a record of a graph's run.
pub(super) fn list(folder: &Path) -> Result<Vec<Listed>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).map_err(|error| failed(folder, error))? {
        let path = entry.map_err(|error| failed(folder, error))?.path();
        match recognise(&path) {
            Ok(Some(file)) => files.push(file),
            Ok(None) => {
                let unknown = format!("{path:?} is not a record of a graph's run");
                return Err(Error::invalid(unknown));
            }
            // The engine has given it its final name, or another sweep has removed it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(failed(&path, error)),
        }
    }
    Ok(files)
}

fn recognise(path: &Path) -> io::Result<Option<Listed>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let metadata = path.symlink_metadata()?;
    let unfinished = name.strip_prefix(UNFINISHED);
    if !metadata.is_file() || !is_record_name(unfinished.unwrap_or(&name)) {
        return Ok(None);
    }
    let mut header = Vec::new();
    (File::open(path)?.take(HEADER_BYTES)).read_to_end(&mut header)?;
    let is_known = |purpose: &[u8]| PURPOSES.iter().any(|it| purpose.starts_with(it.as_bytes()));
    let age = metadata.modified()?.elapsed().unwrap_or_default();
    let is_ours = unfinished.is_some() || purpose(&header).is_some_and(is_known);
    Ok(is_ours.then(|| (name.into_owned(), metadata.len(), age)))
}

/// What a record's fourth field starts with. Each field follows its length, in eight bytes.
fn purpose(header: &[u8]) -> Option<&[u8]> {
    let mut rest = header.get(8..)?.strip_prefix(FORMAT)?;
    for _ in 0..2 {
        let (length, after) = rest.split_first_chunk()?;
        rest = after.get(usize::try_from(u64::from_be_bytes(*length)).ok()?..)?;
    }
    rest.get(8..)
}

/// Files that may be removed. A file drops out as soon as any process opens it.
pub(super) struct Candidates {
    folder: PathBuf,
    events: Inotify,
    /// The size of each, by its name.
    pub(super) sizes: HashMap<String, u64>,
    /// Some events were lost, so any of the files may have been opened.
    lost_track: bool,
}

impl Candidates {
    /// Watches the folder until the result is dropped.
    pub(super) fn watch(folder: &Path, sizes: HashMap<String, u64>) -> Result<Arc<Mutex<Self>>> {
        let events = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)
            .and_then(|it| it.add_watch(folder, AddWatchFlags::IN_OPEN).map(|_| it))
            .map_err(|error| failed(folder, error).context("inotify"))?;
        let candidates = Arc::new(Mutex::new(Self {
            folder: folder.to_owned(),
            events,
            sizes,
            lost_track: false,
        }));
        let watched = Arc::downgrade(&candidates);
        let watch = move || {
            while watched.upgrade().map(|it| it.lock().catch_up()).is_some() {
                std::thread::sleep(WATCH_INTERVAL);
            }
        };
        thread().spawn(watch).map_err(no_thread)?;
        Ok(candidates)
    }

    fn catch_up(&mut self) {
        loop {
            let events = match self.events.read_events() {
                Ok(events) => events,
                Err(error) => return self.lost_track |= error != Errno::EAGAIN,
            };
            for event in events {
                self.lost_track |= event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW);
                if let Some(name) = event.name {
                    self.sizes.remove(&*name.to_string_lossy());
                }
            }
        }
    }

    /// Removes some of the files, and returns their sizes. Nothing means that the lock is taken.
    ///
    /// Without the lock, a run could take a record up just before it goes. The engine also fails
    /// a save if a file vanishes while it adds up the folder.
    pub(super) fn remove_some(&mut self) -> Result<Option<Vec<u64>>> {
        let lock = File::open(&self.folder).map_err(|error| failed(&self.folder, error))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked.map_err(|error| failed(&self.folder, error))?,
        }
        let removed = self.remove_batch();
        // Closing would not do, if the process has forked meanwhile.
        lock.unlock().map_err(|error| failed(&self.folder, error))?;
        removed.map(Some)
    }

    fn remove_batch(&mut self) -> Result<Vec<u64>> {
        self.catch_up();
        if self.lost_track {
            let busy = "the archive is too busy to tell which of its records are in use";
            return Err(Error::new(ErrorKind::Overloaded, busy));
        }
        let mut removed = Vec::new();
        for (name, size) in self.sizes.extract_if(|_, _| true).take(BATCH_FILES) {
            let path = self.folder.join(name);
            match fs::remove_file(&path) {
                Ok(()) => removed.push(size),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(failed(&path, error)),
            }
        }
        Ok(removed)
    }
}
