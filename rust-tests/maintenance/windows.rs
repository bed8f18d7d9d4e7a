//! Compact patches refer to the text of those before them, which pruning takes away.

use fastrand::Rng;
use neograph_pg::{Checkpoint, ErrorKind, Key, Options, Storage, Store};

use super::{assert_sound_and_tidy, prune};
use crate::support::database::{Database, options};
use crate::support::records::{checkpoint, damage, list, prose, save_all};

/// A checkpoint and the messages in it.
type Turn = (Checkpoint, Vec<String>);

/// The turn after `parent`. Past forty messages, the oldest goes.
fn turn(random: &mut Rng, id: usize, parent: Option<&Turn>, len: usize) -> Turn {
    let mut messages = parent.map_or_else(Vec::new, |(_, messages)| messages.clone());
    messages.push(prose(random, len));
    messages.drain(..messages.len().saturating_sub(40));
    let value = serde_json::to_string(&messages).unwrap();
    let next = Checkpoint {
        parent_id: parent.map_or_else(String::new, |(it, _)| it.id.clone()),
        ..checkpoint("t", &id.to_string(), &[("messages", id as u64, &value)])
    };
    (next, messages)
}

fn turns(count: usize) -> Vec<Checkpoint> {
    let (mut random, mut turns) = (Rng::with_seed(1), Vec::new());
    for id in 0..count {
        turns.push(turn(&mut random, id, turns.last(), 1000));
    }
    Vec::from_iter(turns.into_iter().map(|(checkpoint, _)| checkpoint))
}

#[test]
fn a_turn_takes_less_room_for_sharing_words_with_earlier_ones() {
    let database = Database::new();
    for turn in turns(40) {
        // Each by a new worker, which knows only what it reads.
        save_all(&database.store_in(Storage::Compact), [turn]);
    }
    // A turn is 1,000 random letters and spaces, which compress little by themselves.
    let late = "SELECT max(length(b.ngpg_patch))::bigint FROM neograph_checkpoint_blobs AS b
        JOIN neograph_checkpoints AS c ON c.channel_versions ->> '' = b.version::text
        WHERE b.thread_id = 't' AND c.thread_id = 't' AND c.checkpoint_id::integer >= 30";
    assert!(database.number(late) < 450, "{}", database.number(late));
}

#[test]
fn a_writer_goes_on_with_a_patch_after_another_store_has_pruned() {
    let database = Database::new();
    let (writer, turns) = (database.store_in(Storage::Compact), turns(32));
    save_all(&writer, turns[..30].to_vec());
    prune(&database.store(), 2);
    save_all(&writer, turns[30..].to_vec());
    assert!(
        list(&database.store(), "t")
            .iter()
            .eq(turns[28..].iter().rev())
    );
    let patches = "SELECT count(ngpg_base) FROM neograph_checkpoint_blobs";
    assert_eq!(database.number(patches), 3);
}

#[test]
fn verify_names_a_patch_that_was_put_back_after_its_window_changed() {
    let database = Database::new();
    let store = database.store_in(Storage::Compact);
    save_all(&store, turns(31));
    database.execute(
        "CREATE TABLE heads AS SELECT * FROM neograph_checkpoints WHERE checkpoint_id = '30';
        CREATE TABLE blobs AS SELECT * FROM neograph_checkpoint_blobs;
        DELETE FROM neograph_checkpoints WHERE checkpoint_id = '30'",
    );
    prune(&store, 2);
    database.execute(
        "INSERT INTO neograph_checkpoint_blobs SELECT * FROM blobs ON CONFLICT DO NOTHING;
        INSERT INTO neograph_checkpoints SELECT * FROM heads",
    );
    let error = store.load_by_id("30").wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    let damaged = Vec::from_iter(damage(&store).into_iter().map(|it| it.checkpoint_id));
    assert_eq!(damaged, ["30"]);
}

#[test]
fn any_mix_of_writers_branches_and_prunes_loads_what_was_saved() {
    for seed in 0..4 {
        let (database, mut random) = (Database::new(), Rng::with_seed(seed));
        let keys = Vec::from_iter((seed % 2 == 1).then(|| Key::new(&[7; 32]).unwrap()));
        let options = Options {
            keys,
            ..options(Storage::Compact)
        };
        let stores = [(); 2].map(|()| Store::open(&database.url(), options.clone()).unwrap());
        let (mut kept, mut writer): (Vec<Turn>, _) = (Vec::new(), &stores[0]);
        for id in 0..200 {
            let back = if random.u8(..10) == 0 {
                random.usize(..5)
            } else {
                0
            };
            let parent = kept.iter().rev().nth(back);
            if let Some((parent, _)) = parent.filter(|_| random.u8(..10) == 0) {
                writer = random.choice(&stores).unwrap();
                writer.load_by_id(&parent.id).wait().unwrap().unwrap();
            }
            let len = *random.choice(&[100, 1000, 1000, 6000]).unwrap();
            kept.push(turn(&mut random, id, parent, len));
            save_all(writer, [kept[kept.len() - 1].0.clone()]);
            if random.u8(..12) == 0 {
                assert_eq!(damage(writer), []);
                // A gap makes a second row of the chain whole.
                let gap = kept.remove(random.usize(..kept.len())).0.id;
                database.execute(&format!(
                    "DELETE FROM neograph_checkpoints WHERE checkpoint_id = '{gap}'"
                ));
                let count = *random.choice(&[1, 3, 12, 40]).unwrap();
                prune(random.choice(&stores).unwrap(), count);
                kept.drain(..kept.len().saturating_sub(count));
            } else if id % 10 != 9 {
                continue;
            }
            let expected = kept.iter().rev().map(|(checkpoint, _)| checkpoint);
            assert!(list(&stores[0], "t").iter().eq(expected), "seed {seed}");
        }
        prune(&stores[1], usize::MAX);
        assert_sound_and_tidy(&database, &stores[1]);
    }
}
