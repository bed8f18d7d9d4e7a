//! Random operations that may fail, against a model that knows what each failure allows.

use std::time::Duration;

use fastrand::Rng;
use neograph_pg::{Call, Checkpoint, ErrorKind, PendingWrite, Result, Store};

use super::records::{checkpoint, pending_write, words};
use super::rivals::assert_kind_fits_cause;
use super::started::start;

/// A thread is deleted once it has this many checkpoints, so that a long run stays small.
const MAX_CHECKPOINTS: usize = 12;

/// The step that all pending writes go to.
const PARENT: &str = "parent";

#[derive(Clone, Default)]
struct Thread {
    /// Last saved first.
    checkpoints: Vec<Checkpoint>,
    writes: Vec<PendingWrite>,
}

/// The only writer of its threads. It panics when the store contradicts the model.
pub struct Walker {
    name: String,
    random: Rng,
    cancels: bool,
    /// Numbers the threads, checkpoints and writes.
    serial: u64,
    thread_id: String,
    known: Thread,
    /// The thread if the write whose outcome is open was stored.
    possible: Option<Thread>,
    /// Threads that are left to delete.
    abandoned: Vec<String>,
    failed: bool,
}

impl Walker {
    pub fn new(name: &str, seed: u64) -> Self {
        Self {
            name: name.to_owned(),
            random: Rng::with_seed(seed),
            cancels: false,
            serial: 0,
            thread_id: name.to_owned(),
            known: Thread::default(),
            possible: None,
            abandoned: Vec::new(),
            failed: false,
        }
    }

    /// Also cancels one call in twenty, at a random moment.
    pub fn cancelling(self) -> Self {
        let cancels = true;
        Self { cancels, ..self }
    }

    /// Does one operation. After a failure, that is an audit.
    pub fn step(&mut self, store: &Store) -> Result<()> {
        let result = match self.failed {
            true => self.audit(store),
            false => self.act(store),
        };
        let acted = !std::mem::replace(&mut self.failed, result.is_err());
        result.inspect_err(|error| {
            assert_ne!(
                error.kind(),
                ErrorKind::Conflict,
                "nobody claims the thread"
            );
            match error.kind() {
                ErrorKind::Cancelled => assert!(acted && self.cancels, "{error:?}"),
                _ => assert_kind_fits_cause(error, acted),
            }
        })
    }

    /// Compares the whole thread with the model.
    pub fn audit(&mut self, store: &Store) -> Result<()> {
        let listed = store.list(&self.thread_id, i64::MAX).wait()?;
        let checkpoints: Vec<_> = listed.map(Result::unwrap).collect();
        let writes = store.get_writes(&self.thread_id, PARENT).wait()?;
        let (before, after) = (&self.known, self.possible.as_ref().unwrap_or(&self.known));
        // The open write may land between the two reads.
        let allowed = [(before, before), (before, after), (after, after)];
        let outline = |checkpoints: &[Checkpoint], writes: &[PendingWrite]| {
            let ids = checkpoints.iter().map(|checkpoint| &checkpoint.id);
            let tasks = writes.iter().map(|write| &write.task_id);
            format!("{:?}", ids.chain(tasks).collect::<Vec<_>>())
        };
        assert!(
            allowed
                .iter()
                .any(|(one, two)| one.checkpoints == checkpoints && two.writes == writes),
            "{} holds {}, and should hold {} or {}",
            self.thread_id,
            outline(&checkpoints, &writes),
            outline(&before.checkpoints, &before.writes),
            outline(&after.checkpoints, &after.writes),
        );
        // Or it may land later still, so nothing more can be said of this thread.
        if self.possible.take().is_some() {
            let fresh = self.fresh_id();
            let old = std::mem::replace(&mut self.thread_id, fresh);
            self.abandoned.push(old);
            self.known = Thread::default();
        }
        Ok(())
    }

    fn act(&mut self, store: &Store) -> Result<()> {
        if let Some(thread_id) = self.abandoned.last() {
            store.delete_thread(thread_id).wait()?;
            self.abandoned.pop();
            return Ok(());
        }
        let (thread_id, mut next) = (self.thread_id.clone(), self.known.clone());
        let write = match self.random.u8(..20) {
            _ if next.checkpoints.len() == MAX_CHECKPOINTS => {
                self.audit(store)?;
                next = Thread::default();
                store.delete_thread(&thread_id)
            }
            0..8 => {
                next.checkpoints.insert(0, self.next_checkpoint());
                store.save(next.checkpoints[0].clone())
            }
            8..13 => {
                let write = pending_write(&self.fresh_id(), &self.message());
                next.writes.push(write.clone());
                store.put_writes(&thread_id, PARENT, write)
            }
            13..15 => {
                next.writes.clear();
                store.clear_writes(&thread_id, PARENT)
            }
            15..17 => {
                let latest = self.run(store.load_latest(&thread_id))?;
                assert_eq!(latest.as_ref(), next.checkpoints.first());
                return Ok(());
            }
            17 => {
                let wanted = self.random.choice(&next.checkpoints);
                let id = wanted.map_or("none", |wanted| &wanted.id);
                assert_eq!(self.run(store.load_by_id(id))?.as_ref(), wanted);
                return Ok(());
            }
            _ => return self.audit(store),
        };
        let result = self.run(write);
        match result.as_ref().map_err(|error| error.kind()) {
            Ok(()) => self.known = next,
            Err(ErrorKind::OutcomeUnknown | ErrorKind::Cancelled) => self.possible = Some(next),
            Err(_) => {}
        }
        result
    }

    fn run<T: Send + 'static>(&mut self, call: Call<T>) -> Result<T> {
        match self.random.u8(..20) {
            0 if self.cancels => {
                let started = start(call);
                std::thread::sleep(Duration::from_micros(self.random.u64(..1500)));
                started.cancel()
            }
            0..10 => start(call).result(),
            _ => call.wait(),
        }
    }

    fn fresh_id(&mut self) -> String {
        self.serial += 1;
        format!("{}-{}", self.name, self.serial)
    }

    fn message(&mut self) -> String {
        let len = self.random.usize(..2000);
        format!("\"{}\"", words(&mut self.random, len))
    }

    /// One channel that grows, one that changes and one that stays.
    fn next_checkpoint(&mut self) -> Checkpoint {
        let (id, message) = (self.fresh_id(), self.message());
        let latest = self.known.checkpoints.first();
        let earlier = latest.and_then(|latest| latest.channel_values.channel("messages"));
        let messages = format!(
            "{},{message}]",
            earlier.unwrap_or("[0]").trim_end_matches(']')
        );
        let version = self.known.checkpoints.len() as u64 + 1;
        let channels = [
            ("messages", version, messages.as_str()),
            ("last", version, &message),
            ("model", 1, r#""large""#),
        ];
        checkpoint(&self.thread_id, &id, &channels)
    }
}
