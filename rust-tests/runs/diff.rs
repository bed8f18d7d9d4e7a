//! Differences between checkpoints.

use fastrand::Rng;
use neograph_pg::{Diff, ErrorKind, MAX_DEPTH, Phase};
use serde_json::{Value, json};

use crate::maintenance::step;
use crate::support::database::{BOTH_STORAGES, Database};
use crate::support::records::{self, chat, save_all};

fn patch(old: &str, new: &str) -> String {
    let changes = records::json(old).differences(&records::json(new));
    let diff = Diff {
        from: None,
        to: String::new(),
        changes: changes.unwrap(),
    };
    diff.patch().into_string()
}

/// RFC 6902's add, remove and replace. It panics where the standard says that a patch fails.
fn apply(mut document: Value, patch: &str) -> Value {
    for operation in serde_json::from_str::<Vec<Value>>(patch).unwrap() {
        let [op, path] = ["op", "path"].map(|name| operation[name].as_str().unwrap());
        let value = || operation.get("value").unwrap().clone();
        if op == "replace" {
            *document.pointer_mut(path).unwrap() = value();
            continue;
        }
        let (parent, last) = path.rsplit_once('/').unwrap();
        let name = last.replace("~1", "/").replace("~0", "~");
        match (op, document.pointer_mut(parent).unwrap()) {
            ("add", Value::Array(items)) => items.insert(name.parse().unwrap(), value()),
            ("add", Value::Object(members)) => assert!(members.insert(name, value()).is_none()),
            ("remove", Value::Array(items)) => drop(items.remove(name.parse().unwrap())),
            ("remove", Value::Object(members)) => drop(members.remove(&name).unwrap()),
            other => panic!("{other:?}"),
        }
    }
    document
}

const NAMES: [&str; 9] = ["a", "b", "", "a/b", "~0", "~1", "0", "-", "é\"\\\n]"];

fn any(random: &mut Rng, depth: u8) -> Value {
    let name = |random: &mut Rng| random.choice(NAMES).unwrap().to_owned();
    match random.u8(..if depth == 0 { 3 } else { 6 }) {
        0 => json!(random.i8(-2..3)),
        1 => json!(name(random)),
        2 => [json!(null), json!(true), json!(0.5)][random.usize(..3)].clone(),
        3 => Value::from_iter((0..random.u8(..4)).map(|_| (name(random), any(random, depth - 1)))),
        _ => Value::from_iter((0..random.u8(..9)).map(|_| any(random, depth - 1))),
    }
}

fn mutate(random: &mut Rng, value: &mut Value) {
    match value {
        _ if random.u8(..12) == 0 => *value = any(random, 2),
        Value::Array(items) => {
            let at = random.usize(..=items.len());
            match random.u8(..6) {
                0 => items.insert(at, any(random, 1)),
                1 => drop(items.drain(..at)),
                2 => items.rotate_left(at),
                3 => items.retain(|_| random.bool()),
                _ => items.iter_mut().skip(at).for_each(|it| mutate(random, it)),
            }
        }
        Value::Object(members) => {
            members.retain(|_, _| random.u8(..5) > 0);
            members.values_mut().for_each(|it| mutate(random, it));
            let name = random.choice(NAMES).unwrap();
            members.entry(name).or_insert(any(random, 1));
        }
        _ => {}
    }
}

#[test]
fn applying_the_patch_gives_the_target() {
    let mut random = Rng::with_seed(11);
    for _ in 0..3000 {
        let old = any(&mut random, 3);
        let mut new = old.clone();
        (0..random.u8(..4)).for_each(|_| mutate(&mut random, &mut new));
        let patch = patch(&old.to_string(), &format!(" {new:#}\n"));
        assert_eq!(apply(old.clone(), &patch), new, "{old} {patch}");
        assert_eq!(patch == "[]", old == new, "{old} {patch}");
    }
}

#[test]
fn spelling_is_no_change_and_values_keep_theirs() {
    let same = patch(
        r#"{"a":"\u00e9","b":0,"b":1}"#,
        r#"{ "b":1, "\u0061":"é" }"#,
    );
    assert_eq!(same, "[]");
    assert_eq!(
        patch("[9007199254740992]", "[9007199254740993, 1.50]"),
        r#"[{"op":"replace","path":"/0","value":9007199254740993},{"op":"add","path":"/1","value":1.50}]"#
    );
    // No JSON has a name that is half of a surrogate pair.
    assert!(neograph_pg::Json::parse(r#"{"\ud800":1}"#).is_err());
}

/// At this size, a search of each item against each would never end.
#[test]
fn long_lists_and_deep_values_give_short_patches() {
    const LEN: usize = 50_000;
    let operations = |old: &[usize], new: &[usize]| {
        let patch = patch(&json!(old).to_string(), &json!(new).to_string());
        assert_eq!(apply(json!(old), &patch), json!(new));
        patch.matches("\"op\"").count()
    };
    let mut random = Rng::with_seed(2);
    let distinct = Vec::from_iter(0..LEN);
    let repeating = Vec::from_iter((0..LEN).map(|_| random.usize(..2)));
    for items in [&distinct, &repeating] {
        assert_eq!(operations(&items[..LEN - 2], items), 2);
        // A window that keeps its first item, as a chat keeps its system prompt.
        let window = |from: usize| [&[LEN], &items[from..LEN - 3 + from]].concat();
        assert!(operations(&window(0), &window(3)) <= 6);
    }
    let mut edited = distinct.clone();
    edited.retain(|item| item % 10_000 != 7);
    edited.insert(LEN / 2, LEN);
    assert_eq!(operations(&distinct, &edited), 6);

    let nested = |leaf: u8| format!("{}{leaf}{}", "[0,".repeat(MAX_DEPTH), "]".repeat(MAX_DEPTH));
    let path = "/1".repeat(MAX_DEPTH);
    assert_eq!(
        patch(&nested(1), &nested(2)),
        format!(r#"[{{"op":"replace","path":"{path}","value":2}}]"#)
    );
}

#[test]
fn a_diff_is_of_the_last_step_unless_told_otherwise() {
    for storage in BOTH_STORAGES {
        let database = Database::new();
        let store = database.store_in(storage);
        let saved = save_all(&store, chat("t", 3, 10).chain(chat("new", 1, 10)));
        let state = |id: Option<&String>| match saved.iter().find(|it| Some(&it.id) == id) {
            Some(it) => serde_json::from_str(it.channel_values.as_str()).unwrap(),
            None => json!({}),
        };
        for (thread_id, from, to, ends) in [
            ("t", None, None, (Some("t-1"), "t-2")),
            ("t", Some("t-0"), None, (Some("t-0"), "t-2")),
            ("t", None, Some("t-1"), (Some("t-0"), "t-1")),
            ("t", Some("t-2"), Some("t-0"), (Some("t-2"), "t-0")),
            ("new", None, Some("n"), (None, "new-0")),
        ] {
            let diff = store.diff(thread_id, from, to).wait().unwrap();
            assert_eq!((diff.from.as_deref(), &*diff.to), ends);
            let patched = apply(state(diff.from.as_ref()), diff.patch().as_str());
            assert_eq!(patched, state(Some(&diff.to)));
        }
        for (thread_id, from) in [("none", None), ("t", Some("new-0"))] {
            let error = store.diff(thread_id, from, None).wait().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
        }
    }
}

#[test]
fn a_checkpoint_is_found_by_a_prefix_that_only_it_has() {
    let database = Database::new();
    let store = database.store();
    let ids = ["abc", "abd", "ab", "xy", "xz", "%1"];
    save_all(&store, ids.map(|id| step("t", id, "", Phase::Completed)));
    let find = |prefix| store.find_checkpoint("t", prefix).wait();
    for (prefix, id) in [
        ("ab", Some("ab")),
        ("%", Some("%1")),
        ("_", None),
        ("", None),
    ] {
        assert_eq!(find(prefix).unwrap().as_deref(), id);
    }
    let error = find("x").unwrap_err().to_string();
    assert!(
        error.contains(r#""xy""#) && error.contains(r#""xz""#),
        "{error}"
    );
}
