//! A thread's records by their keys: its checkpoints, its pending writes, its budget's effects,
//! its jobs and its labels.

use super::tables::{self, count};
use super::{Session, params};
use crate::Result;

/// The kinds of record, as `record_keys.sql` numbers them.
const WRITE: i32 = 2;
const EFFECT: i32 = 3;
const JOB: i32 = 4;
const LABELS: i32 = 5;

/// Names one record, and says where it stands in the order of its thread's.
#[derive(Clone)]
pub(crate) struct RecordKey {
    kind: i32,
    /// The two numbers that order it among its kind; `record_keys.sql` says which they are. For a
    /// pending write, the first is its `seq`.
    order: [i64; 2],
    /// A pending write's task, or an effect's id.
    name: String,
    /// The checkpoint that it is or follows, an effect's generation, or a job's id.
    pub(crate) id: String,
    /// About the size of its row, without a checkpoint's values.
    pub(crate) bytes: usize,
    /// Unix milliseconds by the server's clock, if the row has that.
    pub(crate) saved_at: Option<i64>,
}

impl RecordKey {
    pub(crate) fn is_checkpoint(&self) -> bool {
        self.kind < WRITE
    }

    pub(crate) fn is_labels(&self) -> bool {
        self.kind == LABELS
    }

    /// A pending write's parent, task and `seq`.
    pub(super) fn of_write(&self) -> Option<(&str, &str, i64)> {
        (self.kind == WRITE).then_some((&self.id, &self.name, self.order[0]))
    }

    /// An effect's generation and id.
    pub(super) fn of_effect(&self) -> Option<(&str, &str)> {
        (self.kind == EFFECT).then_some((&self.id, &self.name))
    }

    /// A job's id.
    pub(super) fn of_job(&self) -> Option<[&str; 1]> {
        (self.kind == JOB).then_some([&self.id])
    }
}

/// Whether the budgets' tables are there. They may not be before the migration.
pub(super) fn have_budget_tables(session: &mut Session) -> Result<bool> {
    let sql = "SELECT to_regclass('neograph_checkpoint_managed_budget_effects') IS NOT NULL";
    Ok(session.migrated || session.query_one(sql, &[])?.get(0))
}

/// For each thread, the keys of its first `most` records, or of those that follow `after`. Only
/// the checkpoints `c` that meet the `condition` count.
pub(crate) fn keys(
    session: &mut Session,
    thread_ids: &[String],
    condition: &str,
    after: Option<&RecordKey>,
    most: usize,
) -> Result<Vec<Vec<RecordKey>>> {
    let (most, kind) = (tables::bigint(most), after.map_or(-1, |key| key.kind));
    let [major, minor] = [0, 1].map(|nth| after.map(|key| key.order[nth]));
    let (name, id) = after.map(|key| (&key.name, &key.id)).unzip();
    let params = params![most, kind, major, minor, name, id];
    let sql = include_str!("sql/record_keys.sql").replace("{condition}", condition);
    let each = tables::read_each(session, thread_ids, &sql, &params)?;
    let key = |row: &postgres::Row| RecordKey {
        kind: row.get(0),
        order: [row.get(1), row.get(2)],
        name: row.get(3),
        id: row.get(4),
        bytes: row.get::<_, i64>(5) as usize,
        saved_at: row.get(6),
    };
    let keys = each.iter().map(|rows| rows.iter().map(key).collect());
    Ok(keys.collect())
}

/// The rows of each thread's records for which `key_of` gives a key, in order. `lookup` is the
/// query for one, whose key is the JSONB `wanted.key`. A record that has gone since has no row.
pub(super) fn rows<'a, K: serde::Serialize>(
    session: &mut Session,
    wanted: &[(&str, &'a [RecordKey])],
    key_of: fn(&'a RecordKey) -> Option<K>,
    lookup: &str,
) -> Result<Vec<Vec<(&'a RecordKey, postgres::Row)>>> {
    let lists = wanted.iter().map(|(thread_id, keys)| {
        let keys = keys.iter().filter_map(|key| Some((key, key_of(key)?)));
        (*thread_id, keys.unzip::<_, _, Vec<_>, Vec<_>>())
    });
    let lists = Vec::from_iter(lists);
    let asked = lists
        .iter()
        .map(|(thread_id, (_, keys))| (*thread_id, keys));
    let sql = format!(
        "SELECT stored.*, wanted.position
        FROM jsonb_array_elements(asked.keys) WITH ORDINALITY AS wanted (key, position),
            LATERAL ({lookup}) AS stored"
    );
    let asked = asked.filter(|(_, keys)| !keys.is_empty());
    let mut found = tables::read_by_keys(session, asked, &sql, &[])?.into_iter();
    let each = lists.into_iter().map(|(_, (keys, _))| {
        let rows = (!keys.is_empty()).then(|| found.next()).flatten();
        let keyed = |row: postgres::Row| (keys[count(&row, "position") as usize - 1], row);
        rows.into_iter().flatten().map(keyed).collect()
    });
    Ok(each.collect())
}
