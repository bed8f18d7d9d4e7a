//! Starting and joining the store's threads, and finding one on which the `postgres` client works.

use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::thread::{self, JoinHandle, ScopedJoinHandle};

use nix::sys::pthread::pthread_self;

use crate::{Error, ErrorKind, Result};

pub(crate) fn thread() -> thread::Builder {
    thread::Builder::new().name("neograph-pg".to_owned())
}

pub(crate) fn no_thread(error: io::Error) -> Error {
    Error::new(
        ErrorKind::Overloaded,
        format!("cannot start a thread: {error}"),
    )
}

pub(super) fn join<T>(spawned: io::Result<ScopedJoinHandle<T>>) -> Result<T> {
    let outcome = spawned.map_err(no_thread)?.join();
    Ok(outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}

/// Waits for a thread to end, unless it is this one, as when a callback drops the store.
pub(crate) fn join_unless_current(thread: JoinHandle<()>) {
    // Not `thread::current`, which panics once this thread's locals are destroyed.
    if thread.as_pthread_t() != pthread_self() {
        let _ = thread.join();
    }
}

/// The client has a Tokio runtime of its own. It panics inside another, and once this thread's
/// locals are destroyed, as they are before the destructor of a global.
pub(super) fn client_works_here() -> bool {
    tokio::runtime::Handle::try_current().is_err_and(|error| error.is_missing_context())
}

/// Runs `body` on this thread if the client works here, and otherwise on a new one. If no thread
/// starts, `body` is leaked, because dropping a client that it holds would panic here too.
pub(super) fn with_client<T: Send>(body: impl FnOnce() -> T + Send) -> Result<T> {
    if client_works_here() {
        return Ok(body());
    }
    let mut body = std::mem::ManuallyDrop::new(Some(body));
    let run = || body.take().expect("it runs once")();
    thread::scope(|scope| join(thread().spawn_scoped(scope, run)))
}
