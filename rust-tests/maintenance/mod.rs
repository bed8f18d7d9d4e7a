//! Looking at a store and looking after it, through the Rust API.

mod convert;
mod counted_once;
mod expire;
mod families;
mod large;
mod looking;
mod paused;
mod prune;
mod races;
mod scanning;
mod verify;
mod windows;

use std::sync::mpsc;
use std::time::Duration;

use neograph_pg::{
    Call, Checkpoint, ErrorKind, ExpireOptions, Phase, PruneOptions, Removed, Store, ThreadQuery,
};

use crate::support::database::Database;
use crate::support::records::{checkpoint, save_all};

const DAY: Duration = Duration::from_secs(24 * 3600);

fn removed(threads: u64, checkpoints: u64) -> Removed {
    Removed {
        threads,
        checkpoints,
        items: 0,
    }
}

fn keep(keep_last: usize) -> PruneOptions {
    PruneOptions {
        keep_last,
        ..PruneOptions::default()
    }
}

fn prune(store: &Store, keep_last: usize) -> Removed {
    store.prune(keep(keep_last), drop).wait().unwrap()
}

fn idle_for_a_day() -> ExpireOptions {
    ExpireOptions {
        idle: DAY,
        ..ExpireOptions::default()
    }
}

fn expire(store: &Store) -> Removed {
    store.expire(idle_for_a_day(), drop).wait().unwrap()
}

/// A checkpoint of one channel, whose value is the id.
pub fn step(thread_id: &str, id: &str, parent_id: &str, phase: Phase) -> Checkpoint {
    Checkpoint {
        parent_id: parent_id.to_owned(),
        interrupt_phase: phase,
        ..checkpoint(thread_id, id, &[("at", 1, &format!("{id:?}"))])
    }
}

/// A thread whose checkpoints have these phases.
fn run(store: &Store, thread_id: &str, phases: &[Phase]) {
    let steps = phases.iter().enumerate();
    save_all(
        store,
        steps.map(|(n, &phase)| step(thread_id, &n.to_string(), "", phase)),
    );
}

/// The id that the engine gives a subgraph's thread.
fn child(scope: &str, parent: &str, node: &str) -> String {
    format!(
        "subgraph/{scope}{}:{parent}{}:{node}1:04:root",
        parent.len(),
        node.len()
    )
}

/// Makes all that has been written so far two days old.
pub fn age(database: &Database) {
    database.execute(
        "UPDATE neograph_checkpoints SET ngpg_saved_at = now() - interval '2 days';
        UPDATE neograph_checkpoint_writes SET ngpg_saved_at = now() - interval '2 days'",
    );
}

fn thread_ids(store: &Store) -> Vec<String> {
    let all = ThreadQuery {
        limit: usize::MAX,
        ..ThreadQuery::default()
    };
    let threads = store.threads(all).wait().unwrap();
    threads.into_iter().map(|thread| thread.thread_id).collect()
}

/// Every checkpoint loads, and every value row is named by one.
#[track_caller]
fn assert_sound_and_tidy(database: &Database, store: &Store) {
    let verified = store
        .verify(|_, damage| assert_eq!(damage, []))
        .wait()
        .unwrap();
    let stored = database.number("SELECT count(*) FROM neograph_checkpoints");
    assert_eq!(verified.checkpoints, stored as u64);
    let unnamed = database.number(
        "SELECT count(*) FROM (
            SELECT thread_id, channel, version FROM neograph_checkpoint_blobs EXCEPT
            SELECT thread_id, key, value::bigint
            FROM neograph_checkpoints, jsonb_each_text(channel_versions)
        ) AS unnamed",
    );
    assert_eq!(unnamed, 0, "value rows that no checkpoint names");
}

/// Cancels a call as soon as a batch has reported some progress.
fn cancel_after_one_batch<T: Send + 'static>(
    call: impl FnOnce(Box<dyn FnMut(u64) + Send>) -> Call<T>,
) {
    let ((progressed, progress), (resume, resumed)) = (mpsc::channel(), mpsc::channel::<()>());
    let (ended, end) = mpsc::channel();
    let pause = move |count| {
        if count > 0 {
            let _ = progressed.send(());
            let _ = resumed.recv();
        }
    };
    let canceller = call(Box::new(pause)).start(move |result| ended.send(result.err()).unwrap());
    progress.recv().unwrap();
    canceller.cancel();
    drop(resume);
    assert_eq!(
        end.recv().unwrap().map(|error| error.kind()),
        Some(ErrorKind::Cancelled)
    );
}
