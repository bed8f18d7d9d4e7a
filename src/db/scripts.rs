//! The SQL that makes each stored format.

use super::queries::Query;

/// The stored format that this release writes.
pub const FORMAT_VERSION: u32 = 1;

/// The scripts of each format, in order. Released ones never change.
const MIGRATIONS: [&[&str]; FORMAT_VERSION as usize] = [&[
    include_str!("sql/001_tables.sql"),
    include_str!("sql/001_write.sql"),
    include_str!("sql/001_triggers.sql"),
    include_str!("sql/001_prune.sql"),
]];

/// What takes a database from `format` to this release's.
pub(super) fn after(format: u32) -> String {
    let scripts = MIGRATIONS[format as usize..]
        .iter()
        .flat_map(|scripts| scripts.iter());
    let mut sql: String = scripts.flat_map(|script| [script, "\n"]).collect();
    sql.extend(Query::ALL.map(Query::definition));
    sql
}

/// The objects that lines starting with `command` create.
pub(super) fn names(command: &str) -> Vec<String> {
    let name = |line: &str| {
        Some(
            line.strip_prefix(command)?
                .split(['(', ' '])
                .next()?
                .to_owned(),
        )
    };
    after(0).lines().filter_map(name).collect()
}
