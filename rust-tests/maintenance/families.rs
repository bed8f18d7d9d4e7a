//! Threads of subgraphs, tenants and Programs.

use std::sync::mpsc;

use neograph_pg::{
    DeleteOptions, ErrorKind, ExpireOptions, Phase, PruneOptions, Reason, RunState, Store,
    ThreadQuery,
};

use super::{age, child, expire, idle_for_a_day, keep, removed, run, thread_ids};
use crate::support::database::Database;
use crate::support::original::{self, Release};
use crate::support::records::pending_write;

fn in_tenant(tenant: &str, thread_id: &str) -> String {
    format!(
        "__neograph_tenant__{}:{tenant}:{}:{thread_id}",
        tenant.len(),
        thread_id.len()
    )
}

/// A root, its child, its grandchild and another child, in a tenant unless that is empty.
fn family(tenant: &str, root: &str) -> [String; 4] {
    let middle = child("", root, "outer");
    let leaf = child("run/", &middle, "inner");
    [
        root.to_owned(),
        middle,
        leaf,
        child("thread/", root, "other"),
    ]
    .map(|id| {
        if tenant.is_empty() {
            id
        } else {
            in_tenant(tenant, &id)
        }
    })
}

fn finish(store: &Store, thread_ids: &[String]) {
    (thread_ids.iter()).for_each(|id| run(store, id, &[Phase::Completed; 2]));
}

#[track_caller]
fn assert_left(store: &Store, families: &[&[String]]) {
    let (mut left, mut expected) = (thread_ids(store), families.concat());
    left.sort();
    expected.sort();
    assert_eq!(left, expected);
}

#[test]
fn erasing_a_thread_erases_its_descendants_and_no_other() {
    let database = Database::new();
    let store = database.store();
    // Names that start alike, look like frames, or would mislead the search.
    let names = [
        ("", "1"),
        ("", "15"),
        ("", "1:1"),
        ("", "活跃%_"),
        ("", "subgraph/9:x"),
        ("", "a subgraph/1:a"),
        ("acme", "1"),
        ("acme2", "1"),
        ("subgraph/1:1", "1"),
    ];
    let mut families = Vec::from(names.map(|(tenant, root)| family(tenant, root)));
    for [root, _, leaf, other] in &families {
        // The thread in the middle has no rows, and one has only just begun.
        finish(&store, &[root.clone(), leaf.clone()]);
        store
            .put_writes(other, "", pending_write("task", "1"))
            .wait()
            .unwrap();
    }
    while let Some([root, middle, leaf, other]) = families.pop() {
        let rest = families.iter().flat_map(|[a, _, c, d]| [a, c, d]).cloned();
        let rest = Vec::from_iter(rest);
        assert_left(&store, &[&rest, &[root.clone(), leaf, other.clone()]]);
        store.delete_thread(&middle).wait().unwrap();
        assert_left(&store, &[&rest, &[root.clone(), other]]);
        store.delete_thread(&root).wait().unwrap();
    }
    assert_left(&store, &[]);
}

#[test]
fn descendants_that_the_original_wrote_are_erased_too() {
    let database = Database::new();
    original::create_tables(&database, Release::V0_12);
    let ids = family("", "t").map(|id| format!("('{id}', 'a')")).join(",");
    database.execute(&format!("INSERT INTO neograph_checkpoints VALUES {ids}"));
    let options = DeleteOptions {
        thread_ids: vec!["t".into()],
        dry_run: true,
        ..DeleteOptions::default()
    };
    assert_eq!(
        database
            .read_only_store()
            .delete(options, drop)
            .wait()
            .unwrap(),
        removed(4, 4)
    );
    let store = database.store();
    store.delete_thread("t").wait().unwrap();
    assert_left(&store, &[]);
}

#[test]
fn a_prefix_takes_whole_families_and_a_dry_run_counts_the_same() {
    let (acme, scoped) = (family("", "acme-1"), family("acme", "1"));
    let others = [family("", "zeta"), family("acme2", "1")].concat();
    for (prefix, due, spared) in [
        ("acme-", &acme, &scoped),
        ("__neograph_tenant__4:acme:", &scoped, &acme),
    ] {
        let database = Database::new();
        let store = database.store();
        let refill = || finish(&store, &[&due[..], spared, &others].concat());
        refill();
        for dry_run in [true, false] {
            let options = PruneOptions {
                prefix: prefix.into(),
                dry_run,
                ..keep(1)
            };
            assert_eq!(store.prune(options, drop).wait().unwrap(), removed(4, 4));
        }
        for dry_run in [true, false] {
            let options = DeleteOptions {
                prefix: Some(prefix.into()),
                dry_run,
                ..DeleteOptions::default()
            };
            assert_eq!(store.delete(options, drop).wait().unwrap(), removed(4, 4));
        }
        assert_left(&store, &[spared, &others]);
        refill();
        age(&database);
        for dry_run in [true, false] {
            let options = ExpireOptions {
                prefix: prefix.into(),
                dry_run,
                ..idle_for_a_day()
            };
            assert_eq!(store.expire(options, drop).wait().unwrap(), removed(4, 8));
        }
        assert_left(&store, &[spared, &others]);
    }
    let everything = DeleteOptions {
        prefix: Some(String::new()),
        ..DeleteOptions::default()
    };
    let error = Database::new()
        .store()
        .delete(everything, drop)
        .wait()
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[test]
fn a_family_waits_only_while_its_root_does() {
    for tenant in ["", "acme"] {
        let database = Database::new();
        let store = database.store();
        let (waiting, abandoned) = (family(tenant, "waiting"), family(tenant, "abandoned"));
        let program = family(tenant, &format!("sha256:{}", "ab".repeat(32)));
        finish(&store, &[&waiting[..], &abandoned, &program].concat());
        for thread_id in [&waiting[0], &waiting[1], &abandoned[1]] {
            run(&store, thread_id, &[Phase::NodeInterrupt]);
        }
        age(&database);

        let (sender, fates) = mpsc::channel();
        let report = move |fates| sender.send(fates).unwrap();
        assert_eq!(
            store.expire_each(idle_for_a_day(), report).wait().unwrap(),
            removed(4, 8)
        );
        assert_left(&store, &[&waiting, &program]);
        let fates = Vec::from_iter(fates.try_iter().flatten());
        assert_eq!(fates.len(), 12);
        for fate in fates {
            let reasons = [(&waiting, Reason::Waiting), (&program, Reason::Program)];
            let reason = reasons
                .iter()
                .find(|(ids, _)| ids.contains(&fate.thread_id));
            assert_eq!(fate.spared, reason.map(|(_, reason)| *reason));
        }
        let asked = ExpireOptions {
            include_interrupted: true,
            ..idle_for_a_day()
        };
        assert_eq!(store.expire(asked, drop).wait().unwrap(), removed(8, 16));
    }
}

#[test]
fn a_subgraph_that_is_written_while_expire_runs_keeps_its_family() {
    let database = Database::new();
    let (store, ids) = (database.store(), family("", "t"));
    // Each batch is reported, so this makes the write after each in turn. It is too late once the
    // root has gone.
    let mut kept_at = Vec::new();
    for batch in 0.. {
        finish(&store, &ids[..2]);
        age(&database);
        let (writer, leaf, mut nth) = (database.store(), ids[2].clone(), 0);
        let (sender, in_time) = mpsc::channel();
        let write = move |_| {
            if nth == batch {
                sender
                    .send(writer.load_latest("t").wait().unwrap().is_some())
                    .unwrap();
                run(&writer, &leaf, &[Phase::Completed]);
            }
            nth += 1;
        };
        store.expire(idle_for_a_day(), write).wait().unwrap();
        if !in_time.recv().unwrap() {
            break;
        }
        assert_left(&store, &[&ids[..3]]);
        kept_at.push(batch);
    }
    // The family is found due in the first step, and erased in the second.
    assert_eq!(kept_at, [0]);
    assert_eq!(expire(&store), removed(0, 0));
}

#[test]
fn prune_leaves_a_program_s_threads_since_its_record_may_name_any_of_their_checkpoints() {
    let database = Database::new();
    let store = database.store();
    for tenant in ["", "acme"] {
        finish(
            &store,
            &family(tenant, &format!("sha256:{}", "ab".repeat(32))),
        );
    }
    finish(&store, &family("", "plain"));
    for dry_run in [true, false] {
        let (sender, fates) = mpsc::channel();
        let options = PruneOptions { dry_run, ..keep(1) };
        let prune = store.prune_each(options, move |it| sender.send(it).unwrap());
        assert_eq!(prune.wait().unwrap(), removed(4, 4));
        let fates = fates.try_iter().flatten();
        assert_eq!(
            fates
                .filter(|it| it.spared == Some(Reason::Program))
                .count(),
            8
        );
    }
    assert_eq!(
        database.number("SELECT count(*) FROM neograph_checkpoints"),
        20
    );
}

#[test]
fn a_run_that_has_only_begun_under_a_budget_is_unfinished_and_expires() {
    let database = Database::new();
    let store = database.store();
    let first = neograph_pg::Checkpoint {
        current_node: "__managed_bank_root__".into(),
        ..super::step("t", "first", "", Phase::Before)
    };
    store.save(first).wait().unwrap();
    for (state, count) in [(RunState::Unfinished, 1), (RunState::Waiting, 0)] {
        let query = ThreadQuery {
            state: Some(state),
            ..ThreadQuery::default()
        };
        assert_eq!(store.threads(query).wait().unwrap().len(), count);
    }
    age(&database);
    assert_eq!(expire(&store), removed(1, 1));
}
