//! Pending writes, to and from their table.

use postgres::types::Type;

use super::calls::Arguments;
use super::{Session, Shared, tables};
use crate::format::{limits, pending};
use crate::{Json, PendingWrite, Result};

/// The step that pending writes belong to.
pub(crate) struct Step {
    pub(super) thread_id: String,
    pub(super) parent_id: String,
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
        let rows = if tables::unmigrated(session)?.is_some() {
            let sql = "SELECT {pending} FROM neograph_checkpoint_writes AS w
                WHERE w.thread_id = $1 AND w.parent_checkpoint_id = $2 ORDER BY w.seq";
            tables::read(session, sql, &params)?
        } else {
            session.call("SELECT * FROM neograph_pg_get_writes_v2($1, $2)", &params)?
        };
        let open = |row| stored(&self.thread_id, row).open(&session.shared.keys);
        rows.iter().map(open).collect()
    }
}

/// A row that starts with the columns of [`PENDING`](super::sql::PENDING).
pub(crate) fn stored(thread_id: &str, row: &postgres::Row) -> pending::Row {
    pending::Row {
        thread_id: thread_id.to_owned(),
        parent_id: row.get(0),
        write: PendingWrite {
            task_id: row.get(1),
            task_path: row.get(2),
            node_name: row.get(3),
            writes: Json::trusted(row.get(4)),
            command: Json::trusted(row.get(5)),
            sends: Json::trusted(row.get(6)),
            step: row.get(7),
            timestamp: row.get(8),
        },
        digest: row.get(9),
        sealed: row.get(10),
    }
}

pub(crate) struct Put {
    row: pending::Row,
    bytes: usize,
}

impl Put {
    pub(crate) fn new(
        thread_id: &str,
        parent_id: &str,
        write: PendingWrite,
        shared: &Shared,
    ) -> Result<Self> {
        let (bytes, key) = (pending::bytes(&write), shared.key_for(shared.storage));
        pending::Row::new(thread_id, parent_id, write, key).map(|row| Self { row, bytes })
    }

    pub(super) fn thread_id(&self) -> &str {
        &self.row.thread_id
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn arguments<'a>(&'a self, call: &mut Arguments<'a>) {
        let write = &self.row.write;
        call.with("parent", &self.row.parent_id)
            .with("task", &write.task_id)
            .with("path", &write.task_path)
            .with("node", &write.node_name)
            .with("writes", write.writes.as_str())
            .with("command", write.command.as_str())
            .with("sends", write.sends.as_str())
            .with("step", write.step)
            .with("saved_ms", write.timestamp)
            .with("digest", self.row.digest.as_deref())
            .with("sealed", self.row.sealed.as_deref());
    }
}
