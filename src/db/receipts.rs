//! Makes a write take effect once, and in order, when its answer is lost.
//!
//! A connection numbers its commits, and each records its turn on the connection's receipt, a row,
//! in its own transaction. After an unanswered commit the store closes that receipt before it
//! writes to or reads those threads again. The closed receipt says whether the commit happened,
//! whatever other stores have done since, and refuses the write if it comes later.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::unanswered::{Attempt, Families, Turn};
use super::{Session, params};
use crate::format::numbers::random;
use crate::sync::Mutex;
use crate::{Error, ErrorKind, Result};

/// While an old snapshot is open, each update of a row walks past all those before it. So a receipt
/// is replaced after this many turns.
const TURNS: i32 = 128;

/// It is also replaced long before the server forgets it.
const USED_FOR: Duration = Duration::from_secs(10 * 60);

/// A store deletes the receipts that have run out this often, so that each time they are few.
const SWEEP_EVERY: Duration = Duration::from_secs(60);

/// Past this many, the oldest unanswered commits are settled even if their threads are idle.
const MOST_UNANSWERED: usize = 1024;

/// The turn of the session's next commit, which concerns `thread_id` and perhaps other threads.
pub(super) fn next_turn(session: &mut Session, thread_id: &str) -> Result<Turn> {
    let usable = |turn: &Turn| turn.number < TURNS && turn.opened.elapsed() < USED_FOR;
    let (receipt, number, opened) = match session.turn.take().filter(usable) {
        Some(last) => (last.receipt, last.number + 1, last.opened),
        None => sweep_if_due(session).map(|()| (random().cast_signed(), 1, Instant::now()))?,
    };
    let ledger = match session.shared.is_distributed() {
        true => thread_id.to_owned(),
        false => String::new(),
    };
    let turn = Turn {
        ledger,
        receipt,
        number,
        opened,
    };
    Ok(session.turn.insert(turn).clone())
}

/// Deletes the receipts that have run out, unless this store has just done so.
pub(super) fn sweep_if_due(session: &mut Session) -> Result<()> {
    let mut swept = session.shared.receipts_swept.lock();
    if swept.is_some_and(|time| time.elapsed() < SWEEP_EVERY) {
        return Ok(());
    }
    *swept = Some(Instant::now());
    drop(swept);
    // Nothing is lost if this commit is, and whoever holds a row is deleting it too.
    let mut sql = "SET LOCAL synchronous_commit = off; SET LOCAL lock_timeout = '1ms';".to_owned();
    if session.shared.is_distributed() {
        // The sweep asks every worker, and a silent one must not fail a write to another.
        sql += "SET LOCAL statement_timeout = '1s';";
    }
    match session.script(&(sql + "DELETE FROM neograph_pg_receipts WHERE keep_until < now()")) {
        Err(error) if error.sqlstate().is_some() => Ok(()),
        result => result,
    }
}

/// Remembers the commit of `turn` as unanswered, unless `error` proves that it did not happen.
pub(super) fn doubt(
    session: &mut Session,
    error: &Error,
    turn: Turn,
    families: Families,
) -> Option<Arc<Attempt>> {
    // Only the server's own refusal is such proof. A Citus coordinator that gives up on a statement
    // cannot speak for the worker.
    let gave_up = session.shared.is_distributed() && error.sqlstate() == Some("57014");
    if error.kind() == ErrorKind::Database && !gave_up {
        return None;
    }
    let attempt = Arc::new(Attempt {
        turn,
        families,
        verdict: Mutex::default(),
    });
    session.turn = None;
    session.shared.unanswered.lock().push(Arc::clone(&attempt));
    Some(attempt)
}

/// Settles the store's unanswered commits to the families that are `wanted`. Each closing has to
/// commit by itself, so no transaction may be open.
pub(crate) fn settle(session: &mut Session, wanted: impl Fn(&Families) -> bool) -> Result<()> {
    let open = session.shared.unanswered.lock().clone();
    // On Citus the others may be those of a worker that is down, which must not stop this call.
    if session.shared.is_distributed() && !open.iter().any(|it| wanted(&it.families)) {
        return Ok(());
    }
    let surplus = open.len().saturating_sub(MOST_UNANSWERED);
    for (nth, attempt) in open.iter().enumerate() {
        if nth < surplus || wanted(&attempt.families) {
            settle_one(session, attempt)?;
        }
    }
    Ok(())
}

/// Closes an attempt's receipt, and notes what that says, unless another call has done so.
pub(super) fn settle_one(session: &mut Session, attempt: &Arc<Attempt>) -> Result<()> {
    if attempt.verdict.lock().is_none() {
        let turn = &attempt.turn;
        let params = params![turn.ledger, turn.receipt, turn.number];
        let rows = session.write("SELECT neograph_pg_close_v2($1, $2, $3)", &params)?;
        *attempt.verdict.lock() = Some(rows[0].get(0));
    }
    let mut unanswered = session.shared.unanswered.lock();
    unanswered.retain(|other| !Arc::ptr_eq(other, attempt));
    Ok(())
}
