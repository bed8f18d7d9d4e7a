//! A fixed set of connections, and the calls that wait for them.
//!
//! A call becomes a [`Job`] in the [`Queue`]. A worker thread takes it, alone or in a batch, with a
//! free [`Slot`](slot::Slot). A blocking caller that is next in line does so itself, which saves
//! two thread switches.

mod call;
mod job;
mod opening;
mod pace;
mod queue;
mod retry;
mod run;
mod slot;
mod strays;
mod threads;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

pub use call::{Call, Canceller};
pub(crate) use job::Effect;

use crate::connect::Connector;
use crate::error::contain;
use crate::hints::HintCache;
use crate::{Error, ErrorKind, Options, Result, Stats};
use job::{Caller, Deliver, Job, Work};
use queue::{Next, Queue};

pub(crate) struct Pool {
    pub(crate) options: Options,
    pub(crate) hints: HintCache,
    connector: Connector,
    queue: Mutex<Queue>,
    /// Workers wait here for a job.
    work: Condvar,
    /// `close` waits here for the last job to end.
    drained: Condvar,
    stats: Mutex<Stats>,
    /// Connections opened before this may lead to a server that has gone or been demoted.
    suspect_before: Mutex<Option<Instant>>,
    workers: Mutex<Vec<JoinHandle<()>>>,
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the store was closed")
}

impl Pool {
    pub(crate) fn open(conninfo: &str, options: Options) -> Result<Arc<Self>> {
        options.check()?;
        let pool = Arc::new(Self {
            hints: HintCache::new(options.cache_bytes),
            connector: Connector::new(conninfo)?,
            queue: Mutex::default(),
            work: Condvar::new(),
            drained: Condvar::new(),
            stats: Mutex::default(),
            suspect_before: Mutex::default(),
            workers: Mutex::default(),
            options,
        });
        let started = threads::outside_runtime(|| opening::slots(&pool)).and_then(|slots| {
            pool.queue.lock().idle = slots;
            (0..pool.options.pool_size).try_for_each(|_| pool.spawn_worker())
        });
        started.inspect_err(|_| pool.close()).map(|()| pool)
    }

    fn spawn_worker(self: &Arc<Self>) -> Result<()> {
        let pool = Arc::clone(self);
        let worker = threads::thread()
            .spawn(move || pool.work())
            .map_err(threads::no_thread)?;
        self.workers.lock().push(worker);
        Ok(())
    }

    /// Fails every call that has not finished, and ends the connections and threads.
    pub(crate) fn close(&self) {
        let waiting = self.queue.lock().close(&closed());
        self.work.notify_all();
        waiting
            .iter()
            .for_each(|job| self.answer(&job.caller, Err(closed())));
        // A completion callback may be what drops the store, and a thread cannot join itself.
        let this_thread = std::thread::current().id();
        let workers = std::mem::take(&mut *self.workers.lock());
        for worker in workers
            .into_iter()
            .filter(|worker| worker.thread().id() != this_thread)
        {
            let _ = worker.join();
        }
        let mut queue = self.queue.lock();
        self.drained
            .wait_while(&mut queue, |queue| queue.running() > 0);
        let slots = std::mem::take(&mut queue.idle);
        drop(queue);
        threads::outside_runtime(|| drop(slots));
    }

    pub(crate) fn stats(&self) -> Stats {
        let queue = self.queue.lock();
        Stats {
            connections_in_use: queue.running() as u64,
            calls_waiting: queue.waiting() as u64,
            ..*self.stats.lock()
        }
    }

    /// Queues a call. With `may_block`, runs it here if it is next.
    fn submit(&self, caller: Arc<Caller>, work: Result<Work>, may_block: bool) {
        self.stats.lock().calls += 1;
        let mut queue = self.queue.lock();
        let now = Instant::now();
        let work = match work.and_then(|work| self.admit(&queue, work)) {
            Ok(work) => work,
            Err(error) => {
                drop(queue);
                return self.answer(&caller, Err(error));
            }
        };
        let id = queue.push(Job::new(caller, work, now));
        if may_block && queue.next(now) == Next::Job(id) {
            self.run_next(&mut queue, now);
        }
        self.wake_worker(&mut queue);
    }

    fn admit(&self, queue: &Queue, work: Work) -> Result<Work> {
        if queue.closed {
            return Err(closed());
        }
        let (waiting, cap) = (queue.bytes(), self.options.max_queued_bytes);
        if waiting > 0 && work.bytes() > 0 && waiting + work.bytes() > cap {
            return Err(Error::new(
                ErrorKind::Overloaded,
                format!(
                    "{waiting} bytes of writes are waiting already, and max_queued_bytes is {cap}"
                ),
            ));
        }
        Ok(work)
    }

    fn cancel(&self, caller: &Arc<Caller>) {
        let error = Error::new(ErrorKind::Cancelled, "the call was cancelled");
        let mut queue = self.queue.lock();
        let withdrawn = queue.withdraw(caller);
        self.wake_worker(&mut queue);
        // Claimed under the lock, so that a worker that has the job does not try it again.
        let claimed = if queue.abort(caller, &error) {
            None
        } else {
            caller.claim()
        };
        drop((queue, withdrawn));
        self.deliver(claimed, Err(error));
    }

    fn answer(&self, caller: &Caller, result: Result<()>) {
        self.deliver(caller.claim(), result);
    }

    fn deliver(&self, claimed: Option<Deliver>, result: Result<()>) {
        let Some(deliver) = claimed else { return };
        if result.is_err() {
            self.stats.lock().errors += 1;
        }
        // A callback that panics must not take a worker with it.
        let _ = contain(|| {
            deliver(result);
            Ok(())
        });
    }

    fn wake_worker(&self, queue: &mut Queue) {
        match queue.next(Instant::now()) {
            Next::Nothing => {}
            Next::At(_) if queue.timer_set => {}
            Next::At(_) | Next::Job(_) => drop(self.work.notify_one()),
        }
    }

    fn work(&self) {
        let mut queue = self.queue.lock();
        while !queue.closed {
            let now = Instant::now();
            match queue.next(now) {
                Next::Job(_) => self.run_next(&mut queue, now),
                Next::At(time) if !queue.timer_set => {
                    queue.timer_set = true;
                    self.work.wait_until(&mut queue, time);
                    queue.timer_set = false;
                }
                Next::At(_) | Next::Nothing => self.work.wait(&mut queue),
            }
        }
    }

    /// Runs what `Queue::next` named, with the lock released meanwhile.
    fn run_next(&self, queue: &mut MutexGuard<Queue>, now: Instant) {
        let (mut slot, jobs) = queue.take(now, self.options.timeout);
        self.wake_worker(queue);
        let outcomes = MutexGuard::unlocked(queue, || run::jobs(self, &mut slot, jobs, now));
        // The slot goes back before anyone is answered, so a caller's next call finds it free.
        let answers = queue.finish(slot, outcomes);
        self.wake_worker(queue);
        if queue.closed {
            self.drained.notify_all();
        }
        MutexGuard::unlocked(queue, || {
            for (job, result) in answers {
                self.answer(&job.caller, result);
            }
        });
    }
}
