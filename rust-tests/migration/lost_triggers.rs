//! Triggers that were dropped or disabled.

use crate::support::database::Database;

#[test]
fn each_trigger_that_is_dropped_or_disabled_is_noticed_and_put_back() {
    let database = Database::new();
    drop(database.store());
    let working = || {
        let sql = "SELECT tgname::text, tgrelid::regclass::text FROM pg_trigger
            WHERE tgenabled = 'O' AND starts_with(tgname, 'neograph') ORDER BY 1, 2";
        let rows = database.client().query(sql, &[]).unwrap();
        Vec::<(String, String)>::from_iter(rows.iter().map(|row| (row.get(0), row.get(1))))
    };
    let (all, reader) = (working(), database.read_only_store());
    let is_due = || reader.status().wait().unwrap().migration_due;
    assert!(all.len() >= 7 && !is_due());
    for (name, table) in &all {
        for sql in [
            format!("DROP TRIGGER {name} ON {table}"),
            format!("ALTER TABLE {table} DISABLE TRIGGER {name}"),
        ] {
            database.execute(&format!(
                "DO $$ BEGIN SET LOCAL citus.enable_unsafe_triggers = on; {sql}; END $$"
            ));
            assert!(is_due(), "{sql}");
            drop(database.store());
            assert_eq!(working(), all, "{sql}");
        }
    }
}
