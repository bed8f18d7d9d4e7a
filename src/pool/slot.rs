//! The pool's room for one connection, which is replaced when it cannot be trusted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::job::Intent;
use super::lines::LEAST_SHARE;
use super::{Doubts, Pool};
use crate::connect::{Leash, Preference};
use crate::db::Session;
use crate::{Access, Error, ErrorKind, Result};

/// The longest wait for the server to hear that a statement is abandoned.
const CANCEL_GRACE: Duration = Duration::from_secs(1);

/// A client never shrinks its buffers, so after a statement this large it is replaced.
const RECYCLE_BYTES: usize = 16 << 20;

struct Open {
    session: Session,
    checked: Instant,
}

#[derive(Default)]
pub(super) struct Slot {
    /// How other threads reach the statement that runs here.
    pub(super) leash: Arc<Leash>,
    /// The last call here waited out most of its time, and the rest was not enough.
    pub(super) behind: bool,
    /// In the last [`run`](Self::run), something was sent and got no answer.
    pub(super) unanswered: bool,
    open: Option<Open>,
    /// The next connection replaces one that failed.
    lost: bool,
}

impl Open {
    fn is_sound(&mut self, pool: &Pool, leash: &Leash, intent: Intent) -> bool {
        let Doubts { doubted, condemned } = *pool.local.doubts.lock();
        let connection = &mut self.session.connection;
        if Some(self.checked) < condemned {
            return false;
        }
        if Some(self.checked) < doubted {
            self.checked = Instant::now();
            let limit = self.checked + pool.options.timeout / LEAST_SHARE;
            let sound = connection.is_sound(Some(limit));
            if !sound && leash.abort_reason().is_none() {
                // Links die together, so the rest are not waited for one by one.
                let mut doubts = pool.local.doubts.lock();
                doubts.condemned = doubts.condemned.max(doubted);
            }
            return sound;
        }
        // A pooler keeps its clients while its server comes back as a standby. A write would be
        // refused there, but a read would get old state.
        let is_pooled = self.session.direct_pid.is_none();
        let may_be_stale = intent == Intent::Reads && is_pooled && connection.needs_primary();
        !may_be_stale || connection.is_sound(None)
    }
}

impl Slot {
    /// The connection, made anew if there is none that can be trusted.
    pub(super) fn sound_session(&mut self, pool: &Pool, intent: Intent) -> Result<&mut Session> {
        let leash = &self.leash;
        let unsound = |open: &mut Open| !open.is_sound(pool, leash, intent);
        self.lost |= self.open.take_if(unsound).is_some();
        self.session(pool)
    }

    /// The connection, made anew if there is none.
    pub(super) fn session(&mut self, pool: &Pool) -> Result<&mut Session> {
        let open = match self.open.take() {
            Some(open) => open,
            None => self.connect(pool)?,
        };
        Ok(&mut self.open.insert(open).session)
    }

    fn connect(&mut self, pool: &Pool) -> Result<Open> {
        let preference = match pool.options.access {
            Access::ReadWrite => Preference::Writable,
            Access::ReadOnly => Preference::First,
        };
        let connection = pool.connector.connect(&self.leash, preference)?;
        let checked = Instant::now();
        let session = Session::open(connection, &pool.options, &pool.shared)?;
        pool.count(|stats| stats.reconnects += u64::from(std::mem::take(&mut self.lost)));
        Ok(Open { session, checked })
    }

    /// Gives up the connection. If the statement was abandoned, the server is told to stop it.
    pub(super) fn discard(&mut self, error: &Error, pool: &Pool) {
        use ErrorKind::{Cancelled, Closed, Timeout};
        if let Some(Open { session, .. }) = self.open.take() {
            self.lost = true;
            if matches!(error.kind(), Timeout | Cancelled | Closed) {
                let grace = CANCEL_GRACE.min(pool.options.timeout);
                session.connection.cancel_statement(Instant::now() + grace);
            }
        }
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
