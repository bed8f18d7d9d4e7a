//! The operations.

use std::sync::Arc;

use postgres::types::Type;

use crate::db::batch::Write;
use crate::db::load::{self, Checkpoints};
use crate::db::pending::{Put, Step};
use crate::db::queries::Query;
use crate::db::save::Save;
use crate::db::{Session, migrate};
use crate::format::limits::check_name;
use crate::pool::{Effect, Pool};
use crate::{Call, Checkpoint, Error, Options, PendingWrite, Result, Stats};

/// Checkpoints in one PostgreSQL schema. It can be shared between threads.
///
/// Each operation is atomic and sees one snapshot. A write that succeeds is durable.
pub struct Store {
    pub(crate) pool: Arc<Pool>,
}

fn owned(what: &str, name: &str) -> Result<String> {
    check_name(what, name).map(|()| name.to_owned())
}

impl Store {
    /// Opens every connection, and creates or upgrades the schema if that is needed.
    ///
    /// `conninfo` is a libpq connection string or URI.
    pub fn open(conninfo: &str, options: Options) -> Result<Self> {
        Pool::open(conninfo, options).map(|pool| Self { pool })
    }

    /// Stores a checkpoint as its thread's latest.
    pub fn save(&self, checkpoint: Checkpoint) -> Call<()> {
        let hints = self.pool.hints.get(&checkpoint.thread_id);
        let thread_id = checkpoint.thread_id.clone();
        let save = Save::new(checkpoint, self.pool.options.storage, &hints);
        Call::write(&self.pool, save.map(|save| Write::Save(Box::new(save))))
            .named("save", Some(&thread_id))
    }

    /// The checkpoint that was saved last on a thread.
    pub fn load_latest(&self, thread_id: &str) -> Call<Option<Checkpoint>> {
        self.load(Query::Latest, owned("thread id", thread_id))
            .named("load_latest", Some(thread_id))
    }

    /// The checkpoint with this id, in any thread.
    pub fn load_by_id(&self, id: &str) -> Call<Option<Checkpoint>> {
        self.load(Query::ById, owned("checkpoint id", id))
            .named("load_by_id", None)
    }

    /// The checkpoint with this id in this thread.
    pub fn load_in_thread(&self, thread_id: &str, id: &str) -> Call<Option<Checkpoint>> {
        let key = owned("thread id", thread_id)
            .and_then(|thread_id| Ok((thread_id, vec![owned("checkpoint id", id)?])));
        let body = key.map(|(thread_id, ids)| {
            move |session: &mut Session| load::group(session, &thread_id, &ids)?.next().transpose()
        });
        Call::once(&self.pool, Effect::Reads, body).named("load_in_thread", Some(thread_id))
    }

    fn load(&self, query: Query, key: Result<String>) -> Call<Option<Checkpoint>> {
        let pool = Arc::clone(&self.pool);
        let body = key.map(|key| {
            move |session: &mut Session| {
                let rows = query.run(session, &[(&key, Type::TEXT)])?;
                let loaded = Checkpoints::new(rows).next_with_hints().transpose()?;
                Ok(loaded.map(|(checkpoint, hints)| {
                    pool.hints.put(&checkpoint.thread_id, hints);
                    checkpoint
                }))
            }
        });
        Call::once(&self.pool, Effect::Reads, body)
    }

    /// Up to `limit` of a thread's checkpoints, last saved first.
    pub fn list(&self, thread_id: &str, limit: i64) -> Call<Checkpoints> {
        let body = owned("thread id", thread_id).and_then(|thread_id| {
            if limit < 0 {
                return Err(Error::invalid(format!(
                    "the limit is {limit}, and must not be negative"
                )));
            }
            Ok(move |session: &mut Session| {
                let rows =
                    Query::List.run(session, &[(&thread_id, Type::TEXT), (&limit, Type::INT8)])?;
                Ok(Checkpoints::new(rows))
            })
        });
        Call::once(&self.pool, Effect::Reads, body).named("list", Some(thread_id))
    }

    /// Erases a thread's checkpoints, values and pending writes.
    pub fn delete_thread(&self, thread_id: &str) -> Call<()> {
        Call::write(
            &self.pool,
            owned("thread id", thread_id).map(Write::DeleteThread),
        )
        .named("delete_thread", Some(thread_id))
    }

    /// Adds a node's output to the step that follows the checkpoint `parent_id`.
    pub fn put_writes(&self, thread_id: &str, parent_id: &str, write: PendingWrite) -> Call<()> {
        let put = Step::new(thread_id, parent_id).and_then(|step| Put::new(step, write));
        Call::write(&self.pool, put.map(|put| Write::Put(Box::new(put))))
            .named("put_writes", Some(thread_id))
    }

    /// That step's pending writes, in the order that they were added.
    pub fn get_writes(&self, thread_id: &str, parent_id: &str) -> Call<Vec<PendingWrite>> {
        let step = Step::new(thread_id, parent_id);
        let body = step.map(|step| move |session: &mut Session| step.writes(session));
        Call::once(&self.pool, Effect::Reads, body).named("get_writes", Some(thread_id))
    }

    /// Erases that step's pending writes.
    pub fn clear_writes(&self, thread_id: &str, parent_id: &str) -> Call<()> {
        Call::write(
            &self.pool,
            Step::new(thread_id, parent_id).map(Write::Clear),
        )
        .named("clear_writes", Some(thread_id))
    }

    /// The number of value rows, over all threads.
    pub fn blob_count(&self) -> Call<u64> {
        let count = |session: &mut Session| {
            let row = session.query_one("SELECT count(*) FROM neograph_checkpoint_blobs", &[])?;
            Ok(row.get::<_, i64>(0).cast_unsigned())
        };
        Call::once(&self.pool, Effect::Reads, Ok(count)).named("blob_count", None)
    }

    /// Erases every thread by dropping the three tables, then creates them again.
    pub fn drop_schema(&self) -> Call<()> {
        Call::once(&self.pool, Effect::Writes, Ok(migrate::recreate)).named("drop_schema", None)
    }

    /// The settings that the store was opened with.
    pub fn options(&self) -> &Options {
        &self.pool.options
    }

    /// Counters for monitoring.
    pub fn stats(&self) -> Stats {
        self.pool.stats()
    }

    /// Fails unfinished and later calls with [`ErrorKind::Closed`](crate::ErrorKind::Closed), and
    /// ends the connections and threads. Dropping the store does the same.
    pub fn close(&self) {
        self.pool.close();
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}
