//! One call takes jobs for all of a store's calls that want one just then.
//!
//! Left to themselves they would all try the same oldest job, and each would pay for its own search
//! and commit. So a call that finds another at work waits for it, and the next to go asks for as many
//! jobs as there are calls waiting. No job is taken ahead of a call that wants it.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::held::Claim;
use crate::Result;
use crate::error::contain;
use crate::sync::{Condvar, Mutex};

/// A call keeps its connection while it waits, and cannot be cancelled. So after this long, which
/// nobody notices, it goes by itself.
const PATIENCE: Duration = Duration::from_millis(50);

/// Calls can serve each other if they have the same prefix and `ttl`.
pub(super) type Wish = (String, Duration);

#[derive(Default)]
pub(super) struct Desks {
    by_wish: Mutex<HashMap<Wish, Desk>>,
    served: Condvar,
}

#[derive(Default)]
struct Desk {
    /// The calls that are taking jobs, and those that wait for them.
    taking: usize,
    waiting: usize,
    /// At most one for each call that waits.
    ready: VecDeque<Claim>,
}

impl Desks {
    /// Returns a claim that another call took for this one, or else the first that `take` gives.
    /// `take` is told how to learn the number of claims that are wanted.
    pub(super) fn serve(
        &self,
        wish: &Wish,
        take: impl FnOnce(&dyn Fn() -> usize) -> Result<Vec<Claim>>,
    ) -> Result<Option<Claim>> {
        let (mut desks, end) = (self.by_wish.lock(), Instant::now() + PATIENCE);
        desks.entry(wish.clone()).or_default().waiting += 1;
        while desks[wish].ready.is_empty() && desks[wish].taking > 0 && Instant::now() < end {
            desks = self.served.wait(desks, Some(end));
        }
        let mut desk = desks
            .get_mut(wish)
            .expect("a desk stays while it is in use");
        desk.waiting -= 1;
        let (mut own, mut surplus) = (Ok(desk.ready.pop_front()), Vec::new().into_iter());
        if matches!(own, Ok(None)) {
            desk.taking += 1;
            drop(desks);
            let taken = contain(|| take(&|| 1 + self.by_wish.lock()[wish].waiting));
            own = taken.map(|claims| {
                surplus = claims.into_iter();
                surplus.next()
            });
            desks = self.by_wish.lock();
            desk = desks
                .get_mut(wish)
                .expect("a desk stays while it is in use");
            desk.taking -= 1;
            let lacking = desk.waiting - desk.ready.len();
            desk.ready.extend(surplus.by_ref().take(lacking));
            self.served.notify_all();
        }
        if desk.taking + desk.waiting == 0 {
            desks.remove(wish);
        }
        // Dropping the surplus gives it back, which must not happen under the lock.
        drop(desks);
        own
    }
}
