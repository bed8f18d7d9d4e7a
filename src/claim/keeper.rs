//! The claims that one store holds, and the thread that has them renewed.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::db::Session;
use crate::db::batch::Change;
use crate::db::claims::{self, Ending, Finish, Lease};
use crate::fork::PerProcess;
use crate::pool::{self, Intent, Pool, background};
use crate::sync::{Condvar, Mutex};
use crate::{Call, Result};

/// With four, a claim survives two renewals in a row that fail.
const RENEWALS_PER_TTL: u32 = 4;

/// The longest that a destructor waits for a release.
const GRACE: Duration = Duration::from_secs(1);

pub(crate) struct Keeper {
    pub(super) pool: Arc<Pool>,
    local: PerProcess<Local>,
}

#[derive(Default)]
struct Local {
    state: Mutex<State>,
    /// The renewing thread waits here for `State::alarm`.
    timer: Condvar,
    /// A destructor waits here for its release to reach the server.
    released: Condvar,
}

#[derive(Default)]
struct State {
    /// By holder, each with when it was last sent to the server.
    leases: HashMap<i64, (Lease, Instant)>,
    /// The leases of the releases that have not ended. Closing the store would fail those calls,
    /// so `close` releases the leases itself.
    releasing: Vec<Weak<Vec<Lease>>>,
    /// No renewal is due before this.
    alarm: Option<Instant>,
    thread: Option<JoinHandle<()>>,
    closed: bool,
    /// A release took longer than `GRACE`, and none has ended since. The server seems to be gone,
    /// so later destructors do not wait for theirs.
    stalled: bool,
}

fn period(lease: &Lease) -> Duration {
    lease.ttl / RENEWALS_PER_TTL
}

impl Keeper {
    pub(crate) fn new(pool: &Arc<Pool>) -> Arc<Self> {
        Arc::new(Self {
            pool: Arc::clone(pool),
            local: PerProcess::default(),
        })
    }

    pub(super) fn has(&self, root: &str) -> bool {
        self.pool.shared.claims.lock().contains_key(root)
    }

    /// Has the store's writes carry a claim, and renews it. False if the family has one already.
    pub(super) fn keep(self: &Arc<Self>, lease: &Lease, asked: Instant) -> Result<bool> {
        let mut state = self.local.state.lock();
        if state.closed {
            return Err(pool::closed());
        }
        if state.thread.is_none() {
            let keeper = Arc::clone(self);
            let thread = background::thread().spawn(move || keeper.renew_until_closed());
            state.thread = Some(thread.map_err(background::no_thread)?);
        }
        match self.pool.shared.claims.lock().entry(lease.root.clone()) {
            Entry::Occupied(_) => return Ok(false),
            Entry::Vacant(vacant) => vacant.insert(lease.holder),
        };
        // Should the store close, the holder may have begun the job, so its attempt counts.
        let kept = lease.with_ending(Ending::Freed);
        state.leases.insert(lease.holder, (kept, asked));
        let due = asked + period(lease);
        if state.alarm.is_none_or(|alarm| due < alarm) {
            state.alarm = Some(due);
            self.local.timer.notify_one();
        }
        Ok(true)
    }

    /// Undoes `keep`. False if that was done before, or the store has closed.
    pub(super) fn forget(&self, lease: &Lease) -> bool {
        let was_kept = self
            .local
            .state
            .lock()
            .leases
            .remove(&lease.holder)
            .is_some();
        if was_kept {
            self.pool.shared.claims.lock().remove(&lease.root);
        }
        was_kept
    }

    pub(super) fn release(&self, leases: Vec<Lease>) -> Call<()> {
        let root = (leases.len() == 1).then(|| leases[0].root.clone());
        let (leases, mut state) = (Arc::new(leases), self.local.state.lock());
        state.releasing.retain(|earlier| earlier.strong_count() > 0);
        state.releasing.push(Arc::downgrade(&leases));
        drop(state);
        let call = match &leases[..] {
            [
                Lease {
                    ending: Ending::Done,
                    ..
                },
            ] => Call::write(&self.pool, Ok(Change::Side(Box::new(Finish(leases)))), ()),
            _ => {
                let body = move |session: &mut Session| claims::release(session, &leases);
                Call::once(&self.pool, Intent::Writes, Ok(body))
            }
        };
        call.named("release_claim", root.as_deref())
    }

    /// Starts a release for a destructor, which a silent server must not hold up for long.
    pub(super) fn wait_briefly(self: &Arc<Self>, release: Call<()>) {
        let ended = Arc::new(Mutex::new(false));
        let (keeper, flag) = (Arc::clone(self), Arc::clone(&ended));
        release.start(move |_| {
            let mut state = keeper.local.state.lock();
            (*flag.lock(), state.stalled) = (true, false);
            keeper.local.released.notify_all();
        });
        let end = Instant::now() + GRACE;
        let mut state = self.local.state.lock();
        while !*ended.lock() && !state.stalled {
            state = self.local.released.wait(state, Some(end));
            state.stalled |= !*ended.lock() && Instant::now() >= end;
        }
    }

    /// Releases every claim, and gives their jobs back. Writes go on carrying them, so a late one is still fenced.
    pub(crate) fn close(self: &Arc<Self>) {
        let mut state = self.local.state.lock();
        state.closed = true;
        let mut leases: Vec<_> = state.leases.drain().map(|(_, (lease, _))| lease).collect();
        let releasing = state.releasing.drain(..).filter_map(|it| it.upgrade());
        leases.extend(releasing.flat_map(|leases| leases.to_vec()));
        let thread = state.thread.take();
        drop(state);
        self.local.timer.notify_one();
        thread.into_iter().for_each(background::join_unless_current);
        if !leases.is_empty() {
            self.wait_briefly(self.release(leases));
        }
    }

    fn renew_until_closed(&self) {
        let mut state = self.local.state.lock();
        while !state.closed {
            let (alarm, now) = (state.alarm, Instant::now());
            if alarm.is_none_or(|alarm| alarm > now) {
                state = self.local.timer.wait(state, alarm);
                continue;
            }
            let due = state.take_due(now);
            drop(state);
            if !due.is_empty() {
                // The renewal is not waited for. If it is stuck on a dead connection, the next
                // renewal still goes out on time, on another.
                let body = move |session: &mut Session| claims::renew(session, &due);
                let renewal = Call::once(&self.pool, Intent::Writes, Ok(body));
                renewal.urgent().named("renew_claims", None).start(drop);
            }
            state = self.local.state.lock();
        }
    }
}

impl State {
    /// The leases to renew now. Any that is half way to its renewal is included, so that over time
    /// one statement renews them all.
    fn take_due(&mut self, now: Instant) -> Vec<Lease> {
        let mut due = Vec::new();
        for (lease, sent) in self.leases.values_mut() {
            if *sent + period(lease) / 2 <= now {
                *sent = now;
                due.push(lease.clone());
            }
        }
        let times = self.leases.values();
        self.alarm = times.map(|(lease, sent)| *sent + period(lease)).min();
        due
    }
}
