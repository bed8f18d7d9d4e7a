use neograph_pg::{Checkpoint, Phase};

use super::{Cli, each};
use crate::maintenance::step;
use crate::support::database::{BOTH_STORAGES, Database};
use crate::support::original::{self, Release};
use crate::support::records::{chat, checkpoint, json, save_all};

#[test]
fn status_names_the_server_the_format_and_the_largest_threads() {
    let database = Database::new();
    save_all(&database.store(), chat("small", 1, 10));
    save_all(&database.store_in(BOTH_STORAGES[1]), chat("large", 3, 900));
    let cli = Cli::on(&database);
    let status = cli.out("status");
    let lines: Vec<_> = status.lines().collect();
    assert!(
        lines[0].starts_with("Server          PostgreSQL 1"),
        "{status}"
    );
    assert_eq!(lines[2], format!("Database        {}", database.name()));
    assert_eq!(lines[4..6], ["Format          2", "Threads         2"]);
    assert!(lines[6].ends_with("(1 compatible, 3 compact)"), "{status}");
    assert!(lines.contains(&"Jobs            0 queued or running"));
    let [.., large, small] = lines[..] else {
        panic!("{status}")
    };
    assert!(
        large.starts_with("large ") && small.starts_with("small "),
        "{status}"
    );
    assert_eq!(
        each(&cli.json("status")["largest_threads"], "thread_id"),
        ["large", "small"]
    );
}

#[test]
fn threads_line_up_whatever_the_width_of_their_characters() {
    let database = Database::new();
    let threads = [
        ("ascii-id", Phase::Before),
        ("e\u{301}", Phase::Completed),
        ("注文😀", Phase::Completed),
    ];
    save_all(
        &database.store(),
        threads.map(|(id, phase)| step(id, "a", "", phase)),
    );
    database.execute("UPDATE neograph_checkpoints SET ngpg_saved_at = '2027-01-15 09:00:00+01'");
    let cli = Cli::on(&database);
    let table = cli.out("threads");
    let size = format!("{} B", cli.json("threads")[0]["bytes"]);
    let row = |id, state| format!("{id}            1  {size}  2027-01-15 08:00:00{state}");
    let mut rows: Vec<_> = table.lines().collect();
    assert_eq!(
        rows.remove(0),
        "THREAD    CHECKPOINTS   SIZE  LAST ACTIVITY (UTC)  STATE            NOTES"
    );
    rows.sort_unstable();
    assert_eq!(
        rows,
        [
            row("ascii-id", "  waiting at node"),
            row("e\u{301}       ", "  unfinished"),
            row("注文😀  ", "  unfinished")
        ]
    );
}

#[test]
fn a_page_says_how_to_get_the_next() {
    let database = Database::new();
    original::create_tables(&database, Release::V0_12);
    original::fill(&database, 12, 3);
    let cli = Cli::on(&database);
    let pages = [
        (
            "threads --prefix t1",
            "--after=t10",
            "thread_id",
            ["t1", "t10", "t11"],
        ),
        (
            "history t0",
            "--before=t0-2",
            "checkpoint_id",
            ["t0-3", "t0-2", "t0-1"],
        ),
    ];
    for (command, next, key, ids) in pages {
        let first = cli.run(&format!("{command} --limit 2 --json"));
        assert!(first.code == 0 && first.err.contains(next), "{first:?}");
        assert_eq!(
            each(&serde_json::from_str(&first.out).unwrap(), key),
            ids[..2]
        );
        assert_eq!(
            each(&cli.json(&format!("{command} -n 1 {next}")), key),
            ids[2..]
        );
    }
    assert_eq!(cli.out("threads --prefix none --json"), "[]\n");
}

#[test]
fn all_lists_more_than_one_fetch_holds() {
    for (threads, steps, command) in [(2100, 1, "threads --all"), (1, 2100, "history t0 --all")] {
        let database = Database::new();
        original::create_tables(&database, Release::V0_12);
        original::fill(&database, threads, steps);
        let cli = Cli::on(&database);
        assert_eq!(cli.json(command).as_array().unwrap().len(), 2100);
        assert_eq!(cli.out(command).lines().count(), 2101);
    }
}

#[test]
fn history_shows_branches_interrupts_and_changes() {
    let database = Database::new();
    let steps = [
        ("a", "", Phase::Completed),
        ("b", "a", Phase::Before),
        ("c", "b", Phase::Updated),
        ("d", "a", Phase::NodeInterrupt),
        ("e", "c", Phase::After),
        ("f", "", Phase::Completed),
    ];
    let far_future = Checkpoint {
        timestamp: i64::MAX,
        ..checkpoint("t", "z", &[])
    };
    let steps = steps.map(|(id, parent, phase)| step("t", id, parent, phase));
    save_all(&database.store(), [far_future].into_iter().chain(steps));
    assert_eq!(
        Cli::on(&database).out("history t"),
        "\
CHECKPOINT  STEP  TIME (UTC)           NODE  CHANGED  NOTES
f              0  2027-01-15 08:00:00  node  at       new run
e              0  2027-01-15 08:00:00  node  at       interrupt after node; follows c
d              0  2027-01-15 08:00:00  node  at       interrupt in node; branch from a
c              0  2027-01-15 08:00:00  node  at       state edited
b              0  2027-01-15 08:00:00  node  at       interrupt before node
a              0  2027-01-15 08:00:00  node  at       new run
z              0  9223372036854775807  node  -
"
    );
}

#[test]
fn history_filters_on_metadata_and_embeds_it_exactly() {
    let database = Database::new();
    let deep = format!("{}{}", "[".repeat(200), "]".repeat(200));
    let exact = format!(r#"{{"user":"ada", "z":1.50,"a":-0.0,"nul":"\u0000","deep":{deep}}}"#);
    let tagged = Checkpoint {
        metadata: json(&exact),
        ..checkpoint("t", "tagged", &[])
    };
    save_all(&database.store(), [tagged, checkpoint("t", "plain", &[])]);
    let out = Cli::on(&database).out(r#"history t --metadata {"user":"ada"} --json"#);
    assert!(
        out.ends_with(&format!("\"metadata\":{exact}}}\n]\n")),
        "{out}"
    );
    assert_eq!(out.lines().count(), 3);
}

#[test]
fn show_prints_the_bytes_that_were_saved() {
    for storage in BOTH_STORAGES {
        let database = Database::new();
        let value = "{\"zebra\":1.50,\r\n \"a\":\"\\u0000\u{9b}\u{202e}\"}";
        let first = checkpoint("t", "a", &[("odd\"name", 1, value), ("none", 1, "null")]);
        let saved = save_all(
            &database.store_in(storage),
            [first, checkpoint("t", "b", &[])],
        );
        let cli = Cli::on(&database);
        assert_eq!(cli.out("show t"), format!("{}\n", saved[0].channel_values));
        assert_eq!(
            cli.out("show t --checkpoint a"),
            format!("{}\n", saved[1].channel_values)
        );
        assert_eq!(
            cli.out("show t --checkpoint a --channel odd\"name"),
            format!("{value}\n")
        );
        assert_eq!(cli.out("show t --checkpoint a --channel none"), "null\n");
    }
}

#[test]
fn what_does_not_exist_is_named() {
    let database = Database::new();
    save_all(&database.store(), chat("t", 1, 10).chain(chat("u", 1, 10)));
    for (command, message) in [
        ("show x", r#"thread "x" has no checkpoints"#),
        ("diff x", r#"thread "x" has no checkpoints"#),
        ("export t x", r#"thread "x" has no checkpoints"#),
        ("threads --family x", r#"thread "x" has no checkpoints"#),
        ("history x", r#"thread "x" has no checkpoints"#),
        (
            "prune --keep-last 1 --thread x --yes",
            r#"thread "x" has no checkpoints"#,
        ),
        (
            "show t --checkpoint u-0",
            r#"thread "t" has no checkpoint "u-0""#,
        ),
        (
            "history t --before u-0",
            r#"thread "t" has no checkpoint "u-0""#,
        ),
        (
            "show t --channel x",
            r#"checkpoint "t-0" has no channel "x""#,
        ),
    ] {
        let ran = Cli::on(&database).run(command);
        ran.assert_fails(4, message);
        assert_eq!(ran.out, "");
    }
}
