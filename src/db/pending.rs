//! Pending writes, to and from their table.

use super::calls::Arguments;
use super::records::{self, RecordKey};
use super::{Session, Shared, params, tables};
use crate::format::limits;
use crate::format::pending::{self, WriteRow};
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
        let params = params![self.thread_id, self.parent_id];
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
fn stored(thread_id: &str, row: &postgres::Row) -> WriteRow {
    WriteRow {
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

/// A pending write's row, with what only upkeep needs of it.
pub(crate) struct StoredWrite {
    pub(crate) row: WriteRow,
    /// Its position among its step's.
    pub(crate) seq: i64,
    pub(crate) saved_at: Option<i64>,
}

/// For each thread, the pending writes among these records. With `lock`, that waits for users'
/// edits of them and holds off new ones.
pub(crate) fn fetch(
    session: &mut Session,
    wanted: &[(&str, &[RecordKey])],
    lock: bool,
) -> Result<Vec<Vec<StoredWrite>>> {
    let lookup = "SELECT {pending}, w.seq::bigint FROM neograph_checkpoint_writes AS w
        WHERE w.thread_id = asked.thread_id AND w.parent_checkpoint_id = wanted.key ->> 0
            AND w.task_id = wanted.key ->> 1 AND w.seq = (wanted.key ->> 2)::integer
        OFFSET 0";
    let lookup = [lookup, if lock { " FOR UPDATE" } else { "" }].concat();
    let each = records::rows(session, wanted, RecordKey::of_write, &lookup)?;
    let each = wanted.iter().zip(each).map(|((thread_id, _), rows)| {
        let writes = rows.iter().map(|(key, row)| StoredWrite {
            row: stored(thread_id, row),
            seq: row.get("seq"),
            saved_at: key.saved_at,
        });
        writes.collect()
    });
    Ok(each.collect())
}

/// Overwrites the pending write at `seq` with `row`, which is the same write under another key or
/// none.
pub(crate) fn rewrite(session: &mut Session, row: &WriteRow, seq: i64) -> Result<()> {
    let sql = "UPDATE neograph_checkpoint_writes SET
            ngpg_writes = $5, writes_json = neograph_pg_mirror_v2($5),
            ngpg_command = $6, command_json = neograph_pg_mirror_v2($6),
            ngpg_sends = $7, sends_json = neograph_pg_mirror_v2($7),
            ngpg_digest = $8, ngpg_sealed = $9
        WHERE thread_id = $1 AND parent_checkpoint_id = $2 AND task_id = $3 AND seq = $4";
    let params = params![
        row.thread_id,
        row.parent_id,
        row.write.task_id,
        seq,
        row.write.writes.as_str(),
        row.write.command.as_str(),
        row.write.sends.as_str(),
        row.digest,
        row.sealed
    ];
    session.query(sql, &params).map(drop)
}

/// Gives a step's last pending write the time that it had before it was exported.
pub(crate) fn backdate_last(
    session: &mut Session,
    thread_id: &str,
    parent_id: &str,
    time: Option<i64>,
) -> Result<()> {
    let sql = "UPDATE neograph_checkpoint_writes SET ngpg_saved_at = to_timestamp($3 / 1000.0)
        WHERE thread_id = $1 AND parent_checkpoint_id = $2 AND seq = (
            SELECT max(seq) FROM neograph_checkpoint_writes
            WHERE thread_id = $1 AND parent_checkpoint_id = $2
        )";
    let params = params![thread_id, parent_id, time];
    session.query(sql, &params).map(drop)
}

pub(crate) struct Put {
    row: WriteRow,
    bytes: usize,
    /// The store has not seen the thread, so the server is to check that it has the thread's key.
    checks_key: bool,
}

impl Put {
    pub(crate) fn new(
        thread_id: &str,
        parent_id: &str,
        write: PendingWrite,
        shared: &Shared,
    ) -> Result<Self> {
        let (bytes, key) = (pending::bytes(&write), shared.key_for(shared.storage));
        Ok(Self {
            row: WriteRow::new(thread_id, parent_id, write, key)?,
            bytes,
            checks_key: shared.baselines.get(thread_id).is_none(),
        })
    }

    pub(super) fn thread_id(&self) -> &str {
        &self.row.thread_id
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn arguments<'a>(&'a self, call: &mut Arguments<'a>, key_ids: &'a str) {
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
            .with("sealed", self.row.sealed.as_deref())
            .with("keys", self.checks_key.then_some(key_ids));
    }
}
