//! [`Store`] as C++ calls it. Nothing else in the crate knows of C++, and no panic leaves here.

mod admin;
mod budget;
mod claim;
mod convert;
mod ffi;
mod operation;
mod options;
mod transfer;

use claim::ClaimHandle;
use convert::text;
use cxx::SharedPtr;
use ffi::shared::{CheckpointIn, Counters, Failure, Hooks, Settings, WriteIn};
use operation::{Operation, Output};

use crate::error::contain;
use crate::{Call, ErrorKind, Result, Store};

/// A store, or the reason why it did not open.
struct Handle(Result<Store>);

fn open(
    conninfo: &[u8],
    settings: &Settings,
    hooks: SharedPtr<Hooks>,
    failure: &mut Failure,
) -> Box<Handle> {
    let conninfo =
        text("the connection string", conninfo).map_err(|error| error.with_kind(ErrorKind::Config));
    let store = contain(|| Store::open(conninfo?, options::options(settings, &hooks)?));
    Box::new(Handle(
        store.inspect_err(|error| *failure = error.clone().into()),
    ))
}

fn thread(bytes: &[u8]) -> Result<&str> {
    text("thread id", bytes)
}

fn checkpoint_id(bytes: &[u8]) -> Result<&str> {
    text("checkpoint id", bytes)
}

impl Handle {
    fn operation<T: Into<Output> + Send + 'static>(
        &self,
        make: impl FnOnce(&Store) -> Result<Call<T>>,
    ) -> Box<Operation> {
        Operation::new(|| self.call(make))
    }

    /// A bad argument becomes a call that fails, so that it is counted.
    fn call<T: Send + 'static>(
        &self,
        make: impl FnOnce(&Store) -> Result<Call<T>>,
    ) -> Result<Call<T>> {
        let store = self.0.as_ref().map_err(Clone::clone)?;
        Ok(make(store).unwrap_or_else(|error| Call::failed(&store.pool, error)))
    }

    fn close(&self) {
        let _ = contain(|| Ok(self.0.as_ref().map(Store::close)));
    }

    fn counters(&self) -> Counters {
        self.0.as_ref().map(Store::stats).unwrap_or_default().into()
    }

    fn save(&self, checkpoint: &CheckpointIn, obliged: bool) -> Box<Operation> {
        let save = if obliged {
            Store::save_obliged
        } else {
            Store::save
        };
        self.operation(|store| Ok(save(store, checkpoint.try_into()?)))
    }

    fn load_latest(&self, thread_id: &[u8]) -> Box<Operation> {
        self.operation(|store| Ok(store.load_latest(thread(thread_id)?)))
    }

    fn load_by_id(&self, id: &[u8]) -> Box<Operation> {
        self.operation(|store| Ok(store.load_by_id(checkpoint_id(id)?)))
    }

    fn list(&self, thread_id: &[u8], limit: i64) -> Box<Operation> {
        self.operation(|store| Ok(store.list(thread(thread_id)?, limit)))
    }

    fn delete_thread(&self, thread_id: &[u8]) -> Box<Operation> {
        self.operation(|store| Ok(store.delete_thread(thread(thread_id)?)))
    }

    fn put_writes(&self, thread_id: &[u8], parent_id: &[u8], write: &WriteIn) -> Box<Operation> {
        self.operation(|store| {
            Ok(store.put_writes(
                thread(thread_id)?,
                checkpoint_id(parent_id)?,
                write.try_into()?,
            ))
        })
    }

    fn get_writes(&self, thread_id: &[u8], parent_id: &[u8]) -> Box<Operation> {
        self.operation(|store| Ok(store.get_writes(thread(thread_id)?, checkpoint_id(parent_id)?)))
    }

    fn clear_writes(&self, thread_id: &[u8], parent_id: &[u8]) -> Box<Operation> {
        self.operation(
            |store| Ok(store.clear_writes(thread(thread_id)?, checkpoint_id(parent_id)?)),
        )
    }

    fn blob_count(&self) -> Box<Operation> {
        self.operation(|store| Ok(store.blob_count()))
    }

    fn drop_schema(&self) -> Box<Operation> {
        self.operation(|store| Ok(store.drop_schema()))
    }
}
