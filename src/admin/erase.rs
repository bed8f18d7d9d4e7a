//! Erasing whole families of threads: those that are named, or those that have been idle.
//! Items of the long-term memory go after them, once their claimed runs can take no further step.

use std::collections::BTreeSet;
use std::time::Duration;

use super::items::ItemErasure;
use super::removal::{Fate, Piece, Reason, Removed, counting};
use super::scan::Threads;
use crate::db::locks::Locks;
use crate::db::summary::summaries;
use crate::db::{Scope, Session, Transaction, family, retention, tables};
use crate::{Call, Error, Result, Store, ThreadInfo, lineage};

/// Threads whose families are looked at in one snapshot.
const JUDGED: usize = 256;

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
    /// With either or alone, the long-term memory under this namespace, which must have a label.
    pub namespace: Option<Vec<String>>,
    /// Only count.
    pub dry_run: bool,
}

/// What to expire.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ExpireOptions {
    /// How long a thread must have gone without a save or a pending write. Must be positive.
    pub idle: Duration,
    /// Also delete threads that are waiting at an interrupt, and those of Programs.
    pub include_interrupted: bool,
    /// Only threads whose ids start with this, and their subgraphs. Without a prefix, the items of
    /// the long-term memory whose `ttl` has run out go too.
    pub prefix: String,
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
        let (dry_run, erasure) = (options.dry_run, Erasure::deleting(options));
        (self.remove(dry_run, erasure, Erasure::step, report)).named("delete", None)
    }

    /// Deletes idle threads. A thread and its subgraphs' threads go together, once all are idle.
    /// `progress` is told how many checkpoints each batch took.
    pub fn expire(
        &self,
        options: ExpireOptions,
        progress: impl FnMut(u64) + Send + 'static,
    ) -> Call<Removed> {
        self.expire_each(options, counting(progress))
    }

    /// Like [`expire`](Self::expire), but tells `report` of each idle thread.
    pub fn expire_each(
        &self,
        options: ExpireOptions,
        report: impl FnMut(Vec<Fate>) + Send + 'static,
    ) -> Call<Removed> {
        let (dry_run, erasure) = (options.dry_run, Erasure::expiring(options));
        (self.remove(dry_run, erasure, Erasure::step, report)).named("expire", None)
    }
}

/// Finds the families that are due without taking a lock, and then erases them a batch at a time.
#[derive(Default)]
struct Erasure {
    dry_run: bool,
    /// Each of `threads` goes with what is below it, even if it is not a root.
    is_by_name: bool,
    /// How long a family must have been idle. Without this, every family is due.
    idle: Option<Duration>,
    include_interrupted: bool,
    threads: Threads,
    /// The tops of the families that were found due, and are yet to be erased.
    due: Threads,
    transaction: Transaction<Vec<Fate>>,
    items: Option<ItemErasure>,
}

impl Erasure {
    fn deleting(options: DeleteOptions) -> Result<Self> {
        let named = BTreeSet::from_iter(options.thread_ids);
        let is_top = |id: &&String| !lineage::ancestors(id).any(|it| named.contains(&it));
        let threads = match &options.prefix {
            None => Threads::named(named.iter().filter(is_top).cloned()),
            Some(prefix) if named.is_empty() && !prefix.is_empty() => Threads::with_prefix(prefix),
            Some(_) => Err(Error::invalid(
                "give thread ids, or a prefix that is not empty",
            )),
        };
        let items = (options.namespace).map(|it| ItemErasure::of_namespace(&it, options.dry_run));
        Ok(Self {
            items: items.transpose()?,
            dry_run: options.dry_run,
            is_by_name: options.prefix.is_none(),
            threads: threads?,
            ..Self::default()
        })
    }

    fn expiring(options: ExpireOptions) -> Result<Self> {
        if options.idle.is_zero() {
            return Err(Error::invalid("idle must be a positive duration"));
        }
        Ok(Self {
            dry_run: options.dry_run,
            threads: Threads::with_prefix(&options.prefix)?,
            idle: Some(options.idle),
            items: (options.prefix.is_empty()).then(|| ItemErasure::of_expired(options.dry_run)),
            include_interrupted: options.include_interrupted,
            ..Self::default()
        })
    }

    /// Looks at the families of the next threads. It reports those that stay, and in a dry run
    /// those that would go.
    fn judge(&mut self, session: &mut Session) -> Result<Vec<Fate>> {
        if let (Some(idle), None) = (self.idle, self.threads.idle_since) {
            let idle = tables::bigint(idle.as_millis());
            self.threads.idle_since = Some(retention::now(session)? - idle);
        }
        let ids = self.threads.ahead(session, JUDGED)?;
        let tops = match self.is_by_name {
            true => ids.clone(),
            false => self.threads.roots(&ids),
        };
        let (rule, mut fates) = (self.rule(), Vec::new());
        if tops.is_empty() || (!self.dry_run && rule.is_none()) {
            self.due.add(tops);
        } else {
            // One row is enough to tell when a thread was last active.
            let rows = (!self.dry_run).then_some(1);
            for family in tables::snapshot(session, |it| families(it, &tops, rows, false))? {
                let top = &family[0].thread_id;
                let spared = rule.and_then(|rule| rule.spares(&family));
                if !self.dry_run && spared.is_none() {
                    self.due.add([top.clone()]);
                } else if self.threads.meet(top, family.len() > 1, &ids) {
                    let is_idle = |it: &&ThreadInfo| rule.is_none_or(|rule| rule.is_idle(it));
                    let idle = family.iter().filter(is_idle);
                    fates.extend(idle.filter_map(|thread| fate(thread, spared)));
                }
            }
        }
        self.threads.advance(ids.len());
        Ok(fates)
    }

    /// Erases the next batch. Under its lock, each family is judged again.
    fn erase(&mut self, session: &mut Session) -> Result<Vec<Fate>> {
        let (tops, rule) = (self.due.batch(session)?, self.rule());
        let roots = tops.iter().map(|id| lineage::root(id));
        let locked = Vec::from_iter(roots.chain(tops.iter().cloned()));
        let erased = self
            .transaction
            .run(session, Scope::Upkeep(&locked), |session| {
                let mut due = families(session, &tops, None, true)?;
                due.retain(|family| rule.and_then(|rule| rule.spares(family)).is_none());
                let threads = || due.iter().flatten();
                let ids = Vec::from_iter(threads().map(|it| it.thread_id.clone()));
                family::erase(session, &ids)?;
                Ok(threads().filter_map(|it| fate(it, None)).collect())
            });
        match erased {
            Ok(fates) => {
                self.due.advance(tops.len());
                Ok(fates)
            }
            Err(error) => self.due.split(&tops, error).map(|()| Vec::new()),
        }
    }

    /// The rule of an expiry, once `judge` has read the server's clock. A plain deletion has none.
    fn rule(&self) -> Option<Rule> {
        Some(Rule {
            idle_since: self.threads.idle_since?,
            include_interrupted: self.include_interrupted,
        })
    }

    fn step(&mut self, session: &mut Session) -> Result<Option<Piece>> {
        Ok(
            match (self.due.is_done(), self.threads.is_done(), &mut self.items) {
                (false, ..) => Some(self.erase(session)?.into()),
                (true, false, _) => Some(self.judge(session)?.into()),
                (true, true, Some(items)) => items.step(session)?.map(Piece::Items),
                (true, true, None) => None,
            },
        )
    }
}

/// When a family expires.
#[derive(Clone, Copy)]
struct Rule {
    /// Unix milliseconds by the server's clock.
    idle_since: i64,
    include_interrupted: bool,
}

impl Rule {
    fn is_idle(self, thread: &ThreadInfo) -> bool {
        thread.last_activity < self.idle_since
    }

    /// Why a family stays. Only its root can wait: a subgraph that was abandoned at an interrupt is
    /// not waiting for anything.
    fn spares(self, family: &[ThreadInfo]) -> Option<Reason> {
        match &family[0] {
            root if !self.is_idle(root) => Some(Reason::FamilyActive),
            root if root.claimed => Some(Reason::Claimed),
            root if root.has_job => Some(Reason::Job),
            root if !self.include_interrupted && root.interrupted => Some(Reason::Waiting),
            root if !self.include_interrupted && lineage::is_program(&root.thread_id) => {
                Some(Reason::Program)
            }
            _ => (family.iter().any(|it| !self.is_idle(it))).then_some(Reason::FamilyActive),
        }
    }
}

/// What becomes of a thread, if it has any rows.
fn fate(thread: &ThreadInfo, spared: Option<Reason>) -> Option<Fate> {
    let fate = (thread.bytes > 0).then(|| Fate::spared(&thread.thread_id, spared))?;
    Some(match spared {
        Some(_) => fate,
        None => fate.losing(thread.checkpoints),
    })
}

/// Each of the `tops`, followed by its descendants, whose locks are taken if `lock` is set. The
/// counts take in at most so many `rows`.
fn families(
    session: &mut Session,
    tops: &[String],
    rows: Option<i64>,
    lock: bool,
) -> Result<Vec<Vec<ThreadInfo>>> {
    let below = family::descendants(session, tops)?;
    let some = below.iter().flatten().take(MOST_SUBGRAPH_LOCKS);
    if lock && some.clone().next().is_some() {
        Locks::on(some.map(String::as_str)).take(session)?;
    }
    let ids = (tops.iter().zip(&below)).flat_map(|(top, below)| [top].into_iter().chain(below));
    let mut all = summaries(session, &Vec::from_iter(ids.cloned()), rows)?.into_iter();
    let families = (below.iter()).map(|below| all.by_ref().take(1 + below.len()).collect());
    Ok(families.collect())
}
