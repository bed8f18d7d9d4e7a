//! What going through many threads costs, in blocks and in memory.

use neograph_pg::{DeleteOptions, ErrorKind, ExpireOptions, PruneOptions, Storage, Store};

use super::{child, idle_for_a_day, keep, prune, removed, run};
use crate::runs::{export_with, with_prefix};
use crate::support::cluster::wait_until;
use crate::support::database::{Database, options};
use crate::support::process::{isolated, status};
use crate::support::records::{checkpoint, damage, latest, save_all};

/// Adds families of a root and a subgraph each, called `<prefix><n>`.
fn add_families(database: &Database, prefix: &str, count: usize) {
    database.execute(&format!(
        "INSERT INTO neograph_checkpoints (thread_id, checkpoint_id, ngpg_token, ngpg_saved_at)
        SELECT thread_id, step, 1, now() - interval '2 days'
        FROM generate_series(1, {count}) AS n, concat('{prefix}', n) AS root, unnest(ARRAY[
            root, concat('subgraph/', length(root), ':', root, '4:node1:0')
        ]) AS thread_id, generate_series(1, 2) AS step;
        ANALYZE"
    ));
}

/// The blocks of the three tables that `work` visits, on a store of its own.
fn blocks(database: &Database, work: &dyn Fn(&Store)) -> i64 {
    let visited = || {
        // A backend reports its counts as it exits.
        let others = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
            AND backend_type = 'client backend' AND pid <> pg_backend_pid()";
        wait_until("the backends end", || database.number(others) == 0);
        // Before PostgreSQL 15 reports take time to show, but they show in order.
        database.execute("CREATE TABLE marker AS SELECT 1");
        let marked = "SELECT n_tup_ins FROM pg_stat_user_tables WHERE relname = 'marker'";
        wait_until("the reports show", || database.number(marked) == 1);
        database.execute("DROP TABLE marker");
        database.number(
            "SELECT sum(heap_blks_read + heap_blks_hit + idx_blks_read + idx_blks_hit)::bigint
            FROM pg_statio_user_tables",
        )
    };
    let before = visited();
    work(&database.store());
    visited() - before
}

#[test]
fn plans_for_a_prefix_cost_what_the_prefix_holds_in_any_collation() {
    let linguistic = "TEMPLATE template0 LC_COLLATE 'C.UTF-8'";
    for clauses in ["", linguistic] {
        let database = Database::with(clauses);
        drop(database.store());
        database.execute("ALTER TABLE neograph_checkpoints SET (autovacuum_enabled = off)");
        let prefix = || "m/".to_owned();
        let pruning = || PruneOptions {
            prefix: prefix(),
            ..keep(1)
        };
        let expiring = || ExpireOptions {
            prefix: prefix(),
            dry_run: true,
            ..idle_for_a_day()
        };
        let deleting = || DeleteOptions {
            prefix: Some(prefix()),
            ..DeleteOptions::default()
        };
        let works: [&dyn Fn(&Store); 4] = [
            &|it| {
                assert_eq!(
                    export_with(it, with_prefix("m/"), || ())
                        .unwrap()
                        .lines()
                        .count(),
                    52
                )
            },
            &|it| assert_eq!(it.expire(expiring(), drop).wait().unwrap(), removed(20, 40)),
            &|it| assert_eq!(it.prune(pruning(), drop).wait().unwrap(), removed(20, 20)),
            &|it| assert_eq!(it.delete(deleting(), drop).wait().unwrap(), removed(20, 20)),
        ];
        let costs = [("a", 250), ("b", 5000)].map(|(name, others)| {
            // Their ids lie on both sides of the prefix.
            add_families(&database, &format!("{name}/"), others);
            add_families(&database, &format!("z{name}/"), others);
            add_families(&database, "m/", 10);
            works.map(|work| blocks(&database, work))
        });
        for (few, many) in costs[0].into_iter().zip(costs[1]) {
            assert!(many < 2 * few, "{clauses}: {costs:?}");
        }
    }
}

#[test]
fn a_prefix_finds_subgraphs_whose_roots_have_no_rows_whatever_their_lengths() {
    let database = Database::new();
    let store = database.store();
    let roots = [0, 1, 7, 8, 98, 99].map(|length| "x".repeat(length));
    for (prefix, root) in ["a", "m", "z"]
        .iter()
        .flat_map(|it| roots.iter().map(move |root| (it, root)))
    {
        let subgraph = child("", &format!("{prefix}{root}"), "node");
        run(&store, &subgraph, &[neograph_pg::Phase::Completed; 3]);
    }
    for prefix in ["m", "z", "a"] {
        let options = DeleteOptions {
            prefix: Some(prefix.to_owned()),
            ..DeleteOptions::default()
        };
        assert_eq!(store.delete(options, drop).wait().unwrap(), removed(6, 18));
    }
}

#[test]
fn erasing_a_prefix_ends_a_run_that_has_only_its_claim_so_far() {
    let database = Database::new();
    let (worker, operator) = (database.store(), database.store());
    let _claims =
        ["acme/new", "other/new"].map(|id| worker.claim(id, Default::default()).wait().unwrap());
    let options = DeleteOptions {
        prefix: Some("acme/".to_owned()),
        ..DeleteOptions::default()
    };
    operator.delete(options, drop).wait().unwrap();
    let save = |id| {
        worker
            .save(checkpoint(id, "first", &[("x", 1, "1")]))
            .wait()
    };
    assert_eq!(save("acme/new").unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(latest(&operator, "acme/new"), None);
    save("other/new").unwrap();
}

#[test]
fn upkeep_of_many_states_that_compress_well_takes_the_memory_of_a_few() {
    const STATE_MB: u64 = 8;
    isolated(|| {
        let database = Database::new();
        let mut options = options(Storage::Compact);
        options.cache_bytes = 0;
        let store = Store::open(&database.url(), options).unwrap();
        let text = "word ".repeat(STATE_MB as usize * 200_000);
        for thread_id in (0..40).map(|n| n.to_string()) {
            let step = |n: u64| {
                checkpoint(
                    &thread_id,
                    &n.to_string(),
                    &[("x", n, &format!("\"{text}{n}\""))],
                )
            };
            save_all(&store, (1..=2).map(step));
        }
        let peak = || status(std::process::id(), "VmHWM") >> 10;
        let before = peak();
        assert_eq!(damage(&store), []);
        assert_eq!(prune(&store, 1), removed(40, 40));
        assert_eq!(store.blob_count().wait().unwrap(), 40);
        store
            .export(with_prefix(""), std::io::sink())
            .wait()
            .unwrap();
        // All of them together would take forty states' room.
        assert!(
            peak() < before + 10 * STATE_MB,
            "{before} MB, then {}",
            peak()
        );
    });
}
