//! Pending writes, to and from their table.

use postgres::types::Type;

use super::Session;
use super::batch::{self, Arguments};
use super::queries::Query;
use crate::format::limits::{self, MAX_CALL_BYTES};
use crate::{Json, PendingWrite, Result};

/// The step that pending writes belong to.
pub(crate) struct Step {
    pub(crate) thread_id: String,
    pub(crate) parent_id: String,
}

impl Step {
    pub(crate) fn new(thread_id: &str, parent_id: &str) -> Result<Self> {
        limits::check_name("thread id", thread_id)?;
        limits::check_name("parent checkpoint id", parent_id)?;
        Ok(Self {
            thread_id: thread_id.to_owned(),
            parent_id: parent_id.to_owned(),
        })
    }

    pub(crate) fn writes(&self, session: &mut Session) -> Result<Vec<PendingWrite>> {
        let params = [
            (&self.thread_id as _, Type::TEXT),
            (&self.parent_id as _, Type::TEXT),
        ];
        let rows = Query::Writes.run(session, &params)?;
        let writes = rows.iter().map(|row| PendingWrite {
            task_id: row.get(0),
            task_path: row.get(1),
            node_name: row.get(2),
            writes: Json::trusted(row.get(3)),
            command: Json::trusted(row.get(4)),
            sends: Json::trusted(row.get(5)),
            step: row.get(6),
            timestamp: row.get(7),
        });
        Ok(writes.collect())
    }
}

pub(crate) struct Put {
    pub(crate) step: Step,
    write: PendingWrite,
    /// Tells a retry from a second, equal write.
    token: i64,
}

impl Put {
    pub(crate) fn new(step: Step, write: PendingWrite) -> Result<Self> {
        limits::check_key(&[
            ("thread id", &step.thread_id),
            ("parent checkpoint id", &step.parent_id),
            ("task id", &write.task_id),
        ])?;
        limits::check_name("task path", &write.task_path)?;
        limits::check_name("a node's name", &write.node_name)?;
        limits::check_value("the pending write's writes", &write.writes)?;
        limits::check_value("the pending write's command", &write.command)?;
        limits::check_value("the pending write's sends", &write.sends)?;
        let put = Self {
            step,
            write,
            token: batch::token(),
        };
        limits::check_size(put.bytes(), MAX_CALL_BYTES)
            .map_err(|error| error.context("pending write"))?;
        Ok(put)
    }

    pub(crate) fn bytes(&self) -> usize {
        let parts = [&self.write.writes, &self.write.command, &self.write.sends];
        parts.iter().map(|json| json.as_str().len()).sum()
    }
}

pub(super) fn call_put<'a>(puts: &[&'a Put], arguments: &mut Arguments<'a>) {
    let writes = || puts.iter().map(|put| &put.write);
    arguments
        .function("neograph_pg_put_writes_v1")
        .texts(puts.iter().map(|put| put.step.thread_id.as_str()))
        .texts(puts.iter().map(|put| put.step.parent_id.as_str()))
        .texts(writes().map(|w| w.task_id.as_str()))
        .texts(writes().map(|w| w.task_path.as_str()))
        .texts(writes().map(|w| w.node_name.as_str()))
        .texts(writes().map(|w| w.writes.as_str()))
        .texts(writes().map(|w| w.command.as_str()))
        .texts(writes().map(|w| w.sends.as_str()))
        .bigints(writes().map(|w| w.step))
        .bigints(writes().map(|w| w.timestamp))
        .bigints(puts.iter().map(|put| put.token));
}

pub(super) fn call_clear<'a>(steps: &[&'a Step], arguments: &mut Arguments<'a>) {
    arguments
        .function("neograph_pg_clear_writes_v1")
        .texts(steps.iter().map(|step| step.thread_id.as_str()))
        .texts(steps.iter().map(|step| step.parent_id.as_str()));
}
