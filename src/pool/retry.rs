//! What is done when a statement fails.
//!
//! [`Remedy::of`] sorts the failure, and [`Slot::run`] runs the body again where that can help. That
//! is safe for a write, because its body first asks `db/receipts.rs` whether an attempt that went
//! unanswered has committed, and sends it again only if it has not.

use std::sync::Arc;
use std::time::Instant;

use super::lines::{LEAST_SHARE, waited_too_long};
use super::slot::{Slot, Upstream, name_timeout};
use super::ticket::Intent;
use crate::db::schema::Schema;
use crate::db::{Session, migrate};
use crate::error::contain;
use crate::{Access, Error, ErrorKind, Result};

/// Tries after a deadlock, a serialization failure, or a lost race for a pending write's number.
const CONFLICT_RETRIES: u32 = 4;

/// What a failure calls for.
#[derive(PartialEq)]
enum Remedy {
    /// The connection broke.
    Reconnect,
    /// The connection is in an unknown state, and the call is over.
    Abandon,
    /// The server has turned read-only.
    FindPrimary,
    /// A table, column or function is missing: NeoGraph's own `drop_schema` was here.
    Repair,
    /// It lost a race with another transaction, and stored nothing.
    Repeat,
    /// The error is the answer, and the connection is still good.
    None,
}

impl Remedy {
    fn of(error: &Error) -> Self {
        use ErrorKind::{Cancelled, Closed, Connection, Database, Internal, Timeout};
        match (error.kind(), error.sqlstate()) {
            (Connection, _) => Self::Reconnect,
            (Timeout | Cancelled | Closed | Internal, _) => Self::Abandon,
            (_, Some("25006")) => Self::FindPrimary,
            (Database, Some("42P01" | "42703" | "42883")) => Self::Repair,
            // The store's functions, or Citus's planner, on tables that have been distributed
            // since.
            (Database, Some("NG003" | "0A000")) => Self::Repair,
            (Database, Some("40001" | "40P01" | "23505")) => Self::Repeat,
            _ => Self::None,
        }
    }
}

impl Slot {
    /// Runs `body` on the slot's connection, unless too little of the call's time is left.
    ///
    /// Without that check, a queue that has backed up to the deadline would stay there: each call
    /// would start with a moment to spare, time out, and cost the connection that the next one
    /// needs. So a call starts only with a tenth of the store's timeout left. If the slot's last
    /// call started with under half and still timed out, this one needs half.
    pub(super) fn run<T>(
        &mut self,
        upstream: &Upstream,
        intent: Intent,
        deadline: Instant,
        body: impl FnMut(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let timeout = upstream.options.timeout;
        let left = deadline.saturating_duration_since(Instant::now());
        self.unanswered = false;
        if left < timeout / if self.behind { 2 } else { LEAST_SHARE } {
            return Err(waited_too_long(timeout));
        }
        let result = self.persist(upstream, intent, deadline, body);
        let ran_out = |error: &Error| error.kind() == ErrorKind::Timeout;
        self.behind = left < timeout / 2 && result.as_ref().is_err_and(ran_out);
        self.recycle();
        result
    }

    /// Runs `body`, and again wherever another try can help.
    fn persist<T>(
        &mut self,
        upstream: &Upstream,
        intent: Intent,
        deadline: Instant,
        mut body: impl FnMut(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let (mut reconnected, mut repaired, mut conflicts) = (false, false, 0);
        let mut remedy = Remedy::None;
        let leash = Arc::clone(&self.leash);
        // To the client, an abort looks like a broken socket.
        let explain = |error: Error| match leash.abort_reason() {
            Some(reason) if error.kind() == ErrorKind::Connection => reason,
            _ => name_timeout(error, upstream, deadline),
        };
        loop {
            // A failure to connect, or an abort before `body` starts, ends the call: nothing was
            // sent.
            let session = contain(|| self.sound_session(upstream, intent)).map_err(explain)?;
            let attempt = || {
                if remedy == Remedy::Repair {
                    repair(session, deadline)?;
                }
                body(session)
            };
            let error = match leash.unless_aborted(|| contain(attempt))? {
                Ok(value) => return Ok(value),
                Err(error) => explain(error),
            };
            remedy = Remedy::of(&error);
            if remedy == Remedy::FindPrimary {
                upstream.doubts.lock().condemned = Some(Instant::now());
            } else if error.kind() == ErrorKind::Timeout {
                upstream.doubts.lock().doubted = Some(Instant::now());
            }
            if matches!(remedy, Remedy::Reconnect | Remedy::Abandon) {
                self.unanswered = true;
                self.discard(&error, upstream);
            }
            match remedy {
                Remedy::Reconnect | Remedy::FindPrimary if !reconnected => reconnected = true,
                Remedy::Repair if !repaired => repaired = true,
                Remedy::Repeat if conflicts < CONFLICT_RETRIES => conflicts += 1,
                _ => return Err(error),
            }
            upstream.count(|stats| stats.retries += 1);
        }
    }
}

/// Upgrades tables that are back in NeoGraph's own form. Missing ones stay missing: a restore may
/// be about to create them, and empty ones would answer that there is no checkpoint.
fn repair(session: &mut Session, deadline: Instant) -> Result<()> {
    Schema::inspect(session)?.require_readable()?;
    match session.access {
        Access::ReadWrite => drop(migrate::upgrade(session, deadline)?),
        Access::ReadOnly => session.migrated = false,
    }
    Ok(())
}
