//! The statements on jobs. Their table and its rules are in `jobs.sql` and `taking.sql`.

use std::time::Duration;

use postgres::Row;

use super::batch::SideWrite;
use super::calls::Arguments;
use super::claims::Lease;
use super::records::{self, RecordKey};
use super::{Session, Shared, locks, notices, params, tables};
use crate::format::document;
use crate::format::limits::{check_key, check_name, check_value};
use crate::format::seal::{Key, Keys};
use crate::{Json, Result, lineage};

/// A job is set aside once this many of its workers have died. A deploy that kills a worker or two
/// stays well below that.
const MOST_DEATHS: i32 = 5;

/// The columns of the job `j` that [`JobRow::of`] reads.
const COLUMNS: &str = "j.thread_id, j.job_id, j.at_checkpoint, j.content, j.attempts,
    j.started_from, j.started_us, j.submitted_us, j.ended_us";

/// The state of the job `j` as users see it.
const STATE: &str = "CASE WHEN j.holder IS NOT NULL AND EXISTS (
    SELECT FROM neograph_pg_claims AS c
    WHERE c.thread_id = j.thread_id AND c.holder = j.holder AND c.expires_at > now()
) THEN 'running' ELSE j.state END";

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
        let mut row = Self {
            thread_id: lineage::root(thread_id),
            job_id,
            at,
            ..Self::default()
        };
        row.seal(job, shared.key_for(shared.storage)).map(|()| row)
    }

    fn of(row: &Row) -> Self {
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

    fn after_commit(&self, session: &mut Session) {
        notices::send(session);
    }
}

/// What a try at a family's first job came to; `taking.sql` describes each.
pub(crate) enum Taking {
    Taken(Box<JobRow>),
    Locked,
    Stale,
    Passed,
}

/// Tries to take a family's first job under `lease`, or else the `new` one. If `is_patient`, it
/// waits a moment for the family's lock.
pub(crate) fn take(
    session: &mut Session,
    lease: &Lease,
    is_patient: bool,
    new: Option<&JobRow>,
) -> Result<Taking> {
    let (id, at) = (new.map(|it| &it.job_id), new.and_then(|it| it.at.as_ref()));
    let (ttl, content) = (lease.ttl_millis(), new.and_then(|it| it.content.as_ref()));
    let (root, holder) = (&lease.root, lease.holder);
    let sql = "SELECT * FROM neograph_pg_take_job_v3($1, $2, $3, $4, $5, $6, $7, $8)";
    let params = params![root, holder, ttl, is_patient, MOST_DEATHS, id, at, content];
    let row = match session.write(sql, &params) {
        Err(error) if locks::gave_way(&error) => return Ok(Taking::Locked),
        row => row?,
    };
    Ok(match row.get("outcome") {
        "taken" => Taking::Taken(Box::new(JobRow {
            thread_id: root.clone(),
            job_id: row.get("job"),
            at: row.get("at"),
            content: row.get("document"),
            attempts: row.get("attempt"),
            started_from: row.get("first_from"),
            started_us: row.get("first_us"),
            ..JobRow::default()
        })),
        "locked" => Taking::Locked,
        "stale" => {
            // The family's next job may be due now.
            notices::send(session);
            Taking::Stale
        }
        _ => Taking::Passed,
    })
}

/// What `neograph_pg_due_jobs_v3` found.
pub(crate) struct Due {
    pub(crate) roots: Vec<String>,
    pub(crate) floors: Vec<i64>,
    /// How long until a job is due, if none is now and that is soon.
    pub(crate) next: Option<Duration>,
    /// How long the server searched.
    pub(crate) took: Duration,
}

pub(crate) fn due(
    session: &mut Session,
    prefix: &str,
    skipped: &[String],
    floors: &[i64],
    horizon: Duration,
) -> Result<Due> {
    let (sql, horizon) = (
        "SELECT * FROM neograph_pg_due_jobs_v3($1, $2, $3, $4)",
        tables::bigint(horizon.as_micros()),
    );
    let row = &session.call(sql, &params![prefix, skipped, floors, horizon])?[0];
    let micros = |it: i64| Duration::from_micros(it.try_into().unwrap_or(0));
    Ok(Due {
        roots: row.get::<_, Option<_>>("roots").unwrap_or_default(),
        floors: row.get("new_floors"),
        next: row.get::<_, Option<i64>>("next_us").map(micros),
        took: micros(row.get("took_us")),
    })
}

/// Which jobs to list. Whatever is given must match.
pub(crate) struct Filter<'a> {
    pub(crate) root: Option<String>,
    pub(crate) job_id: Option<&'a str>,
    pub(crate) prefix: &'a str,
    pub(crate) state: Option<&'a str>,
    pub(crate) after: Option<&'a (String, String)>,
    pub(crate) limit: usize,
}

/// Jobs by family, and each family's in the order that they were submitted.
pub(crate) fn list(session: &mut Session, filter: Filter) -> Result<Vec<JobRow>> {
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
