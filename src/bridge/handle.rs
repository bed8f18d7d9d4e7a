//! A [`Store`] as C++ holds it, and the calls that the engine makes.

use std::sync::Arc;

use cxx::SharedPtr;

use super::convert::{checkpoint_id, text, thread};
use super::operation::{Operation, Reply};
use super::options::options;
use super::types::shared::{CheckpointIn, Failure, Hooks, Settings, WriteIn};
use crate::error::contain;
use crate::{Call, ErrorKind, Result, Store};

/// A store, or the reason why it did not open. Its claims share the store, which closes when the
/// last of them and this are gone.
pub(super) struct Handle(Result<Arc<Store>>);

pub(super) fn open(conninfo: &[u8], settings: &Settings, hooks: SharedPtr<Hooks>) -> Box<Handle> {
    let conninfo =
        text("the connection string", conninfo).map_err(|error| error.with_kind(ErrorKind::Config));
    let store = contain(|| Store::open(conninfo?, options(settings, &hooks)?));
    Box::new(Handle(store.map(Arc::new)))
}

impl Drop for Handle {
    fn drop(&mut self) {
        let store = std::mem::replace(&mut self.0, Err(crate::pool::closed()));
        let _ = contain(|| store.map(drop));
    }
}

impl Handle {
    pub(super) fn failure(&self) -> Failure {
        self.0.as_ref().err().into()
    }

    pub(super) fn store(&self) -> Result<&Arc<Store>> {
        self.0.as_ref().map_err(Clone::clone)
    }

    /// If `make` refuses an argument, that becomes a call that fails, so that it is counted.
    pub(super) fn operation<T: Send + 'static>(
        &self,
        make: impl FnOnce(&Store) -> Result<Call<T>>,
        reply: impl FnOnce(T) -> Reply + Send + 'static,
    ) -> Box<Operation> {
        let call = || {
            let store = self.store()?;
            Ok(make(store).unwrap_or_else(|error| Call::failed(&store.pool, error)))
        };
        Operation::new(call, reply)
    }

    /// An operation that gives nothing back.
    pub(super) fn write(&self, make: impl FnOnce(&Store) -> Result<Call<()>>) -> Box<Operation> {
        self.operation(make, Reply::nothing)
    }

    pub(super) fn share(&self) -> Box<Self> {
        Box::new(Self(self.0.clone()))
    }

    pub(super) fn close(&self) {
        let _ = contain(|| self.store().map(|store| store.close()));
    }

    pub(super) fn save(&self, from: &CheckpointIn, obliged: bool, awaited: bool) -> Box<Operation> {
        self.write(|store| Ok(store.save_as(from.try_into()?, obliged, awaited)))
    }

    pub(super) fn load_latest(&self, thread_id: &[u8]) -> Box<Operation> {
        let make = |store: &Store| Ok(store.load_latest(thread(thread_id)?));
        self.operation(make, Reply::checkpoint)
    }

    pub(super) fn load_by_id(&self, id: &[u8]) -> Box<Operation> {
        let make = |store: &Store| Ok(store.load_by_id(checkpoint_id(id)?));
        self.operation(make, Reply::checkpoint)
    }

    pub(super) fn list(&self, thread_id: &[u8], limit: i64) -> Box<Operation> {
        let make = |store: &Store| Ok(store.list(thread(thread_id)?, limit));
        self.operation(make, |found| Reply::Checkpoints(Box::new(found)))
    }

    pub(super) fn delete_thread(&self, thread_id: &[u8]) -> Box<Operation> {
        self.write(|store| Ok(store.delete_thread(thread(thread_id)?)))
    }

    pub(super) fn put_writes(
        &self,
        thread_id: &[u8],
        parent_id: &[u8],
        write: &WriteIn,
    ) -> Box<Operation> {
        self.write(|store| {
            let (thread_id, parent_id) = (thread(thread_id)?, checkpoint_id(parent_id)?);
            Ok(store.put_writes(thread_id, parent_id, write.try_into()?))
        })
    }

    pub(super) fn get_writes(&self, thread_id: &[u8], parent_id: &[u8]) -> Box<Operation> {
        let make = |it: &Store| Ok(it.get_writes(thread(thread_id)?, checkpoint_id(parent_id)?));
        self.operation(make, Reply::Writes)
    }

    pub(super) fn clear_writes(&self, thread_id: &[u8], parent_id: &[u8]) -> Box<Operation> {
        self.write(|store| Ok(store.clear_writes(thread(thread_id)?, checkpoint_id(parent_id)?)))
    }
}
