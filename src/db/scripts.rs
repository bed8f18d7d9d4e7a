//! The SQL that prepares a database.
//!
//! All of it can run again, and runs whenever a database's stamp is older than this release's. So a
//! fix to a function reaches existing databases by raising [`REVISION`], and a test refuses any
//! change to the SQL without that.
//!
//! Programs of the earlier release run beside this one during a rollout, which gives two rules:
//!
//! - A function that changes gets a new name, ending in this revision: `_v3`. Those programs go on
//!   calling the old one, and if they migrate they put its old body back.
//! - No function is dropped and no trigger is renamed, since they would take that to mean that a
//!   migration is due. They do migrate a fresh database, which lacks their superseded functions.
//!   That lowers the stamp, so this release's next open puts its own triggers back.

use std::sync::LazyLock;

use super::sql;

/// The stored format that this release writes.
pub const FORMAT_VERSION: u32 = 2;

/// Counts the releases of the SQL within a format.
pub(super) const REVISION: u32 = 3;

/// What a transaction that changes the schema starts with.
pub(super) const CITUS_SETTINGS: &str = include_str!("sql/schema/citus_settings.sql");

/// The tables whose grants and policies follow those of the three that hold checkpoints.
const GUARDED_TABLES: &str = "{side_tables}, neograph_checkpoint_managed_budget_migrations";

/// In a trigger, the schema of our tables. The partition that it fires on may be in another.
const TRIGGER_SCHEMA: &str = "(SELECT relnamespace::regnamespace::text FROM pg_class
        WHERE oid = coalesce(pg_partition_root(TG_RELID), TG_RELID))";

fn scripts() -> String {
    let scripts = [
        CITUS_SETTINGS,
        include_str!("sql/schema/tables.sql"),
        include_str!("sql/schema/side_tables.sql"),
        include_str!("sql/schema/memory.sql"),
        include_str!("sql/schema/jobs.sql"),
        include_str!("sql/schema/taking.sql"),
        include_str!("sql/schema/labels.sql"),
        include_str!("sql/schema/citus_tables.sql"),
        include_str!("sql/schema/mirrors.sql"),
        include_str!("sql/schema/entry.sql"),
        include_str!("sql/schema/claims.sql"),
        include_str!("sql/schema/write.sql"),
        &sql::fill_save(include_str!("sql/schema/save.sql"), ""),
        &sql::fill_save(include_str!("sql/schema/save_many.sql"), "[i]"),
        include_str!("sql/schema/read.sql"),
        include_str!("sql/schema/triggers.sql"),
        include_str!("sql/schema/chains.sql"),
        include_str!("sql/schema/rebase.sql"),
        include_str!("sql/schema/recheck.sql"),
        include_str!("sql/schema/stale_mirrors.sql"),
        include_str!("sql/schema/citus_functions.sql"),
        include_str!("sql/schema/grants.sql"),
        include_str!("sql/schema/policies.sql"),
    ];
    let scripts = (scripts.join("\n"))
        .replace("{guarded_tables}", GUARDED_TABLES)
        .replace("{trigger_schema}", TRIGGER_SCHEMA);
    sql::fill(&scripts)
}

/// Every script, and then the stamp: a comment on a column, so that it goes whenever the table
/// does. Programs of format 1 can go on where their functions exist, and throw on rows they cannot
/// read.
pub(super) static MIGRATION: LazyLock<String> = LazyLock::new(|| {
    let stamp = format!(
        r#"DO $$
BEGIN
    EXECUTE format('COMMENT ON COLUMN neograph_checkpoints.ngpg_shape IS %L', format(
        '{{"format":{FORMAT_VERSION},"revision":{REVISION},"compatible_with":%s}}',
        CASE WHEN to_regproc('neograph_pg_save_v1') IS NULL THEN {FORMAT_VERSION} ELSE 1 END
    ));
END
$$;
"#
    );
    scripts() + "\n" + &stamp
});

/// The objects that the migration's lines starting with `command` are about.
pub(super) fn names(command: &str) -> Vec<&'static str> {
    let name = |line: &'static str| line.strip_prefix(command)?.split(['(', ';']).next();
    Vec::from_iter(MIGRATION.lines().filter_map(name).map(str::trim_end))
}

/// `template`, with the query that lists our indexes in place of `{indexes}`.
pub(super) fn with_indexes(template: &str) -> String {
    sql::fill(&template.replace("{indexes}", include_str!("sql/indexes.sql")))
}
