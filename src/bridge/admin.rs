//! Looking at threads, and removing them.

use std::sync::Arc;

use super::convert::{millis, text};
use super::ffi::shared::{
    DiffOut, FateOut, HistoryOut, MaybeText, Reply, SelectionIn, State, ThreadOut, ThreadsIn,
};
use super::{Handle, Operation, Output, thread};
use crate::sync::Mutex;
use crate::{
    Call, DeleteOptions, Diff, ExpireOptions, Fate, HistoryEntry, HistoryQuery, Json, PruneOptions,
    Removed, Result, RunState, Store, ThreadInfo, ThreadQuery,
};

type Report = Box<dyn FnMut(Vec<Fate>) + Send>;

impl Handle {
    /// Only a dry run keeps the fates, which take memory for each thread.
    fn removal(
        &self,
        dry_run: bool,
        make: impl FnOnce(&Store, Report) -> Result<Call<Removed>>,
    ) -> Box<Operation> {
        let fates = Arc::new(Mutex::new(Vec::new()));
        let so_far = Arc::clone(&fates);
        let report = move |batch: Vec<Fate>| {
            if dry_run {
                so_far.lock().extend(batch.into_iter().map(FateOut::from));
            }
        };
        let reply = move |removed: Removed| {
            Output::from(Reply {
                removed_threads: removed.threads,
                count: removed.checkpoints,
                fates: std::mem::take(&mut fates.lock()),
                ..Reply::default()
            })
        };
        Operation::converting(|| self.call(|store| make(store, Box::new(report))), reply)
    }

    pub(super) fn prune(
        &self,
        keep_last: usize,
        thread_id: &MaybeText,
        prefix: &[u8],
        dry_run: bool,
    ) -> Box<Operation> {
        self.removal(dry_run, |store, report| {
            let options = PruneOptions {
                keep_last,
                thread_id: thread_id.get("thread id")?,
                prefix: text("prefix", prefix)?.to_owned(),
                dry_run,
            };
            Ok(store.prune_each(options, report))
        })
    }

    pub(super) fn expire(
        &self,
        idle_ms: i64,
        include_interrupted: bool,
        prefix: &[u8],
        dry_run: bool,
    ) -> Box<Operation> {
        self.removal(dry_run, |store, report| {
            let options = ExpireOptions {
                idle: millis(idle_ms),
                include_interrupted,
                prefix: text("prefix", prefix)?.to_owned(),
                dry_run,
            };
            Ok(store.expire_each(options, report))
        })
    }

    pub(super) fn delete_threads(&self, threads: &SelectionIn, dry_run: bool) -> Box<Operation> {
        self.removal(dry_run, |store, report| {
            let (thread_ids, prefix) = threads.get()?;
            Ok(store.delete(
                DeleteOptions {
                    thread_ids,
                    prefix,
                    dry_run,
                },
                report,
            ))
        })
    }

    pub(super) fn threads(&self, query: &ThreadsIn) -> Box<Operation> {
        self.operation(|store| {
            Ok(store.threads(ThreadQuery {
                prefix: text("prefix", query.prefix)?.to_owned(),
                after: query.after.get("thread id")?,
                limit: query.limit,
                families: query.families,
                state: RunState::ALL
                    .into_iter()
                    .find(|&state| query.state == state.into()),
                family_of: query.family_of.get("thread id")?,
            }))
        })
    }

    pub(super) fn diff(
        &self,
        thread_id: &[u8],
        from: &MaybeText,
        to: &MaybeText,
    ) -> Box<Operation> {
        self.operation(|store| {
            let (from, to) = (from.get("checkpoint id")?, to.get("checkpoint id")?);
            Ok(store.diff(thread(thread_id)?, from.as_deref(), to.as_deref()))
        })
    }

    pub(super) fn history(
        &self,
        thread_id: &[u8],
        before: &MaybeText,
        metadata: &MaybeText,
        limit: usize,
    ) -> Box<Operation> {
        self.operation(|store| {
            Ok(store.history(HistoryQuery {
                thread_id: thread(thread_id)?.to_owned(),
                before: before.get("checkpoint id")?,
                metadata: metadata.get("metadata")?.map(Json::trusted),
                limit,
            }))
        })
    }
}

impl From<RunState> for State {
    fn from(state: RunState) -> Self {
        match state {
            RunState::Waiting => Self::Waiting,
            RunState::Unfinished => Self::Unfinished,
            RunState::Finished => Self::Finished,
        }
    }
}

impl From<Fate> for FateOut {
    fn from(fate: Fate) -> Self {
        // The reason goes by the name that it has in the command's JSON.
        let spared = serde_json::json!(fate.spared);
        Self {
            thread_id: fate.thread_id,
            checkpoints: fate.removed.checkpoints,
            spared: spared.as_str().unwrap_or_default().to_owned(),
        }
    }
}

impl From<Diff> for Output {
    fn from(diff: Diff) -> Self {
        let diff = DiffOut {
            patch: diff.patch().into_string(),
            from: diff.from.unwrap_or_default(),
            to: diff.to,
        };
        Reply {
            diff,
            ..Reply::default()
        }
        .into()
    }
}

impl From<Vec<ThreadInfo>> for Output {
    fn from(threads: Vec<ThreadInfo>) -> Self {
        let threads = threads.into_iter().map(|from| ThreadOut {
            thread_id: from.thread_id,
            checkpoints: from.checkpoints,
            bytes: from.bytes,
            last_activity: from.last_activity,
            interrupted: from.interrupted,
            state: from.state.into(),
            waiting_at: from.waiting_at.unwrap_or_default(),
            subgraphs: from.subgraphs,
            claimed: from.claimed,
        });
        Reply {
            threads: threads.collect(),
            ..Reply::default()
        }
        .into()
    }
}

impl From<Vec<HistoryEntry>> for Output {
    fn from(entries: Vec<HistoryEntry>) -> Self {
        let history = entries.into_iter().map(|from| HistoryOut {
            id: from.id,
            parent_id: from.parent_id,
            current_node: from.current_node,
            next_nodes: from.next_nodes,
            phase: from.interrupt_phase.as_str().to_owned(),
            metadata: from.metadata.into_string(),
            step: from.step,
            timestamp: from.timestamp,
            changed_channels: from.changed_channels,
            starts_branch: from.starts_branch,
        });
        Reply {
            history: history.collect(),
            ..Reply::default()
        }
        .into()
    }
}
