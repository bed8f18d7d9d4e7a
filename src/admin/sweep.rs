//! Deleting the value rows that no checkpoint names.

use std::ops::ControlFlow::{self, Break, Continue};

use postgres::types::Type;

use crate::Result;
use crate::db::Session;
use crate::db::batch::Arguments;

/// Rows for each transaction: a thread's writers wait some tens of milliseconds.
pub(super) const BATCH_ROWS: i32 = 1000;

/// One batch of a long thread's sweep.
pub(super) fn step(session: &mut Session, thread_id: &str) -> Result<ControlFlow<()>> {
    let mut arguments = Arguments::locking(vec![thread_id], true);
    arguments
        .function("neograph_pg_sweep_v1")
        .push(thread_id, Type::TEXT)
        .push(BATCH_ROWS, Type::INT4);
    let more = arguments.send(session)?.get(1);
    Ok(if more { Continue(()) } else { Break(()) })
}

/// Sweeps short threads whole, in a transaction that holds their locks.
pub(super) fn whole(session: &mut Session, thread_ids: &[String]) -> Result<()> {
    let sql = "SELECT count(neograph_pg_sweep_v1(id, $2)) FROM unnest($1) AS id";
    let params = [
        (&thread_ids as _, Type::TEXT_ARRAY),
        (&i32::MAX as _, Type::INT4),
    ];
    session.query(sql, &params).map(drop)
}
