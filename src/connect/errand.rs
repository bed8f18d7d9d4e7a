//! Work that cannot be interrupted, such as the resolver, a password callback or a user's stream.
//!
//! It runs on a thread of its own, so that a call can stop waiting for it and leave it behind.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::no_connection;
use crate::Result;
use crate::error::contain;
use crate::sync::Mutex;

/// How often a caller who waits for an errand asks whether to go on waiting.
const GLANCE: Duration = Duration::from_millis(10);

/// Work that always hangs must not use up the process's threads.
const MOST_LEFT_BEHIND: usize = 256;

/// Runs errands of one kind, and keeps the threads of those that were left behind.
#[derive(Default)]
pub(crate) struct Errands(Mutex<Vec<JoinHandle<()>>>);

impl Errands {
    /// Runs `work`, and waits for it until `may_wait` fails.
    pub(crate) fn run<T: Send + 'static>(
        &self,
        may_wait: impl Fn() -> Result<()>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        may_wait()?;
        self.require_room()?;
        let (sender, answer) = mpsc::channel();
        let thread = thread::Builder::new()
            .name("neograph-pg-aid".into())
            .spawn(move || drop(sender.send(contain(work))))
            .map_err(|error| no_connection(error).context("cannot start a thread"))?;
        loop {
            match answer.recv_timeout(GLANCE) {
                Err(RecvTimeoutError::Timeout) => {}
                answer => {
                    let _ = thread.join();
                    return answer.map_err(no_connection)?;
                }
            }
            if let Err(reason) = may_wait() {
                self.0.lock().push(thread);
                return Err(reason);
            }
        }
    }

    fn require_room(&self) -> Result<()> {
        let mut left_behind = self.0.lock();
        left_behind.retain(|thread| !thread.is_finished());
        match left_behind.len() {
            ..MOST_LEFT_BEHIND => Ok(()),
            count => Err(no_connection(format!("{count} earlier tries still hang"))),
        }
    }
}
