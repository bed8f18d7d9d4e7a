//! Two stores on one thread, with and without claims. Each check panics on a contradiction.

use std::thread;
use std::time::{Duration, Instant};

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
    let listed = reading(store.list(thread_id, i64::MAX))?;
    Ok(listed.map(Result::unwrap).collect())
}

/// Faults come at random here, but each has one right kind of error. This works that kind out from
/// the cause that the message names, and from whether the call could have changed anything.
#[track_caller]
pub fn assert_kind_fits_cause(error: &Error, writes: bool) {
    let says = |words| error.to_string().contains(words);
    let kind = if says("is claimed") || says("the claim on") {
        // The server's refusal is definite, even if an earlier attempt went unanswered.
        ErrorKind::Conflict
    } else if writes && says("may or may not have been stored") {
        ErrorKind::OutcomeUnknown
    } else if says("answer within") {
        ErrorKind::Timeout
    } else {
        ErrorKind::Connection
    };
    assert_eq!(error.kind(), kind, "{error:?}");
}

fn reading<T: Send + 'static>(call: Call<T>) -> Result<T> {
    call.wait().inspect_err(|error| {
        assert_kind_fits_cause(error, false);
        assert_ne!(error.kind(), ErrorKind::Conflict, "no claim stops a read");
    })
}

fn writing<T: Send + 'static>(call: Call<T>) -> Result<T> {
    call.wait()
        .inspect_err(|error| assert_kind_fits_cause(error, true))
}

/// A write to a thread that nobody claims.
fn writing_unclaimed(call: Call<()>) -> Result<()> {
    writing(call).inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Conflict, "{error}"))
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
        let writes: Vec<PendingWrite> = reading(store.get_writes(thread_id, PARENT))?;
        let tasks = Vec::from_iter(writes.into_iter().map(|it| it.task_id));
        self.require(&tasks, |(outline, _)| outline.1 == tasks);
        Ok(())
    }

    fn write(&mut self, store: &Store, thread_id: &str, write: &Write) -> Result<()> {
        writing_unclaimed(write.call(store, thread_id))?;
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
            let racer = scope.spawn(|| writing_unclaimed(racing.call(first, thread_id)));
            while !racer.is_finished() {
                possible.read(second, thread_id)?;
                possible.write(second, thread_id, &Write::random(random))?;
            }
            Ok::<_, Error>(racer.join().unwrap())
        })?;
        match &result {
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                writing_unclaimed(first.clear_writes(thread_id, "another step"))?;
                possible.let_it_land();
            }
            _ => possible.require(&result, |&(_, landed)| landed == result.is_ok()),
        }
        possible.is_over = true;
        possible.read(second, thread_id)?;
        states = possible.states;
        Ok(())
    };
    (0..6).try_for_each(|_| round())
}

/// Under a claim, adds one step to a thread that other stores do the same to. Whatever fails or
/// lapses, no step may be built on any but the latest.
pub fn take_turn(store: &Store, thread_id: &str, ttl: Duration, random: &mut Rng) -> Result<()> {
    let (asked, options) = (Instant::now(), ClaimOptions { ttl, wait: ttl });
    let claim = writing(store.claim(thread_id, options)).inspect_err(|error| {
        if error.kind() == ErrorKind::Conflict {
            assert!(asked.elapsed() >= ttl, "it did not wait: {error}");
        }
    })?;
    let earlier = checkpoints(store, thread_id)?;
    let parents = earlier.iter().map(|it| it.parent_id.as_str());
    let ids = earlier.iter().skip(1).map(|it| it.id.as_str()).chain([""]);
    assert!(
        parents.zip(ids).all(|(parent, id)| parent == id),
        "{earlier:?}"
    );

    let id = format!("{:016x}", random.u64(..));
    let written = writing(match earlier.len() {
        MAX_CHECKPOINTS.. => store.delete_thread(thread_id),
        _ => store.save(Checkpoint {
            parent_id: earlier.first().map(|it| it.id.clone()).unwrap_or_default(),
            ..named(thread_id, &id)
        }),
    });
    if let Err(error) = &written {
        if error.kind() == ErrorKind::Conflict {
            assert!(
                writing(claim.check()).is_err(),
                "the claim still holds: {error}"
            );
        }
        if error.kind() != ErrorKind::OutcomeUnknown {
            assert_eq!(
                reading(store.load_by_id(&id))?,
                None,
                "stored despite: {error}"
            );
        }
    }
    written.and(writing(claim.release()))
}
