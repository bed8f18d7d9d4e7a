//! Where the blocking client may run.

use crate::{Error, ErrorKind};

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
