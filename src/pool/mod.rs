//! A fixed set of connections, and the calls that wait for them.
//!
//! A call becomes a [`Job`](job::Job) in the [`Queue`]. A worker thread takes it, alone or in a
//! batch, with a free [`Slot`](slot::Slot). A blocking caller that is next in line does so itself,
//! which saves two thread switches.
//!
//! A job is a write, which is one statement and may share it, or a task, which is a closure. A long
//! task runs in steps, and gives its connection back after each. `run.rs` runs either kind, and
//! `retry.rs` decides whether a failure is worth another try.

pub(crate) mod background;
mod call;
mod caller;
mod dispatch;
mod job;
mod lines;
mod listener;
mod opening;
mod pace;
mod queue;
mod retry;
mod run;
mod slot;
mod workers;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub use call::{Call, Canceller};
pub(crate) use job::Intent;
pub(crate) use listener::NEXT_JOB;

use crate::connect::Connector;
use crate::db::Shared;
use crate::fork::PerProcess;
use crate::sync::{Condvar, Mutex};
use crate::{Error, ErrorKind, Options, Stats};
use queue::Queue;

pub(crate) struct Pool {
    pub(crate) options: Options,
    pub(crate) shared: Arc<Shared>,
    connector: Connector,
    closed: AtomicBool,
    local: PerProcess<Local>,
}

/// The connections, threads and locks, which a forked child makes anew.
struct Local {
    state: Mutex<State>,
    /// Workers wait here for a job.
    work: Condvar,
    /// The timer waits here for its alarm.
    timer: Condvar,
    /// `close` waits here for the last job to end, and the listener before it connects again.
    drained: Condvar,
    listener: listener::Listener,
    stats: Mutex<Stats>,
    doubts: Mutex<Doubts>,
}

struct State {
    queue: Queue,
    /// When the timer will next look at the queue.
    alarm: Option<Instant>,
    threads: Vec<JoinHandle<()>>,
}

/// When one connection fails, the others may have too. These are the times of the last such
/// failures, and each concerns the connections that were last checked before it.
#[derive(Clone, Copy, Default)]
struct Doubts {
    /// A call timed out, on a lock or on a dead link. Each connection must pass a check.
    doubted: Option<Instant>,
    /// The server is gone or demoted. Each connection is replaced.
    condemned: Option<Instant>,
}

impl Local {
    fn new(size: usize, timeout: Duration) -> Self {
        Self {
            state: Mutex::new(State {
                queue: Queue::new(size, timeout),
                alarm: None,
                threads: Vec::new(),
            }),
            work: Condvar::default(),
            timer: Condvar::default(),
            drained: Condvar::default(),
            listener: listener::Listener::default(),
            stats: Mutex::default(),
            doubts: Mutex::default(),
        }
    }
}

pub(crate) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the store was closed")
}

impl Pool {
    /// Fails every call that has not finished, and ends the connections and threads.
    pub(crate) fn close(&self) {
        let local = &*self.local;
        let mut state = local.state.lock();
        self.closed.store(true, SeqCst);
        let waiting = state.queue.close(&closed());
        let threads = std::mem::take(&mut state.threads);
        drop(state);
        local.work.notify_all();
        local.timer.notify_all();
        local.drained.notify_all();
        local.listener.leash.abort(&closed());
        for job in waiting {
            self.answer(&job.caller, Err(closed()));
        }
        threads
            .into_iter()
            .for_each(background::join_unless_current);

        let mut state = local.state.lock();
        while state.queue.running() > 0 {
            state = local.drained.wait(state, None);
        }
        let slots = std::mem::take(&mut state.queue.idle);
        drop(state);
        if !slots.is_empty() {
            let _ = background::with_client(|| drop(slots));
        }
    }

    fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    pub(crate) fn stats(&self) -> Stats {
        let queue = &self.local.state.lock().queue;
        Stats {
            connections_in_use: queue.running() as u64,
            calls_waiting: queue.lines.waiting() as u64,
            ..*self.local.stats.lock()
        }
    }

    fn count(&self, change: impl FnOnce(&mut Stats)) {
        change(&mut self.local.stats.lock());
    }
}
