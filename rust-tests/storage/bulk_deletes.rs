//! A user's `DELETE` of value rows, beside saves that it cannot see.

use neograph_pg::{Checkpoint, Store};

use crate::support::database::Database;
use crate::support::records::{chat, checkpoint, latest, save_all};

/// More than the triggers lock one by one, in each of the tests' four shards on Citus too.
const THREADS: usize = 360;

const DELETE_CHATS: &str = "DELETE FROM neograph_checkpoint_blobs WHERE channel = 'messages'";

/// Saves the first turn of many chats, and returns the second turn of one of them.
fn start_chats(store: &Store) -> Checkpoint {
    save_all(
        store,
        (0..THREADS).flat_map(|n| chat(&format!("t{n}"), 1, 1500).next()),
    );
    chat("t0", 2, 1500).last().unwrap()
}

fn sqlstate(result: Result<(), postgres::Error>) -> String {
    result.unwrap_err().code().unwrap().code().to_owned()
}

#[test]
fn saves_go_on_beside_an_open_delete_in_many_threads() {
    let database = Database::new();
    let store = database.store();
    let second_turn = start_chats(&store);
    let mut user = database.client();
    user.batch_execute(&format!("BEGIN; {DELETE_CHATS}"))
        .unwrap();
    let unrelated = [checkpoint("other", "a", &[]), checkpoint("t1", "b", &[])];
    save_all(&store, unrelated);
    user.batch_execute("COMMIT").unwrap();
    assert_eq!(store.blob_count().wait().unwrap(), THREADS as u64);
    // The store still remembers the deleted value, and must not build on it.
    assert_eq!(save_all(&store, [second_turn]).pop(), latest(&store, "t0"));
}

#[test]
fn the_delete_fails_if_such_a_save_needs_one_of_its_rows() {
    for is_patch in [true, false] {
        let database = Database::new();
        let store = database.store();
        let mut next = start_chats(&store);
        if !is_patch {
            next.channel_values = latest(&store, "t0").unwrap().channel_values;
        }
        let mut user = database.client();
        let mut sql = format!("BEGIN; {DELETE_CHATS};");
        if !is_patch {
            // A second statement must not make the first be forgotten.
            sql += "DELETE FROM neograph_checkpoint_blobs WHERE thread_id <> 't0'";
        }
        user.batch_execute(&sql).unwrap();
        let saved = save_all(&store, [next]).pop();
        assert_eq!(sqlstate(user.batch_execute("COMMIT")), "40001");
        assert_eq!(latest(&database.store(), "t0"), saved);
    }
}

#[test]
fn a_patch_among_many_deleted_values_stays_whole() {
    let database = Database::new();
    let store = database.store();
    let saved = save_all(&store, [start_chats(&store)]).pop();
    database.execute(&format!("{DELETE_CHATS} AND version = 2"));
    assert_eq!(latest(&database.store(), "t0"), saved);
}

#[test]
fn a_delete_from_an_old_snapshot_is_refused_unless_it_is_the_original_s_delete_thread() {
    let database = Database::new();
    let store = database.store();
    let mut turns = chat("t", 2, 1500);
    save_all(&store, turns.next());
    let mut user = database.client();
    let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1";
    user.batch_execute(begin).unwrap();
    let saved = save_all(&store, turns).pop();
    assert_eq!(sqlstate(user.batch_execute(DELETE_CHATS)), "0A000");
    assert_eq!(latest(&store, "t"), saved);

    user.batch_execute(&format!("ROLLBACK; {begin}")).unwrap();
    let delete_thread = "DELETE FROM neograph_checkpoint_blobs WHERE thread_id = $1";
    assert_eq!(user.execute(delete_thread, &[&"t"]).unwrap(), 3);
}
