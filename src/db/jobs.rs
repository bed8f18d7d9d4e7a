//! The statements that record, list and change jobs. `jobs.sql` has their table and its rules.

use postgres::Row;

use super::batch::SideWrite;
use super::calls::Arguments;
use super::job_row::{COLUMNS, JobRow};
use super::records::{self, RecordKey};
use super::{Session, params, tables};
use crate::Result;

/// The state of the job `j` as users see it.
const STATE: &str = "CASE WHEN j.holder IS NOT NULL AND EXISTS (
    SELECT FROM neograph_pg_claims AS c
    WHERE c.thread_id = j.thread_id AND c.holder = j.holder AND c.expires_at > now()
) THEN 'running' ELSE j.state END";

/// The write that records a job, and the ids of the store's keys. No claim fences it: a sender may
/// share its store with a run that has lost one.
pub(crate) struct Submit(pub(crate) JobRow, pub(crate) String);

impl SideWrite for Submit {
    fn thread_id(&self) -> &str {
        &self.0.thread_id
    }

    fn function(&self) -> &'static str {
        "neograph_pg_submit_v3"
    }

    fn arguments<'a>(&'a self, call: &mut Arguments<'a>) {
        call.with("job", &self.0.job_id)
            .with("at", self.0.at.as_deref())
            .with("document", self.0.content.as_deref())
            .with("keys", &self.1);
    }

    fn bytes(&self) -> usize {
        self.0.content.as_ref().map_or(0, Vec::len)
    }

    fn is_shareable(&self) -> bool {
        true
    }
}

/// Which jobs to list. Whatever is given must match.
pub(crate) struct Selection<'a> {
    pub(crate) root: Option<String>,
    pub(crate) job_id: Option<&'a str>,
    pub(crate) prefix: &'a str,
    pub(crate) state: Option<&'a str>,
    pub(crate) after: Option<&'a (String, String)>,
    pub(crate) limit: usize,
}

/// Jobs by family, and each family's in the order that they were submitted.
pub(crate) fn list(session: &mut Session, filter: Selection) -> Result<Vec<JobRow>> {
    let sql = format!(
        "SELECT {COLUMNS}, {STATE} FROM neograph_pg_jobs AS j
        WHERE ($1 IS NULL OR j.thread_id = $1) AND ($2 IS NULL OR j.job_id = $2)
            AND j.thread_id LIKE $3 AND ($4 IS NULL OR {STATE} = $4)
            AND ($5 IS NULL OR j.thread_id >= $5 AND (
                j.thread_id > $5 OR (j.submitted_us, j.job_id) > (coalesce((
                    SELECT submitted_us FROM neograph_pg_jobs WHERE thread_id = $5 AND job_id = $6
                ), 0), $6)
            ))
        ORDER BY j.thread_id, j.submitted_us, j.job_id LIMIT $7"
    );
    let (root, id) = filter.after.map(|(root, id)| (root, id)).unzip();
    let (like, most) = (tables::pattern(filter.prefix), tables::bigint(filter.limit));
    let params = params![
        filter.root,
        filter.job_id,
        like,
        filter.state,
        root,
        id,
        most
    ];
    let rows = tables::read(session, &sql, &params)?;
    Ok(rows.iter().map(JobRow::of).collect())
}

/// For each thread, the jobs among these records.
pub(crate) fn fetch(
    session: &mut Session,
    wanted: &[(&str, &[RecordKey])],
) -> Result<Vec<Vec<JobRow>>> {
    let lookup = format!(
        "SELECT {COLUMNS}, j.state FROM neograph_pg_jobs AS j
        WHERE j.thread_id = asked.thread_id AND j.job_id = wanted.key ->> 0 OFFSET 0"
    );
    let each = records::rows(session, wanted, RecordKey::of_job, &lookup)?;
    let jobs = |rows: &Vec<(_, Row)>| rows.iter().map(|(_, row)| JobRow::of(row)).collect();
    Ok(each.iter().map(jobs).collect())
}

/// Whether the family has a job that has started and not ended.
pub(crate) fn is_under_way(session: &mut Session, root: &str) -> Result<bool> {
    let sql = "SELECT FROM neograph_pg_jobs
        WHERE thread_id = $1 AND ended_us IS NULL AND attempts > 0 LIMIT 1";
    Ok(!tables::read(session, sql, &params![root])?.is_empty())
}

// The rest are for a transaction that holds the lock of the job's family.

/// Stores a job as it was exported, or gives one that is there this content. An imported family's
/// jobs do not run until [`advance`] is called.
pub(crate) fn write(session: &mut Session, job: &JobRow) -> Result<()> {
    let sql = "INSERT INTO neograph_pg_jobs (
            thread_id, job_id, at_checkpoint, content, attempts, started_from, started_us,
            submitted_us, ended_us, state
        ) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
        ON CONFLICT (thread_id, job_id) DO UPDATE SET content = excluded.content";
    let params = params![
        job.thread_id,
        job.job_id,
        job.at,
        job.content,
        job.attempts,
        job.started_from,
        job.started_us,
        job.submitted_us,
        job.ended_us,
        job.state
    ];
    session.call(sql, &params).map(drop)
}

/// Makes the family's first open job due.
pub(crate) fn advance(session: &mut Session, root: &str) -> Result<()> {
    (session.query("SELECT neograph_pg_advance_v3($1)", &params![root])).map(drop)
}

/// Makes a job due now, if it is set aside or waits out a retry's delay. Returns whether it did.
pub(crate) fn retry(session: &mut Session, root: &str, job_id: &str) -> Result<bool> {
    let sql = "UPDATE neograph_pg_jobs SET state = 'queued', deaths = 0, due_us = submitted_us
        WHERE thread_id = $1 AND job_id = $2 AND holder IS NULL
            AND (state = 'set_aside' OR due_us IS NOT NULL AND attempts > 0)
        RETURNING true";
    Ok(!session.query(sql, &params![root, job_id])?.is_empty())
}

/// Ends an open job, and the claim that it runs under. Returns whether it was open.
pub(crate) fn cancel(session: &mut Session, root: &str, job_id: &str) -> Result<bool> {
    let sql = "SELECT holder FROM neograph_pg_jobs
        WHERE thread_id = $1 AND job_id = $2 AND ended_us IS NULL";
    let Some(row) = session.query(sql, &params![root, job_id])?.pop() else {
        return Ok(false);
    };
    let holder: Option<i64> = row.get(0);
    let sql = "DELETE FROM neograph_pg_claims WHERE thread_id = $1 AND holder = $2";
    session.query(sql, &params![root, holder])?;
    let sql = "SELECT neograph_pg_end_job_v3($1, $2, 'cancelled')";
    session.query(sql, &params![root, job_id]).map(|_| true)
}
