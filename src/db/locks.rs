//! Threads' locks, and how upkeep gives way to users' own SQL.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Session, params};
use crate::{Error, Result, lineage};

/// How long a change that gave way stays away, so that the other client can take the lock.
const PAUSE: Duration = Duration::from_millis(20);

/// The locks that some work needs. The key says whether the thread is a subgraph, and names it; the
/// value says whether its lock may be shared.
///
/// Every writer takes roots before subgraphs, and each in order of name, so none waits in a circle.
pub(crate) struct Locks(BTreeMap<(bool, String), bool>);

impl Locks {
    /// For work on some threads, beside work on the rest of their families.
    pub(crate) fn on<'a>(thread_ids: impl IntoIterator<Item = &'a str>) -> Self {
        let mut locks = BTreeMap::new();
        for thread_id in thread_ids {
            let root = lineage::root(thread_id);
            locks.insert((root != thread_id, thread_id.to_owned()), false);
            locks.entry((false, root)).or_insert(true);
        }
        Self(locks)
    }

    /// The threads in order, and whether each lock is shared.
    pub(super) fn in_order(&self) -> (Vec<&str>, Vec<bool>) {
        let locks = self.0.iter();
        locks.map(|((_, id), shared)| (&**id, *shared)).unzip()
    }

    /// Takes them, in the transaction that is open.
    ///
    /// The first lock is waited for, since nobody can be waiting for us yet. From then on any wait
    /// for a lock, on a row too, soon fails: see [`giving_way`].
    pub(crate) fn take(&self, session: &mut Session) -> Result<()> {
        let (threads, shared) = self.in_order();
        let sql = "SELECT neograph_pg_begin_v2(true),
            ARRAY(SELECT neograph_pg_lock_v2($1[1], $2[1]) WHERE cardinality($1) > 0),
            set_config('lock_timeout', '50ms', true),
            ARRAY(SELECT neograph_pg_lock_v2(id, shared) FROM unnest($1, $2) AS u (id, shared))";
        session.call(sql, &params![threads, shared]).map(drop)
    }
}

/// Whether a statement stopped waiting for a lock.
pub(crate) fn gave_way(error: &Error) -> bool {
    error.sqlstate() == Some("55P03")
}

/// Repeats `attempt` for as long as it gives way, which the call's deadline bounds.
///
/// A user's `UPDATE` locks rows first and, in our trigger, their threads after. We lock the other
/// way round, so the two can wait for each other. The server would then fail one of them after a
/// second. So we let go well before that, and come back.
pub(super) fn giving_way<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match attempt() {
            Err(error) if gave_way(&error) => std::thread::sleep(PAUSE),
            result => return result,
        }
    }
}
