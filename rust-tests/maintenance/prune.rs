use neograph_pg::{Checkpoint, ErrorKind, Phase, PruneOptions, Storage};

use super::{assert_sound_and_tidy, cancel_after_one_batch, keep, prune, removed, step};
use crate::support::database::{BOTH_STORAGES, Database};
use crate::support::original::{self, Release};
use crate::support::records::{chat, list, pending_write, save_all};

#[test]
fn kept_checkpoints_stay_whole_when_their_bases_go() {
    // The first is pruned in one transaction, and the second in steps.
    for (storage, turns) in BOTH_STORAGES
        .into_iter()
        .flat_map(|it| [(it, 12), (it, 60)])
    {
        let database = Database::new();
        let store = database.store_in(storage);
        let saved = save_all(&store, chat("t", turns, turns * 100));
        let tails = "SELECT count(ngpg_base) FROM neograph_checkpoint_blobs";
        assert!(database.number(tails) > 5);

        assert_eq!(prune(&store, 3), removed(1, turns as u64 - 3));
        assert_eq!(list(&store, "t"), saved[..3]);
        assert_eq!(database.number(tails), 2, "the later ones are still deltas");
        assert_sound_and_tidy(&database, &store);

        let next = chat("t", turns + 1, turns * 100).skip(turns);
        let next = save_all(&store, next);
        assert_eq!(list(&store, "t")[0], next[0]);
    }
}

#[test]
fn pending_writes_share_the_fate_of_their_checkpoint() {
    let database = Database::new();
    let store = database.store();
    save_all(&store, chat("t", 3, 10));
    let write = pending_write("task", "1");
    for parent_id in ["", "t-0", "t-1", "t-2"] {
        store
            .put_writes("t", parent_id, write.clone())
            .wait()
            .unwrap();
    }
    prune(&store, 2);
    let left = ["", "t-0", "t-1", "t-2"].map(|id| store.get_writes("t", id).wait().unwrap());
    let kept = vec![write];
    assert_eq!(left, [kept.clone(), vec![], kept.clone(), kept]);
}

#[test]
fn last_means_last_saved_whatever_the_clock_said() {
    let database = Database::new();
    let store = database.store();
    let backwards = chat("t", 5, 10).map(|it| Checkpoint {
        timestamp: 100 - it.step,
        ..it
    });
    let saved = save_all(&store, backwards);
    prune(&store, 2);
    assert_eq!(list(&store, "t"), saved[..2]);
}

#[test]
fn a_dry_run_counts_what_the_real_one_takes() {
    let database = Database::new();
    original::create_tables(&database, Release::V0_12);
    original::fill(&database, 300, 3);
    let dry_run = PruneOptions {
        dry_run: true,
        ..keep(1)
    };
    let counted = database
        .read_only_store()
        .prune(dry_run, drop)
        .wait()
        .unwrap();
    assert_eq!(counted, removed(300, 600));

    let store = database.store();
    assert_eq!(prune(&store, 1), counted);
    assert_eq!(list(&store, "t299")[0].id, "t299-3");
    assert_eq!(prune(&store, 1), removed(0, 0));
    assert_sound_and_tidy(&database, &store);
}

#[test]
fn naming_a_thread_leaves_the_others_alone() {
    let database = Database::new();
    let store = database.store();
    save_all(&store, chat("t", 4, 10));
    let other = save_all(&store, chat("t2", 4, 10));
    let one = PruneOptions {
        thread_id: Some("t".into()),
        ..keep(1)
    };
    assert_eq!(store.prune(one, drop).wait().unwrap(), removed(1, 3));
    assert_eq!(list(&store, "t2"), other);
}

#[test]
fn values_of_a_replaced_checkpoint_are_swept() {
    let database = Database::new();
    let store = database.store();
    let first = step("t", "first", "", Phase::Completed);
    let again = Checkpoint {
        id: "first".into(),
        ..step("t", "again", "", Phase::Completed)
    };
    save_all(&store, [first, again]);
    assert_eq!(store.blob_count().wait().unwrap(), 2);
    assert_eq!(prune(&store, usize::MAX), removed(0, 0));
    assert_sound_and_tidy(&database, &store);
}

#[test]
fn an_interrupted_prune_is_finished_by_the_next() {
    let database = Database::new();
    original::create_tables(&database, Release::V0_12);
    original::fill(&database, 1, 3500);
    let store = database.store();
    cancel_after_one_batch(|progress| store.prune(keep(5), progress));
    assert_eq!(list(&store, "t0").len(), 2500);

    // Now it stops when the checkpoints are gone, and only one batch of their values.
    cancel_after_one_batch(|progress| store.prune(keep(2000), progress));
    assert_eq!(store.blob_count().wait().unwrap(), 2500);
    assert_eq!(prune(&store, 2000), removed(0, 0));
    assert_sound_and_tidy(&database, &store);

    assert_eq!(prune(&store, 5), removed(1, 1995));
    assert_eq!(list(&store, "t0")[4].id, "t0-3496");
    assert_sound_and_tidy(&database, &store);
}

#[test]
fn keeping_nothing_is_refused() {
    let database = Database::new();
    let error = database.store().prune(keep(0), drop).wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[test]
fn a_thread_whose_version_map_is_unreadable_keeps_its_values_and_stops_no_other() {
    let database = Database::new();
    let store = database.store();
    save_all(&store, chat("bad", 2, 10));
    database.execute("UPDATE neograph_checkpoints SET channel_versions = '7'");
    let good = save_all(&store, chat("good", 5, 10));
    store.prune(keep(2), drop).wait().unwrap();
    assert_eq!(list(&store, "good"), good[..2]);
    let converted = store.convert(Storage::Compact, drop).wait().unwrap();
    assert_eq!((converted.checkpoints, converted.skipped), (2, 2));
    let values = "SELECT count(*) FROM neograph_checkpoint_blobs WHERE thread_id = 'bad'";
    assert_eq!(database.number(values), 3);
}
