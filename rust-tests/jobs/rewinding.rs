//! What a second attempt finds in a subgraph. python-tests/test_progress.py runs the real engine;
//! these also run on Citus.

use neograph_pg::{Checkpoint, Phase, Progress};

use super::{die_holding, next, submit};
use crate::support::database::Database;
use crate::support::records::{checkpoint, damage, list, pending_write, save_all};

const SUBGRAPH: &str = "subgraph/1:t5:child1:08:s0:child";

/// An answer takes a paused subgraph, whose state has this channel, a step on and to its next pause.
/// Then the worker dies. Returns the subgraph's checkpoints, and the number of the root's pending
/// writes, as the next worker finds them.
fn after_a_death(channel: &str) -> (Vec<String>, usize) {
    let saved = |thread_id, id: &str, version, interrupt_phase| Checkpoint {
        interrupt_phase,
        next_nodes: vec!["node".into()],
        ..checkpoint(
            thread_id,
            id,
            &[(channel, version, &format!("[{version}]"))],
        )
    };
    let database = Database::new();
    let store = database.store();
    let paused = [(SUBGRAPH, "asked"), ("t", "shown")];
    save_all(
        &store,
        paused.map(|(thread_id, id)| saved(thread_id, id, 1, Phase::NodeInterrupt)),
    );
    let put = |task_id| {
        store
            .put_writes("t", "shown", pending_write(task_id, "1"))
            .wait()
            .unwrap()
    };
    put("before");

    submit(&store, "t", "1");
    let claim = next(&store).unwrap();
    put("during");
    let step = saved(SUBGRAPH, "step", 2, Phase::Completed);
    save_all(
        &store,
        [step, saved(SUBGRAPH, "unseen", 3, Phase::NodeInterrupt)],
    );
    die_holding(&database, claim);

    let claim = next(&store).unwrap();
    assert_eq!(claim.job().unwrap().progress, Progress::None);
    assert!(damage(&store).is_empty());
    let ids = list(&store, SUBGRAPH).into_iter().map(|it| it.id).collect();
    (ids, store.get_writes("t", "shown").wait().unwrap().len())
}

#[test]
fn a_pause_that_the_root_never_reported_is_erased() {
    assert_eq!(
        after_a_death("log"),
        (vec!["step".into(), "asked".into()], 2)
    );
}

#[test]
fn all_of_the_attempt_is_erased_if_the_answer_would_be_added_twice() {
    assert_eq!(after_a_death("messages"), (vec!["asked".into()], 1));
}
