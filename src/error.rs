//! The one error type.

use std::error::Error as _;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use postgres::error::{Severity, SqlState};

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, by what the caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// An argument is malformed or past a limit. Nothing was stored.
    InvalidInput,
    /// The connection string, or a file that it names, cannot be used.
    Config,
    /// No server could be reached, or it refused the login. Nothing was stored.
    Connection,
    /// The deadline passed. Nothing was stored.
    Timeout,
    /// A write was sent and its answer never came. It is stored whole or not at all.
    OutcomeUnknown,
    /// The caller cancelled. A write that was already sent may have been stored.
    Cancelled,
    /// The store was closed. A write that was already sent may have been stored.
    Closed,
    /// Too many bytes are waiting for a connection. Nothing was stored.
    Overloaded,
    /// The database is not prepared, is too new, or has an unsupported encoding.
    Schema,
    /// Stored data is missing or does not match its digest.
    Corrupt,
    /// The server refused the statement. Nothing was stored.
    Database,
    /// A claim on the thread forbids it. Nothing was stored.
    Conflict,
    /// A row is encrypted with a key that was not given, or is plain where only encrypted rows are
    /// accepted.
    Key,
    /// A bug in this library.
    Internal,
}

/// A failure, with its kind and the server's SQLSTATE where there is one.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    sqlstate: Option<SqlState>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            sqlstate: None,
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Puts `context` in front of the message.
    pub(crate) fn context(self, context: impl fmt::Display) -> Self {
        let message = format!("{context}: {}", self.message);
        Self { message, ..self }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The server's five-character code, if the server reported the failure.
    pub fn sqlstate(&self) -> Option<&str> {
        self.sqlstate.as_ref().map(SqlState::code)
    }
}

impl From<postgres::Error> for Error {
    fn from(error: postgres::Error) -> Self {
        let Some(server) = error.as_db_error() else {
            return match error.source() {
                Some(cause) => Self::new(ErrorKind::Connection, format!("{error}: {cause}")),
                None => Self::new(ErrorKind::Connection, error.to_string()),
            };
        };
        // The client still looks open after a kill in mid-query, so the report has to tell.
        // Citus reports as mere errors the end of a worker's session, and a commit whose answer it
        // did not get.
        let ends_session = server.code().code().starts_with("08")
            || matches!(server.code().code(), "57P01" | "57P02" | "57P03")
            || server.message().starts_with("could not commit transaction")
            || matches!(
                server.parsed_severity(),
                Some(Severity::Fatal | Severity::Panic)
            )
            || server.severity() == "FATAL";
        Self {
            kind: if ends_session {
                ErrorKind::Connection
            } else {
                ErrorKind::Database
            },
            // The detail field is left out: it quotes users' rows.
            message: server.message().to_owned(),
            sqlstate: Some(server.code().clone()),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match self.sqlstate() {
            Some(code) => write!(f, " (SQLSTATE {code})"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}

/// Runs an application's callback, whose panic nobody could be told of.
pub(crate) fn ignore_panic(callback: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(callback));
}

/// Turns a panic into an error, because one that reached C++ would abort the process.
pub(crate) fn contain<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text
            .or(panic.downcast_ref::<&str>().copied())
            .unwrap_or("a panic");
        Err(Error::new(
            ErrorKind::Internal,
            format!("a bug in neograph-pg: {text}"),
        ))
    })
}
