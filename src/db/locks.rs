//! Threads' locks, and transactions that hold them.

use std::collections::BTreeMap;

use postgres::types::Type;

use super::{Session, receipts, tables};
use crate::{Result, lineage};

/// The locks that some work needs: for each thread, whether it may be shared.
///
/// Every writer takes roots before subgraphs, and each in order of name, so none waits in a circle.
#[derive(Default)]
pub(crate) struct Locks(BTreeMap<(bool, String), bool>);

impl Locks {
    /// For work on some threads, beside work on the rest of their families.
    pub(crate) fn on<'a>(thread_ids: impl IntoIterator<Item = &'a str>) -> Self {
        let mut locks = Self::default();
        for thread_id in thread_ids {
            let root = lineage::root(thread_id);
            locks
                .0
                .insert((root != thread_id, thread_id.to_owned()), false);
            locks.0.entry((false, root)).or_insert(true);
        }
        locks
    }

    /// The threads in order, and whether each lock is shared.
    pub(super) fn in_order(&self) -> (Vec<&str>, Vec<bool>) {
        let locks = self
            .0
            .iter()
            .map(|((_, id), shared)| (id.as_str(), *shared));
        locks.unzip()
    }

    /// Takes them, in the transaction that is open.
    pub(crate) fn take(&self, session: &mut Session) -> Result<()> {
        let (threads, shared) = self.in_order();
        let sql = "SELECT neograph_pg_begin_v2(true), ARRAY(
            SELECT neograph_pg_lock_v2(thread, shared) FROM unnest($1, $2) AS u (thread, shared))";
        let params = [
            (&threads as _, Type::TEXT_ARRAY),
            (&shared as _, Type::BOOL_ARRAY),
        ];
        session.call(sql, &params).map(drop)
    }
}

/// Runs `body` in a transaction that holds the threads' locks. Unless `patient`, it fails rather
/// than wait long for a lock.
pub(crate) fn locked<T>(
    session: &mut Session,
    thread_ids: &[String],
    patient: bool,
    body: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    let locks = Locks::on(thread_ids.iter().map(String::as_str));
    receipts::close(session, |root| {
        locks.0.contains_key(&(false, root.to_owned()))
    })?;
    session.transaction(|session| {
        let impatience = if patient {
            ""
        } else {
            "; SET LOCAL lock_timeout = '50ms'"
        };
        session.script(&[tables::USE_INDEXES, impatience].concat())?;
        locks.take(session)?;
        body(session)
    })
}
