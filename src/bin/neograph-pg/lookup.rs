//! The threads and checkpoints that arguments name. A mistyped id must not pass for an empty thread.

use neograph_pg::{HistoryQuery, Store, ThreadQuery};

use crate::failure::{Exit, Failure, Outcome};

/// Fails unless the thread has a checkpoint.
pub fn require_thread(store: &Store, thread_id: &str) -> Outcome {
    let latest = HistoryQuery {
        limit: 1,
        ..HistoryQuery::new(thread_id)
    };
    if store.history(latest).wait()?.is_empty() {
        return Err(Failure::no_thread(thread_id));
    }
    Ok(())
}

/// Fails if any of the threads' families has no rows at all, and names those.
pub fn require_families(store: &Store, thread_ids: &[String]) -> Outcome {
    let mut missing = Vec::new();
    for thread_id in thread_ids {
        let any = ThreadQuery {
            family_of: Some(thread_id.clone()),
            limit: 1,
            ..ThreadQuery::default()
        };
        if store.threads(any).wait()?.is_empty() {
            missing.push(thread_id);
        }
    }
    match missing[..] {
        [] => Ok(()),
        [thread_id] => Err(Failure::no_thread(thread_id)),
        _ => Err(Exit::NotFound.because(format!("threads {missing:?} have no checkpoints"))),
    }
}

/// The whole id of the checkpoint that was named, if one was.
pub fn checkpoint(store: &Store, thread_id: &str, prefix: Option<&str>) -> Outcome<Option<String>> {
    let Some(prefix) = prefix else {
        return Ok(None);
    };
    match store.find_checkpoint(thread_id, prefix).wait()? {
        None => Err(Failure::no_checkpoint(thread_id, prefix)),
        found => Ok(found),
    }
}
