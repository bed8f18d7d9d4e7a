//! A migration gives no role anything that it could not do before.

use std::time::Duration;

use neograph_pg::{ClaimOptions, Storage, Store};

use super::format2;
use crate::support::database::{Database, options, with_settings};
use crate::support::original::{self, Release};
use crate::support::records::{chat, latest, pending_write, save_all};

const THREE: &str = "neograph_checkpoints, neograph_checkpoint_blobs, neograph_checkpoint_writes";
const EFFECTS: &str = "neograph_checkpoint_managed_budget_effects";
const FOUR_RIGHTS: &str = "SELECT, INSERT, UPDATE, DELETE";

/// Every table of ours beside the three, whatever later releases add.
const SIDE_TABLES: &str = "SELECT relname::text FROM pg_class WHERE relkind = 'r'
    AND relname LIKE 'neograph%' AND relname !~ '^neograph_checkpoint(s|_blobs|_writes)$'";

/// A database, and a role that exists as long as it does.
struct Site {
    database: Database,
    role: String,
}

impl Site {
    fn of(database: Database) -> Self {
        let role = database.name().to_owned();
        // Citus logs in to its workers as the role, with the password that it has for them.
        let login: postgres::Config = database.url().parse().unwrap();
        let password = String::from_utf8_lossy(login.get_password().unwrap_or_default());
        let password = password.replace('\'', "''");
        database.execute(&format!("CREATE ROLE {role} LOGIN PASSWORD '{password}'"));
        Self { database, role }
    }

    fn of_0_12() -> Self {
        let database = Database::new();
        original::create_tables(&database, Release::V0_12);
        Self::of(database)
    }

    /// Runs `sql` as a superuser, with the role's name in place of `ROLE_NAME`.
    fn execute(&self, sql: &str) {
        self.database.execute(&sql.replace("ROLE_NAME", &self.role));
    }

    fn secure(&self) {
        for table in THREE.split(", ") {
            self.execute(&format!("ALTER TABLE {table} ENABLE ROW LEVEL SECURITY"));
        }
    }

    fn migrate_again(&self) {
        self.execute("COMMENT ON COLUMN neograph_checkpoints.ngpg_shape IS NULL");
        drop(self.database.store());
    }

    fn store(&self) -> Store {
        let setting = format!("options=-crole%3D{}", self.role);
        let url = with_settings(&self.database.url(), &setting);
        Store::open(&url, options(Storage::Compatible)).unwrap()
    }

    /// How many rows the role's statement reads or changes, or `None` if it is not allowed.
    fn rows(&self, sql: &str) -> Option<u64> {
        let mut client = self.database.client();
        let become_role = format!("BEGIN; SET ROLE {}", self.role);
        client.batch_execute(&become_role).unwrap();
        let refused = |error: postgres::Error| assert_eq!(error.code().unwrap().code(), "42501");
        client.execute(sql, &[]).map_err(refused).ok()
    }

    fn can_claim(&self, thread_id: &str) -> bool {
        let sql = format!("INSERT INTO neograph_pg_claims VALUES ('{thread_id}', 1, 'infinity')");
        self.rows(&sql).is_some()
    }

    fn side_tables(&self) -> Vec<String> {
        let rows = self.database.client().query(SIDE_TABLES, &[]).unwrap();
        rows.iter().map(|row| row.get(0)).collect()
    }

    /// Upgrades, and puts rows of the thread `theirs` in the side tables.
    fn upgrade_and_use(&self) {
        save_all(&self.database.store(), chat("theirs", 1, 10));
        self.execute(&format!(
            "INSERT INTO {EFFECTS} VALUES ('theirs', 'g', 'e', '\"a reply\"');
            INSERT INTO neograph_pg_claims VALUES ('theirs', 1, 'infinity')"
        ));
    }

    #[track_caller]
    fn assert_sees_nothing(&self) {
        for table in self.side_tables() {
            for verb in ["SELECT", "DELETE"] {
                let rows = self.rows(&format!("{verb} FROM {table}"));
                assert_eq!(rows.unwrap_or(0), 0, "{verb} {table}");
            }
        }
        assert!(!self.can_claim("other"));
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let sql = format!("DROP OWNED BY {0}; DROP ROLE {0}", self.role);
        let _ = self.database.client().batch_execute(&sql);
    }
}

fn assert_works(store: &Store, thread_id: &str) {
    let options = ClaimOptions {
        wait: Duration::ZERO,
        ..ClaimOptions::default()
    };
    let claim = store.claim(thread_id, options).wait().unwrap();
    let saved = save_all(store, chat(thread_id, 3, 1500));
    let write = pending_write("task", "1");
    store.put_writes(thread_id, "a", write).wait().unwrap();
    assert_eq!(latest(store, thread_id).as_ref(), saved.first());
    claim.check().wait().unwrap();
    store.delete_thread(thread_id).wait().unwrap();
    assert_eq!(latest(store, thread_id), None);
}

#[test]
fn a_role_that_row_level_security_shuts_out_gains_nothing() {
    let by_default = "ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO ROLE_NAME";
    let never = "CREATE POLICY never ON neograph_checkpoint_blobs USING (false)";
    for more in ["", by_default, never] {
        let site = Site::of_0_12();
        site.execute(&format!("GRANT ALL ON {THREE} TO ROLE_NAME; {more}"));
        site.secure();
        site.upgrade_and_use();
        site.assert_sees_nothing();
        site.database.store().drop_schema().wait().unwrap();
        site.upgrade_and_use();
        assert_eq!(site.rows("SELECT FROM neograph_checkpoints"), Some(0));
    }
}

#[test]
fn a_tenant_s_role_keeps_its_own_threads_and_gains_no_others() {
    let listed = "EXISTS (SELECT FROM owners WHERE owners.thread_id = TABLE_NAME.thread_id)";
    for condition in ["thread_id LIKE 'mine%'", listed] {
        let site = Site::of_0_12();
        site.execute(&format!(
            "CREATE TABLE owners AS SELECT 'mine' AS thread_id;
            GRANT {FOUR_RIGHTS} ON {THREE}, owners TO ROLE_NAME"
        ));
        site.secure();
        for table in THREE.split(", ") {
            let condition = condition.replace("TABLE_NAME", table);
            site.execute(&format!(
                "CREATE POLICY tenant ON {table} USING ({condition})"
            ));
        }
        site.upgrade_and_use();
        site.assert_sees_nothing();
        assert_works(&site.store(), "mine");
    }
}

#[test]
fn a_policy_on_another_column_follows_the_thread_s_checkpoints() {
    let site = Site::of_0_12();
    site.execute(&format!(
        "GRANT {FOUR_RIGHTS} ON {THREE} TO ROLE_NAME;
        ALTER TABLE neograph_checkpoints ADD tenant name DEFAULT current_user,
            ENABLE ROW LEVEL SECURITY;
        CREATE POLICY tenant ON neograph_checkpoints USING (tenant = current_user)"
    ));
    site.upgrade_and_use();
    site.assert_sees_nothing();
    let store = site.store();
    save_all(&store, chat("mine", 1, 10));
    assert!(site.can_claim("mine"));
}

#[test]
fn a_role_gets_on_the_new_tables_only_what_it_has_on_all_three() {
    for grants in [
        "GRANT ALL ON neograph_checkpoints TO ROLE_NAME",
        &format!("GRANT UPDATE ON {THREE} TO ROLE_NAME"),
        "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO ROLE_NAME",
    ] {
        let site = Site::of_0_12();
        site.execute(grants);
        site.upgrade_and_use();
        site.assert_sees_nothing();
    }
    let site = Site::of_0_12();
    site.execute(&format!("GRANT SELECT ON {THREE} TO ROLE_NAME"));
    site.upgrade_and_use();
    assert_eq!(site.rows(&format!("SELECT FROM {EFFECTS}")), Some(1));
    assert!(!site.can_claim("other"));
}

#[test]
fn what_the_first_release_of_format_2_gave_away_is_taken_back() {
    for has_row_security in [true, false] {
        let site = Site::of(format2::restored());
        let side_tables = site.side_tables().join(", ");
        site.execute(&format!(
            "GRANT {FOUR_RIGHTS} ON neograph_checkpoints, {side_tables} TO ROLE_NAME"
        ));
        if has_row_security {
            site.execute(&format!("GRANT {FOUR_RIGHTS} ON {THREE} TO ROLE_NAME"));
            site.secure();
        }
        assert_eq!(site.rows(&format!("SELECT FROM {EFFECTS}")), Some(1));
        site.upgrade_and_use();
        site.assert_sees_nothing();
    }
}

#[test]
fn no_migration_undoes_a_revoke() {
    let site = Site::of(format2::restored());
    site.execute(&format!(
        "GRANT {FOUR_RIGHTS} ON ALL TABLES IN SCHEMA public TO ROLE_NAME;
        REVOKE SELECT ON {EFFECTS} FROM ROLE_NAME;
        REVOKE USAGE ON SEQUENCE neograph_checkpoints_save_seq FROM PUBLIC;
        REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA public FROM PUBLIC"
    ));
    drop(site.database.store());
    site.migrate_again();
    assert_eq!(site.rows(&format!("SELECT FROM {EFFECTS}")), None);
    assert_eq!(
        site.rows("SELECT nextval('neograph_checkpoints_save_seq')"),
        None
    );
    let callable = "SELECT FROM pg_proc
        WHERE proname LIKE 'neograph%' AND has_function_privilege(oid, 'EXECUTE')";
    assert_eq!(site.rows(callable), Some(0));
}

#[test]
fn a_role_that_could_use_the_store_still_can() {
    let site = Site::of(format2::restored());
    site.execute(&format!(
        "GRANT {FOUR_RIGHTS} ON ALL TABLES IN SCHEMA public TO ROLE_NAME;
        ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
        REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA public FROM PUBLIC;
        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA public TO ROLE_NAME"
    ));
    drop(site.database.store());
    assert_works(&site.store(), "mine");
}
