//! A database that the first release of format 2 filled, with its functions and triggers. It has a
//! thread in each storage, with patches, a branch and pending writes, and two that the engine ran:
//! one with a budget, and one paused in a subgraph. `format2.jsonl` is that release's export of it.

use std::io::Cursor;

use neograph_pg::{Access, Key, Options, Storage, Store, ThreadQuery};
use serde_json::{Value, json};

use crate::support::database::{Database, options};
use crate::support::records::{chat, damage, latest, list, save_all};

const DUMP: &str = include_str!("format2.dump");
const EXPORT: &str = include_str!("format2.jsonl");

pub fn restored() -> Database {
    let database = Database::new();
    database.execute(DUMP);
    database
}

fn open(database: &Database, access: Access) -> Store {
    let options = Options {
        access,
        keys: vec![Key::new(&[7; 32]).unwrap()],
        accept_plain: true,
        ..options(Storage::Compatible)
    };
    Store::open(&database.url(), options).unwrap()
}

fn lines(kind: &str) -> Vec<Value> {
    let lines = EXPORT.lines().map(|it| serde_json::from_str(it).unwrap());
    Vec::from_iter(lines.filter(|line: &Value| line["type"] == kind))
}

/// The lines of one thread, without the members that a load does not give.
fn expected(kind: &str, thread_id: &str) -> Vec<Value> {
    let mut lines = lines(kind);
    lines.retain(|line| line["thread_id"] == thread_id);
    for line in &mut lines {
        let members = line.as_object_mut().unwrap();
        members.retain(|name, _| !["type", "thread_id", "saved_at"].contains(&name.as_str()));
    }
    lines
}

fn assert_whole(store: &Store) {
    let mut threads = Vec::from_iter(lines("checkpoint").iter().map(|it| it["thread_id"].clone()));
    threads.dedup();
    assert_eq!(threads.len(), 6);
    for thread_id in threads.iter().map(|id| id.as_str().unwrap()) {
        let (mut checkpoints, mut writes) = (Vec::new(), Vec::new());
        for it in list(store, thread_id).into_iter().rev() {
            for write in store.get_writes(thread_id, &it.id).wait().unwrap() {
                writes.push(json!({
                    "parent_id": it.id, "task_id": write.task_id, "task_path": write.task_path,
                    "node_name": write.node_name, "step": write.step, "timestamp": write.timestamp,
                    "writes": write.writes.as_str(), "command": write.command.as_str(),
                    "sends": write.sends.as_str(),
                }));
            }
            checkpoints.push(json!({
                "checkpoint_id": it.id, "parent_id": it.parent_id, "current_node": it.current_node,
                "next_nodes": it.next_nodes, "interrupt_phase": it.interrupt_phase.as_str(),
                "barrier_state": it.barrier_state, "step": it.step, "timestamp": it.timestamp,
                "schema_version": it.schema_version, "metadata": it.metadata.as_str(),
                "channel_versions": it.channel_versions.as_str(),
                "channel_values": it.channel_values.as_str(),
            }));
        }
        assert_eq!(checkpoints, expected("checkpoint", thread_id));
        assert_eq!(writes, expected("pending_write", thread_id));
    }
    assert!(store.requires_managed_budget("chat").wait().unwrap());
    let families = ThreadQuery {
        families: true,
        ..ThreadQuery::default()
    };
    let families = store.threads(families).wait().unwrap();
    let waiting = families.iter().filter(|it| it.waiting_at.is_some());
    let waiting = Vec::from_iter(waiting.map(|it| (it.thread_id.as_str(), it.subgraphs)));
    assert_eq!(waiting, [("paused", 1)]);
    assert_eq!(damage(store), []);
}

fn assert_budget_kept(database: &Database) {
    for (kind, table, part) in [
        ("budget", "heads", "head"),
        ("budget_effect", "effects", "effect"),
    ] {
        let sql =
            format!("SELECT {part}_json::text FROM neograph_checkpoint_managed_budget_{table}");
        let stored: String = database.client().query_one(&sql, &[]).unwrap().get(0);
        assert_eq!(lines(kind)[0][part], stored);
    }
}

#[test]
fn it_opens_whole_before_and_after_its_upgrade_with_no_table_rewritten() {
    let database = restored();
    assert_whole(&open(&database, Access::ReadOnly));
    let files = "SELECT sum(relfilenode::bigint)::bigint FROM pg_class
        WHERE relname ~ '^neograph_(checkpoint|pg_claims|pg_receipts)' AND relkind = 'r'";
    let before = database.number(files);
    assert_whole(&open(&database, Access::ReadWrite));
    assert_budget_kept(&database);
    assert_eq!(database.number(files), before);
}

#[test]
fn its_export_imports_whole() {
    let database = Database::new();
    let store = database.store();
    store.import(Cursor::new(EXPORT), |_, _| ()).wait().unwrap();
    assert_whole(&store);
    assert_budget_kept(&database);
}

/// That release would take anything missing to mean that a migration is due.
#[test]
fn the_upgrade_keeps_that_release_s_functions_and_the_names_of_its_triggers() {
    let database = restored();
    let objects = || {
        let sql = r"SELECT concat(oid::regprocedure, proconfig,
                regexp_replace(prosrc, '--[^\n]*|\s', '', 'g'))
            FROM pg_proc WHERE proname LIKE 'neograph%'
            UNION ALL SELECT concat(tgname, tgrelid::regclass) FROM pg_trigger";
        let rows = database.client().query(sql, &[]).unwrap();
        Vec::from_iter(rows.iter().map(|row| row.get::<_, String>(0)))
    };
    let mut lost = objects();
    assert!(lost.len() > 30);
    drop(database.store());
    let after = objects();
    lost.retain(|it| !after.contains(it));
    assert_eq!(lost, [""; 0]);
}

#[test]
fn what_that_release_s_migration_undoes_is_mended_by_the_next_open() {
    let database = Database::new();
    let store = database.store();
    let triggers = "SELECT sum(hashtext(pg_get_triggerdef(oid))) FROM pg_trigger";
    let ours = database.number(triggers);
    // The statements of its migration that replace something, as the dump has them.
    let statements = DUMP.split("\n\n\n--\n").filter_map(|part| {
        let (_, sql) = part.rsplit_once("\n--\n\n")?;
        match sql.split(' ').collect::<Vec<_>>()[..] {
            ["CREATE", "FUNCTION", ..] => Some(sql.replacen("CREATE", "CREATE OR REPLACE", 1)),
            ["CREATE", "TRIGGER", name, ..] => {
                let table = sql.split(" ON ").nth(1)?.split(' ').next()?;
                Some(format!("DROP TRIGGER {name} ON {table}; {sql}"))
            }
            ["COMMENT", ..] => Some(sql.to_owned()),
            _ => None,
        }
    });
    database.execute(&format!(
        "SET check_function_bodies = off; {}",
        String::from_iter(statements)
    ));
    assert_ne!(database.number(triggers), ours);
    let saved = save_all(&store, chat("t", 3, 1500));
    assert_eq!(latest(&store, "t").as_ref(), saved.first());

    assert_eq!(list(&database.store(), "t"), saved);
    assert_eq!(database.number(triggers), ours);
}
