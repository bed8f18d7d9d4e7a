//! A pooler that ignores `options`.

use neograph_pg::{ErrorKind, Storage, Store};

use crate::support::database::{Database, options, with_settings};
use crate::support::pgbouncer::PgBouncer;

#[test]
fn a_schema_or_role_that_the_pooler_drops_is_refused() {
    let database = Database::new();
    database.execute(r#"CREATE SCHEMA acme; CREATE SCHEMA "A b""#);
    let pooler = PgBouncer::with(&database.url(), 4, "ignore_startup_parameters = options");
    let open = |url: &str, setting: &str| {
        let url = with_settings(url, &format!("options={setting}"));
        Store::open(&url, options(Storage::Compatible))
    };
    for (setting, schema) in [
        ("-c%20search_path%3Dacme", "acme"),
        (
            "-csearch_path%3Dpublic%20--search-path%3Dacme,public",
            "acme",
        ),
        ("-cSEARCH_PATH%3D%22A%5C%20b%22%20-cjit%3Doff", "A b"),
    ] {
        let error = open(pooler.url(), setting).map(drop).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config, "{error}");
        assert!(error.to_string().contains("search_path"), "{error}");
        let direct = open(&database.url(), setting).unwrap();
        assert_eq!(direct.status().wait().unwrap().schema, schema);
    }
    let error = open(pooler.url(), "-crole%3Dpg_monitor").map(drop);
    assert_eq!(error.unwrap_err().kind(), ErrorKind::Config);
    let in_public = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'";
    assert_eq!(database.number(in_public), 0);

    // These lose nothing that decides whose rows the store sees.
    for setting in ["-csearch_path%3Dpublic", "-cjit%3Doff"] {
        let store = open(pooler.url(), setting).unwrap();
        assert_eq!(store.status().wait().unwrap().schema, "public");
    }
}
