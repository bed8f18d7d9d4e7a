//! Backends that were sent a statement and never answered.
//!
//! Closing a connection does not take its last request back. The network can deliver it much later,
//! when it would undo the writes that came after. So such a backend is ended before the pool sends
//! anything else: by then its statement has either taken the thread's lock, or will never commit.

use std::time::Instant;

use parking_lot::Mutex;
use postgres::types::Type;

use crate::db::Session;
use crate::{ErrorKind, Result};

/// The other conditions guard against a process id that was reused, or is another server's. The
/// age leaves a margin for clocks that run at different speeds.
const END_BACKEND: &str = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE pid = $1 AND pid <> pg_backend_pid()
        AND backend_start < clock_timestamp() - make_interval(secs => 0.99 * $2)
        AND usename = session_user AND datname = current_database()
        AND application_name = current_setting('application_name')";

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Backend {
    pub(super) pid: i32,
    /// A moment after it started.
    pub(super) since: Instant,
}

/// At most one for each slot, because a slot ends them all before it can add another.
#[derive(Default)]
pub(super) struct Strays(Mutex<Vec<Backend>>);

impl Strays {
    pub(super) fn add(&self, backend: Backend) {
        self.0.lock().push(backend);
    }

    pub(super) fn end_all(&self, session: &mut Session) -> Result<()> {
        // Each stays listed until it is ended, so that no other slot goes ahead meanwhile.
        let strays = self.0.lock().clone();
        for stray in strays {
            let age = stray.since.elapsed().as_secs_f64();
            match session.query(
                END_BACKEND,
                &[(&stray.pid, Type::INT4), (&age, Type::FLOAT8)],
            ) {
                // A role that may not end its own sessions still has to be able to work.
                Err(error) if error.kind() != ErrorKind::Database => return Err(error),
                _ => self.0.lock().retain(|other| *other != stray),
            }
        }
        Ok(())
    }
}
