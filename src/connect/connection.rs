//! A live session.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use postgres::SimpleQueryMessage;

use super::cancel::cancel;
use super::leash::Leash;
use super::no_connection;
use super::route::Route;
use super::settings::Target;
use super::stream::StreamState;
use crate::Result;

/// `sql`, marked so that pgpool-II sends it to the primary. To anything else the mark is a comment.
pub(crate) fn for_primary(sql: &str) -> String {
    ["/*NO LOAD BALANCE*/", sql].concat()
}

/// A live session. Dropping it never blocks.
pub(crate) struct Connection {
    pub(crate) client: postgres::Client,
    pub(super) route: Route,
    /// The `target_session_attrs` that its server met when it was chosen.
    pub(super) chosen_as: Target,
    pub(super) state: Arc<Mutex<StreamState>>,
    pub(crate) leash: Arc<Leash>,
}

impl Connection {
    /// Gives the call `time` from now, for a transaction that lasts as long as a stream does.
    pub(crate) fn allow(&self, time: Duration) {
        self.leash.postpone(Instant::now() + time);
    }

    /// Asks the server to stop the running statement, and waits until `deadline` for it to hear.
    pub(crate) fn cancel_statement(&self, deadline: Instant) {
        let key = self.state.lock().greeting.cancel_key.clone();
        // Even a cancel request that is delivered may find the statement finished, so its result
        // would tell a caller nothing.
        let _ = cancel(&self.route, &key, deadline);
    }

    /// The process id that the server announced at login. A pooler makes one up.
    pub(crate) fn backend_pid(&self) -> Option<i32> {
        let key = &self.state.lock().greeting.cancel_key;
        key.first_chunk().copied().map(i32::from_be_bytes)
    }

    /// The TLS version and cipher, or `None` on a plain connection.
    pub(crate) fn tls(&self) -> Option<String> {
        self.state.lock().tls.clone()
    }

    /// Fails if a commit, since this was last asked, did not wait for its synchronous standby. A
    /// failover could lose it, so it is as uncertain as one whose answer never came.
    pub(crate) fn require_replicated(&self) -> Result<()> {
        if std::mem::take(&mut self.state.lock().unreplicated) {
            return Err(no_connection(
                "the commit was not confirmed by its synchronous standby or its Citus worker",
            ));
        }
        Ok(())
    }

    /// Whether its server was chosen for being the primary.
    pub(crate) fn needs_primary(&self) -> bool {
        matches!(self.chosen_as, Target::ReadWrite | Target::Primary)
    }

    /// Whether the server answers by `limit` and, if it was chosen as the primary, still is that.
    pub(crate) fn is_sound(&mut self, limit: Option<Instant>) -> bool {
        self.state.lock().limit = limit;
        let sound = if self.needs_primary() {
            matches!(self.mismatch(self.chosen_as), Ok(None))
        } else {
            self.ask::<1>("SELECT 1").is_ok()
        };
        self.state.lock().limit = None;
        sound
    }

    /// The first row of `query`, as text.
    pub(super) fn ask<const N: usize>(&mut self, query: &str) -> Result<[String; N]> {
        let messages = self.client.simple_query(&for_primary(query))?;
        let row = messages.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) if row.len() == N => Some(row),
            _ => None,
        });
        let row = row.ok_or_else(|| no_connection("the server did not describe itself"))?;
        Ok(std::array::from_fn(|column| {
            let value = row.try_get(column).ok().flatten();
            value.unwrap_or_default().to_owned()
        }))
    }

    /// Why this session is not what `target` asks for.
    pub(super) fn mismatch(&mut self, target: Target) -> Result<Option<&'static str>> {
        if target == Target::Any {
            return Ok(None);
        }
        // Both are announced at login too, but a pooler repeats what it heard long ago.
        let [standby, read_only] = self.ask(
            "SELECT pg_catalog.pg_is_in_recovery(), \
                    pg_catalog.current_setting('transaction_read_only')",
        )?;
        Ok(match target {
            Target::ReadWrite if read_only == "on" => Some("the session is read-only"),
            Target::ReadOnly if read_only != "on" => Some("the session is not read-only"),
            Target::Primary if standby == "t" => Some("the server is a standby"),
            Target::Standby | Target::PreferStandby if standby != "t" => {
                Some("the server is not a standby")
            }
            _ => None,
        })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.state.lock().closing = true;
    }
}
