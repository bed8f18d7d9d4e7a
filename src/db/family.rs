//! Finding and erasing the threads of subgraphs.

use postgres::types::Type;

use super::calls::Arguments;
use super::{Session, Shared, tables};
use crate::Result;
use crate::lineage::{self, Search};

/// The erasure of a thread and its descendants.
pub(crate) struct Delete {
    pub(super) thread_id: String,
    search: Search,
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
            shared.hints.forget(thread_id);
        }
    }
}

/// The descendants of each of some threads, in order of name.
pub(crate) fn descendants(
    session: &mut Session,
    thread_ids: &[String],
) -> Result<Vec<Vec<String>>> {
    let mut each = vec![Vec::new(); thread_ids.len()];
    let searches = thread_ids.iter().map(|id| lineage::search(id));
    let (keys, tenants): (Vec<_>, Vec<_>) = searches.map(|it| (it.key, it.tenant)).unzip();
    let rows = match (&keys[..], &tenants[..]) {
        // Citus cannot run a search for each element of an array.
        ([key], [tenant]) => {
            let sql = "SELECT 1::bigint, member.thread_id
                FROM (SELECT $1 AS key, $2 AS tenant) AS search, LATERAL ({subgraphs}) AS member";
            tables::read(session, sql, &[(key, Type::TEXT), (tenant, Type::TEXT)])?
        }
        _ => {
            let sql = "SELECT search.nth, member.thread_id
                FROM unnest($1, $2) WITH ORDINALITY AS search (key, tenant, nth),
                    LATERAL ({subgraphs}) AS member";
            tables::read(
                session,
                sql,
                &[(&keys, Type::TEXT_ARRAY), (&tenants, Type::TEXT_ARRAY)],
            )?
        }
    };
    for row in rows {
        let (index, found) = (row.get::<_, i64>(0) as usize - 1, row.get::<_, String>(1));
        if lineage::descends(&found, &thread_ids[index]) {
            each[index].push(found);
        }
    }
    each.iter_mut().for_each(|ids| ids.sort());
    Ok(each)
}

/// Erases threads whose roots' locks are held, and ends the claims on them.
pub(crate) fn erase(session: &mut Session, thread_ids: &[String]) -> Result<()> {
    let params = [(&thread_ids as _, Type::TEXT_ARRAY)];
    session.query("SELECT neograph_pg_erase_v2($1)", &params)?;
    (thread_ids.iter()).for_each(|id| session.shared.hints.forget(id));
    Ok(())
}
