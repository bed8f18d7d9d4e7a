//! Imports that go wrong: each family is whole or absent, and nothing is overwritten.

use std::io::{self, Cursor, Read};
use std::sync::Arc;

use neograph_pg::{Checkpoint, ErrorKind, Storage, Store};

use super::{ended, export, export_with, import, subgraph, with_prefix};
use crate::support::database::{Database, SILENTLY, options};
use crate::support::proxy::{Proxy, Way};
use crate::support::records::{chat, checkpoint, damage, json, latest, pending_write, save_all};

/// Two families of four records each, so lines 6 and 11 end them.
fn sample() -> String {
    let database = Database::new();
    let store = database.store();
    for root in ["a", "b"] {
        let inner = ended(&subgraph(root, "inner"), "a");
        save_all(&store, chat(root, 2, 10).chain([inner]));
        let put = store.put_writes(root, "", pending_write("a", "1"));
        put.wait().unwrap();
    }
    export(&store)
}

fn clear(database: &Database) {
    database.execute(
        "TRUNCATE neograph_checkpoints, neograph_checkpoint_blobs, neograph_checkpoint_writes",
    );
}

fn records(database: &Database) -> i64 {
    database.number(
        "SELECT (SELECT count(*) FROM neograph_checkpoints)
            + (SELECT count(*) FROM neograph_checkpoint_writes)",
    )
}

#[test]
fn a_file_that_is_cut_or_spoiled_anywhere_is_named_by_its_line() {
    let (text, database) = (sample(), Database::new());
    let (store, lines) = (database.store(), Vec::from_iter(text.split_inclusive('\n')));
    assert_eq!(lines.len(), 12);
    let check = |text: &str, number: usize, stored: usize| {
        clear(&database);
        let error = import(&store, text).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
        let named = error.to_string().contains(&format!("line {number}:"));
        assert!(named, "{number}: {error}");
        assert_eq!(records(&database), 4 * stored as i64, "{error}");
    };
    for (index, line) in lines.iter().enumerate() {
        let (before, after) = (lines[..index].concat(), lines[index + 1..].concat());
        let (number, stored) = (index + 1, index.saturating_sub(1) / 5);
        check(
            &format!("{before}{}", &line[..line.len() / 2]),
            number,
            stored,
        );
        check(&format!("{before}[]\n{after}"), number, stored);
        if index > 0 {
            check(&before, index, stored);
        }
    }
    let spoiled = |index: usize, line: &str| {
        [&lines[..index].concat(), line, &lines[index + 1..].concat()].concat()
    };
    let edited = |index: usize, from, to| spoiled(index, &lines[index].replacen(from, to, 1));
    check(&spoiled(7, ""), 10, 1);
    check(&spoiled(7, &lines[7].repeat(2)), 12, 1);
    check(&spoiled(7, lines[1]), 8, 1);
    check(&[lines[..6].concat(), lines[11].into()].concat(), 7, 1);
    check(&edited(0, "\"version\":1", "\"version\":2"), 1, 0);
    check(&edited(7, "completed", "done"), 8, 1);
    check(&edited(7, "\"step\"", "\"stop\""), 8, 1);
    check(
        &edited(7, "\"metadata\":\"null", "\"metadata\":\"nil"),
        8,
        1,
    );
    check(&edited(7, "\"b-1\"", r#""b\u0000""#), 8, 1);
    assert!(
        import(&store, "\n")
            .unwrap_err()
            .to_string()
            .contains("empty")
    );

    clear(&database);
    let resaved = format!("\u{feff}{}", text.replace('\n', " \r\n\r\n"));
    import(&store, resaved.trim_end()).unwrap();
    assert_eq!(export(&store), text);
}

#[test]
fn a_family_that_differs_or_is_claimed_is_left_and_the_rest_go_in() {
    let (text, database) = (sample(), Database::new());
    let (store, other) = (database.store(), database.store());
    let family = |root| export_with(&store, with_prefix(root), || ()).unwrap();
    let refused = |why: &str| {
        other.delete_thread("b").wait().unwrap();
        let before = family("a");
        let error = import(&store, &text).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Conflict);
        assert!(error.to_string().contains(why), "{error}");
        assert_eq!(family("a"), before);
        assert!(latest(&store, "b").is_some());
    };
    let claim = other.claim("a", Default::default()).wait().unwrap();
    refused("\"a\" is claimed");
    drop(claim);

    let saved = Vec::from_iter(chat("a", 2, 10));
    let respaced = Checkpoint {
        metadata: json("null "),
        ..saved[1].clone()
    };
    let changes = [
        other.save(respaced),
        other.save(saved[0].clone()),
        other.save(ended(&subgraph("a", "more"), "a")),
        other.clear_writes("a", ""),
        other.delete_thread(&subgraph("a", "inner")),
    ];
    for change in changes {
        clear(&database);
        import(&store, &text).unwrap();
        change.wait().unwrap();
        refused("\"a\" is here already and differs");
    }
}

#[test]
fn a_lost_connection_is_survived_by_a_small_family() {
    let (text, database) = (sample(), Database::new());
    let proxy = Proxy::to(&database.url());
    let store = Store::open(proxy.url(), options(Storage::Compact)).unwrap();
    proxy.take_traffic();
    import(&store, &text).unwrap();
    let (whole, mut random) = (proxy.take_traffic(), fastrand::Rng::with_seed(4));
    for way in [Way::Request, Way::Reply].repeat(6) {
        clear(&database);
        proxy.cut([(way, random.usize(..whole.bytes[way as usize] * 3 / 4))]);
        let imported = import(&store, &text).unwrap();
        assert_eq!(imported.families + imported.unchanged, 2);
        assert_eq!(proxy.take_traffic().cuts, 1);
        assert_eq!(export(&store), text);
    }
}

/// Has no bytes, and calls a closure when it is reached.
struct Trip<F>(F);

impl<F: FnMut()> Read for Trip<F> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0();
        Ok(0)
    }
}

#[test]
fn a_family_too_large_to_hold_is_still_whole_or_absent() {
    let database = Database::new();
    let proxy = Arc::new(Proxy::to(&database.url()));
    let store = Store::open(proxy.url(), options(Storage::Compact)).unwrap();
    let value = format!("\"{}\"", "x".repeat(3 << 20));
    let large = |n: u8| checkpoint("t", &n.to_string(), &[("big", 1, &value)]);
    save_all(&store, (0..4).map(large));
    let text = export(&store);
    clear(&database);

    let (start, rest) = text.split_at(text.len() - (1 << 20));
    let error = import(&store, start).unwrap_err();
    assert!(error.to_string().contains("line 5:"), "{error}");
    assert_eq!(records(&database), 0);

    let hang_up = |proxy: Arc<Proxy>| move || proxy.hang_up();
    let [start, rest] = [start, rest].map(|it| Cursor::new(it.to_owned()));
    let source = start.chain(Trip(hang_up(Arc::clone(&proxy)))).chain(rest);
    assert!(store.import(source, |_, _| ()).wait().is_err());
    assert_eq!(records(&database), 0);

    assert_eq!(import(&store, &text).unwrap().checkpoints, 4);
    let error = export_with(&store, with_prefix(""), hang_up(proxy.clone())).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Connection);
}

#[test]
fn json_that_the_engine_cannot_parse_is_refused_by_import_and_named_by_verify() {
    let database = Database::new();
    let store = database.store();
    save_all(&store, [checkpoint("t", "a", &[("x", 1, "12345")])]);
    let (exported, hundreds) = (export(&store), "9".repeat(400));
    for bad in [
        "1e999",
        "[-1.5E+400]",
        &hundreds,
        r#""\ud800""#,
        r#"{"\udc00a":1}"#,
    ] {
        clear(&database);
        let quoted = serde_json::to_string(bad).unwrap();
        let spoiled = exported.replace("12345", &quoted[1..quoted.len() - 1]);
        let error = import(&store, &spoiled).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{bad}: {error}");
        assert!(error.to_string().starts_with("line 2:"), "{error}");
        assert_eq!(records(&database), 0);

        // An earlier release did store it, with a digest that matches.
        import(&store, &exported).unwrap();
        database.execute(&format!(
            "{SILENTLY} UPDATE neograph_checkpoints SET ngpg_digest = NULL;
            UPDATE neograph_checkpoint_blobs SET blob_text = '{bad}', ngpg_digest = '\\x{}'",
            blake3::hash(bad.as_bytes())
        ));
        let found = damage(&store);
        assert!(
            found[0].problem.contains("the engine can read"),
            "{found:?}"
        );
    }
    for good in ["1e308", "1e-999", r#""1e999 \\ud800 \ud83d\ude00""#] {
        assert!(neograph_pg::Json::parse(good).is_ok(), "{good}");
    }
}

#[test]
fn an_export_has_one_record_a_line_for_readers_that_know_more_line_ends() {
    let database = Database::new();
    let (store, ends) = (database.store(), ['\u{85}', '\u{2028}', '\u{2029}']);
    let text = format!("é{}é", String::from_iter(ends));
    let saved = save_all(
        &store,
        [checkpoint(&text, "a", &[("x", 1, &format!("\"{text}\""))])],
    );
    let exported = export(&store);
    assert!(!exported.contains(ends), "{exported}");
    clear(&database);
    import(&store, &exported).unwrap();
    assert_eq!(latest(&store, &text).as_ref(), saved.first());
}
