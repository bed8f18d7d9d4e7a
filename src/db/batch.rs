//! Several writes as one statement, and so one commit.

use std::fmt::Write as _;

use postgres::types::{ToSql, Type};

use super::Session;
use super::pending::{self, Put, Step};
use super::save::{self, Save};
use crate::Result;
use crate::hints::Hints;

pub(crate) enum Write {
    Save(Box<Save>),
    Put(Box<Put>),
    Clear(Step),
    DeleteThread(String),
}

/// What became of one write in a statement that committed.
pub(crate) enum Applied {
    Done,
    /// Done, and this is what the thread holds now.
    Saved(Hints),
    /// Not done, because a hint was outdated. The write is ready to be sent again.
    Resend,
}

impl Write {
    pub(crate) fn thread_id(&self) -> &str {
        match self {
            Self::Save(save) => save.thread_id(),
            Self::Put(put) => &put.step.thread_id,
            Self::Clear(step) => &step.thread_id,
            Self::DeleteThread(thread_id) => thread_id,
        }
    }

    /// The size of its JSON.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Save(save) => save.bytes(),
            Self::Put(put) => put.bytes(),
            Self::Clear(_) | Self::DeleteThread(_) => 0,
        }
    }

    /// How much of that the server has already.
    pub(crate) fn bytes_unsent(&self) -> usize {
        match self {
            Self::Save(save) => save.bytes_unsent(),
            _ => 0,
        }
    }
}

/// A number that no other write has. It comes from the system, because a process that forked
/// would repeat its parent's seeded numbers.
pub(super) fn token() -> i64 {
    getrandom::u64()
        .expect("the system has randomness")
        .cast_signed()
}

/// A `SELECT` of function calls, and their arguments.
pub(crate) struct Arguments<'a> {
    sql: String,
    values: Vec<(Box<dyn ToSql + Sync + 'a>, Type)>,
}

impl<'a> Arguments<'a> {
    /// Starts with the threads' locks, in the one order that every writer uses.
    pub(crate) fn locking(mut thread_ids: Vec<&'a str>, patient: bool) -> Self {
        thread_ids.sort_unstable();
        thread_ids.dedup();
        let sql = "SELECT neograph_pg_begin_v1(".to_owned();
        let mut arguments = Self {
            sql,
            values: Vec::new(),
        };
        arguments
            .push(thread_ids, Type::TEXT_ARRAY)
            .boolean(patient);
        arguments
    }

    pub(crate) fn function(&mut self, name: &str) -> &mut Self {
        let _ = write!(self.sql, "),{name}(");
        self
    }

    pub(crate) fn push(&mut self, value: impl ToSql + Sync + 'a, kind: Type) -> &mut Self {
        self.values.push((Box::new(value), kind));
        let comma = if self.sql.ends_with('(') { "" } else { "," };
        let _ = write!(self.sql, "{comma}${}", self.values.len());
        self
    }

    pub(crate) fn texts(&mut self, items: impl Iterator<Item: ToSql + Sync + 'a>) -> &mut Self {
        self.push(items.collect::<Vec<_>>(), Type::TEXT_ARRAY)
    }

    pub(crate) fn bigints(&mut self, items: impl Iterator<Item: ToSql + Sync + 'a>) -> &mut Self {
        self.push(items.collect::<Vec<_>>(), Type::INT8_ARRAY)
    }

    pub(crate) fn integers(&mut self, items: impl Iterator<Item = i32>) -> &mut Self {
        self.push(items.collect::<Vec<_>>(), Type::INT4_ARRAY)
    }

    pub(crate) fn byteas(&mut self, items: impl Iterator<Item = &'a [u8]>) -> &mut Self {
        self.push(items.collect::<Vec<_>>(), Type::BYTEA_ARRAY)
    }

    pub(crate) fn boolean(&mut self, value: bool) -> &mut Self {
        self.push(value, Type::BOOL)
    }

    /// Sends the statement. Column 0 of the row is the locks'; each later call has the next.
    pub(crate) fn send(mut self, session: &mut Session) -> Result<postgres::Row> {
        self.sql.push(')');
        let params: Vec<_> = self
            .values
            .iter()
            .map(|(value, kind)| (&**value as _, kind.clone()))
            .collect();
        session.write(&self.sql, &params)
    }
}

/// Applies writes of which only puts share a thread, and says what became of each.
pub(crate) fn apply(
    session: &mut Session,
    writes: &mut [&mut Write],
    keep_order: bool,
) -> Result<Vec<Applied>> {
    let (mut saves, mut puts, mut clears, mut deletes) = (vec![], vec![], vec![], vec![]);
    for write in writes.iter() {
        match &**write {
            Write::Save(save) => saves.push(&**save),
            Write::Put(put) => puts.push(&**put),
            Write::Clear(step) => clears.push(step),
            Write::DeleteThread(thread_id) => deletes.push(thread_id.as_str()),
        }
    }
    let threads = writes.iter().map(|write| write.thread_id()).collect();
    let mut arguments = Arguments::locking(threads, writes.len() == 1);
    if !saves.is_empty() {
        save::call(&saves, keep_order, &mut arguments);
    }
    if !puts.is_empty() {
        pending::call_put(&puts, &mut arguments);
    }
    if !clears.is_empty() {
        pending::call_clear(&clears, &mut arguments);
    }
    if !deletes.is_empty() {
        arguments
            .function("neograph_pg_delete_threads_v1")
            .texts(deletes.into_iter());
    }
    let sent = writes
        .iter()
        .map(|write| write.bytes() - write.bytes_unsent())
        .sum();
    session.note_bytes(sent);
    let row = arguments.send(session)?;

    let filed: Vec<Option<i64>> = if saves.is_empty() {
        Vec::new()
    } else {
        row.get(1)
    };
    let mut filed = filed.into_iter();
    let applied = writes.iter_mut().map(|write| match write {
        Write::Save(save) => save
            .settle(&mut filed)
            .map_or(Applied::Resend, Applied::Saved),
        _ => Applied::Done,
    });
    Ok(applied.collect())
}
