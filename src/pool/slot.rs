//! One place in the pool: its connection, and what is done when a statement on it fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Pool;
use crate::connect::{Leash, Preference};
use crate::db::schema::Schema;
use crate::db::{Session, migrate};
use crate::error::contain;
use crate::{Access, Error, ErrorKind, Result};

/// The longest wait for the server to hear that a statement is abandoned.
const CANCEL_GRACE: Duration = Duration::from_secs(1);

/// The least time allowed for indexing a large database, which takes seconds for a million rows.
const INDEXING_TIME: Duration = Duration::from_secs(15 * 60);

/// A client never shrinks its buffers, so after a statement this large it is replaced.
const RECYCLE_BYTES: usize = 32 << 20;

/// Tries after a deadlock, a serialization failure, or a lost race for a pending write's number.
const CONFLICT_RETRIES: u32 = 4;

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
}

#[derive(Default)]
pub(super) struct Slot {
    pub(super) wire: Arc<Wire>,
    /// With the time when it was opened.
    session: Option<(Session, Instant)>,
    /// The next connection replaces one that failed.
    lost: bool,
}

pub(super) struct Attempts<T> {
    pub(super) result: Result<T>,
    /// At least one attempt was sent and got no answer.
    pub(super) unanswered: bool,
}

pub(super) fn thread() -> std::thread::Builder {
    std::thread::Builder::new().name("neograph-pg".to_owned())
}

pub(super) fn no_thread(error: std::io::Error) -> Error {
    Error::new(
        ErrorKind::Overloaded,
        format!("cannot start a thread: {error}"),
    )
}

/// The client has a Tokio runtime of its own, and panics if it is used inside another.
pub(super) fn in_runtime() -> bool {
    tokio::runtime::Handle::try_current().is_ok()
}

pub(super) fn outside_runtime<T: Send>(body: impl FnOnce() -> T + Send) -> T {
    if !in_runtime() {
        return body();
    }
    std::thread::scope(|scope| scope.spawn(body).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Slot {
    /// Opens the first connection and prepares the schema, so that a wrong password fails at once
    /// and once. Then opens the others.
    pub(super) fn open_all(pool: &Pool) -> Result<Vec<Self>> {
        outside_runtime(|| {
            let mut slots = vec![Self::open(pool)?];
            slots[0].prepare(pool)?;
            for _ in 1..pool.options.pool_size {
                slots.push(Self::open(pool)?);
            }
            Ok(slots)
        })
    }

    fn open(pool: &Pool) -> Result<Self> {
        let mut slot = Self::default();
        let deadline = Instant::now() + pool.options.timeout;
        slot.wire.arm(deadline);
        match slot.session(pool) {
            Ok(_) => Ok(slot),
            Err(error) => Err(name_timeout(error, pool, deadline)),
        }
    }

    fn prepare(&mut self, pool: &Pool) -> Result<()> {
        let deadline = Instant::now() + pool.options.timeout;
        self.wire.arm(deadline);
        let session = self.session(pool)?;
        let schema = match pool.options.access {
            Access::ReadWrite => migrate::upgrade(session, deadline),
            Access::ReadOnly => Schema::inspect(session),
        };
        let schema =
            schema.map_err(|error| self.discard(name_timeout(error, pool, deadline), pool))?;
        if pool.options.access == Access::ReadOnly
            || !schema.may_alter
            || schema.missing_indexes().is_empty()
        {
            return Ok(());
        }
        let mut guard = Self::open(pool)?;
        let deadline = Instant::now() + pool.options.timeout.max(INDEXING_TIME);
        self.wire.arm(deadline);
        guard.wire.arm(deadline);
        migrate::build_indexes(self.session(pool)?, guard.session(pool)?)
            .map_err(|error| self.discard(name_timeout(error, pool, deadline), pool))
    }

    fn session(&mut self, pool: &Pool) -> Result<&mut Session> {
        let suspect_before = *pool.suspect_before.lock();
        self.lost |= self
            .session
            .take_if(|(_, opened)| Some(*opened) < suspect_before)
            .is_some();
        let session = match self.session.take() {
            Some(session) => session,
            None => {
                let access = pool.options.access;
                let preference = match access {
                    Access::ReadWrite => Preference::Writable,
                    Access::ReadOnly => Preference::First,
                };
                let connection = pool.connector.connect(&self.wire.leash, preference)?;
                pool.stats.lock().reconnects += u64::from(std::mem::take(&mut self.lost));
                (Session::new(connection, access), Instant::now())
            }
        };
        Ok(&mut self.session.insert(session).0)
    }

    /// Gives up the connection. If the statement was abandoned, the server is told to stop it.
    fn discard(&mut self, error: Error, pool: &Pool) -> Error {
        if let Some((session, _)) = self.session.take() {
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

    /// Runs `body`, and again wherever another try can help.
    pub(super) fn run<T>(
        &mut self,
        pool: &Pool,
        arrived: Instant,
        mut body: impl FnMut(&mut Session) -> Result<T>,
    ) -> Attempts<T> {
        let deadline = arrived + pool.options.timeout;
        let mut unanswered = false;
        let (mut reconnected, mut repaired, mut repair, mut conflicts) = (false, false, false, 0);
        let result = loop {
            let error = match self.attempt(pool, deadline, std::mem::take(&mut repair), &mut body) {
                Ok(value) => break Ok(value),
                Err(Failure::Unsent(error)) => break Err(error),
                Err(Failure::Sent(error)) => error,
            };
            let demoted = error.sqlstate() == Some("25006");
            if demoted || error.kind() == ErrorKind::Timeout {
                *pool.suspect_before.lock() = Some(Instant::now());
            }
            match (error.kind(), error.sqlstate()) {
                (ErrorKind::Connection, _) if !reconnected => {
                    (reconnected, unanswered) = (true, true);
                    self.discard(error, pool);
                }
                (
                    ErrorKind::Connection
                    | ErrorKind::Timeout
                    | ErrorKind::Cancelled
                    | ErrorKind::Closed
                    | ErrorKind::Internal,
                    _,
                ) => {
                    unanswered = true;
                    break Err(self.discard(error, pool));
                }
                _ if demoted && !reconnected => reconnected = true,
                // A missing table, column or function: NeoGraph's own `drop_schema` was here.
                (ErrorKind::Database, Some("42P01" | "42703" | "42883")) if !repaired => {
                    (repaired, repair) = (true, true)
                }
                (ErrorKind::Database, Some("40001" | "40P01" | "23505"))
                    if conflicts < CONFLICT_RETRIES =>
                {
                    conflicts += 1
                }
                _ => break Err(error),
            }
            pool.stats.lock().retries += 1;
        };
        self.session
            .take_if(|(session, _)| session.peak_bytes > RECYCLE_BYTES);
        Attempts { result, unanswered }
    }

    fn attempt<T>(
        &mut self,
        pool: &Pool,
        deadline: Instant,
        repair: bool,
        body: &mut impl FnMut(&mut Session) -> Result<T>,
    ) -> std::result::Result<T, Failure> {
        let wire = Arc::clone(&self.wire);
        // To the client, an abort and a missed deadline look like a broken socket.
        let explain = |error: Error| match wire.abort_reason() {
            Some(reason) if error.kind() == ErrorKind::Connection => reason,
            _ => name_timeout(error, pool, deadline),
        };
        let session =
            contain(|| self.session(pool)).map_err(|error| Failure::Unsent(explain(error)))?;
        wire.in_statement.store(true, Ordering::SeqCst);
        let result = match wire.abort_reason() {
            Some(reason) => Err(Failure::Unsent(reason)),
            None => contain(|| {
                match (repair, session.access) {
                    (true, Access::ReadWrite) => drop(migrate::upgrade(session, deadline)?),
                    (true, Access::ReadOnly) => session.doubt_schema(),
                    (false, _) => {}
                }
                body(session)
            })
            .map_err(|error| Failure::Sent(explain(error))),
        };
        wire.in_statement.store(false, Ordering::SeqCst);
        result
    }
}

enum Failure {
    Unsent(Error),
    Sent(Error),
}

fn name_timeout(error: Error, pool: &Pool, deadline: Instant) -> Error {
    if error.kind() != ErrorKind::Connection || Instant::now() < deadline {
        return error;
    }
    let timeout = pool.options.timeout;
    error
        .with_kind(ErrorKind::Timeout)
        .context(format_args!("the server did not answer within {timeout:?}"))
}
