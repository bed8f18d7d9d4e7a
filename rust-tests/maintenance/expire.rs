use std::time::Duration;

use neograph_pg::{Checkpoint, ErrorKind, ExpireOptions, Phase};

use super::{
    age, cancel_after_one_batch, child, expire, idle_for_a_day, prune, removed, run, step,
    thread_ids,
};
use crate::support::database::{BOTH_STORAGES, Database};
use crate::support::original::{self, Release};
use crate::support::records::{chat, pending_write, save_all};

#[test]
fn idle_threads_go_whole_and_active_ones_stay() {
    let database = Database::new();
    let store = database.store();
    for thread_id in ["idle", "saved", "working"] {
        save_all(&store, chat(thread_id, 3, 10));
    }
    store
        .put_writes("idle", "idle-2", pending_write("a", "1"))
        .wait()
        .unwrap();
    store
        .put_writes("never saved", "", pending_write("a", "1"))
        .wait()
        .unwrap();
    age(&database);
    // By its writer's clock, this one is ancient.
    save_all(
        &store,
        [Checkpoint {
            timestamp: 1,
            ..step("saved", "new", "", Phase::Completed)
        }],
    );
    store
        .put_writes("working", "working-2", pending_write("a", "1"))
        .wait()
        .unwrap();

    let dry_run = ExpireOptions {
        dry_run: true,
        ..idle_for_a_day()
    };
    let counted = database
        .read_only_store()
        .expire(dry_run, drop)
        .wait()
        .unwrap();
    assert_eq!(counted, removed(2, 3));
    assert_eq!(expire(&store), counted);
    assert_eq!(thread_ids(&store), ["saved", "working"]);
}

#[test]
fn a_waiting_thread_stays_unless_asked() {
    use Phase::{After, Before, Completed, NodeInterrupt, Updated};
    for storage in BOTH_STORAGES {
        let database = Database::new();
        let store = database.store_in(storage);
        run(&store, "after", &[After]);
        run(&store, "before", &[Completed, Before]);
        run(&store, "edited while paused", &[Before, Updated, Updated]);
        run(&store, "in a node", &[NodeInterrupt]);
        run(&store, "resumed", &[Before, Completed]);
        run(
            &store,
            "resumed, then edited",
            &[Before, Completed, Updated],
        );
        age(&database);

        assert_eq!(expire(&store), removed(2, 5));
        assert_eq!(
            thread_ids(&store),
            ["after", "before", "edited while paused", "in a node"]
        );
        let asked = ExpireOptions {
            include_interrupted: true,
            ..idle_for_a_day()
        };
        assert_eq!(store.expire(asked, drop).wait().unwrap(), removed(4, 7));
    }
}

#[test]
fn an_edited_pause_is_still_a_pause_after_pruning() {
    let database = Database::new();
    let store = database.store();
    run(&store, "paused", &[Phase::Before, Phase::Updated]);
    let at_the_end = |id, phase| Checkpoint {
        next_nodes: vec!["__end__".into()],
        ..step("finished", id, "", phase)
    };
    save_all(
        &store,
        [
            at_the_end("a", Phase::Completed),
            at_the_end("b", Phase::Updated),
        ],
    );
    prune(&store, 1);
    age(&database);
    expire(&store);
    assert_eq!(thread_ids(&store), ["paused"]);
}

#[test]
fn a_family_of_subgraphs_stays_while_any_member_does() {
    for scope in ["", "thread/", "run/"] {
        let database = Database::new();
        let store = database.store();
        let family = |root: &str| {
            let middle = child(scope, root, "outer");
            [
                root.to_owned(),
                child(scope, &middle, "inner"),
                child(scope, root, "other"),
                middle,
            ]
        };
        // Lengths are in bytes, and an id may look like a frame itself.
        let kept = ["活跃", "3:leaf", "z waits"].map(family);
        for thread_id in kept.iter().flatten().chain(&family("3:lea")) {
            run(&store, thread_id, &[Phase::Completed]);
        }
        run(
            &store,
            &child(scope, "deleted", "orphan"),
            &[Phase::Completed],
        );
        run(&store, "subgraph/99:no frame", &[Phase::Completed]);
        run(&store, &kept[2][0], &[Phase::NodeInterrupt]);
        age(&database);
        run(&store, &kept[0][0], &[Phase::Completed]);
        run(&store, &kept[1][1], &[Phase::Completed]);

        assert_eq!(expire(&store), removed(6, 6));
        let (mut left, mut kept) = (thread_ids(&store), kept.concat());
        left.sort();
        kept.sort();
        assert_eq!(left, kept);
    }
}

#[test]
fn an_interrupted_expire_is_finished_by_the_next() {
    let database = Database::new();
    original::create_tables(&database, Release::V0_12);
    original::fill(&database, 600, 2);
    let store = database.store();
    cancel_after_one_batch(|progress| store.expire(idle_for_a_day(), progress));
    let left = thread_ids(&store).len() as u64;
    assert!((500..600).contains(&left), "{left}");
    assert_eq!(store.blob_count().wait().unwrap(), 2 * left);
    assert_eq!(expire(&store), removed(left, 2 * left));
    assert_eq!(thread_ids(&store), [""; 0]);
}

#[test]
fn no_idle_time_is_refused_and_an_endless_one_takes_nothing() {
    let database = Database::new();
    let store = database.store();
    run(&store, "t", &[Phase::Completed]);
    let expire = |idle| {
        store
            .expire(
                ExpireOptions {
                    idle,
                    ..idle_for_a_day()
                },
                drop,
            )
            .wait()
    };
    assert_eq!(
        expire(Duration::ZERO).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    assert_eq!(expire(Duration::MAX).unwrap(), removed(0, 0));
}
