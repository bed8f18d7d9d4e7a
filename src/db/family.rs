//! Finding and erasing the threads of subgraphs.

use std::collections::{BTreeSet, HashMap};

use postgres::Row;

use super::calls::Arguments;
use super::{Session, Shared, params, tables};
use crate::Result;
use crate::lineage::{self, FamilySearch};

/// The erasure of a thread and its descendants.
pub(crate) struct Delete {
    pub(super) thread_id: String,
    search: FamilySearch,
    /// What the search is expected to find. Most threads have no subgraphs, so the first try is
    /// made with none.
    seen: Vec<String>,
}

impl Delete {
    pub(crate) fn new(thread_id: String) -> Self {
        Self {
            search: lineage::search(&thread_id),
            thread_id,
            seen: Vec::new(),
        }
    }

    fn descendants(&self) -> impl Iterator<Item = &str> {
        let seen = self.seen.iter().map(String::as_str);
        seen.filter(|id| lineage::descends(id, &self.thread_id))
    }

    pub(super) fn arguments<'a>(&'a self, call: &mut Arguments<'a>) {
        call.with("key", &self.search.key)
            .with("tenant", &self.search.tenant)
            .array("seen", self.seen.iter().map(String::as_str))
            .array("descendants", self.descendants());
    }

    /// Takes what the search found, as a JSON array.
    pub(super) fn include(&mut self, found: &str) {
        self.seen = serde_json::from_str(found).expect("the function returns a list of names");
    }

    pub(super) fn forget(&self, shared: &Shared) {
        for thread_id in self.descendants().chain([self.thread_id.as_str()]) {
            shared.baselines.forget(thread_id);
        }
    }
}

/// The descendants of each of some threads, in order of name.
pub(crate) fn descendants(session: &mut Session, tops: &[String]) -> Result<Vec<Vec<String>>> {
    let is_scattered = session.shared.is_distributed() && tops.len() > 1;
    let rows = if tops.is_empty() {
        Vec::new()
    } else if is_scattered || tables::unmigrated(session)?.is_some() {
        // A search for each thread would ask every shard, or have no index. One pass is quicker.
        let sql = "SELECT thread_id FROM neograph_checkpoints WHERE {has_family_key}
            UNION SELECT thread_id FROM neograph_checkpoint_writes WHERE {has_family_key}";
        tables::read(session, sql, &[])?
    } else {
        search(session, tops)?
    };
    let mut below: HashMap<_, _> = tops.iter().map(|top| (top.as_str(), Vec::new())).collect();
    for id in BTreeSet::<&str>::from_iter(rows.iter().map(|row| row.get(0))) {
        for ancestor in lineage::ancestors(id) {
            if let Some(ids) = below.get_mut(ancestor.as_str()) {
                ids.push(id.to_owned());
            }
        }
    }
    Ok(tops.iter().map(|top| below[top.as_str()].clone()).collect())
}

/// The ids that the index has for the families of some threads, and perhaps a few others.
fn search(session: &mut Session, thread_ids: &[String]) -> Result<Vec<Row>> {
    let searches = thread_ids.iter().map(|id| lineage::search(id));
    let (keys, tenants): (Vec<_>, Vec<_>) = searches.map(|it| (it.key, it.tenant)).unzip();
    let searches = match keys.len() {
        // Citus cannot run a search for each element of an array.
        1 => "(SELECT $1[1], $2[1])",
        _ => "unnest($1, $2)",
    };
    let sql = format!(
        "SELECT member.thread_id FROM {searches} AS search (key, tenant),
            LATERAL ({{subgraphs}}) AS member"
    );
    tables::read(session, &sql, &params![keys, tenants])
}

/// The subgraphs whose [keys](lineage::FAMILY_KEY) come next after `after`, as each one's key and
/// id. It reads about `rows` of their rows, and gives all the threads of each key that it reaches.
pub(crate) fn subgraphs_after(
    session: &mut Session,
    after: &str,
    rows: usize,
) -> Result<Vec<(String, String)>> {
    let params = params![after, tables::bigint(rows)];
    let found = tables::read(session, include_str!("sql/subgraphs_after.sql"), &params)?;
    Ok(found.iter().map(|row| (row.get(0), row.get(1))).collect())
}

/// Erases threads whose roots' locks are held, as `delete_thread` does.
pub(crate) fn erase(session: &mut Session, thread_ids: &[String]) -> Result<()> {
    let roots = BTreeSet::from_iter(thread_ids.iter().map(|id| lineage::root(id)));
    let roots = Vec::from_iter(roots);
    let ours = Vec::from_iter(roots.iter().filter_map(|it| session.shared.claim_on(it)));
    let params = params![thread_ids, roots, ours];
    session.query("SELECT neograph_pg_erase_v3($1, $2, $3)", &params)?;
    (thread_ids.iter()).for_each(|id| session.shared.baselines.forget(id));
    Ok(())
}
