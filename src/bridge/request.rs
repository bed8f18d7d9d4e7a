//! The calls whose arguments and results cross as JSON: upkeep, counters and claims.
//!
//! The names in that JSON are those of the crate's own options and results, so nothing here or in
//! the Python module spells out a field. Stored JSON, such as metadata, travels inside a string.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use cxx::SharedPtr;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::ffi::shared::Stream;
use super::handle::Handle;
use super::operation::{Operation, Reply, Won};
use crate::error::contain;
use crate::sync::Mutex;
use crate::{Call, ClaimOptions, Diff, Error, Fate, Removed, Result, Store};

#[derive(Deserialize)]
struct ClaimArguments {
    thread_id: String,
    ttl: Duration,
    wait: Duration,
    at: Option<String>,
}

#[derive(Deserialize)]
struct DiffArguments {
    thread_id: String,
    from_id: Option<String>,
    to_id: Option<String>,
}

/// The one option that `prune`, `expire` and `delete_threads` share.
#[derive(Deserialize)]
struct DryRun {
    dry_run: bool,
}

#[derive(Serialize)]
struct RemovedWithFates {
    #[serde(flatten)]
    removed: Removed,
    fates: Vec<Fate>,
}

type Report = Box<dyn FnMut(Vec<Fate>) + Send>;

fn parse<T: DeserializeOwned>(arguments: &[u8]) -> Result<T> {
    serde_json::from_slice(arguments).map_err(|error| Error::invalid(error.to_string()))
}

impl Handle {
    pub(super) fn request(
        &self,
        method: &str,
        arguments: &[u8],
        stream: SharedPtr<Stream>,
    ) -> Box<Operation> {
        if let Some(method) = method.strip_prefix("memory.") {
            return self.memory_request(method, arguments);
        }
        let stream = Io(stream);
        match method {
            "threads" => self.answer(|store| Ok(store.threads(parse(arguments)?))),
            "history" => self.answer(|store| Ok(store.history(parse(arguments)?))),
            "diff" => self.diff(arguments),
            "prune" => self.removal(arguments, Store::prune_each),
            "expire" => self.removal(arguments, Store::expire_each),
            "delete_threads" => self.removal(arguments, Store::delete),
            "sweep_archive" => self.answer(|store| Ok(store.sweep_archive(parse(arguments)?))),
            "export_threads" => self.answer(|store| Ok(store.export(parse(arguments)?, stream))),
            "import_threads" => self.answer(|store| Ok(store.import(stream, |_, _| ()))),
            "blob_count" => self.answer(|store| Ok(store.blob_count())),
            "drop_schema" => self.answer(|store| Ok(store.drop_schema())),
            "stats" => Operation::ended(contain(|| Ok(Reply::json(self.store()?.stats())))),
            "claim" => self.claim(arguments),
            _ => Operation::ended(Err(Error::invalid(format!("no method {method:?}")))),
        }
    }

    fn answer<T: Serialize + Send + 'static>(
        &self,
        make: impl FnOnce(&Store) -> Result<Call<T>>,
    ) -> Box<Operation> {
        self.operation(make, Reply::json)
    }

    fn diff(&self, arguments: &[u8]) -> Box<Operation> {
        let make = |store: &Store| {
            let it: DiffArguments = parse(arguments)?;
            Ok(store.diff(&it.thread_id, it.from_id.as_deref(), it.to_id.as_deref()))
        };
        self.operation(make, |diff: Diff| {
            Reply::json(json!({"from_id": diff.from, "to_id": diff.to, "patch": diff.patch()}))
        })
    }

    fn removal<Options: DeserializeOwned>(
        &self,
        arguments: &[u8],
        method: impl FnOnce(&Store, Options, Report) -> Call<Removed>,
    ) -> Box<Operation> {
        let fates = Arc::new(Mutex::new(Vec::new()));
        let so_far = Arc::clone(&fates);
        let make = |store: &Store| {
            // Only a dry run keeps the fates, which take memory for each thread.
            let report: Report = match parse::<DryRun>(arguments)?.dry_run {
                true => Box::new(move |batch| so_far.lock().extend(batch)),
                false => Box::new(drop),
            };
            Ok(method(store, parse(arguments)?, report))
        };
        self.operation(make, move |removed| {
            let fates = std::mem::take(&mut *fates.lock());
            Reply::json(RemovedWithFates { removed, fates })
        })
    }

    fn claim(&self, arguments: &[u8]) -> Box<Operation> {
        let make = |store: &Store| {
            let it: ClaimArguments = parse(arguments)?;
            let (ttl, wait) = (it.ttl, it.wait);
            Ok(store.claim_if(&it.thread_id, it.at, None, ClaimOptions { ttl, wait }))
        };
        // Weak, so that destroying the store still ends a claim's wait.
        let store = self.store().map(Arc::downgrade).unwrap_or_default();
        self.operation(make, |claim| {
            let claim = Some(claim);
            Reply::Claim(Won { claim, store })
        })
    }
}

/// Where an export goes, or an import comes from.
struct Io(SharedPtr<Stream>);

fn failed() -> io::Error {
    io::Error::other("the stream failed")
}

impl io::Read for Io {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read(into).try_into().map_err(|_| failed())
    }
}

impl io::Write for Io {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let written = self.0.write(lines).then_some(lines.len());
        written.ok_or_else(failed)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
