//! Deleting families of threads that nobody has used for a while.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use super::bigint;
use super::delete::{Doomed, erased};
use super::removal::{Fate, Reason, Removal, Removed, counting};
use super::threads::{ThreadInfo, summaries};
use super::walk::Threads;
use crate::db::{Session, tables};
use crate::format::limits::check_name;
use crate::{Call, Error, Result, Store, lineage};

/// What to expire.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ExpireOptions {
    /// How long a thread must have gone without a save or a pending write. Must be positive.
    pub idle: Duration,
    /// Also delete threads that are waiting at an interrupt, and those of Programs.
    pub include_interrupted: bool,
    /// Only threads whose ids start with this, and their subgraphs.
    pub prefix: String,
    /// Only count.
    pub dry_run: bool,
}

impl Store {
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
        self.remove(options.dry_run, Expire::new(options), report)
            .named("expire", None)
    }
}

#[derive(Clone, Copy)]
struct Rule {
    /// Unix milliseconds by the server's clock.
    cutoff: i64,
    include_interrupted: bool,
}

impl Rule {
    fn is_idle(self, thread: &ThreadInfo) -> bool {
        thread.last_activity < self.cutoff
    }

    /// Why the family of this root stays, whatever its subgraphs do. A subgraph that was abandoned
    /// at an interrupt is not waiting for anything.
    fn spares(self, root: &ThreadInfo) -> Option<Reason> {
        match root {
            _ if !self.is_idle(root) => Some(Reason::FamilyActive),
            _ if root.claimed => Some(Reason::Claimed),
            _ if self.include_interrupted => None,
            _ if root.interrupted => Some(Reason::Waiting),
            _ => lineage::is_program(&root.thread_id).then_some(Reason::Program),
        }
    }
}

struct Expire {
    options: ExpireOptions,
    /// Fixed by the first step.
    rule: Option<Rule>,
    /// Read first, to find the roots that stay for a subgraph's sake.
    subgraphs: Threads,
    pinned: HashSet<String>,
    threads: Threads,
    doomed: Doomed,
}

impl Removal for Expire {
    fn step(&mut self, session: &mut Session, fates: &mut Vec<Fate>) -> Result<ControlFlow<()>> {
        let rule = self.rule(session)?;
        if let Some(ids) = self.subgraphs.ahead(session)? {
            // One row is enough to tell when a thread was last active.
            let found = tables::snapshot(session, |session| summaries(session, ids, Some(1)))?;
            let active = found.iter().filter(|thread| !rule.is_idle(thread));
            self.pinned
                .extend(active.map(|it| lineage::root(&it.thread_id)));
            self.subgraphs.advance(found.len());
        } else if !self.doomed.is_empty() {
            fates.extend(self.doomed.erase_some(session, |family| {
                rule.spares(&family[0]).is_none() && family.iter().all(|it| rule.is_idle(it))
            })?);
        } else {
            return self.judge_next(session, rule, fates);
        }
        Ok(Continue(()))
    }
}

impl Expire {
    fn new(options: ExpireOptions) -> Result<Self> {
        if options.idle.is_zero() {
            return Err(Error::invalid("idle must be a positive duration"));
        }
        check_name("prefix", &options.prefix)?;
        Ok(Self {
            rule: None,
            subgraphs: Threads::subgraphs(&options.prefix),
            pinned: HashSet::new(),
            threads: Threads::families(&options.prefix),
            doomed: Doomed::default(),
            options,
        })
    }

    fn rule(&mut self, session: &mut Session) -> Result<Rule> {
        if let Some(rule) = self.rule {
            return Ok(rule);
        }
        let now = session.query_one("SELECT (date_part('epoch', now()) * 1000)::bigint", &[])?;
        Ok(*self.rule.insert(Rule {
            cutoff: now.get::<_, i64>(0) - bigint(self.options.idle.as_millis()),
            include_interrupted: self.options.include_interrupted,
        }))
    }

    fn judge_next(
        &mut self,
        session: &mut Session,
        rule: Rule,
        fates: &mut Vec<Fate>,
    ) -> Result<ControlFlow<()>> {
        let Some(ids) = self.threads.ahead(session)? else {
            return Ok(Break(()));
        };
        let asked = ids.iter().flat_map(|id| [id.clone(), lineage::root(id)]);
        let asked = Vec::from_iter(BTreeSet::from_iter(asked));
        let (spared, due) = tables::snapshot(session, |session| {
            let found = summaries(session, &asked, Some(1))?;
            let found: HashMap<_, _> = found.iter().map(|it| (&it.thread_id, it)).collect();
            let (mut spared, mut due) = (Vec::new(), Vec::new());
            for id in ids
                .iter()
                .filter(|id| found[id].bytes > 0 && rule.is_idle(found[id]))
            {
                let root = lineage::root(id);
                let pinned = self.pinned.contains(&root).then_some(Reason::FamilyActive);
                match rule.spares(found[&root]).or(pinned) {
                    None => due.push(id.clone()),
                    reason => spared.push(Fate {
                        thread_id: id.clone(),
                        removed: Removed::default(),
                        spared: reason,
                    }),
                }
            }
            Ok((spared, summaries(session, &due, None)?))
        })?;
        let done = ids.len();
        self.threads.advance(done);
        fates.extend(spared);
        for thread in due {
            match self.options.dry_run {
                true => fates.push(erased(&thread)),
                false => self
                    .doomed
                    .add(lineage::root(&thread.thread_id), thread.bytes),
            }
        }
        Ok(Continue(()))
    }
}
