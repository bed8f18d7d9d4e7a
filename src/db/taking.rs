//! The statements with which a worker finds a job and takes it; `taking.sql` has their functions.

use std::time::Duration;

use super::claims::Lease;
use super::job_row::JobRow;
use super::{Session, locks, notices, params, tables};
use crate::Result;

/// A job is set aside once this many of its workers have died. A deploy that kills a worker or two
/// stays well below that.
const MOST_DEATHS: i32 = 5;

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
