//! Jobs and labels are encrypted, moved and erased with their threads.

use std::io::Cursor;

use neograph_pg::JobState::{Done, Queued};
use neograph_pg::{DeleteOptions, ErrorKind, ExpireOptions, Progress, Storage};

use super::labels::{by_labels, ids, label};
use super::*;
use crate::faults::stage::{fails, step};
use crate::runs::export;
use crate::support::records::{damage, save_all};

const OWNER: &str = r#"{"owner":"secret"}"#;

fn rows(database: &Database, condition: &str) -> i64 {
    database.number(&format!(
        "SELECT (SELECT count(*) FROM neograph_pg_jobs WHERE {condition})
            + (SELECT count(*) FROM neograph_pg_labels WHERE {condition})"
    ))
}

#[test]
fn they_are_encrypted_and_rotated_and_a_store_without_the_key_loses_nothing() {
    let database = Database::new();
    let plain = database.store();
    submit(&plain, "t", r#""secret""#);
    label(&plain, "t", OWNER);
    let legible = "position('secret' IN content) > 0";
    assert_eq!(rows(&database, legible), 2);

    let (old, both) = (with_keys(&database, &[1]), with_keys(&database, &[2, 1]));
    old.convert(Storage::Encrypted, drop).wait().unwrap();
    assert_eq!(rows(&database, legible), 0);
    label(&both, "u", OWNER);
    assert_eq!(ids(&both, by_labels(OWNER)), ["t", "u"]);
    for lacking in [&old, &plain] {
        fails(lacking.threads(by_labels(OWNER)).wait(), ErrorKind::Key);
    }
    both.convert(Storage::Encrypted, drop).wait().unwrap();
    let keys = both.status().wait().unwrap().keys;
    assert_eq!((keys.len(), keys[0].rows), (1, 3));

    let unread = plain.thread("t").wait().unwrap().unwrap();
    assert_eq!(unread.labels.as_str(), "null");
    assert_eq!(states(&plain, "t"), [Queued]);
    fails(old.next_job("", PATIENT).wait(), ErrorKind::Key);
    let new = with_keys(&database, &[2]);
    assert_eq!(ids(&new, by_labels(OWNER)), ["t", "u"]);
    let claim = new.next_job("", PATIENT).wait().unwrap().unwrap();
    let attempt = claim.job().unwrap().attempt;
    assert_eq!((text(&claim), attempt), (r#""secret""#, 1));
}

#[test]
fn a_store_without_a_family_s_key_adds_nothing_to_it_and_can_filter_under_its_own_prefix() {
    let database = Database::new();
    let (keyed, plain) = (with_keys(&database, &[1]), database.store());
    submit(&keyed, "a/job", "1");
    label(&keyed, "a/labels", OWNER);
    for id in ["a/job", "a/labels"] {
        fails(plain.set_labels(id, json(OWNER)).wait(), ErrorKind::Key);
        let submitted = plain.submit(id, json("2"), Default::default());
        fails(submitted.wait(), ErrorKind::Key);
    }
    label(&plain, "b/labels", OWNER);
    for (store, prefix) in [(&keyed, "a/"), (&plain, "b/")] {
        let mut query = by_labels(OWNER);
        query.prefix = prefix.into();
        assert_eq!(ids(store, query), [format!("{prefix}labels")]);
    }
}

#[test]
fn encrypted_ones_do_not_open_in_another_place() {
    let database = Database::new();
    let store = with_keys(&database, &[1]);
    submit(&store, "t", "1");
    label(&store, "t", OWNER);
    assert_eq!(damage(&store), []);
    database.execute(
        "UPDATE neograph_pg_jobs SET at_checkpoint = 'another';
        UPDATE neograph_pg_labels SET thread_id = 'u'",
    );
    assert_eq!(damage(&store).len(), 2);
    fails(store.thread("u").wait(), ErrorKind::Corrupt);
}

#[test]
fn they_move_with_their_family_and_a_started_job_goes_on_where_it_was() {
    let (from, to) = (Database::new(), Database::new());
    let (source, target) = (from.store(), with_keys(&to, &[1]));
    for job in 0..9 {
        submit(&source, "t", &job.to_string());
    }
    label(&source, "only labels", OWNER);
    drop(next(&source));
    let _running = next(&source);
    let mut checkpoint = step("t", 1);
    checkpoint.next_nodes = vec!["pay".into()];
    save_all(&source, [checkpoint]);
    let exported = export(&source);
    let import = |text: &str| (target.import(Cursor::new(text.to_owned()), |_, _| ())).wait();
    let contradictory = exported.replace(r#""state":"done""#, r#""state":"queued""#);
    fails(import(&contradictory), ErrorKind::InvalidInput);
    assert!(states(&target, "t").is_empty());
    import(&exported).unwrap();
    assert_eq!(import(&exported).unwrap().unchanged, 2);
    assert_eq!(export(&target), exported);

    assert_eq!(ids(&target, by_labels(OWNER)), ["only labels"]);
    assert_eq!(states(&target, "t")[..2], [Done, Queued]);
    let resumed = next(&target).unwrap();
    let job = resumed.job().unwrap();
    assert_eq!((job.attempt, job.progress), (2, Progress::Unfinished));
    drop(resumed);
    assert_eq!(drain(&target), ["2", "3", "4", "5", "6", "7", "8"]);
}

#[test]
fn every_way_of_erasing_takes_them_although_the_thread_has_no_checkpoint() {
    let database = Database::new();
    let store = database.store();
    let by_prefix = DeleteOptions {
        prefix: Some("acme/".into()),
        ..DeleteOptions::default()
    };
    let erasures: [&dyn Fn(); 3] = [
        &|| {
            assert_eq!(
                store
                    .delete(by_prefix.clone(), drop)
                    .wait()
                    .unwrap()
                    .threads,
                2
            )
        },
        &|| store.drop_schema().wait().unwrap(),
        &|| (["acme/1", "acme/2"].iter()).for_each(|id| store.delete_thread(id).wait().unwrap()),
    ];
    for erase in erasures {
        submit(&store, "acme/1", "1");
        label(&store, "acme/2", OWNER);
        erase();
        assert_eq!(rows(&database, "true"), 0);
    }
}

#[test]
fn expiry_leaves_a_family_that_has_a_job_or_was_only_just_labelled() {
    let database = Database::new();
    let store = database.store();
    submit(&store, "ended", "1");
    drain(&store);
    submit(&store, "queued", "2");
    label(&store, "old", OWNER);
    database.execute(
        "UPDATE neograph_pg_jobs SET submitted_us = 1, ended_us = ended_us / ended_us;
        UPDATE neograph_pg_labels SET saved_us = 1",
    );
    label(&store, "new", OWNER);
    let options = ExpireOptions {
        idle: Duration::from_secs(3600),
        ..ExpireOptions::default()
    };
    assert_eq!(store.expire(options, drop).wait().unwrap().threads, 2);
    assert_eq!(ids(&store, Default::default()), ["new", "queued"]);
}
