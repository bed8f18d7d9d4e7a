//! Labels, and the pages of families that they pick.

use neograph_pg::{ErrorKind, MAX_LABEL_BYTES, Order, RunState, ThreadQuery};

use super::*;
use crate::faults::stage::{fails, step};
use crate::support::records::save_all;

pub fn label(store: &Store, thread_id: &str, labels: &str) {
    store.set_labels(thread_id, json(labels)).wait().unwrap();
}

pub fn by_labels(filter: &str) -> ThreadQuery {
    ThreadQuery {
        labels: Some(json(filter)),
        families: true,
        ..ThreadQuery::default()
    }
}

pub fn ids(store: &Store, query: ThreadQuery) -> Vec<String> {
    let page = store.threads(query).wait().unwrap();
    page.into_iter().map(|it| it.thread_id).collect()
}

#[test]
fn labels_come_back_as_they_were_set_and_are_matched_by_value() {
    for keys in [&[][..], &[1]] {
        let database = Database::new();
        let (store, other) = (with_keys(&database, keys), with_keys(&database, keys));
        let exact = r#"{ "owner": "\u00e9", "n": 1.0, "at": {"b": [2.0], "a": "\u0000"} }"#;
        let _running = other.claim("t", Default::default()).wait().unwrap();
        label(&store, "t", exact);
        label(&store, "u", r#"{"owner": "é", "n": "1"}"#);
        let family = store.thread("t").wait().unwrap().unwrap();
        assert_eq!((family.labels.as_str(), family.claimed), (exact, true));
        assert_eq!(ids(&store, by_labels(r#"{"owner":"é"}"#)), ["t", "u"]);
        assert_eq!(ids(&store, by_labels(r#"{"owner":"é","n":1}"#)), ["t"]);
        let nested = r#"{"at":{"a":"\u0000","b":[2]}}"#;
        assert_eq!(ids(&store, by_labels(nested)), ["t"]);
        assert!(ids(&store, by_labels(r#"{"owner":"e"}"#)).is_empty());

        save_all(&store, [step("u", 1)]);
        label(&store, "u", "{}");
        assert_eq!(ids(&store, by_labels(r#"{"owner":"é"}"#)), ["t"]);
        assert_eq!(ids(&store, by_labels("{ }")), ["t", "u"]);
        let unlabelled = store.thread("u").wait().unwrap().unwrap();
        assert_eq!(unlabelled.labels.as_str(), "{}");
        assert_eq!(store.thread("absent").wait().unwrap(), None);
    }
}

#[test]
fn labels_are_set_although_their_store_s_claim_was_released_on_the_way() {
    let database = Database::new();
    let store = database.store();
    let claim = store.claim("t", Default::default()).wait().unwrap();
    let renaming = store.set_labels("t", json(r#"{"title":"new"}"#));
    claim.release().wait().unwrap();
    renaming.wait().unwrap();
    assert_eq!(ids(&store, by_labels(r#"{"title":"new"}"#)), ["t"]);
}

#[test]
fn labels_that_are_no_small_object_are_refused() {
    let database = Database::new();
    let store = database.store();
    let large = format!(r#"{{"a":"{}"}}"#, "x".repeat(MAX_LABEL_BYTES));
    for bad in ["[]", "null", &large] {
        let refused = store.set_labels("t", json(bad)).wait();
        fails(refused, ErrorKind::InvalidInput);
        fails(
            store.threads(by_labels(bad)).wait(),
            ErrorKind::InvalidInput,
        );
    }
}

#[test]
fn recent_families_are_paged_without_a_gap_or_a_repeat_even_where_they_tie() {
    let database = Database::new();
    let (store, mut random) = (database.store(), fastrand::Rng::with_seed(19));
    let mut expected = Vec::new();
    for nth in 0..40 {
        let (id, second, is_mine) = (format!("t{nth:02}"), random.i64(1..8), random.bool());
        let mut checkpoint = step(&id, 1);
        checkpoint.next_nodes = vec!["__end__".into()];
        save_all(&store, [checkpoint]);
        label(&store, &id, &format!(r#"{{"mine":{is_mine}}}"#));
        database.execute(&format!(
            "UPDATE neograph_checkpoints SET ngpg_saved_at = to_timestamp({second})
            WHERE thread_id = '{id}'"
        ));
        expected.push((-second, id, is_mine));
    }
    expected.sort();
    for filter in ["{}", r#"{"mine":true}"#] {
        let (mut query, mut listed) = (by_labels(filter), Vec::new());
        (query.order, query.limit) = (Order::Recent, 3);
        query.state = Some(RunState::Finished);
        while let page @ [.., last] = &store.threads(query.clone()).wait().unwrap()[..] {
            listed.extend(page.iter().map(|it| it.thread_id.clone()));
            query.after = Some(last.thread_id.clone());
            query.after_activity = Some(last.last_activity);
        }
        let wanted = expected.iter().filter(|it| it.2 || filter == "{}");
        assert_eq!(listed, Vec::from_iter(wanted.map(|it| it.1.clone())));
        query.after_activity = None;
        fails(store.threads(query).wait(), ErrorKind::InvalidInput);
    }
}
