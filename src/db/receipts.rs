//! Makes a write take effect once, and in order, when its answer is lost.
//!
//! A connection numbers its write statements, and each records its turn on the connection's
//! receipt, a row, in its own transaction. After an unanswered statement the store closes that
//! receipt before it sends anything more for those threads. The closed receipt says whether the
//! statement committed, whatever other stores have done since, and refuses it if it comes later.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Session;
use super::calls::{self, Arguments};
use super::unanswered::{Attempt, Turn};
use crate::format::filing::random;
use crate::{ErrorKind, Result};

/// While an old snapshot is open, each update of a row walks past all those before it. So a receipt
/// is replaced after this many turns.
const TURNS: i32 = 128;

/// It is also replaced long before the server forgets it.
const USED_FOR: Duration = Duration::from_secs(10 * 60);

/// The receipts that have run out are cleared away at one in this many chances.
const CHANCES_PER_SWEEP: u64 = 64;

/// Past this many, the oldest unanswered statements are closed even if their threads are idle.
const MOST_UNANSWERED: usize = 1024;

/// The turn of the session's next write statement.
pub(super) fn next_turn(session: &mut Session) -> Result<Turn> {
    let usable = |turn: &Turn| turn.number < TURNS && turn.opened.elapsed() < USED_FOR;
    let turn = match session.turn.filter(usable) {
        Some(turn) => Turn {
            number: turn.number + 1,
            ..turn
        },
        None => {
            if session.turn.is_some() {
                maybe_sweep(session)?;
            }
            Turn {
                receipt: random().cast_signed(),
                number: 1,
                opened: Instant::now(),
            }
        }
    };
    Ok(*session.turn.insert(turn))
}

/// Gets a chance when a store opens, and when a receipt is replaced.
pub(super) fn maybe_sweep(session: &mut Session) -> Result<()> {
    if !random().is_multiple_of(CHANCES_PER_SWEEP) {
        return Ok(());
    }
    match session.script("DELETE FROM neograph_pg_receipts WHERE keep_until < now()") {
        // Another store's sweep got in the way, and does the work.
        Err(error) if error.kind() == ErrorKind::Database => Ok(()),
        result => result,
    }
}

/// Closes the receipts of the unanswered statements that wrote to a family that is `wanted`. It
/// has to commit by itself, so no transaction may be open.
pub(super) fn close(session: &mut Session, wanted: impl Fn(&str) -> bool) -> Result<()> {
    let shared = Arc::clone(&session.shared);
    let open = shared.unanswered.0.lock().clone();
    let is_wanted = |attempt: &Arc<Attempt>| attempt.roots.iter().any(|root| wanted(root));
    // On Citus they may be those of a worker that is down, which must not stop the others' writes.
    if shared.is_distributed() && !open.iter().any(is_wanted) {
        return Ok(());
    }
    let surplus = open.len().saturating_sub(MOST_UNANSWERED);
    for (nth, attempt) in open.iter().enumerate() {
        if nth >= surplus && !is_wanted(attempt) {
            continue;
        }
        let mut call = Arguments::of("neograph_pg_close_v2");
        call.with("ledger", &attempt.ledger)
            .with("receipt", attempt.turn.receipt)
            .with("turn", attempt.turn.number);
        *attempt.verdict.lock() = Some(calls::one(session, &call)?.get(0));
        (shared.unanswered.0.lock()).retain(|other| !Arc::ptr_eq(other, attempt));
    }
    Ok(())
}
