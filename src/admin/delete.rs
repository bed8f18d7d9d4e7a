//! Erasing whole families of threads.

use std::collections::{BTreeSet, VecDeque};
use std::ops::ControlFlow::{self, Break, Continue};

use super::removal::{Fate, Removal, Removed};
use super::threads::{ThreadInfo, summaries};
use super::walk::{Threads, fitting};
use crate::db::locks::{Locks, locked};
use crate::db::{Session, family, tables};
use crate::format::limits::check_name;
use crate::{Call, Error, Result, Store, lineage};

/// One transaction deletes threads that hold this much. A larger one goes alone, and whole.
const BATCH_BYTES: u64 = 32 << 20;

/// Our writers wait for their root's lock, but NeoGraph's own take only their thread's. This many
/// of those are taken as well, which spares the server's lock table.
const MOST_SUBGRAPH_LOCKS: usize = 256;

/// What to erase.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeleteOptions {
    /// These threads.
    pub thread_ids: Vec<String>,
    /// Or those whose ids start with this, which must not be empty.
    pub prefix: Option<String>,
    /// Only count.
    pub dry_run: bool,
}

impl Store {
    /// Erases threads with their descendants, claimed or not, and tells `report` of each.
    pub fn delete(
        &self,
        options: DeleteOptions,
        report: impl FnMut(Vec<Fate>) + Send + 'static,
    ) -> Call<Removed> {
        self.remove(options.dry_run, Erasure::new(options), report)
            .named("delete", None)
    }
}

/// The fate of a thread that is erased.
pub(super) fn erased(thread: &ThreadInfo) -> Fate {
    Fate {
        thread_id: thread.thread_id.clone(),
        removed: Removed {
            threads: 1,
            checkpoints: thread.checkpoints,
        },
        spared: None,
    }
}

/// Each thread, followed by its descendants, whose locks are taken if `lock` is set.
fn families(session: &mut Session, tops: &[String], lock: bool) -> Result<Vec<Vec<ThreadInfo>>> {
    let below = family::descendants(session, tops)?;
    if lock {
        let some = below.iter().flatten().take(MOST_SUBGRAPH_LOCKS);
        Locks::on(some.map(String::as_str)).take(session)?;
    }
    let ids = tops
        .iter()
        .zip(&below)
        .flat_map(|(top, below)| [top].into_iter().chain(below));
    let mut all = summaries(session, &Vec::from_iter(ids.cloned()), None)?.into_iter();
    let families = below
        .iter()
        .map(|below| all.by_ref().take(1 + below.len()).collect());
    Ok(families.collect())
}

/// Threads that are to be erased with their descendants, each with about its size.
#[derive(Default)]
pub(super) struct Doomed(VecDeque<(String, u64)>);

impl Doomed {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, thread_id: String, bytes: u64) {
        match self.0.iter_mut().find(|(id, _)| *id == thread_id) {
            Some((_, size)) => *size += bytes,
            None => self.0.push_back((thread_id, bytes)),
        }
    }

    /// Erases the next few, in one transaction. Under its lock each family is looked at again, and
    /// goes if it is `still_due`.
    pub(super) fn erase_some(
        &mut self,
        session: &mut Session,
        still_due: impl Fn(&[ThreadInfo]) -> bool,
    ) -> Result<Vec<Fate>> {
        let size = fitting(self.0.iter().map(|(_, bytes)| *bytes), BATCH_BYTES).max(1);
        let tops = Vec::from_iter(self.0.range(..size).map(|(id, _)| id.clone()));
        let roots = Vec::from_iter(tops.iter().map(|id| lineage::root(id)));
        let fates = locked(session, &[&roots[..], &tops].concat(), true, |session| {
            let due = families(session, &tops, true)?
                .into_iter()
                .filter(|it| still_due(it));
            let due = Vec::from_iter(due.flatten());
            let ids = Vec::from_iter(due.iter().map(|thread| thread.thread_id.clone()));
            family::erase(session, &ids)?;
            Ok(due.iter().filter(|it| it.bytes > 0).map(erased).collect())
        })?;
        self.0.drain(..size);
        Ok(fates)
    }
}

struct Erasure {
    dry_run: bool,
    /// The walk comes to the subgraphs by itself.
    by_prefix: bool,
    threads: Threads,
    doomed: Doomed,
}

impl Erasure {
    fn new(options: DeleteOptions) -> Result<Self> {
        let named = BTreeSet::from_iter(options.thread_ids);
        let threads = match &options.prefix {
            Some(prefix) if prefix.is_empty() || !named.is_empty() => {
                return Err(Error::invalid(
                    "give thread ids, or a prefix that is not empty",
                ));
            }
            Some(prefix) => check_name("prefix", prefix).map(|()| Threads::families(prefix))?,
            None => {
                named
                    .iter()
                    .try_for_each(|id| check_name("thread id", id))?;
                let is_top = |id: &&String| !lineage::ancestors(id).any(|it| named.contains(&it));
                Threads::only(named.iter().filter(is_top).cloned())
            }
        };
        Ok(Self {
            dry_run: options.dry_run,
            by_prefix: options.prefix.is_some(),
            threads,
            doomed: Doomed::default(),
        })
    }
}

impl Removal for Erasure {
    fn step(&mut self, session: &mut Session, fates: &mut Vec<Fate>) -> Result<ControlFlow<()>> {
        if !self.doomed.is_empty() {
            fates.extend(self.doomed.erase_some(session, |_| true)?);
            return Ok(Continue(()));
        }
        let Some(ids) = self.threads.ahead(session)? else {
            return Ok(Break(()));
        };
        let found = tables::snapshot(session, |session| match self.dry_run && !self.by_prefix {
            true => families(session, ids, false).map(|families| families.concat()),
            false => summaries(session, ids, None),
        })?;
        let done = ids.len();
        self.threads.advance(done);
        for thread in found {
            match (self.dry_run, self.by_prefix) {
                (true, _) => fates.extend((thread.bytes > 0).then(|| erased(&thread))),
                (false, true) => self
                    .doomed
                    .add(lineage::root(&thread.thread_id), thread.bytes),
                (false, false) => self.doomed.add(thread.thread_id, thread.bytes),
            }
        }
        Ok(Continue(()))
    }
}
