//! Two stores on one thread, with and without claims. Each check panics on a contradiction.

use std::thread;
use std::time::Duration;

use fastrand::Rng;
use neograph_pg::{Call, Checkpoint, ClaimOptions, Error, ErrorKind, PendingWrite, Result, Store};

use super::records::{checkpoint, pending_write};

const PARENT: &str = "parent";

/// A thread is erased at this length, so that a long run stays small.
const MAX_CHECKPOINTS: usize = 8;

/// A thread's checkpoint ids, last saved first, and its pending writes' tasks.
#[derive(Clone, Debug, Default, PartialEq)]
struct Outline(Vec<String>, Vec<String>);

#[derive(Clone, Debug)]
enum Write {
    Save(String),
    Put(String),
    Clear,
    Delete,
}

impl Write {
    fn random(random: &mut Rng) -> Self {
        let name = format!("{:016x}", random.u64(..));
        match random.u8(..6) {
            0 | 1 => Self::Save(name),
            2 | 3 => Self::Put(name),
            4 => Self::Clear,
            _ => Self::Delete,
        }
    }

    fn call(&self, store: &Store, thread_id: &str) -> Call<()> {
        match self {
            Self::Save(id) => store.save(named(thread_id, id)),
            Self::Put(task) => store.put_writes(thread_id, PARENT, pending_write(task, "1")),
            Self::Clear => store.clear_writes(thread_id, PARENT),
            Self::Delete => store.delete_thread(thread_id),
        }
    }

    fn after(&self, mut outline: Outline) -> Outline {
        match self {
            Self::Save(id) => outline.0.insert(0, id.clone()),
            Self::Put(task) => outline.1.push(task.clone()),
            Self::Clear => outline.1.clear(),
            Self::Delete => outline = Outline::default(),
        }
        outline
    }
}

/// Every checkpoint has its own value under the same version.
fn named(thread_id: &str, id: &str) -> Checkpoint {
    checkpoint(thread_id, id, &[("id", 1, &format!("\"{id}\""))])
}

fn checkpoints(store: &Store, thread_id: &str) -> Result<Vec<Checkpoint>> {
    let listed = store.list(thread_id, i64::MAX).wait()?;
    Ok(listed.map(Result::unwrap).collect())
}

fn is_transient(error: &Error) -> bool {
    use ErrorKind::{Connection, OutcomeUnknown, Timeout};
    [Connection, OutcomeUnknown, Timeout].contains(&error.kind())
}

/// What a thread may hold, each with whether the racing write has taken effect.
struct Possible<'a> {
    states: Vec<(Outline, bool)>,
    racing: &'a Write,
    is_over: bool,
}

impl Possible<'_> {
    fn let_it_land(&mut self) {
        let waiting = self
            .states
            .iter()
            .filter(|(_, landed)| !landed && !self.is_over);
        let landed = waiting.map(|(outline, _)| (self.racing.after(outline.clone()), true));
        for state in Vec::from_iter(landed) {
            if !self.states.contains(&state) {
                self.states.push(state);
            }
        }
    }

    fn require(&mut self, seen: impl std::fmt::Debug, fits: impl Fn(&(Outline, bool)) -> bool) {
        self.let_it_land();
        let (racing, states) = (self.racing, &self.states);
        assert!(
            states.iter().any(&fits),
            "{seen:?} beside {racing:?} fits none of {states:?}"
        );
        self.states.retain(fits);
    }

    fn read(&mut self, store: &Store, thread_id: &str) -> Result<()> {
        let saved = checkpoints(store, thread_id)?;
        assert!(saved.iter().all(|it| *it == named(thread_id, &it.id)));
        let ids = Vec::from_iter(saved.into_iter().map(|it| it.id));
        self.require(&ids, |(outline, _)| outline.0 == ids);
        let writes: Vec<PendingWrite> = store.get_writes(thread_id, PARENT).wait()?;
        let tasks = Vec::from_iter(writes.into_iter().map(|it| it.task_id));
        self.require(&tasks, |(outline, _)| outline.1 == tasks);
        Ok(())
    }

    fn write(&mut self, store: &Store, thread_id: &str, write: &Write) -> Result<()> {
        write.call(store, thread_id).wait()?;
        self.let_it_land();
        for (outline, _) in &mut self.states {
            *outline = write.after(std::mem::take(outline));
        }
        Ok(())
    }
}

/// On an empty thread, `first` makes a few writes. For as long as each takes, `second` writes and
/// reads there too. All that it sees must fit each of those writes taking effect at one moment
/// before its return, or else before the next write of `first` or never.
pub fn race(first: &Store, second: &Store, thread_id: &str, random: &mut Rng) -> Result<()> {
    let mut states = vec![(Outline::default(), false)];
    let mut round = || {
        let racing = &Write::random(random);
        let mut possible = Possible {
            states: Vec::from_iter(states.drain(..).map(|(outline, _)| (outline, false))),
            racing,
            is_over: false,
        };
        let result = thread::scope(|scope| {
            let racer = scope.spawn(|| racing.call(first, thread_id).wait());
            while !racer.is_finished() {
                possible.read(second, thread_id)?;
                possible.write(second, thread_id, &Write::random(random))?;
            }
            Ok::<_, Error>(racer.join().unwrap())
        })?;
        match &result {
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                first.clear_writes(thread_id, "another step").wait()?;
                possible.let_it_land();
            }
            Err(error) if !is_transient(error) => return result,
            _ => possible.require(&result, |&(_, landed)| landed == result.is_ok()),
        }
        possible.is_over = true;
        possible.read(second, thread_id)?;
        states = possible.states;
        Ok(())
    };
    let result = (0..6).try_for_each(|_| round());
    result.inspect_err(|error| assert!(is_transient(error), "{error:?}"))
}

/// Under a claim, adds one step to a thread that other stores do the same to. Whatever fails or
/// lapses, no step may be built on any but the latest.
pub fn take_turn(store: &Store, thread_id: &str, ttl: Duration, random: &mut Rng) -> Result<()> {
    let mut turn = || {
        let claim = store
            .claim(thread_id, ClaimOptions { ttl, wait: ttl })
            .wait()?;
        let earlier = checkpoints(store, thread_id)?;
        let parents = earlier.iter().map(|it| it.parent_id.as_str());
        let ids = earlier.iter().skip(1).map(|it| it.id.as_str()).chain([""]);
        assert!(
            parents.zip(ids).all(|(parent, id)| parent == id),
            "{earlier:?}"
        );
        let write = match earlier.len() {
            MAX_CHECKPOINTS.. => store.delete_thread(thread_id),
            _ => store.save(Checkpoint {
                parent_id: earlier.first().map(|it| it.id.clone()).unwrap_or_default(),
                ..named(thread_id, &format!("{:016x}", random.u64(..)))
            }),
        };
        write.wait().and(claim.release().wait())
    };
    let is_expected = |error: &Error| is_transient(error) || error.kind() == ErrorKind::Conflict;
    turn().inspect_err(|error| assert!(is_expected(error), "{error:?}"))
}
