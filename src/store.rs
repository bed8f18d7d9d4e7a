//! The operations.

use std::sync::Arc;

use crate::claim::{Keeper, Seeking};
use crate::db::batch::Change;
use crate::db::family::Delete;
use crate::db::load::{self, Pick};
use crate::db::pending::{Put, Step};
use crate::db::save::Save;
use crate::db::{Scope, Session, Transaction, migrate};
use crate::format::limits::check_name;
use crate::pool::{Intent, Pool};
use crate::{Call, Checkpoint, Checkpoints, Error, Options, PendingWrite, Result, Stats};

/// Checkpoints in one PostgreSQL schema. It can be shared between threads.
///
/// Each operation is atomic and sees one snapshot. A write that succeeds is durable.
pub struct Store {
    pub(crate) pool: Arc<Pool>,
    pub(crate) claims: Arc<Keeper>,
    pub(crate) seeking: Arc<Seeking>,
}

/// A checked copy of a name, for a call to keep.
pub(crate) fn owned(what: &str, name: &str) -> Result<String> {
    check_name(what, name).map(|()| name.to_owned())
}

impl Store {
    /// Opens every connection, and creates or upgrades the schema if that is needed.
    ///
    /// `conninfo` is a libpq connection string or URI.
    pub fn open(conninfo: &str, options: Options) -> Result<Self> {
        let pool = Pool::open(conninfo, options)?;
        let claims = Keeper::new(&pool);
        Ok(Self {
            pool,
            claims,
            seeking: Arc::default(),
        })
    }

    pub(crate) fn write(&self, change: Result<Change>) -> Call<()> {
        Call::write(&self.pool, change, ())
    }

    pub(crate) fn read<T: Send + 'static>(
        &self,
        body: Result<impl FnMut(&mut Session) -> Result<T> + Send + 'static>,
    ) -> Call<T> {
        Call::once(&self.pool, Intent::Reads, body)
    }

    /// Stores a checkpoint as its thread's latest.
    pub fn save(&self, checkpoint: Checkpoint) -> Call<()> {
        self.save_as(checkpoint, false, false)
    }

    /// Like [`save`](Self::save), and records that the thread has a managed budget.
    pub fn save_obliged(&self, checkpoint: Checkpoint) -> Call<()> {
        self.save_as(checkpoint, true, false)
    }

    /// Every kind of save. `by_engine` lets it end the engine's step, as `db/steps.rs` explains.
    #[doc(hidden)]
    pub fn save_as(&self, checkpoint: Checkpoint, obliged: bool, by_engine: bool) -> Call<()> {
        let (thread_id, shared) = (checkpoint.thread_id.clone(), &self.pool.shared);
        let ends_step = by_engine && shared.steps.begin_save(&checkpoint);
        let change = Save::new(checkpoint, shared.storage, shared).map(|mut save| {
            (save.obliged, save.ends_step) = (obliged, ends_step);
            Change::Save(Box::new(save))
        });
        self.write(change).named("save", Some(&thread_id))
    }

    /// The checkpoint that was saved last on a thread.
    pub fn load_latest(&self, thread_id: &str) -> Call<Option<Checkpoint>> {
        let body = owned("thread id", thread_id)
            .map(|thread_id| move |it: &mut Session| load::one(it, Pick::Last(&thread_id, 1)));
        self.read(body).named("load_latest", Some(thread_id))
    }

    /// The checkpoint with this id, in any thread.
    pub fn load_by_id(&self, id: &str) -> Call<Option<Checkpoint>> {
        let body = owned("checkpoint id", id)
            .map(|id| move |it: &mut Session| load::one(it, Pick::Anywhere(&id)));
        self.read(body).named("load_by_id", None)
    }

    /// The checkpoint with this id in this thread.
    pub fn load_in_thread(&self, thread_id: &str, id: &str) -> Call<Option<Checkpoint>> {
        let body = owned("thread id", thread_id).and_then(|thread_id| {
            let id = owned("checkpoint id", id)?;
            Ok(move |it: &mut Session| load::one(it, Pick::InThread(&thread_id, &id)))
        });
        self.read(body).named("load_in_thread", Some(thread_id))
    }

    /// Up to `limit` of a thread's checkpoints, last saved first.
    pub fn list(&self, thread_id: &str, limit: i64) -> Call<Checkpoints> {
        let body = owned("thread id", thread_id).and_then(|thread_id| {
            if limit < 0 {
                return Err(Error::invalid(format!(
                    "the limit is {limit}, and must not be negative"
                )));
            }
            Ok(move |it: &mut Session| load::load(it, Pick::Last(&thread_id, limit)))
        });
        self.read(body).named("list", Some(thread_id))
    }

    /// Erases the checkpoints, values and pending writes of a thread and of its subgraphs' threads
    /// at every depth. Whoever holds a claim on it loses that.
    pub fn delete_thread(&self, thread_id: &str) -> Call<()> {
        let change = owned("thread id", thread_id).map(|id| Change::Delete(Delete::new(id)));
        self.write(change).named("delete_thread", Some(thread_id))
    }

    /// Adds a node's output to the step that follows the checkpoint `parent_id`.
    pub fn put_writes(&self, thread_id: &str, parent_id: &str, write: PendingWrite) -> Call<()> {
        (self.pool.shared.steps).note_put(thread_id, parent_id, &write);
        let put = Put::new(thread_id, parent_id, write, &self.pool.shared);
        self.write(put.map(|put| Change::Put(Box::new(put))))
            .named("put_writes", Some(thread_id))
    }

    /// That step's pending writes, in the order that they were added.
    pub fn get_writes(&self, thread_id: &str, parent_id: &str) -> Call<Vec<PendingWrite>> {
        let step = Step::new(thread_id, parent_id);
        let body = step.map(|step| move |session: &mut Session| step.writes(session));
        self.read(body).named("get_writes", Some(thread_id))
    }

    /// Erases that step's pending writes.
    pub fn clear_writes(&self, thread_id: &str, parent_id: &str) -> Call<()> {
        let call = match self.pool.shared.steps.is_cleared(thread_id, parent_id) {
            true => Call::done(&self.pool),
            false => self.write(Step::new(thread_id, parent_id).map(Change::Clear)),
        };
        call.named("clear_writes", Some(thread_id))
    }

    /// The number of value rows, over all threads.
    pub fn blob_count(&self) -> Call<u64> {
        let count = |session: &mut Session| {
            let row = session.query_one("SELECT count(*) FROM neograph_checkpoint_blobs", &[])?;
            Ok(row.get::<_, i64>(0).cast_unsigned())
        };
        self.read(Ok(count)).named("blob_count", None)
    }

    /// Erases every thread and the memory, by emptying the tables.
    pub fn drop_schema(&self) -> Call<()> {
        let mut transaction = Transaction::default();
        let body =
            move |it: &mut Session| transaction.run(it, Scope::Everything, migrate::recreate);
        Call::once(&self.pool, Intent::Writes, Ok(body)).named("drop_schema", None)
    }

    /// Has Citus distribute the tables by thread, and run each thread's calls on its worker. Other
    /// calls wait while the rows are copied, which must fit in the timeout.
    pub fn distribute(&self) -> Call<()> {
        let deadline = std::time::Instant::now() + self.pool.options.timeout;
        let body = move |session: &mut Session| migrate::distribute(session, deadline);
        Call::once(&self.pool, Intent::Writes, Ok(body)).named("distribute", None)
    }

    /// The settings that the store was opened with.
    pub fn options(&self) -> &Options {
        &self.pool.options
    }

    /// Counters for monitoring.
    pub fn stats(&self) -> Stats {
        self.pool.stats()
    }

    /// Releases its claims, fails unfinished and later calls with
    /// [`ErrorKind::Closed`](crate::ErrorKind::Closed), and ends the connections and threads.
    /// Dropping the store does the same.
    pub fn close(&self) {
        self.claims.close();
        self.pool.close();
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}
