//! Maintenance beside writers, and beside itself.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::scope;

use neograph_pg::{Phase, Storage};

use super::{age, assert_sound_and_tidy, expire, prune, removed, step, thread_ids};
use crate::support::cluster::wait_until;
use crate::support::database::{BOTH_STORAGES, Database};
use crate::support::original::{self, Release};
use crate::support::records::{chat, latest, list, pending_write, save_all};

/// A save as NeoGraph 0.12 makes it, left uncommitted. It names a value row that it found in place.
fn begin_original_save(database: &Database, thread_id: &str) -> postgres::Client {
    let mut client = database.client();
    let sql = format!(
        r#"BEGIN;
        INSERT INTO neograph_checkpoints (thread_id, checkpoint_id, channel_versions)
        VALUES ('{thread_id}', 'rewound', '{{"n":1}}');
        INSERT INTO neograph_checkpoint_blobs (thread_id, channel, version, blob_data)
        VALUES ('{thread_id}', 'n', 1, '1') ON CONFLICT DO NOTHING"#
    );
    client.batch_execute(&sql).unwrap();
    client
}

fn wait_for_a_lock(database: &Database) {
    let mut client = database.client();
    // A batch of threads gives up sooner than this, and the thread is then waited for alone.
    let waiting = format!(
        "SELECT count(*) > 0 FROM {}
        WHERE datname = current_database() AND wait_event = 'advisory' 
            AND state_change < now() - interval '100 ms'",
        database.activity()
    );
    wait_until("maintenance waits for the writer", || {
        client.query_one(&waiting, &[]).unwrap().get(0)
    });
}

fn original_threads(threads: usize, steps: usize) -> Database {
    let database = Database::new();
    original::create_tables(&database, Release::V0_12);
    original::fill(&database, threads, steps);
    database
}

#[test]
fn prune_waits_for_the_originals_save_and_holds_no_other_thread_meanwhile() {
    let database = original_threads(3, 4);
    let store = database.store();
    let mut writer = begin_original_save(&database, "t1");
    scope(|scope| {
        let pruning = scope.spawn(|| prune(&store, 1));
        wait_for_a_lock(&database);
        for thread_id in ["t0", "t2"] {
            store
                .put_writes(thread_id, "", pending_write("a", "1"))
                .wait()
                .unwrap();
        }
        writer.batch_execute("COMMIT").unwrap();
        assert_eq!(pruning.join().unwrap(), removed(3, 10));
    });
    assert_eq!(
        latest(&store, "t1").unwrap().channel_values.channel("n"),
        Some("1")
    );
    assert_sound_and_tidy(&database, &store);
}

#[test]
fn a_thread_that_wakes_as_it_is_about_to_expire_stays_whole() {
    let database = original_threads(3, 4);
    let store = database.store();
    let mut writer = begin_original_save(&database, "t1");
    scope(|scope| {
        let expiring = scope.spawn(|| expire(&store));
        wait_for_a_lock(&database);
        writer.batch_execute("COMMIT").unwrap();
        assert_eq!(expiring.join().unwrap(), removed(2, 8));
    });
    assert_eq!(list(&store, "t1").len(), 5);
}

#[test]
fn a_writer_that_remembers_an_expired_thread_saves_it_whole() {
    let database = Database::new();
    let writer = database.store_in(Storage::Compact);
    let mut turns = chat("t", 5, 2000);
    save_all(&writer, turns.by_ref().take(4));
    age(&database);
    assert_eq!(expire(&database.store()), removed(1, 4));
    assert_eq!(save_all(&writer, turns), list(&writer, "t"));
}

#[test]
fn rival_runs_count_each_deletion_once() {
    let database = original_threads(300, 4);
    let stores = [database.store(), database.store()];
    let rivals = |chore: fn(&neograph_pg::Store) -> neograph_pg::Removed| {
        scope(|scope| {
            let runs = stores
                .each_ref()
                .map(|store| scope.spawn(move || chore(store)));
            let [a, b] = runs.map(|run| run.join().unwrap());
            removed(a.threads + b.threads, a.checkpoints + b.checkpoints)
        })
    };
    assert_eq!(rivals(|store| prune(store, 1)), removed(300, 900));
    assert_sound_and_tidy(&database, &stores[0]);
    assert_eq!(rivals(expire), removed(300, 300));
}

#[test]
fn writers_load_what_they_saved_while_every_chore_runs() {
    const TURNS: usize = 40;
    let database = Database::new();
    let keeper = database.store();
    save_all(
        &keeper,
        (0..80).map(|n| step(&format!("old{n}"), "a", "", Phase::Completed)),
    );
    age(&database);
    let rounds = [const { AtomicUsize::new(0) }; 4];
    scope(|scope| {
        let writers = BOTH_STORAGES.map(|storage| {
            let (store, rounds) = (database.store_in(storage), &rounds);
            scope.spawn(move || {
                let thread_id = format!("{storage:?}");
                for (turn, saved) in chat(&thread_id, TURNS, 1500).enumerate() {
                    // Keeps the chores in step, so that they overlap the writing on any machine.
                    wait_until("the chores have had a turn", || {
                        rounds
                            .iter()
                            .all(|done| done.load(Ordering::SeqCst) >= turn / 8)
                    });
                    let write = pending_write("task", "1");
                    store.save(saved.clone()).wait().unwrap();
                    store
                        .put_writes(&thread_id, &saved.id, write.clone())
                        .wait()
                        .unwrap();
                    assert_eq!(
                        store.get_writes(&thread_id, &saved.id).wait().unwrap(),
                        [write]
                    );
                    assert_eq!(list(&store, &thread_id)[0], saved);
                }
            })
        });
        std::thread::scope(|scope| {
            for (chore, done) in rounds.iter().enumerate() {
                let (store, writers) = (database.store(), &writers);
                scope.spawn(move || {
                    while !writers.iter().all(|writer| writer.is_finished()) {
                        let round = done.fetch_add(1, Ordering::SeqCst);
                        match chore {
                            0 => _ = prune(&store, 2 + round % 3),
                            1 => _ = expire(&store),
                            2 => {
                                let to = BOTH_STORAGES[round % 2];
                                assert_eq!(store.convert(to, drop).wait().unwrap().skipped, 0);
                            }
                            _ => assert_eq!(store.verify(|_, _| ()).wait().unwrap().damaged, 0),
                        }
                    }
                });
            }
        });
    });
    assert_eq!(thread_ids(&keeper), ["Compact", "Compatible"]);
    prune(&keeper, 2);
    for thread_id in thread_ids(&keeper) {
        let mut last: Vec<_> = chat(&thread_id, TURNS, 1500).skip(TURNS - 2).collect();
        last.reverse();
        assert_eq!(list(&keeper, &thread_id), last);
    }
    assert_sound_and_tidy(&database, &keeper);
}
