use std::sync::mpsc;

use neograph_pg::{Damage, Storage, Store};

use crate::support::database::Database;
use crate::support::original::{self, Release};
use crate::support::records::{chat, save_all};

/// How many checkpoints were checked, and the damage.
fn verify(store: &Store) -> (u64, Vec<Damage>) {
    let (sender, found) = mpsc::channel();
    let report = move |checked, damage| sender.send((checked, damage)).unwrap();
    let verified = store.verify(report).wait().unwrap();
    let (checked, damage): (Vec<u64>, Vec<_>) = found.try_iter().unzip();
    let damage = damage.concat();
    assert_eq!(verified.checkpoints, checked.iter().sum::<u64>());
    assert_eq!(verified.damaged, damage.len() as u64);
    (verified.checkpoints, damage)
}

/// What is done to a chat of four turns, whose messages have the versions 2 to 5; the turns that
/// this damages; and what the report says of each.
const HARM: [(&str, &[usize], &str); 11] = [
    (
        "DELETE FROM {values} WHERE version = 5",
        &[3],
        "the row of version 5 is missing",
    ),
    (
        "UPDATE {values} SET ngpg_base = 99 WHERE version = 5",
        &[3],
        "99, which version 5 rests on",
    ),
    (
        "UPDATE {values} SET ngpg_base = 5 WHERE version = 4",
        &[2, 3],
        "form a cycle",
    ),
    (
        "UPDATE {values} SET ngpg_patch = ngpg_patch || '1' WHERE version = 4",
        &[2, 3],
        "not match its checksum",
    ),
    (
        "UPDATE {values} SET ngpg_patch = NULL WHERE version = 5",
        &[3],
        "does not match its digest",
    ),
    (
        "UPDATE {values} SET blob_text = '0' WHERE version = 1",
        &[0, 1, 2, 3],
        r#"channel "model""#,
    ),
    (
        "UPDATE {heads} SET interrupt_phase = 'odd' WHERE step = 1",
        &[1],
        "unknown interrupt_phase",
    ),
    (
        "UPDATE {heads} SET metadata_text = '{' WHERE step = 1",
        &[1],
        "does not match its digest",
    ),
    (
        "UPDATE {heads} SET next_nodes = '7' WHERE step = 1",
        &[1],
        "column next_nodes",
    ),
    (
        "UPDATE {heads} SET channel_versions = '[]' WHERE step = 2",
        &[2],
        "column channel_versions",
    ),
    (
        r#"UPDATE {heads} SET channel_versions = '{"a":"b"}' WHERE step = 2"#,
        &[2],
        "column channel_versions",
    ),
];

#[test]
fn each_kind_of_damage_is_named_with_its_checkpoints() {
    let database = Database::new();
    let store = database.store();
    save_all(&store, chat("sound", 4, 2000));
    // The second is too large to be loaded in one piece.
    for message_len in [2000, 30_000] {
        for (harm, turns, problem) in HARM {
            save_all(&store, chat("t", 4, message_len));
            let harm = harm
                .replace("{values}", "neograph_checkpoint_blobs")
                .replace("{heads}", "neograph_checkpoints");
            database.execute(&format!("{harm} AND thread_id = 't'"));

            let (checked, damage) = verify(&store);
            assert_eq!(
                (checked, damage.len()),
                (8, turns.len()),
                "{harm}: {damage:?}"
            );
            for (damage, turn) in damage.iter().zip(turns) {
                let id = format!("t-{turn}");
                assert_eq!((&*damage.thread_id, &damage.checkpoint_id), ("t", &id));
                let place = format!(r#"checkpoint "{id}" of thread "t": "#);
                assert!(damage.problem.starts_with(&place), "{damage:?}");
                assert!(damage.problem.contains(problem), "{damage:?}");
            }
            store.delete_thread("t").wait().unwrap();
        }
    }
}

#[test]
fn a_compact_row_without_its_digest_is_damage() {
    let database = Database::new();
    let store = database.store_in(Storage::Compact);
    save_all(&store, chat("t", 1, 10));
    database.execute("UPDATE neograph_checkpoint_blobs SET ngpg_digest = NULL");
    assert!(verify(&store).1[0].problem.contains("has no digest"));
}

#[test]
fn every_checkpoint_of_a_very_long_thread_is_checked_once() {
    for release in [Release::V0_12, Release::V0_16] {
        let database = Database::new();
        original::create_tables(&database, release);
        original::fill(&database, 1, 10_050);
        // Ties in time straddle the end of the first page.
        database.execute(
            "UPDATE neograph_checkpoints SET timestamp_ms = 20000, step = 0 WHERE step > 9990;
            DELETE FROM neograph_checkpoint_blobs WHERE version IN (1, 10001); ANALYZE",
        );
        let (checked, damage) = verify(&database.read_only_store());
        let ids: Vec<_> = damage.iter().map(|it| it.checkpoint_id.as_str()).collect();
        assert_eq!((checked, ids), (10_050, vec!["t0-1", "t0-10001"]));
    }
}
