//! Several writes as one statement, and so one commit.

use std::sync::Arc;

use super::calls::{self, Arguments, Function};
use super::family::Delete;
use super::locks::{self, Locks};
use super::pending::{Put, Step};
use super::receipts;
use super::save::Save;
use super::unanswered::{Attempt, Families, Turn};
use super::{Session, Shared, claims, notices};
use crate::format::plan::NewRow;
use crate::{Durability, Error, ErrorKind, Result, lineage};

pub(crate) enum Change {
    Save(Box<Save>),
    Put(Box<Put>),
    Clear(Step),
    Delete(Delete),
    Side(Box<dyn SideWrite>),
}

/// A write to one of the side tables. It is one call of a function that starts with the arguments
/// of `neograph_pg_enter_v2`, and so it has a save's lock, receipt and shared commit.
pub(crate) trait SideWrite: Send {
    /// The `thread_id` of its rows, which is also what it locks.
    fn thread_id(&self) -> &str;

    fn function(&self) -> &'static str;

    /// Adds the function's own arguments. None may be an array.
    fn arguments<'a>(&'a self, call: &mut Arguments<'a>);

    /// The size of its JSON.
    fn bytes(&self) -> usize;

    /// Whether a store that has lost its claim on the thread's family is refused. Another store's
    /// claim never forbids a side write.
    fn is_fenced(&self) -> bool {
        false
    }

    /// Whether it may share a statement with the writes to its own thread that may too. Those that
    /// call one function keep their order.
    fn is_shareable(&self) -> bool {
        false
    }

    /// The error for a `word` that its function refused it with.
    fn refusal(&self, _word: &str) -> Option<Error> {
        None
    }
}

pub(crate) struct Write {
    change: Change,
    /// The root of its thread's family.
    root: String,
    /// The claim that the store held on that family when the write was made.
    claim: Option<i64>,
    /// Its last statement and its position there, if that went unanswered.
    doubt: Option<(Arc<Attempt>, i32)>,
}

/// What became of one write.
pub(crate) enum Applied {
    Done,
    /// Not done, because it rested on something outdated. It is ready to be sent again.
    Resend,
    Refused(Error),
}

impl Change {
    fn thread_id(&self) -> &str {
        match self {
            Self::Save(save) => save.thread_id(),
            Self::Put(put) => put.thread_id(),
            Self::Clear(step) => &step.thread_id,
            Self::Delete(delete) => &delete.thread_id,
            Self::Side(side) => side.thread_id(),
        }
    }

    fn function(&self) -> Function {
        match self {
            Self::Save(_) => Function {
                name: "neograph_pg_save_v3",
                for_many: Some("neograph_pg_save_many_v3"),
            },
            Self::Put(_) => "neograph_pg_put_v3".into(),
            Self::Clear(_) => "neograph_pg_clear_v2".into(),
            Self::Delete(_) => "neograph_pg_delete_v3".into(),
            Self::Side(side) => side.function().into(),
        }
    }
}

impl Write {
    pub(crate) fn new(change: Change, shared: &Shared) -> Self {
        let root = lineage::root(change.thread_id());
        let claim = shared.claim_on(&root);
        Self {
            change,
            root,
            claim,
            doubt: None,
        }
    }

    pub(crate) fn thread_id(&self) -> &str {
        self.change.thread_id()
    }

    pub(crate) fn change(&self) -> &Change {
        &self.change
    }

    /// Whether it may have been stored by a statement that went unanswered.
    pub(crate) fn is_in_doubt(&self) -> bool {
        self.doubt.is_some()
    }

    /// The size of its JSON.
    pub(crate) fn bytes(&self) -> usize {
        match &self.change {
            Change::Save(save) => save.bytes(),
            Change::Put(put) => put.bytes(),
            Change::Side(side) => side.bytes(),
            Change::Clear(_) | Change::Delete(_) => 0,
        }
    }

    /// How much of that is sent, since the server does not have it already.
    pub(crate) fn bytes_sent(&self) -> usize {
        self.bytes_by(NewRow::bytes_sent)
    }

    /// About how much the server has to write.
    pub(crate) fn bytes_written(&self) -> usize {
        self.bytes_by(NewRow::bytes_written)
    }

    fn bytes_by(&self, size: fn(&NewRow, usize) -> usize) -> usize {
        match &self.change {
            Change::Save(save) => save.bytes_by(size),
            _ => self.bytes(),
        }
    }

    fn call<'a>(&'a self, common: &'a Common, nth: i32) -> Arguments<'a> {
        let is_fenced = match &self.change {
            Change::Save(save) => !save.keeps_place,
            Change::Side(side) => side.is_fenced() && self.claim.is_some(),
            _ => true,
        };
        let (mut call, turn) = (Arguments::of(self.change.function()), common.turn.as_ref());
        call.with("thread", self.thread_id())
            .with("root", is_fenced.then_some(self.root.as_str()))
            .with("claim", self.claim)
            .with("ledger", turn.map_or("", |turn| &turn.ledger))
            .with("receipt", turn.map(|turn| turn.receipt))
            .with("turn", turn.map_or(0, |turn| turn.number))
            .with("nth", nth)
            .with("durable", common.durable);
        match &self.change {
            Change::Save(save) => save.arguments(&mut call, &common.shared.key_ids),
            Change::Put(put) => put.arguments(&mut call, &common.shared.key_ids),
            Change::Clear(step) => drop(call.with("parent", &step.parent_id)),
            Change::Delete(delete) => delete.arguments(&mut call),
            Change::Side(side) => side.arguments(&mut call),
        }
        call
    }

    /// Takes what its function returned.
    fn take_answer(&mut self, answer: Option<&str>, shared: &Shared) -> Applied {
        let answer = answer.unwrap_or_default();
        let (word, detail) = answer.split_once(' ').unwrap_or((answer, ""));
        match (word, &mut self.change) {
            // Its caller need not be the holder, which has released the claim since.
            ("lost", Change::Side(_)) if shared.claim_on(&self.root) != self.claim => {
                self.claim = None;
                return Applied::Resend;
            }
            ("claimed" | "lost", _) => return Applied::Refused(claims::conflict(word, &self.root)),
            ("key", change) => return Applied::Refused(lacks_key(change.thread_id(), detail)),
            (_, Change::Side(side)) => {
                return side.refusal(word).map_or(Applied::Done, Applied::Refused);
            }
            ("stale", Change::Save(save)) => save.start_over(),
            ("subgraphs", Change::Delete(delete)) => delete.include(detail),
            (_, Change::Save(save)) => {
                save.remember(answer, shared);
                if save.ends_step {
                    shared.steps.end_save(save.thread_id());
                }
            }
            (_, Change::Delete(delete)) => delete.forget(shared),
            (_, Change::Put(_) | Change::Clear(_)) => {}
        }
        match word {
            "stale" | "subgraphs" => Applied::Resend,
            _ => Applied::Done,
        }
    }
}

/// A store that cannot read a thread must not add to it. Its checkpoint would become the latest,
/// and the history that only other workers can read would then be pruned away.
fn lacks_key(thread_id: &str, key_id: &str) -> Error {
    let message = format!(
        "thread {thread_id:?} is encrypted with the key whose id is {key_id}, which was not given"
    );
    Error::new(ErrorKind::Key, message)
}

/// What the writes of one statement have in common.
struct Common {
    shared: Arc<Shared>,
    /// Missing inside a transaction, which has a turn of its own.
    turn: Option<Turn>,
    durable: bool,
}

/// Applies writes of which only puts share a thread, and says what became of each. After a failure
/// it can be called again with any of them, and none is applied twice.
pub(crate) fn apply(session: &mut Session, writes: &mut [&mut Write]) -> Result<Vec<Applied>> {
    let shared = Arc::clone(&session.shared);
    if !session.in_transaction() {
        receipts::settle(session, |families| {
            writes.iter().any(|write| families.has(&write.root))
        })?;
    }
    let (mut applied, mut due) = (Vec::with_capacity(writes.len()), Vec::new());
    for (index, write) in writes.iter_mut().enumerate() {
        let landed =
            (write.doubt.as_ref()).map_or(Ok(false), |(attempt, nth)| attempt.applied(*nth));
        if matches!(landed, Ok(false)) {
            write.doubt = None;
            if let Change::Save(save) = &mut write.change {
                save.prepare(session)?;
            }
            due.push(index);
        }
        applied.push(landed.map_or_else(Applied::Refused, |_| Applied::Done));
    }
    due.sort_by_key(|&index| writes[index].change.function());
    let answers = match writes {
        // Of these writes only an erasure locks rows that users' SQL may hold. It always goes alone.
        [write] if matches!(write.change, Change::Delete(_)) => {
            locks::giving_way(|| send(session, writes, &due))?
        }
        _ => send(session, writes, &due)?,
    };
    // The word with which a side write says that it has made a job due.
    if answers.iter().flatten().any(|answer| answer == "due") {
        notices::send(session);
    }
    for (&index, answer) in due.iter().zip(answers) {
        applied[index] = writes[index].take_answer(answer.as_deref(), &shared);
    }
    Ok(applied)
}

/// Sends the writes at the indexes `due`, in that order.
fn send(
    session: &mut Session,
    writes: &mut [&mut Write],
    due: &[usize],
) -> Result<Vec<Option<String>>> {
    let sent = || due.iter().map(|&index| &*writes[index]);
    let Some(first) = sent().next() else {
        return Ok(Vec::new());
    };
    let is_pending = |write: &Write| matches!(write.change, Change::Put(_) | Change::Clear(_));
    let alone = !session.in_transaction();
    let may_lag = alone && session.shared.durability == Durability::Checkpoints;
    let common = Common {
        shared: Arc::clone(&session.shared),
        turn: (alone.then(|| receipts::next_turn(session, first.thread_id()))).transpose()?,
        durable: !(may_lag && sent().all(is_pending)),
    };
    session.note_bytes(sent().map(Write::bytes_sent).sum());
    let calls = Vec::from_iter(sent().zip(1..).map(|(write, nth)| write.call(&common, nth)));
    let answers = match &calls[..] {
        [call] => calls::one(session, call).map(|row| vec![row.get(0)]),
        _ => {
            // A transaction has them already, and on Citus they are not on this server.
            let locks = Locks::on(sent().filter(|_| alone).map(Write::thread_id));
            let (threads, shared) = locks.in_order();
            let mut share = Arguments::of("neograph_pg_share_v2");
            share.array("threads", threads).array("shared", shared);
            calls::many(session, &share, &calls)
        }
    };
    if let (Err(error), Some(turn)) = (&answers, common.turn.clone()) {
        let families = Families::Some(sent().map(|write| write.root.clone()).collect());
        let attempt = receipts::doubt(session, error, turn, families);
        for (&index, nth) in due.iter().zip(1..) {
            writes[index].doubt = attempt.clone().zip(Some(nth));
        }
    }
    answers
}

/// Applies writes of distinct threads in the transaction that is open, which holds their locks.
pub(crate) fn apply_all(session: &mut Session, changes: Vec<Change>) -> Result<()> {
    let mut writes = Vec::from_iter(
        changes
            .into_iter()
            .map(|it| Write::new(it, &session.shared)),
    );
    while !writes.is_empty() {
        let applied = apply(session, &mut Vec::from_iter(&mut writes))?;
        let mut again = Vec::new();
        for (write, applied) in writes.into_iter().zip(applied) {
            match applied {
                Applied::Done => {}
                Applied::Resend => again.push(write),
                Applied::Refused(error) => return Err(error),
            }
        }
        writes = again;
    }
    Ok(())
}
