//! One connection, and the few ways in which statements are sent on it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use postgres::types::{ToSql, Type};
use postgres::{Row, Statement};

use super::Shared;
use super::unanswered::Turn;
use crate::connect::{Connection, for_primary};
use crate::{Access, Options, Result};

pub(crate) type Param<'a> = (&'a (dyn ToSql + Sync), Type);

/// Raised by `neograph_pg_begin_v2` when the database's default isolation is stricter.
const NEEDS_READ_COMMITTED: &str = "NG001";

pub(crate) struct Session {
    pub(crate) connection: Connection,
    pub(crate) access: Access,
    /// The most bytes that one statement has sent or received. The client's buffers stay that big.
    pub(crate) peak_bytes: usize,
    /// The bytes of all statements and answers.
    pub(crate) total_bytes: usize,
    pub(crate) shared: Arc<Shared>,
    /// The last write statement that it sent.
    pub(super) turn: Option<Turn>,
    /// The store's. The server lets a transaction wait this long for us, and so keep its locks if
    /// we are cut off.
    timeout: Duration,
    /// Known to have every column. Until then a read-only session looks again before each read.
    pub(crate) migrated: bool,
    /// The server process behind the connection, unless a pooler is in between.
    pub(crate) direct_pid: Option<i32>,
    prepared: HashMap<String, Statement>,
    needs_begin: bool,
    in_transaction: bool,
}

impl Session {
    pub(crate) fn open(
        mut connection: Connection,
        options: &Options,
        shared: &Arc<Shared>,
    ) -> Result<Self> {
        let access = options.access;
        connection.require_options_kept()?;
        // A pooler that shares backends cannot announce a real one at login.
        let serving: i32 = connection
            .client
            .query_typed_one(&for_primary("SELECT pg_backend_pid()"), &[])?
            .get(0);
        Ok(Self {
            direct_pid: connection
                .backend_pid()
                .filter(|&announced| announced == serving),
            connection,
            access,
            peak_bytes: 0,
            total_bytes: 0,
            shared: Arc::clone(shared),
            turn: None,
            timeout: options.timeout,
            migrated: access == Access::ReadWrite,
            prepared: HashMap::new(),
            needs_begin: false,
            in_transaction: false,
        })
    }

    /// Gives the call its whole time again, in a transaction that lasts as long as a stream does.
    pub(crate) fn restart_timeout(&self) {
        self.allow_batches(1);
    }

    /// Gives the call its whole time again, once for each of the batches that it is about to do.
    pub(super) fn allow_batches(&self, batches: u32) {
        self.connection.allow(self.timeout.saturating_mul(batches));
    }

    /// Lets the transaction that is open wait for us without limit. It must hold no locks.
    pub(crate) fn allow_idling(&mut self) -> Result<()> {
        self.script("SET LOCAL idle_in_transaction_session_timeout = 0")
    }

    /// Notes the size of a statement or an answer.
    pub(super) fn note_bytes(&mut self, bytes: usize) {
        self.peak_bytes = self.peak_bytes.max(bytes);
        self.total_bytes += bytes;
    }

    /// Every answer passes through here.
    fn received(&mut self, rows: Vec<Row>) -> Result<Vec<Row>> {
        self.note_bytes(rows.iter().map(Row::raw_size_bytes).sum());
        self.connection.require_replicated().map(|()| rows)
    }

    pub(crate) fn script(&mut self, sql: &str) -> Result<()> {
        self.connection.client.batch_execute(&for_primary(sql))?;
        self.received(Vec::new()).map(drop)
    }

    pub(crate) fn query(&mut self, sql: &str, params: &[Param]) -> Result<Vec<Row>> {
        let client = &mut self.connection.client;
        let rows = client.query_typed(&for_primary(sql), params)?;
        self.received(rows)
    }

    pub(crate) fn query_one(&mut self, sql: &str, params: &[Param]) -> Result<Row> {
        let client = &mut self.connection.client;
        let row = client.query_typed_one(&for_primary(sql), params)?;
        Ok(self.received(vec![row])?.remove(0))
    }

    /// Runs one of the few statements that call our functions.
    ///
    /// Preparing it saves a third of a small call. That is done only on a direct connection:
    /// behind a pooler, a statement's name can turn out to be another process's.
    pub(crate) fn call(&mut self, sql: &str, params: &[Param]) -> Result<Vec<Row>> {
        if self.direct_pid.is_none() {
            return self.query(sql, params);
        }
        let client = &mut self.connection.client;
        let statement = match self.prepared.get(sql) {
            Some(statement) => statement,
            None => {
                let types: Vec<_> = params.iter().map(|(_, kind)| kind.clone()).collect();
                let statement = client.prepare_typed(&for_primary(sql), &types)?;
                self.prepared.entry(sql.to_owned()).or_insert(statement)
            }
        };
        let values: Vec<_> = params.iter().map(|(value, _)| *value).collect();
        let rows = client.query(statement, &values)?;
        self.received(rows)
    }

    pub(crate) fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    /// Runs a statement that calls a write function: on its own, in one round trip,
    /// unless the database's default isolation turns out to need overriding.
    pub(crate) fn write(&mut self, sql: &str, params: &[Param]) -> Result<Vec<Row>> {
        let call = |session: &mut Self| session.call(sql, params);
        if self.needs_begin && !self.in_transaction {
            return self.transaction(call);
        }
        match call(self) {
            Err(error) if error.sqlstate() == Some(NEEDS_READ_COMMITTED) && !self.needs_begin => {
                self.needs_begin = true;
                self.write(sql, params)
            }
            result => result,
        }
    }

    /// Runs `body` in a transaction in which each statement sees the latest commits.
    pub(crate) fn transaction<T>(
        &mut self,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.within("READ COMMITTED", body)
    }

    /// Runs `body` in a read-only transaction with one snapshot.
    pub(crate) fn snapshot<T>(&mut self, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.within("REPEATABLE READ READ ONLY", body)
    }

    fn within<T>(&mut self, mode: &str, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        // A warning is the only sign that a commit did not wait for its standby.
        let begin = format!(
            "BEGIN ISOLATION LEVEL {mode}; SET LOCAL jit = off; \
             SET LOCAL client_min_messages = warning; \
             SET LOCAL idle_in_transaction_session_timeout = {}",
            self.timeout.as_millis().clamp(1, i32::MAX as u128)
        );
        self.in_transaction = true;
        let result = self.script(&begin).and_then(|()| body(self));
        self.in_transaction = false;
        match result {
            Ok(value) => self.script("COMMIT").map(|()| value),
            Err(error) if error.kind() == crate::ErrorKind::Connection => Err(error),
            Err(error) => self.script("ROLLBACK").and(Err(error)),
        }
    }
}
