//! The calls whose arguments and results cross as JSON: upkeep, counters, claims and jobs.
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

use super::handle::Handle;
use super::operation::{Operation, Reply, Won};
use super::types::shared::Stream;
use crate::error::contain;
use crate::sync::Mutex;
use crate::{
    Call, Claim, ClaimOptions, Diff, Error, Fate, Json, Removed, Result, Store, SubmitOptions,
};

/// The arguments of the methods for claims, jobs and labels, each of which gives only its own.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FamilyArguments {
    thread_id: String,
    prefix: String,
    ttl: Duration,
    wait: Duration,
    at: Option<String>,
    key: Option<String>,
    job: Option<Json>,
    job_id: String,
    labels: Json,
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
            "claim" => self.claiming(arguments, |store, it, options| {
                store.claim_if(&it.thread_id, it.at, it.job, options)
            }),
            "next_job" => self.claiming(arguments, |store, it, options| {
                store.next_job(&it.prefix, options)
            }),
            "submit" => self.about_family(arguments, |store, it| {
                let (at, key) = (it.at, it.key);
                let job = it.job.unwrap_or_default();
                store.submit(&it.thread_id, job, SubmitOptions { at, key })
            }),
            "jobs" => self.answer(|store| Ok(store.jobs(parse(arguments)?))),
            "retry_job" => self.about_family(arguments, |store, it| {
                store.retry_job(&it.thread_id, &it.job_id)
            }),
            "cancel_job" => self.about_family(arguments, |store, it| {
                store.cancel_job(&it.thread_id, &it.job_id)
            }),
            "set_labels" => self.about_family(arguments, |store, it| {
                store.set_labels(&it.thread_id, it.labels)
            }),
            "thread" => self.about_family(arguments, |store, it| store.thread(&it.thread_id)),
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

    fn about_family<T: Serialize + Send + 'static>(
        &self,
        arguments: &[u8],
        make: impl FnOnce(&Store, FamilyArguments) -> Call<T>,
    ) -> Box<Operation> {
        self.answer(|store| Ok(make(store, parse(arguments)?)))
    }

    /// An operation that gives a claim, or perhaps none.
    fn claiming<T: Into<Option<Claim>> + Send + 'static>(
        &self,
        arguments: &[u8],
        make: impl FnOnce(&Store, FamilyArguments, ClaimOptions) -> Call<T>,
    ) -> Box<Operation> {
        let make = |store: &Store| {
            let it: FamilyArguments = parse(arguments)?;
            let (ttl, wait) = (it.ttl, it.wait);
            Ok(make(store, it, ClaimOptions { ttl, wait }))
        };
        // Weak, so that destroying the store still ends a claim's wait.
        let store = self.store().map(Arc::downgrade).unwrap_or_default();
        self.operation(make, |claim| {
            let claim = claim.into();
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
