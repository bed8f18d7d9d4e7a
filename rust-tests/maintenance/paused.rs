//! What a paused run needs in order to resume.

use neograph_pg::{Checkpoint, Phase, PruneOptions, Store};

use super::{keep, prune, removed, step};
use crate::support::database::{BOTH_STORAGES, Database};
use crate::support::records::{damage, json, list, pending_write, save_all};

const EDITED_PAUSE: &str = r#"{"_neograph":{"admin_resume_phase":"node_interrupt"}}"#;

/// A line of checkpoints `0`, `1`, …, each with a pending write. An edit stands in for the
/// interrupt before it, if there is one.
fn line(store: &Store, phases: &[Phase]) {
    let (mut parent_id, mut paused) = (String::new(), false);
    for (nth, &phase) in phases.iter().enumerate() {
        paused = phase == Phase::NodeInterrupt || (paused && phase == Phase::Updated);
        let (id, metadata) = (
            nth.to_string(),
            json(if paused { EDITED_PAUSE } else { "{}" }),
        );
        let channel_values = json(r#"{"channels":{},"provider_outcomes":[]}"#);
        save_all(
            store,
            [Checkpoint {
                metadata,
                channel_values,
                ..step("t", &id, &parent_id, phase)
            }],
        );
        store
            .put_writes("t", &id, pending_write("task", "1"))
            .wait()
            .unwrap();
        parent_id = id;
    }
}

#[test]
fn prune_keeps_the_checkpoints_that_a_resume_reads_and_no_others() {
    use Phase::{Before, Completed, NodeInterrupt, Updated};
    let approvals = [&[Completed; 3][..], &[NodeInterrupt; 21]].concat();
    let cases: [(&[Phase], usize, usize); 7] = [
        (&[Completed, Completed, NodeInterrupt], 1, 2),
        (
            &[
                Completed,
                Completed,
                NodeInterrupt,
                Updated,
                NodeInterrupt,
                Updated,
            ],
            1,
            5,
        ),
        (&approvals, 20, 22),
        (&[Completed, NodeInterrupt, Completed], 1, 1),
        (&[Completed, Completed, NodeInterrupt, Completed], 2, 3),
        (&[Completed, Before, Updated, Updated], 1, 1),
        (&[NodeInterrupt, NodeInterrupt], 1, 2),
    ];
    for storage in BOTH_STORAGES {
        let database = Database::new();
        let store = database.store_in(storage);
        for (phases, keep_last, kept) in cases {
            line(&store, phases);
            let gone = (phases.len() - kept) as u64;
            let dry_run = PruneOptions {
                dry_run: true,
                ..keep(keep_last)
            };
            let counted = store.prune(dry_run, drop).wait().unwrap();
            assert_eq!(counted, removed(gone.min(1), gone), "{phases:?}");
            assert_eq!(prune(&store, keep_last), counted);
            assert_eq!(list(&store, "t").len(), kept);
            assert_eq!(
                database.number("SELECT count(*) FROM neograph_checkpoint_writes"),
                kept as i64
            );
            assert_eq!(damage(&store), []);
            store.delete_thread("t").wait().unwrap();
        }
    }
}

#[test]
fn verify_reports_a_paused_run_that_cannot_resume() {
    let database = Database::new();
    let store = database.store();
    line(
        &store,
        &[Phase::Completed, Phase::NodeInterrupt, Phase::Updated],
    );
    // A fork's parent is in the thread that it was forked from.
    let metadata = json(r#"{"forked_from":{"thread_id":"t","checkpoint_id":"1"}}"#);
    save_all(
        &store,
        [Checkpoint {
            metadata,
            ..step("fork", "f", "1", Phase::NodeInterrupt)
        }],
    );
    database.execute("DELETE FROM neograph_checkpoints WHERE checkpoint_id = '0'");
    let found = damage(&store);
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| &it.checkpoint_id)),
        ["2"]
    );
    assert!(
        found[0]
            .problem
            .contains(r#"cannot resume, because the earlier checkpoint "0""#)
    );
}
