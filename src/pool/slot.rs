//! The pool's room for one connection, which is replaced when it cannot be trusted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::lines::LEAST_SHARE;
use super::ticket::Intent;
use crate::connect::{Connector, Leash, Preference};
use crate::db::{Session, Shared};
use crate::fork::PerProcess;
use crate::sync::Mutex;
use crate::{Access, Error, ErrorKind, Options, Result, Stats};

/// The longest wait for the server to hear that a statement is abandoned.
const CANCEL_GRACE: Duration = Duration::from_secs(1);

/// A client never shrinks its buffers, so after a statement this large it is replaced.
const RECYCLE_BYTES: usize = 16 << 20;

/// What all the slots of a pool share: how to reach the server, and what has been seen of it.
pub(super) struct Upstream {
    pub(super) options: Arc<Options>,
    pub(super) shared: Arc<Shared>,
    pub(super) connector: Connector,
    pub(super) stats: PerProcess<Mutex<Stats>>,
    pub(super) doubts: PerProcess<Mutex<Doubts>>,
}

/// When one connection fails, the others may have too. These are the times of the last such
/// failures, and each concerns the connections that were last checked before it.
#[derive(Clone, Copy, Default)]
pub(super) struct Doubts {
    /// A call timed out, on a lock or on a dead link. Each connection must pass a check.
    pub(super) doubted: Option<Instant>,
    /// The server is gone or demoted. Each connection is replaced.
    pub(super) condemned: Option<Instant>,
}

impl Upstream {
    pub(super) fn count(&self, change: impl FnOnce(&mut Stats)) {
        change(&mut self.stats.lock());
    }
}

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
    fn is_sound(&mut self, upstream: &Upstream, leash: &Leash, intent: Intent) -> bool {
        let Doubts { doubted, condemned } = *upstream.doubts.lock();
        let connection = &mut self.session.connection;
        if Some(self.checked) < condemned {
            return false;
        }
        if Some(self.checked) < doubted {
            self.checked = Instant::now();
            let limit = self.checked + upstream.options.timeout / LEAST_SHARE;
            let sound = connection.is_sound(Some(limit));
            if !sound && leash.abort_reason().is_none() {
                // Links die together, so the rest are not waited for one by one.
                let mut doubts = upstream.doubts.lock();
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
    pub(super) fn sound_session(
        &mut self,
        upstream: &Upstream,
        intent: Intent,
    ) -> Result<&mut Session> {
        let leash = &self.leash;
        let unsound = |open: &mut Open| !open.is_sound(upstream, leash, intent);
        self.lost |= self.open.take_if(unsound).is_some();
        self.session(upstream)
    }

    /// The connection, made anew if there is none.
    pub(super) fn session(&mut self, upstream: &Upstream) -> Result<&mut Session> {
        let open = match self.open.take() {
            Some(open) => open,
            None => self.connect(upstream)?,
        };
        Ok(&mut self.open.insert(open).session)
    }

    fn connect(&mut self, upstream: &Upstream) -> Result<Open> {
        let preference = match upstream.options.access {
            Access::ReadWrite => Preference::Writable,
            Access::ReadOnly => Preference::First,
        };
        let connection = upstream.connector.connect(&self.leash, preference)?;
        let checked = Instant::now();
        let session = Session::open(connection, &upstream.options, &upstream.shared)?;
        upstream.count(|stats| stats.reconnects += u64::from(std::mem::take(&mut self.lost)));
        Ok(Open { session, checked })
    }

    /// Gives up the connection. If the statement was abandoned, the server is told to stop it.
    pub(super) fn discard(&mut self, error: &Error, upstream: &Upstream) {
        use ErrorKind::{Cancelled, Closed, Timeout};
        if let Some(Open { session, .. }) = self.open.take() {
            self.lost = true;
            if matches!(error.kind(), Timeout | Cancelled | Closed) {
                let grace = CANCEL_GRACE.min(upstream.options.timeout);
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
pub(super) fn name_timeout(error: Error, upstream: &Upstream, deadline: Instant) -> Error {
    if error.kind() != ErrorKind::Connection || Instant::now() < deadline {
        return error;
    }
    let timeout = upstream.options.timeout;
    error
        .with_kind(ErrorKind::Timeout)
        .context(format_args!("the server did not answer within {timeout:?}"))
}
