//! Jobs: what is to be done to a thread, kept until a worker has done it.
//!
//! A job runs under a claim on its family, so taking one is in `claim/`. This module has what the
//! sender and the operator do.

pub(crate) mod progress;
mod rewind;

use serde::{Deserialize, Serialize};

pub use progress::Progress;

use crate::db::batch::Change;
use crate::db::job_row::JobRow;
use crate::db::jobs::{self, Selection, Submit};
use crate::db::{Scope, Session, Transaction, notices, tables};
use crate::format::digest::Fields;
use crate::format::limits::check_name;
use crate::format::numbers::random;
use crate::format::seal::unless_keyless;
use crate::pool::Intent;
use crate::{Call, Error, ErrorKind, Json, Result, Store, lineage};

/// How [`Store::submit`] records a job.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SubmitOptions {
    /// The job runs only if this is the root's latest checkpoint when the job first starts.
    pub at: Option<String>,
    /// A later submit to the family with the same key changes nothing, and gives the same id.
    pub key: Option<String>,
}

/// The job that a [`Claim`](crate::Claim) is held for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Job {
    /// The same in every attempt, so it can serve as an idempotency key.
    pub job_id: String,
    /// What was submitted.
    pub job: Json,
    /// Counts from 1.
    pub attempt: u32,
    /// How far earlier attempts brought the run.
    pub progress: Progress,
}

/// Where a job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// It waits for a worker, for its family's earlier jobs, or out the delay of a retry.
    Queued,
    /// A worker holds it.
    Running,
    /// It kept killing its workers, or is damaged. Its family's later jobs wait behind it.
    SetAside,
    /// A worker ended it.
    Done,
    /// It never ran, because the thread had left the checkpoint that it was meant for.
    Stale,
    /// [`Store::cancel_job`] ended it.
    Cancelled,
}

impl JobState {
    /// Every state.
    pub const ALL: [Self; 6] = [
        Self::Queued,
        Self::Running,
        Self::SetAside,
        Self::Done,
        Self::Stale,
        Self::Cancelled,
    ];

    /// Its name.
    pub fn as_str(self) -> &'static str {
        [
            "queued",
            "running",
            "set_aside",
            "done",
            "stale",
            "cancelled",
        ][self as usize]
    }

    /// The state called `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.as_str() == name)
    }

    /// The state of a row.
    pub(crate) fn stored(name: &str) -> Result<Self> {
        let unknown = || Error::corrupt(format!("a job has the unknown state {name:?}"));
        Self::from_name(name).ok_or_else(unknown)
    }
}

/// One job, open or ended in the last week.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct JobInfo {
    /// The root of its family.
    pub thread_id: String,
    /// Its id.
    pub job_id: String,
    /// What was submitted. It is missing once the job has ended, if it is damaged, or if it is
    /// encrypted and the store has no keys.
    pub job: Option<Json>,
    /// Where it stands.
    pub state: JobState,
    /// The checkpoint that it is meant for.
    pub at: Option<String>,
    /// How many times it has been started.
    pub attempts: u32,
    /// Unix milliseconds by the server's clock.
    pub submitted_at: i64,
}

/// A page of jobs.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobQuery {
    /// Only those of this thread's family.
    pub thread_id: Option<String>,
    /// Only the one with this id.
    pub job_id: Option<String>,
    /// Only those of families whose roots start with this.
    pub prefix: String,
    /// Only those in this state.
    pub state: Option<JobState>,
    /// The thread and the id of the previous page's last job.
    pub after: Option<(String, String)>,
    /// The most jobs to return.
    pub limit: usize,
}

impl Default for JobQuery {
    fn default() -> Self {
        Self {
            thread_id: None,
            job_id: None,
            prefix: String::new(),
            state: None,
            after: None,
            limit: 100,
        }
    }
}

/// 32 hexadecimal digits. With a key they follow from it, so the key itself need not be stored, and
/// the table's primary key turns away a repeat.
pub(crate) fn job_id(thread_id: &str, key: Option<&str>) -> String {
    let mut fields = Fields::default();
    match key {
        Some(key) => fields.text(lineage::root(thread_id)).text(key),
        None => fields
            .number(random().cast_signed())
            .number(random().cast_signed()),
    };
    blake3::hash(fields.bytes()).to_hex()[..32].to_owned()
}

impl Store {
    /// Records a job for a thread's family, behind its open ones, and returns the job's id.
    /// [`next_job`](Self::next_job) then gives it to a worker.
    pub fn submit(&self, thread_id: &str, job: Json, options: SubmitOptions) -> Call<String> {
        let (id, shared) = (job_id(thread_id, options.key.as_deref()), &self.pool.shared);
        let row = JobRow::new(thread_id, id.clone(), options.at, &job, shared);
        // An empty key is most often a missing one, and would turn away every later job.
        let row = match options.key.as_deref() {
            Some("") => Err(Error::invalid("a job's key must not be empty")),
            _ => row,
        };
        let change = row.map(|row| Change::Side(Box::new(Submit(row, shared.key_ids.clone()))));
        Call::write(&self.pool, change, id).named("submit", Some(thread_id))
    }

    /// One page of jobs: by family, and each family's in the order that they were submitted.
    pub fn jobs(&self, query: JobQuery) -> Call<Vec<JobInfo>> {
        let thread_id = query.thread_id.clone();
        let after = query.after.iter().flat_map(|(root, id)| [root, id]);
        let checked = (after.chain(&query.thread_id).chain(&query.job_id))
            .try_for_each(|name| check_name("an id", name))
            .and(check_name("prefix", &query.prefix));
        let body = move |session: &mut Session| {
            let filter = Selection {
                root: query.thread_id.as_deref().map(lineage::root),
                job_id: query.job_id.as_deref(),
                prefix: &query.prefix,
                state: query.state.map(JobState::as_str),
                after: query.after.as_ref(),
                limit: query.limit,
            };
            let rows = tables::snapshot(session, |it| jobs::list(it, filter))?;
            rows.into_iter().map(|row| info(row, session)).collect()
        };
        (self.read(checked.map(|()| body))).named("jobs", thread_id.as_deref())
    }

    /// Queues again a job that was set aside, or ends the delay of its retry. Returns whether the
    /// job was in either case.
    pub fn retry_job(&self, thread_id: &str, job_id: &str) -> Call<bool> {
        let body = change_job(thread_id, job_id, jobs::retry);
        Call::once(&self.pool, Intent::Writes, body).named("retry_job", Some(thread_id))
    }

    /// Ends a job, and returns whether it was open. A worker that is running it loses its claim.
    pub fn cancel_job(&self, thread_id: &str, job_id: &str) -> Call<bool> {
        let body = change_job(thread_id, job_id, jobs::cancel);
        Call::once(&self.pool, Intent::Writes, body).named("cancel_job", Some(thread_id))
    }
}

/// The body of a call that makes `change` to a job, under its family's lock.
fn change_job(
    thread_id: &str,
    job_id: &str,
    change: fn(&mut Session, &str, &str) -> Result<bool>,
) -> Result<impl FnMut(&mut Session) -> Result<bool> + Send + use<>> {
    check_name("thread id", thread_id).and(check_name("job id", job_id))?;
    let (root, job_id) = ([lineage::root(thread_id)], job_id.to_owned());
    let mut transaction = Transaction::default();
    Ok(move |session: &mut Session| {
        let change = |it: &mut Session| change(it, &root[0], &job_id);
        let changed = transaction.run(session, Scope::Upkeep(&root), change)?;
        notices::send(session);
        Ok(changed)
    })
}

fn info(row: JobRow, session: &Session) -> Result<JobInfo> {
    let keys = &session.shared.keys;
    let job = match unless_keyless(keys, row.open(keys)) {
        // It has to be listed, so that it can be cancelled. `verify` says what is wrong.
        Err(error) if error.kind() == ErrorKind::Corrupt => None,
        job => job?.flatten(),
    };
    Ok(JobInfo {
        state: JobState::stored(&row.state)?,
        thread_id: row.thread_id,
        job_id: row.job_id,
        job,
        at: row.at,
        attempts: row.attempts.cast_unsigned(),
        submitted_at: row.submitted_us / 1000,
    })
}
