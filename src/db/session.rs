//! One connection, and the few ways in which statements are sent on it.
//!
//! Only unnamed statements are used. Behind a transaction pooler, a named one can turn out to be
//! another process's.

use postgres::Row;
use postgres::types::{ToSql, Type};

use super::schema::Schema;
use crate::Access;
use crate::Result;
use crate::connect::Connection;

pub(crate) type Param<'a> = (&'a (dyn ToSql + Sync), Type);

/// Raised by `neograph_pg_begin_v1` when the database's default isolation is stricter.
const NEEDS_READ_COMMITTED: &str = "NG001";

pub(crate) struct Session {
    pub(crate) connection: Connection,
    pub(crate) access: Access,
    /// The most bytes that one statement has sent or received. The client's buffers stay that big.
    pub(crate) peak_bytes: usize,
    /// Known to have every column. Until then a read-only session looks again before each read.
    migrated: bool,
    needs_begin: bool,
    in_transaction: bool,
}

impl Session {
    pub(crate) fn new(connection: Connection, access: Access) -> Self {
        Self {
            connection,
            access,
            peak_bytes: 0,
            migrated: access == Access::ReadWrite,
            needs_begin: false,
            in_transaction: false,
        }
    }

    pub(crate) fn script(&mut self, sql: &str) -> Result<()> {
        Ok(self.connection.client.batch_execute(sql)?)
    }

    pub(crate) fn query(&mut self, sql: &str, params: &[Param]) -> Result<Vec<Row>> {
        Ok(self.connection.client.query_typed(sql, params)?)
    }

    pub(crate) fn query_one(&mut self, sql: &str, params: &[Param]) -> Result<Row> {
        Ok(self.connection.client.query_typed_one(sql, params)?)
    }

    /// Runs a query on the three tables, even if they still lack our columns.
    pub(crate) fn read(&mut self, sql: &str, params: &[Param]) -> Result<Vec<Row>> {
        if !self.migrated {
            let schema = Schema::inspect(self)?;
            schema.require_tables()?;
            if let Some(padded) = schema.pad(sql) {
                return self.query(&padded, params);
            }
            self.migrated = true;
        }
        self.query(sql, params)
    }

    /// Makes the next `read` look at the tables again.
    pub(crate) fn doubt_schema(&mut self) {
        self.migrated = false;
    }

    /// Runs a statement that starts with `neograph_pg_begin_v1`: on its own, in one round trip,
    /// unless the database's default isolation turns out to need overriding.
    pub(crate) fn write(&mut self, sql: &str, params: &[Param]) -> Result<Row> {
        if self.needs_begin && !self.in_transaction {
            return self.transaction(|session| session.query_one(sql, params));
        }
        match self.query_one(sql, params) {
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
        self.within(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL jit = off",
            body,
        )
    }

    /// Runs `body` in a read-only transaction with one snapshot.
    pub(crate) fn snapshot<T>(&mut self, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.within(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off",
            body,
        )
    }

    fn within<T>(&mut self, begin: &str, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.in_transaction = true;
        let result = self.script(begin).and_then(|()| body(self));
        self.in_transaction = false;
        match result {
            Ok(value) => self.script("COMMIT").map(|()| value),
            Err(error) if error.kind() == crate::ErrorKind::Connection => Err(error),
            Err(error) => self.script("ROLLBACK").and(Err(error)),
        }
    }
}
