//! Random operations by several stores on one database, against a model.

use std::collections::HashMap;

use fastrand::Rng;
use neograph_pg::{Access, Checkpoint, Options, PendingWrite, PruneOptions, Storage, Store};

use crate::support::database::{BOTH_STORAGES, Database, options};
use crate::support::records::{checkpoint, latest, list, pending_write, words};

#[derive(Default)]
struct Thread {
    /// Last saved first.
    checkpoints: Vec<Checkpoint>,
    writes: HashMap<String, Vec<PendingWrite>>,
}

fn item(random: &mut Rng) -> String {
    let awkward = [
        "-0.0",
        "1",
        "12",
        "null",
        r#""\u0000""#,
        r#"{"b":[],"a":"]\\"}"#,
        r#""é\"""#,
    ];
    match random.usize(..2 * awkward.len()) {
        index if index < awkward.len() => awkward[index].to_owned(),
        _ => format!("\"{}\"", words(random, 900)),
    }
}

/// Mostly an append, as in real graphs, or a change somewhere inside.
fn next_value(random: &mut Rng, previous: &str) -> String {
    let (body, closer) = previous.split_at(previous.len() - 1);
    match (random.u8(..10), closer) {
        (0..3, _) => previous.to_owned(),
        (3, _) => previous.replacen(" a", " the ", random.usize(1..4)),
        (3..9, "]") => format!("{body},{}]", item(random)),
        (3..9, "}") => format!("{body},\"k{}\":{}}}", random.u8(..), item(random)),
        (3..9, "\"") => format!("{body}{}\\n\"", words(random, 700)),
        _ => match random.u8(..3) {
            0 => format!("[{}]", item(random)),
            1 => format!("{{\"k\":{}}}", item(random)),
            _ => item(random),
        },
    }
}

fn next_checkpoint(random: &mut Rng, thread_id: &str, id: String, thread: &Thread) -> Checkpoint {
    let known = thread.checkpoints.len();
    let branch_from = if random.u8(..5) == 0 {
        random.usize(..=known)
    } else {
        0
    };
    let parent = thread.checkpoints.get(branch_from);
    let values = ["a", "b", "c"].map(|name| {
        let previous = parent.and_then(|parent| parent.channel_values.channel(name));
        // Few versions, so that they clash.
        (
            name,
            random.u64(..4) + if random.bool() { known as u64 } else { 0 },
            next_value(random, previous.unwrap_or("0")),
        )
    });
    let channels = values
        .each_ref()
        .map(|(name, version, value)| (*name, *version, value.as_str()));
    let id = if random.u8(..12) == 0 {
        parent.map_or(id, |parent| parent.id.clone())
    } else {
        id
    };
    Checkpoint {
        timestamp: random.i64(..),
        parent_id: parent.map(|it| it.id.clone()).unwrap_or_default(),
        ..checkpoint(thread_id, &id, &channels)
    }
}

fn act(random: &mut Rng, store: &Store, thread_id: &str, thread: &mut Thread, id: String) {
    let parent = thread
        .checkpoints
        .first()
        .map(|parent| parent.id.clone())
        .unwrap_or_default();
    match random.u8(..100) {
        0..55 => {
            let saved = next_checkpoint(random, thread_id, id, thread);
            store.save(saved.clone()).wait().unwrap();
            thread.checkpoints.retain(|other| other.id != saved.id);
            thread.checkpoints.insert(0, saved);
        }
        55..70 => assert_eq!(
            latest(store, thread_id).as_ref(),
            thread.checkpoints.first()
        ),
        70..76 => {
            let wanted = random.choice(&thread.checkpoints);
            let loaded = store
                .load_by_id(wanted.map_or("none", |wanted| &wanted.id))
                .wait();
            assert_eq!(loaded.unwrap().as_ref(), wanted);
        }
        76..80 => assert_eq!(list(store, thread_id), thread.checkpoints),
        80..90 => {
            let write = pending_write(&format!("task{}", random.u8(..2)), &item(random));
            store
                .put_writes(thread_id, &parent, write.clone())
                .wait()
                .unwrap();
            thread.writes.entry(parent).or_default().push(write);
        }
        90..93 => {
            store.clear_writes(thread_id, &parent).wait().unwrap();
            thread.writes.insert(parent, Vec::new());
        }
        93..97 => {
            let keep_last = random.usize(1..8);
            let options = PruneOptions {
                prefix: String::new(),
                keep_last,
                thread_id: Some(thread_id.into()),
                dry_run: false,
            };
            let gone = thread
                .checkpoints
                .split_off(keep_last.min(thread.checkpoints.len()));
            assert_eq!(
                store.prune(options, drop).wait().unwrap().checkpoints,
                gone.len() as u64
            );
            thread
                .writes
                .extend(gone.into_iter().map(|gone| (gone.id, Vec::new())));
        }
        97..99 => {
            let to = random.choice(BOTH_STORAGES).unwrap();
            assert_eq!(store.convert(to, drop).wait().unwrap().skipped, 0);
        }
        _ => {
            store.delete_thread(thread_id).wait().unwrap();
            thread.checkpoints.clear();
            thread.writes.values_mut().for_each(Vec::clear);
        }
    }
}

/// What NeoGraph's own store would read must be the same JSON, NUL apart.
fn check_mirrors(database: &Database, thread: &Thread) {
    let sql = "SELECT b.blob_data = $3::text::jsonb FROM neograph_checkpoints AS c
        LEFT JOIN neograph_checkpoint_blobs AS b ON b.thread_id = c.thread_id AND b.channel = $2
            AND b.version = (c.channel_versions ->> $2)::bigint
        WHERE c.checkpoint_id = $1";
    let mut client = database.client();
    for (saved, name) in thread
        .checkpoints
        .iter()
        .flat_map(|saved| ["a", "b", "c"].map(|name| (saved, name)))
    {
        let value = saved
            .channel_values
            .channel(name)
            .unwrap()
            .replace(r"\u0000", r"\ufffd");
        let same: bool = client
            .query_one(sql, &[&saved.id, &name, &value])
            .unwrap()
            .get(0);
        assert!(same, "channel {name} of {}", saved.id);
    }
}

/// Runs the operations through stores that reach `database` by `url`.
pub fn check_against_model(database: &Database, url: &str, seed: u64) {
    println!("seed {seed}");
    let mut random = Rng::with_seed(seed);
    let stores = [Storage::Compatible, Storage::Compatible, Storage::Compact]
        .map(|storage| Store::open(url, options(storage)).unwrap());
    let mut threads = ["one", "two"].map(|id| (id, Thread::default()));
    let mut store = &stores[0];
    for step in 0..400 {
        if random.u8(..8) == 0 {
            store = random.choice(&stores).unwrap();
        }
        let (thread_id, thread) = &mut threads[random.usize(..2)];
        act(&mut random, store, thread_id, thread, format!("c{step}"));
    }
    store.convert(Storage::Compatible, drop).wait().unwrap();
    let read_only = Options {
        access: Access::ReadOnly,
        ..options(Storage::Compatible)
    };
    let reader = Store::open(url, read_only).unwrap();
    for (thread_id, thread) in &threads {
        assert_eq!(list(&reader, thread_id), thread.checkpoints);
        for (parent, writes) in &thread.writes {
            assert_eq!(
                &reader.get_writes(thread_id, parent).wait().unwrap(),
                writes
            );
        }
        check_mirrors(database, thread);
    }
}

#[test]
fn random_operations_agree_with_a_model() {
    for seed in 0..6 {
        let database = Database::new();
        check_against_model(&database, &database.url(), seed);
    }
}
