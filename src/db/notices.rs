//! Telling idle workers that a job may be due.
//!
//! A notice is only a hint, and carries nothing: workers also look by themselves from time to time.

use std::time::Duration;

use postgres::fallible_iterator::FallibleIterator;

use super::Session;
use crate::Result;

/// Sends a notice, after the commit that made a job due. Inside that transaction it would take a
/// lock that the whole server shares and hold it through the commit, so that no two such commits
/// could overlap. Citus would also send it on a worker, where nobody listens.
///
/// The job is stored whether or not this works, so a failure is not the caller's.
pub(crate) fn send(session: &mut Session) {
    let _ = session.script("NOTIFY neograph_pg_jobs");
}

pub(crate) fn subscribe(session: &mut Session) -> Result<()> {
    session.script("LISTEN neograph_pg_jobs")
}

/// Waits for a notice for as long as `patience`, and returns whether any came.
pub(crate) fn receive(session: &mut Session, patience: Duration) -> Result<bool> {
    let mut notices = session.connection.client.notifications();
    let has_come = notices.timeout_iter(patience).next()?.is_some();
    // One look for a job answers all that have come.
    notices.iter().count()?;
    Ok(has_come)
}
