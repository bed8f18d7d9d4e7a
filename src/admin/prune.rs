//! Keeping only the last checkpoints of a thread.
//!
//! Each step is one transaction on a batch of threads. [`trim`] deletes the checkpoints that
//! `surplus.sql` finds, and `sweep.rs` then frees the value rows that only those needed.

use std::collections::HashSet;

use super::removal::{Fate, Reason, Removed, counting};
use super::scan::{BATCH_ROWS, Threads};
use super::sweep::ValueSweep;
use crate::db::{Session, jobs, retention, tables};
use crate::{Call, Error, Result, Store, lineage};

/// What to prune.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PruneOptions {
    /// How many checkpoints each thread keeps. At least 1.
    pub keep_last: usize,
    /// Only this thread.
    pub thread_id: Option<String>,
    /// Only threads whose ids start with this, and their subgraphs.
    pub prefix: String,
    /// Only count.
    pub dry_run: bool,
}

impl Store {
    /// Deletes all but the last checkpoints of a thread or of each, with their pending writes and
    /// the values that only they named. What a kept checkpoint needs in order to resume stays too,
    /// and so does all of a Program's thread.
    /// `progress` is told how many checkpoints each batch took.
    pub fn prune(
        &self,
        options: PruneOptions,
        progress: impl FnMut(u64) + Send + 'static,
    ) -> Call<Removed> {
        self.prune_each(options, counting(progress))
    }

    /// Like [`prune`](Self::prune), but tells `report` of each thread that it concerns.
    pub fn prune_each(
        &self,
        options: PruneOptions,
        report: impl FnMut(Vec<Fate>) + Send + 'static,
    ) -> Call<Removed> {
        let prune = options.threads().map(|threads| Prune {
            keep: options.keep_last,
            dry_run: options.dry_run,
            sweep: ValueSweep::new(threads),
            counted: HashSet::new(),
        });
        self.remove(options.dry_run, prune, Prune::step, report)
            .named("prune", options.thread_id.as_deref())
    }
}

impl PruneOptions {
    fn threads(&self) -> Result<Threads> {
        match &self.thread_id {
            _ if self.keep_last == 0 => Err(Error::invalid(
                "keep_last must be at least 1; deleting a thread removes all",
            )),
            None => Threads::with_prefix(&self.prefix),
            Some(id) if self.prefix.is_empty() => Threads::named([id.clone()]),
            Some(_) => Err(Error::invalid("give a thread id or a prefix, not both")),
        }
    }
}

/// A sweep that deletes each thread's old checkpoints before it looks for values to spare.
struct Prune {
    keep: usize,
    dry_run: bool,
    sweep: ValueSweep<Vec<Fate>>,
    /// The threads that the last step reported. A long thread is trimmed in several steps, but must
    /// count as one thread, so it counts only in the first.
    counted: HashSet<String>,
}

impl Prune {
    fn step(&mut self, session: &mut Session) -> Result<Option<Vec<Fate>>> {
        if self.sweep.threads.is_done() {
            return self.sweep.finish().map(|()| None);
        } else if self.dry_run {
            let ids = self.sweep.threads.ahead(session, BATCH_ROWS)?;
            let (fates, _) = tables::snapshot(session, |it| trim(it, &ids, self.keep, true))?;
            self.sweep.threads.advance(ids.len());
            return Ok(Some(fates));
        }
        let mut fates = (self.sweep).step(session, |it, ids| trim(it, ids, self.keep, false))?;
        let reported = HashSet::from_iter(fates.iter().map(|fate| fate.thread_id.clone()));
        fates.retain_mut(|fate| {
            let is_new = !self.counted.contains(&fate.thread_id);
            fate.removed.threads *= u64::from(is_new);
            is_new || fate.removed.checkpoints > 0
        });
        // A step that only made heirs whole reports nothing, and its batch goes on.
        if !reported.is_empty() {
            self.counted = reported;
        }
        Ok(Some(fates))
    }
}

/// Deletes a batch of each thread's surplus checkpoints, or in a dry run counts them all. Also says
/// whether that was the last of them.
fn trim(
    session: &mut Session,
    thread_ids: &[String],
    keep: usize,
    dry_run: bool,
) -> Result<(Vec<Fate>, bool)> {
    let each = retention::surplus(session, thread_ids, keep, (!dry_run).then_some(BATCH_ROWS))?;
    let (mut fates, mut doomed, mut is_last) = (Vec::new(), Vec::new(), true);
    for (thread_id, surplus) in thread_ids.iter().zip(each) {
        let needed = surplus.spares_some.then_some(Reason::NeededToResume);
        if surplus.checkpoints == 0 {
            fates.extend(needed.map(|_| Fate::spared(thread_id, needed)));
        } else if lineage::is_program(&lineage::root(thread_id)) {
            fates.push(Fate::spared(thread_id, Some(Reason::Program)));
        } else if lineage::is_subgraph(thread_id)
            && jobs::is_under_way(session, &lineage::root(thread_id))?
        {
            // Should its worker die, the job goes back to the pause that its answer is for.
            fates.push(Fate::spared(thread_id, Some(Reason::Job)));
        } else {
            fates.push(Fate::spared(thread_id, needed).losing(surplus.checkpoints));
            is_last &= surplus.ids.len() < BATCH_ROWS;
            doomed.extend(surplus.ids.into_iter().map(|id| (thread_id.as_str(), id)));
        }
    }
    retention::delete_checkpoints(session, &doomed).map(|()| (fates, is_last))
}
