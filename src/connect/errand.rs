//! Work that cannot be interrupted, kept within a deadline: the resolver, and a password callback.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::leash::Leash;
use super::no_connection;
use crate::Result;
use crate::error::contain;
use crate::sync::{Condvar, Mutex};

/// How soon a caller who waits for an errand notices an abort.
const GLANCE: Duration = Duration::from_millis(10);

/// Each runs on a thread. Callers with one key share an errand that is under way, so work that
/// hangs holds at most one thread for each key.
#[derive(Default)]
pub(super) struct Errands<T>(Mutex<HashMap<String, Arc<Errand<T>>>>);

struct Errand<T> {
    answer: Mutex<Option<Result<T>>>,
    answered: Condvar,
    thread: Mutex<Option<thread::JoinHandle<()>>>,
}

impl<T: Clone + Send + 'static> Errands<T> {
    pub(super) fn run(
        &self,
        key: String,
        leash: &Leash,
        limit: Option<Instant>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        leash.slack(limit).map_err(no_connection)?;
        let errand = self.start(key, work)?;
        let mut answer = errand.answer.lock();
        let result = loop {
            if let Some(result) = answer.clone() {
                break result;
            }
            leash.slack(limit).map_err(no_connection)?;
            answer = errand.answered.wait(answer, Some(Instant::now() + GLANCE));
        };
        drop(answer);
        self.forget_finished();
        if let Some(thread) = errand.thread.lock().take() {
            let _ = thread.join();
        }
        result
    }

    fn forget_finished(&self) {
        let mut running = self.0.lock();
        running.retain(|_, errand| errand.answer.lock().is_none());
    }

    fn start(
        &self,
        key: String,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<Arc<Errand<T>>> {
        self.forget_finished();
        let mut running = self.0.lock();
        if let Some(errand) = running.get(&key) {
            return Ok(errand.clone());
        }
        let errand = Arc::new(Errand {
            answer: Mutex::default(),
            answered: Condvar::default(),
            thread: Mutex::default(),
        });
        let shared = errand.clone();
        let thread = thread::Builder::new()
            .name("neograph-pg-aid".into())
            .spawn(move || {
                let result = contain(work);
                *shared.answer.lock() = Some(result);
                shared.answered.notify_all();
            })
            .map_err(no_connection)?;
        *errand.thread.lock() = Some(thread);
        running.insert(key, errand.clone());
        Ok(errand)
    }
}
