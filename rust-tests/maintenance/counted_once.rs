//! What a scan meets in two of its batches is still dealt with once.

use neograph_pg::{ExpireOptions, Phase};

use super::{age, child, idle_for_a_day, removed, run};
use crate::runs::export;
use crate::support::database::{Database, SILENTLY};
use crate::support::records::{checkpoint, damage, save_all};

/// The thread `a`, and the values of a subgraph of it whose checkpoint a user has deleted. Between
/// their ids lie more than a batch of others, which have only values too.
fn with_left_over_values() -> Database {
    let database = Database::new();
    let store = database.store();
    run(&store, "a", &[Phase::Completed]);
    run(&store, &child("", "a", "node"), &[Phase::Completed]);
    database.execute(
        "DELETE FROM neograph_checkpoints WHERE thread_id <> 'a';
        INSERT INTO neograph_checkpoint_blobs (thread_id, channel, version, blob_data)
        SELECT 'b' || n, 'at', 1, 'null' FROM generate_series(1, 1100) AS n",
    );
    database
}

#[test]
fn a_subgraphs_left_over_values_do_not_export_its_family_again() {
    let database = with_left_over_values();
    let text = export(&database.store());
    assert_eq!(text.matches(r#""type":"checkpoint""#).count(), 1);
}

#[test]
fn a_subgraphs_left_over_values_do_not_count_its_root_again_in_a_dry_run() {
    let database = with_left_over_values();
    age(&database);
    let (store, real) = (database.store(), idle_for_a_day());
    let dry = ExpireOptions {
        dry_run: true,
        ..real.clone()
    };
    let counts = [dry, real].map(|options| store.expire(options, drop).wait().unwrap());
    assert_eq!(counts, [removed(1101, 1); 2]);
}

#[test]
fn damage_in_an_early_page_of_a_thread_is_not_also_taken_for_an_edit() {
    let database = Database::new();
    let store = database.store();
    // Together they take more than a page.
    let large = |n: u64| {
        let value = format!("{:?}", n.to_string().repeat(3 << 20));
        checkpoint("t", &n.to_string(), &[(&format!("large{n}"), 1, &value)])
    };
    save_all(&store, [checkpoint("t", "first", &[("small", 1, "1")])]);
    save_all(&store, (0..4).map(large));
    database.execute(&format!(
        "{SILENTLY} UPDATE neograph_checkpoint_blobs SET blob_text = '2' WHERE channel = 'small'"
    ));
    let found = damage(&store);
    assert_eq!(found.len(), 1, "{found:?}");
    assert!(found[0].problem.contains("does not match its digest"));
}

#[test]
fn checkpoints_that_came_with_one_save_seq_are_each_exported() {
    let database = Database::new();
    let store = database.store();
    database.execute(
        "INSERT INTO neograph_checkpoints (thread_id, checkpoint_id, save_seq, timestamp_ms, ngpg_token)
        SELECT 't', n, 7, n, 1 FROM generate_series(1, 5000) AS n",
    );
    let text = export(&store);
    assert_eq!(text.matches(r#""type":"checkpoint""#).count(), 5000);
}
