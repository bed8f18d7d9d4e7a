//! A live session.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use postgres::SimpleQueryMessage;

use super::cancel::cancel;
use super::dial::Route;
use super::no_connection;
use super::settings::Target;
use super::stream::Link;
use crate::Result;

/// A live session. Dropping it never blocks.
pub(crate) struct Connection {
    pub(crate) client: postgres::Client,
    pub(super) route: Route,
    pub(super) link: Arc<Mutex<Link>>,
}

impl Connection {
    /// Asks the server to stop the running statement, and waits until `deadline` for it to hear.
    pub(crate) fn cancel_statement(&self, deadline: Instant) {
        let key = self.link.lock().greeting.cancel_key.clone();
        // A request that arrives may still come too late, so no caller can rely on the outcome.
        let _ = cancel(&self.route, &key, deadline);
    }

    /// The process id that the server announced at login. A pooler makes one up.
    pub(crate) fn backend_pid(&self) -> Option<i32> {
        let link = self.link.lock();
        link.greeting
            .cancel_key
            .first_chunk()
            .copied()
            .map(i32::from_be_bytes)
    }

    /// The TLS version and cipher, or `None` on a plain connection.
    pub(crate) fn tls(&self) -> Option<String> {
        self.link.lock().tls.clone()
    }

    /// A setting that the server announced at login.
    pub(super) fn announced(&self, name: &str) -> Option<String> {
        self.link.lock().greeting.parameters.get(name).cloned()
    }

    /// The first row of `query`, as text.
    pub(super) fn ask<const N: usize>(&mut self, query: &str) -> Result<[String; N]> {
        let messages = self.client.simple_query(query)?;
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

    /// Whether the server is a standby, and whether the session is read-only.
    pub(super) fn role(&mut self) -> Result<(bool, bool)> {
        // Servers announce both since version 14.
        let announced = ["in_hot_standby", "default_transaction_read_only"]
            .map(|name| self.announced(name).map(|value| value == "on"));
        if let [Some(standby), Some(read_only)] = announced {
            return Ok((standby, standby || read_only));
        }
        let [standby, read_only] = self.ask(
            "SELECT pg_catalog.pg_is_in_recovery(), \
                    pg_catalog.current_setting('transaction_read_only')",
        )?;
        Ok((standby == "t", read_only == "on"))
    }

    /// Why this session is not what `target` asks for.
    pub(super) fn mismatch(&mut self, target: Target) -> Result<Option<&'static str>> {
        if target == Target::Any {
            return Ok(None);
        }
        Ok(match (target, self.role()?) {
            (Target::ReadWrite, (_, true)) => Some("the session is read-only"),
            (Target::ReadOnly, (_, false)) => Some("the session is not read-only"),
            (Target::Primary, (true, _)) => Some("the server is a standby"),
            (Target::Standby | Target::PreferStandby, (false, _)) => {
                Some("the server is not a standby")
            }
            _ => None,
        })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.link.lock().closing = true;
    }
}
