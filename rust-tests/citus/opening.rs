//! Tables that are distributed already, and distributing them.

use neograph_pg::{ErrorKind, Storage, Store, ThreadQuery, distribution_sql, migration_sql};

use super::Load;
use crate::support::cluster::psql;
use crate::support::database::{Database, options, with_settings};
use crate::support::original::{Release, create_tables, fill};
use crate::support::records::{chat, latest, list, save_all};

const DISTRIBUTED: &str = "SELECT count(*) FROM pg_dist_partition";

/// The three tables, and five beside them.
const THREAD_TABLES: i64 = 11;

/// A store that leaves the tables as it finds them.
fn open(url: &str) -> Store {
    Store::open(url, options(Storage::Compatible)).unwrap()
}

fn distribute_by_hand(database: &Database, blobs_with: &str) {
    database.execute(&format!(
        "SELECT create_distributed_table('neograph_checkpoints', 'thread_id');
        SELECT create_distributed_table('neograph_checkpoint_writes', 'thread_id');
        SELECT create_distributed_table(
            'neograph_checkpoint_blobs', 'thread_id', colocate_with => '{blobs_with}')"
    ));
}

fn assert_works(store: &Store) {
    let saved = save_all(store, chat("new", 3, 2000));
    assert_eq!(latest(store, "new").as_ref(), saved.first());
    let by_id = store.load_by_id(&saved[1].id).wait().unwrap();
    assert_eq!(by_id.as_ref(), saved.get(1));
    assert_eq!(store.status().wait().unwrap().missing_indexes, [""; 0]);
}

#[test]
#[ignore = "needs Citus"]
fn it_opens_neographs_own_tables_when_they_are_distributed() {
    for release in [Release::V0_12, Release::V0_16] {
        let database = Database::new();
        create_tables(&database, release);
        distribute_by_hand(&database, "default");
        fill(&database, 5, 3);
        let reader = database.read_only_store();
        let before = list(&reader, "t1");
        assert_eq!(before.len(), 3);

        let store = open(&database.url());
        assert_eq!(database.number(DISTRIBUTED), THREAD_TABLES);
        assert_eq!(list(&store, "t1"), before);
        assert_eq!(list(&reader, "t1"), before);
        assert_works(&store);
    }
}

#[test]
#[ignore = "needs Citus"]
fn tables_that_are_not_colocated_are_refused() {
    let database = Database::new();
    create_tables(&database, Release::V0_12);
    distribute_by_hand(&database, "none");
    let opened = Store::open(&database.url(), options(Storage::Compatible));
    let error = opened.map(drop).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Schema);
    let cause = "neograph_checkpoint_blobs must be distributed by thread_id, and colocated";
    assert!(error.to_string().contains(cause), "{error}");
}

#[test]
#[ignore = "needs Citus"]
fn distributing_keeps_every_row_and_leaves_no_copy_on_the_coordinator() {
    let database = Database::new();
    create_tables(&database, Release::V0_12);
    fill(&database, 5, 3);
    let store = open(&database.url());
    save_all(&store, chat("t1", 4, 2000));
    let before = list(&store, "t1");
    assert_eq!(database.number(DISTRIBUTED), 0);

    store.distribute().wait().unwrap();
    assert_eq!(database.number(DISTRIBUTED), THREAD_TABLES);
    assert_eq!(list(&store, "t1"), before);
    let local = "SELECT sum(pg_relation_size(logicalrelid))::bigint FROM pg_dist_partition";
    assert_eq!(database.number(local), 0);

    store.drop_schema().wait().unwrap();
    assert_eq!(database.number(DISTRIBUTED), THREAD_TABLES);
    assert_eq!(list(&store, "t1"), []);
    assert_works(&store);
}

#[test]
#[ignore = "needs Citus"]
fn open_stores_stay_right_while_the_tables_are_distributed() {
    let database = Database::new();
    let [busy, idle, admin] = [(); 3].map(|()| open(&database.url()));
    let reader = database.read_only_store();
    let saved = save_all(&idle, chat("idle", 3, 2000));
    let failures = Load::around(&busy, |_| admin.distribute().wait().unwrap());
    assert_eq!(failures, 0);
    for store in [&idle, &reader] {
        let threads = store.threads(ThreadQuery::default()).wait().unwrap();
        assert_eq!(threads[0].thread_id, "idle");
        assert_eq!(latest(store, "idle").as_ref(), saved.first());
    }
    let on_their_threads = "SELECT count(*) FROM neograph_pg_receipts WHERE thread_id <> ''";
    assert!(database.number(on_their_threads) > 0);
}

#[test]
#[ignore = "needs Citus"]
fn the_printed_sql_distributes_for_a_role_that_owns_nothing() {
    let database = Database::new();
    let role = database.name();
    database.execute(&format!("CREATE ROLE {role}"));
    psql(&database.url(), &distribution_sql(None));
    psql(&database.url(), &migration_sql(Some(role)));
    assert_eq!(database.number(DISTRIBUTED), THREAD_TABLES);
    let password = database.url();
    let password = password.split([':', '@']).nth(2).unwrap();
    database.execute(&format!("ALTER ROLE {role} LOGIN PASSWORD '{password}'"));
    assert_works(&open(&with_settings(
        &database.url(),
        &format!("user={role}"),
    )));
}

#[test]
#[ignore = "needs Citus"]
fn a_schema_of_its_own_is_found_on_the_workers() {
    let database = Database::new();
    database.execute(r#"CREATE SCHEMA "Agents""#);
    let url = with_settings(&database.url(), "options=-csearch_path%3D%22Agents%22");
    let store = open(&url);
    store.distribute().wait().unwrap();
    assert_works(&store);
    let converted = store.convert(Storage::Compact, |_| ()).wait();
    assert_eq!(converted.unwrap().checkpoints, 3);
    store.delete_thread("new").wait().unwrap();
    assert_eq!(latest(&store, "new"), None);
}

#[test]
#[ignore = "needs Citus"]
fn row_level_security_on_distributed_tables_reaches_the_side_tables() {
    let database = Database::new();
    create_tables(&database, Release::V0_12);
    database.execute(
        "ALTER TABLE neograph_checkpoints ENABLE ROW LEVEL SECURITY;
        CREATE POLICY by_thread ON neograph_checkpoints USING (thread_id = 'mine');
        CREATE POLICY by_node ON neograph_checkpoints USING (current_node = 'mine')",
    );
    distribute_by_hand(&database, "default");
    assert_works(&open(&database.url()));
    let on_the_workers = "SELECT min(result) FROM run_command_on_shards('neograph_pg_claims', $$
        SELECT string_agg(pg_get_expr(polqual, polrelid), ' ' ORDER BY polname)
        FROM pg_policy JOIN pg_class AS c ON c.oid = polrelid
        WHERE polrelid = '%s'::regclass AND relrowsecurity $$)";
    let row = database.client().query_one(on_the_workers, &[]).unwrap();
    assert_eq!(row.get::<_, &str>(0), "false (thread_id = 'mine'::text)");
}
