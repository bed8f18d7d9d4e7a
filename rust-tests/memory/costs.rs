//! A call reads about as many rows as it returns, by plans that were made on an empty table.

use super::*;
use crate::faults::stage::open;
use crate::support::cluster::wait_until;
use crate::support::proxy::Proxy;

const ROWS_READ: &str = "SELECT (
    (SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'neograph_pg_memory')
    + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname = 'neograph_pg_memory')
)::bigint";

fn use_every_call(store: &Store) {
    let memory = store.memory();
    put(store, &["users", "5"], "new", "1");
    assert!(get(store, &["users", "5"], "new").is_some());
    let query = ItemQuery {
        after: Some((labels(&["users", "5"]), "8".into())),
        limit: 10,
        ..under(&["users"])
    };
    assert!(!memory.search(query).wait().unwrap().is_empty());
    assert!(!memory.list_namespaces(&ROOT).wait().unwrap().is_empty());
    memory.delete_item(&["users", "5"], "new").wait().unwrap();
}

#[test]
fn plans_made_on_an_empty_table_read_few_rows_of_a_full_one() {
    for preparation in ["", "ANALYZE"] {
        let database = Database::with("TEMPLATE template0 LC_COLLATE 'C.UTF-8'");
        let store = open(&database.url(), 1);
        database.execute(&format!(
            "ALTER TABLE neograph_pg_memory SET (autovacuum_enabled = off); {preparation}"
        ));
        use_every_call(&store);
        put(&store, &["few"], "k", "1");
        fill(&database, 10, 2000);
        use_every_call(&store);
        assert_eq!(store.memory().delete_namespace(&["few"]).wait().unwrap(), 1);
        drop(store);
        let deleted = "SELECT n_tup_del FROM pg_stat_user_tables WHERE relname ~ 'memory'";
        wait_until("the backend reports", || database.number(deleted) == 3);
        let read = database.number(ROWS_READ);
        assert!(read < 60, "{read} rows read after {preparation:?}");
    }
}

#[test]
fn each_call_is_one_round_trip() {
    let database = Database::new();
    let proxy = Proxy::to(&database.url());
    let store = open(proxy.url(), 1);
    use_every_call(&store);
    proxy.take_traffic();
    use_every_call(&store);
    assert_eq!(proxy.take_traffic().round_trips, 5);
}
