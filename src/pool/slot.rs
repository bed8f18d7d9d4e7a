//! One place in the pool, and the life of its connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Pool;
use super::strays::{Backend, Strays};
use crate::connect::{Leash, Preference};
use crate::db::Session;
use crate::{Access, Error, ErrorKind, Result};

/// The longest wait for the server to hear that a statement is abandoned.
const CANCEL_GRACE: Duration = Duration::from_secs(1);

/// A client never shrinks its buffers, so after a statement this large it is replaced.
const RECYCLE_BYTES: usize = 16 << 20;

/// How other threads reach the statement that runs in a slot.
#[derive(Default)]
pub(super) struct Wire {
    leash: Arc<Leash>,
    abort_reason: Mutex<Option<Error>>,
    in_statement: AtomicBool,
}

impl Wire {
    pub(super) fn arm(&self, deadline: Instant) {
        *self.abort_reason.lock() = None;
        self.leash.arm(Some(deadline));
    }

    /// Ends the slot's current wait. Returns whether that is for a statement.
    pub(super) fn abort(&self, reason: &Error) -> bool {
        self.abort_reason
            .lock()
            .get_or_insert_with(|| reason.clone());
        self.leash.interrupt();
        self.in_statement.load(Ordering::SeqCst)
    }

    pub(super) fn abort_reason(&self) -> Option<Error> {
        self.abort_reason.lock().clone()
    }

    /// Runs `statement`, unless the call was aborted first.
    pub(super) fn carry<T>(&self, statement: impl FnOnce() -> T) -> Result<T> {
        self.in_statement.store(true, Ordering::SeqCst);
        let result = self.abort_reason().map_or_else(|| Ok(statement()), Err);
        self.in_statement.store(false, Ordering::SeqCst);
        result
    }
}

struct Open {
    session: Session,
    since: Instant,
}

#[derive(Default)]
pub(super) struct Slot {
    pub(super) wire: Arc<Wire>,
    /// Shared by all of a pool's slots.
    pub(super) strays: Arc<Strays>,
    /// The last call here waited out most of its time, and the rest was not enough.
    pub(super) behind: bool,
    open: Option<Open>,
    /// The next connection replaces one that failed.
    lost: bool,
}

impl Slot {
    /// The connection, made anew if there is none that can be trusted.
    pub(super) fn session(&mut self, pool: &Pool) -> Result<&mut Session> {
        let suspect_before = *pool.suspect_before.lock();
        let suspect = |open: &mut Open| Some(open.since) < suspect_before;
        self.lost |= self.open.take_if(suspect).is_some();
        let open = match self.open.take() {
            Some(open) => open,
            None => self.connect(pool)?,
        };
        Ok(&mut self.open.insert(open).session)
    }

    fn connect(&mut self, pool: &Pool) -> Result<Open> {
        let access = pool.options.access;
        let preference = match access {
            Access::ReadWrite => Preference::Writable,
            Access::ReadOnly => Preference::First,
        };
        let connection = pool.connector.connect(&self.wire.leash, preference)?;
        let since = Instant::now();
        let session = Session::open(connection, access)?;
        pool.stats.lock().reconnects += u64::from(std::mem::take(&mut self.lost));
        Ok(Open { session, since })
    }

    /// Notes that the connection's backend may still run a statement that got no answer.
    pub(super) fn mark_stray(&self) {
        if let Some(Open { session, since }) = &self.open
            && let Some(pid) = session.direct_pid
        {
            self.strays.add(Backend { pid, since: *since });
        }
    }

    /// Gives up the connection. If the statement was abandoned, the server is told to stop it.
    pub(super) fn discard(&mut self, error: Error, pool: &Pool) -> Error {
        if let Some(Open { session, .. }) = self.open.take() {
            self.lost = true;
            if matches!(
                error.kind(),
                ErrorKind::Timeout | ErrorKind::Cancelled | ErrorKind::Closed
            ) {
                let grace = CANCEL_GRACE.min(pool.options.timeout);
                session.connection.cancel_statement(Instant::now() + grace);
            }
        }
        error
    }

    /// Gives up a connection whose buffers have grown large.
    pub(super) fn recycle(&mut self) {
        self.open
            .take_if(|open| open.session.peak_bytes > RECYCLE_BYTES);
    }
}

/// To the client, a missed deadline looks like a broken socket.
pub(super) fn name_timeout(error: Error, pool: &Pool, deadline: Instant) -> Error {
    if error.kind() != ErrorKind::Connection || Instant::now() < deadline {
        return error;
    }
    let timeout = pool.options.timeout;
    error
        .with_kind(ErrorKind::Timeout)
        .context(format_args!("the server did not answer within {timeout:?}"))
}
