//! A job's row, and the sealing of its JSON.

use postgres::Row;

use super::Shared;
use crate::format::document;
use crate::format::limits::{check_key, check_name, check_value};
use crate::format::seal::{Key, Keys};
use crate::{Error, Json, Result, lineage};

/// The columns of the job `j` that [`JobRow::of`] reads.
pub(super) const COLUMNS: &str = "j.thread_id, j.job_id, j.at_checkpoint, j.content, j.attempts,
    j.started_from, j.started_us, j.submitted_us, j.ended_us";

/// A row of the table, without what only says who is to take the job and when.
#[derive(Clone, Default)]
pub(crate) struct JobRow {
    pub(crate) thread_id: String,
    pub(crate) job_id: String,
    pub(crate) at: Option<String>,
    /// The job's JSON as a [`document`], until the job ends.
    pub(crate) content: Option<Vec<u8>>,
    pub(crate) attempts: i32,
    pub(crate) started_from: Option<String>,
    pub(crate) started_us: Option<i64>,
    pub(crate) submitted_us: i64,
    pub(crate) ended_us: Option<i64>,
    pub(crate) state: String,
}

impl JobRow {
    /// A new job for the family of `thread_id`.
    pub(crate) fn new(
        thread_id: &str,
        job_id: String,
        at: Option<String>,
        job: &Json,
        shared: &Shared,
    ) -> Result<Self> {
        if at.as_deref() == Some("") {
            return Err(Error::invalid(
                "`at` must be a checkpoint's id, and is empty",
            ));
        }
        let mut row = Self {
            thread_id: lineage::root(thread_id),
            job_id,
            at,
            ..Self::default()
        };
        row.seal(job, shared.key_for(shared.storage)).map(|()| row)
    }

    pub(super) fn of(row: &Row) -> Self {
        Self {
            thread_id: row.get(0),
            job_id: row.get(1),
            at: row.get(2),
            content: row.get(3),
            attempts: row.get(4),
            started_from: row.get(5),
            started_us: row.get(6),
            submitted_us: row.get(7),
            ended_us: row.get(8),
            state: row.get(9),
        }
    }

    /// With `at` in it, a sealed answer cannot be pointed at another question.
    fn place(&self) -> [&str; 3] {
        ["job", &self.job_id, self.at.as_deref().unwrap_or_default()]
    }

    /// Checks `job` and the row's names, and makes `job` its content.
    pub(crate) fn seal(&mut self, job: &Json, key: Option<&Key>) -> Result<()> {
        check_key(&[("thread id", &self.thread_id), ("job id", &self.job_id)])?;
        check_name("checkpoint id", self.at.as_deref().unwrap_or_default())?;
        check_value("the job", job)?;
        self.content = Some(document::seal(key, &self.thread_id, &self.place(), job)?);
        Ok(())
    }

    /// The job's JSON, unless the job has ended.
    pub(crate) fn open(&self, keys: &Keys) -> Result<Option<Json>> {
        let open = |stored| document::open(keys, &self.thread_id, &self.place(), stored);
        (self.content.as_deref().map(open).transpose()).map_err(|error| {
            error.context(format_args!(
                "job {} of thread {:?}",
                self.job_id, self.thread_id
            ))
        })
    }
}
