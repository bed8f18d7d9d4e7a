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
}

/// Which jobs to take.
#[derive(Clone, Copy)]
pub(crate) enum Want<'a> {
    /// Up to so many, of the families whose locks are free.
    Many(usize),
    /// The one family's, for whose lock it waits a moment.
    One,
    /// This job, which it first records in the one family, after the same wait.
    New(&'a JobRow),
}

/// Tries the families of `leases` in turn, until it has what it wants. Those that it passed over for
/// want of a job to run, or did not come to, are left out of the result.
pub(crate) fn take<'a>(
    session: &mut Session,
    leases: &'a [Lease],
    want: Want,
) -> Result<Vec<(&'a Lease, Taking)>> {
    let (wanted, is_patient, new) = match want {
        Want::Many(count) => (tables::bigint(count), false, None),
        Want::One => (1, true, None),
        Want::New(job) => (1, true, Some(job)),
    };
    let (id, at) = (new.map(|it| &it.job_id), new.and_then(|it| it.at.as_ref()));
    let (ttl, json) = (
        leases[0].ttl_millis(),
        new.and_then(|it| it.content.as_ref()),
    );
    let (roots, holders): (Vec<_>, Vec<_>) = leases.iter().map(|it| (&it.root, it.holder)).unzip();
    let sql = "SELECT * FROM neograph_pg_take_jobs_v3($1, $2, $3, $4, $5, $6, $7, $8, $9)";
    let params = params![
        roots,
        holders,
        ttl,
        wanted,
        is_patient,
        MOST_DEATHS,
        id,
        at,
        json
    ];
    let rows = match session.write(sql, &params) {
        Err(error) if locks::gave_way(&error) => {
            return Ok(leases.iter().map(|lease| (lease, Taking::Locked)).collect());
        }
        rows => rows?,
    };
    let takings = Vec::from_iter(rows.iter().map(|row| {
        let lease = &leases[row.get::<_, i32>("nth") as usize - 1];
        let taking = match row.get("outcome") {
            "locked" => Taking::Locked,
            "stale" => Taking::Stale,
            _ => Taking::Taken(Box::new(JobRow {
                thread_id: lease.root.clone(),
                job_id: row.get("job"),
                at: row.get("at"),
                content: row.get("document"),
                attempts: row.get("attempt"),
                started_from: row.get("first_from"),
                started_us: row.get("first_us"),
                ..JobRow::default()
            })),
        };
        (lease, taking)
    }));
    // The next job of a family whose first was stale may be due now.
    if takings.iter().any(|it| matches!(it.1, Taking::Stale)) {
        notices::send(session);
    }
    Ok(takings)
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

/// Which families a search is for.
#[derive(Clone, Copy)]
pub(crate) struct Search<'a> {
    pub(crate) prefix: &'a str,
    pub(crate) skipped: &'a [String],
    pub(crate) most: usize,
    /// How far ahead to look for the next job, if none is due.
    pub(crate) horizon: Duration,
}

pub(crate) fn due(session: &mut Session, search: Search, floors: &[i64]) -> Result<Due> {
    let sql = "SELECT * FROM neograph_pg_due_jobs_v3($1, $2, $3, $4, $5)";
    let (most, horizon) = (
        tables::bigint(search.most),
        tables::bigint(search.horizon.as_micros()),
    );
    let params = params![search.prefix, search.skipped, most, floors, horizon];
    let row = &session.call(sql, &params)?[0];
    let micros = |it: i64| Duration::from_micros(it.try_into().unwrap_or(0));
    Ok(Due {
        roots: row.get::<_, Option<_>>("roots").unwrap_or_default(),
        floors: row.get("new_floors"),
        next: row.get::<_, Option<i64>>("next_us").map(micros),
        took: micros(row.get("took_us")),
    })
}
