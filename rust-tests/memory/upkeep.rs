//! The memory in `expire`, `delete`, `export`, `import`, `convert`, `verify` and `status`.

use std::io::Cursor;
use std::time::Duration;

use neograph_pg::{
    Call, DeleteOptions, ErrorKind, ExpireOptions, ExportOptions, Imported, Removed,
};

use super::faults::with_its_reply_lost;
use super::*;
use crate::faults::stage::{Lock, fails, step, wait_for_blocked};
use crate::runs::export_with;
use crate::support::records::{damage, latest, save_all};
use crate::support::started::start;

fn expire(store: &Store, prefix: &str, dry_run: bool) -> Call<Removed> {
    let options = ExpireOptions {
        idle: Duration::from_secs(3600),
        prefix: prefix.to_owned(),
        dry_run,
        ..ExpireOptions::default()
    };
    store.expire(options, drop)
}

fn export(store: &Store, prefix: Option<&str>, namespace: &[&str]) -> String {
    let options = ExportOptions {
        prefix: prefix.map(str::to_owned),
        namespace: Some(labels(namespace)),
        ..ExportOptions::default()
    };
    export_with(store, options, || ()).unwrap()
}

fn import(store: &Store, text: &str) -> Call<Imported> {
    store.import(Cursor::new(text.to_owned()), |_, _| ())
}

fn rows_by_key(store: &Store) -> Vec<(String, u64)> {
    let keys = store.status().wait().unwrap().keys;
    keys.into_iter().map(|it| (it.id, it.rows)).collect()
}

#[test]
fn expire_removes_the_items_that_have_run_out_and_no_others() {
    let database = Database::new();
    let store = database.store();
    fill(&database, 1100, 2);
    let hour = PutOptions {
        ttl: Some(Duration::from_secs(3600)),
        ..PutOptions::default()
    };
    let later = store.memory().put(&["n"], "later", &json("1"), hour);
    later.wait().unwrap();
    run_out(&database, "1");
    let kept = all(&store);
    assert_eq!(expire(&store, "", true).wait().unwrap().items, 1100);
    assert_eq!(expire(&store, "acme/", false).wait().unwrap().items, 0);
    assert_eq!(expire(&store, "", false).wait().unwrap().items, 1100);
    assert_eq!((all(&store), rows(&database)), (kept, 1101));
}

#[test]
fn an_item_that_is_put_again_while_expire_waits_for_it_stays() {
    let database = Database::new();
    let store = database.store();
    put(&store, &["n"], "k", "1");
    run_out(&database, "k");
    let lock = Lock::thread(&database, "memory n ");
    let expiry = start(expire(&store, "", false));
    wait_for_blocked(&database, 1);
    database.execute("UPDATE neograph_pg_memory SET expires_ms = NULL");
    drop(lock);
    assert_eq!((expiry.result().unwrap().items, rows(&database)), (0, 1));
}

#[test]
fn one_call_exports_a_customer_and_one_erases_them() {
    let database = Database::new();
    let store = database.store();
    let saved = save_all(&store, [step("7/chat", 1)]);
    save_all(&store, [step("77/chat", 1)]);
    put(&store, &["users", "7"], "k\0", " 1.0 ");
    put(&store, &["users", "7", "\u{2028}"], "", "null");
    put(&store, &["users", "7"], "gone", "1");
    run_out(&database, "gone");
    put(&store, &["users", "77"], "other", "1");
    let theirs = store
        .memory()
        .search(under(&["users", "7"]))
        .wait()
        .unwrap();
    let exported = export(&store, Some("7/"), &["users", "7"]);

    let delete = |dry_run| {
        let options = DeleteOptions {
            prefix: Some("7/".into()),
            namespace: Some(labels(&["users", "7"])),
            dry_run,
            ..DeleteOptions::default()
        };
        let removed = store.delete(options, drop).wait().unwrap();
        (removed.threads, removed.items)
    };
    assert_eq!([true, false, false].map(delete), [(1, 3), (1, 3), (0, 0)]);
    assert_eq!((keys_of(&all(&store)), rows(&database)), (vec!["other"], 1));
    assert!(latest(&store, "77/chat").is_some());

    let elsewhere = Database::new();
    for target in [&store, &keyed(&elsewhere, &[1])] {
        for new in [(1, 2), (0, 0)] {
            let imported = import(target, &exported).wait().unwrap();
            assert_eq!((imported.families, imported.items), new);
        }
        let found = target.memory().search(under(&["users", "7"])).wait();
        assert_eq!(found.unwrap(), theirs);
        assert_eq!(latest(target, "7/chat").as_ref(), saved.first());
    }
}

#[test]
fn an_import_overwrites_no_item_and_notices_a_lost_line() {
    let (source, target) = (Database::new(), Database::new());
    let (from, to) = (source.store(), target.store());
    fill(&source, 70, 20);
    let exported = export(&from, None, &[]);
    put(&to, &["users", "2"], "3", "0");
    let error = fails(import(&to, &exported).wait(), ErrorKind::Conflict);
    let name = r#"item "3" of ["users", "2"] is here already and differs"#;
    assert!(error.to_string().contains(name), "{error}");
    assert_eq!(get(&to, &["users", "2"], "3").unwrap().value.as_str(), "0");
    assert_eq!(rows(&target), 1400);

    let mut lines = Vec::from_iter(exported.lines());
    lines.remove(5);
    let bad_version = exported.replacen(r#""version":1}"#, r#""version":0}"#, 3);
    let bad_version = bad_version.replacen(r#""version":0}"#, r#""version":1}"#, 1);
    for (text, words) in [
        (lines.join("\n"), "should have 1400 items, but has 1399"),
        (bad_version, "line 2: an item's version"),
    ] {
        let error = fails(import(&from, &text).wait(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn convert_encrypts_rotates_and_decrypts_items_without_changing_them() {
    let database = Database::new();
    let plain = database.store();
    fill(&database, 70, 20);
    run_out(&database, "1");
    let before = all(&plain);
    let id = |seed| Key::new(&[seed; 32]).unwrap().id();
    for (seeds, new) in [(&[1][..], 1), (&[2, 1], 2)] {
        let store = keyed(&database, seeds);
        let convert = || store.convert(Storage::Encrypted, drop).wait().unwrap();
        assert_eq!((convert().items, convert().items), (1400, 0));
        assert_eq!(rows_by_key(&plain), [(id(new), 1400)]);
        assert_eq!(all(&keyed(&database, &[new])), before);
    }
    let lacking = keyed(&database, &[3]);
    fails(
        lacking.convert(Storage::Encrypted, drop).wait(),
        ErrorKind::Key,
    );
    let store = keyed(&database, &[2]);
    store.convert(Storage::Compatible, drop).wait().unwrap();
    assert_eq!((all(&plain), rows_by_key(&plain)), (before, vec![]));
}

#[test]
fn convert_leaves_a_newer_put_alone_and_a_rotation_refuses_a_planted_item() {
    let database = Database::new();
    put(&database.store(), &["n"], "k", "1");
    let (rotating, store) = (keyed(&database, &[2, 1]), keyed(&database, &[1]));
    let rotation = rotating.convert(Storage::Encrypted, drop).wait();
    fails(rotation, ErrorKind::Key);

    let lock = Lock::thread(&database, "memory n ");
    let conversion = start(store.convert(Storage::Encrypted, drop));
    wait_for_blocked(&database, 1);
    database.execute("UPDATE neograph_pg_memory SET value = '2', version = 2");
    drop(lock);
    assert_eq!(conversion.result().unwrap().items, 0);
    assert_eq!(all(&database.store())[0].value.as_str(), "2");
}

#[test]
fn verify_and_convert_name_a_damaged_item_and_status_counts_it() {
    let database = Database::new();
    let store = database.store();
    fill(&database, 2, 600);
    assert!(damage(&store).is_empty());
    database.execute(
        "UPDATE neograph_pg_memory SET value = '{' WHERE thread_id = 'memory users 2 ' AND key = '9'",
    );
    let problems = Vec::from_iter(damage(&store).into_iter().map(|it| it.problem));
    let problem = r#"item "9" of ["users", "2"]: the stored text is not JSON"#;
    assert_eq!(problems, [problem]);
    let verified = store.verify(|_, _| ()).wait().unwrap();
    assert_eq!((verified.items, verified.damaged), (1200, 1));

    let with_key = keyed(&database, &[1]);
    let converted = with_key.convert(Storage::Encrypted, drop).wait().unwrap();
    assert_eq!((converted.items, converted.skipped), (1199, 1));
    fails(store.verify(|_, _| ()).wait(), ErrorKind::Key);
    let status = store.status().wait().unwrap();
    assert_eq!((status.items, status.encrypted_items), (1200, 1199));
    assert!(status.item_bytes > 1200 * 50);
}

#[test]
fn upkeep_whose_reply_is_lost_takes_effect_once() {
    let expired = |database: &Database, store: &Store| {
        put(store, &["n"], "k", "0");
        run_out(database, "k");
    };
    assert_eq!(
        with_its_reply_lost(expired, |it| expire(it, "", false)).items,
        1
    );

    let source = Database::new();
    put(&source.store(), &["n"], "k", "0");
    let exported = export(&source.store(), None, &[]);
    assert_eq!(
        with_its_reply_lost(|_, _| (), |it| import(it, &exported)).items,
        1
    );
}

#[test]
fn drop_schema_empties_the_memory() {
    let database = Database::new();
    let store = database.store();
    put(&store, &["n"], "k", "1");
    store.drop_schema().wait().unwrap();
    assert_eq!(rows(&database), 0);
}

#[test]
fn a_database_that_lacks_the_table_has_an_empty_memory_to_a_reader() {
    let database = Database::new();
    drop(database.store());
    database.execute("DROP TABLE neograph_pg_memory");
    let reader = database.read_only_store();
    assert_eq!((all(&reader), get(&reader, &[], "k")), (vec![], None));
    assert_eq!(expire(&reader, "", true).wait().unwrap().items, 0);
    assert_eq!(reader.status().wait().unwrap().items, 0);
    assert!(damage(&reader).is_empty());
}
