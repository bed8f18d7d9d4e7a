//! Input past the stated limits.

use neograph_pg::{
    Call, Checkpoint, ErrorKind, Json, MAX_CALL_BYTES, MAX_DEPTH, MAX_KEY_BYTES, MAX_VALUE_BYTES,
    PendingWrite,
};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::stage::*;
use crate::support::database::Database;
use crate::support::process::{isolated, status};
use crate::support::proxy::Proxy;
use crate::support::records::{checkpoint, latest, pending_write, save_all};

/// What a refusal may allocate: far less than a copy of its input.
const HEADROOM: u64 = 16 << 20;

fn under_memory_cap<T>(body: impl FnOnce() -> T) -> T {
    let (soft, hard) = getrlimit(Resource::RLIMIT_DATA).unwrap();
    let cap = (status(std::process::id(), "VmData") << 10) + HEADROOM;
    setrlimit(Resource::RLIMIT_DATA, cap, hard).unwrap();
    let capped = Vec::<u8>::new().try_reserve(MAX_CALL_BYTES / 4).is_err();
    let result = body();
    setrlimit(Resource::RLIMIT_DATA, soft, hard).unwrap();
    assert!(capped, "the cap should hold");
    result
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

/// JSON of a string of `len` letters, between `before` and `after`.
fn long(before: &str, len: usize, after: &str) -> Json {
    Json::parse([before, "\"", &"x".repeat(len), "\"", after].concat()).unwrap()
}

#[test]
fn input_past_a_limit_is_refused_under_a_memory_cap_without_reaching_the_server() {
    isolated(|| {
        let database = Database::new();
        let proxy = Proxy::to(&database.url());
        let store = open(proxy.url(), 1);
        proxy.take_traffic();
        let refuse = |call: Box<dyn FnOnce() -> Call<()>>, what: &str, limit: usize| {
            let result = under_memory_cap(|| call().wait());
            let error = fails(result, ErrorKind::InvalidInput).to_string();
            let named = error.contains(what) && error.contains(&limit.to_string());
            assert!(named && error.len() < 300, "{error:.300}");
        };
        let save = |checkpoint, what, limit| {
            refuse(Box::new(|| store.save(checkpoint)), what, limit);
        };
        let put = |write, what, limit| {
            refuse(
                Box::new(|| store.put_writes("t", "parent", write)),
                what,
                limit,
            );
        };

        let key = "k".repeat(MAX_KEY_BYTES);
        save(checkpoint(&key, "c", &[]), "thread id", MAX_KEY_BYTES);
        save(checkpoint("t", &key, &[]), "checkpoint id", MAX_KEY_BYTES);
        save(
            checkpoint("t", "c", &[(&key, 1, "1")]),
            "channel name",
            MAX_KEY_BYTES,
        );
        put(pending_write(&key, "1"), "task id", MAX_KEY_BYTES);

        for deep in [MAX_DEPTH + 1, 1_000_000].map(nested) {
            save(
                checkpoint("t", "c", &[("deep", 1, &deep)]),
                "deep",
                MAX_DEPTH,
            );
            put(pending_write("task", &deep), "writes", MAX_DEPTH);
            let metadata = Json::parse(deep).unwrap();
            save(
                Checkpoint {
                    metadata,
                    ..step("t", 1)
                },
                "metadata",
                MAX_DEPTH,
            );
        }

        let channel_values = long(
            r#"{"channels":{"big":{"value":"#,
            MAX_VALUE_BYTES,
            r#","version":1}}}"#,
        );
        let writes = channel_values.clone();
        save(
            Checkpoint {
                channel_values,
                ..step("t", 1)
            },
            "big",
            MAX_VALUE_BYTES,
        );
        put(
            PendingWrite {
                writes,
                ..pending_write("task", "1")
            },
            "writes",
            MAX_VALUE_BYTES,
        );

        let third = long("", MAX_CALL_BYTES / 3, "");
        let [channel_values, channel_versions, metadata] = [(); 3].map(|()| third.clone());
        let whole = Checkpoint {
            channel_values,
            channel_versions,
            metadata,
            ..step("t", 1)
        };
        save(whole, "checkpoint", MAX_CALL_BYTES);
        let (writes, command, sends) = (third.clone(), third.clone(), third);
        let whole = PendingWrite {
            writes,
            command,
            sends,
            ..pending_write("task", "1")
        };
        put(whole, "pending write", MAX_CALL_BYTES);

        assert_eq!(proxy.take_traffic().bytes, [0, 0]);
    });
}

#[test]
fn keys_and_nesting_at_their_limits_are_stored() {
    let database = Database::new();
    let (store, mut random) = (open(&database.url(), 1), fastrand::Rng::with_seed(4));
    // Random, because the server would compress a repetitive key.
    let mut key = |len| (0..len).map(|_| random.alphanumeric()).collect::<String>();
    let [thread_id, name] = [(); 2].map(|()| key(MAX_KEY_BYTES / 2));
    let saved = checkpoint(&thread_id, &name, &[(&name, 1, &nested(MAX_DEPTH))]);
    save_all(&store, [saved.clone()]);
    assert_eq!(latest(&store, &thread_id), Some(saved));

    let [parent_id, task_id] = [(); 2].map(|()| key(MAX_KEY_BYTES / 4));
    let write = pending_write(&task_id, "1");
    store
        .put_writes(&thread_id, &parent_id, write.clone())
        .wait()
        .unwrap();
    assert_eq!(
        store.get_writes(&thread_id, &parent_id).wait().unwrap(),
        [write]
    );
}
