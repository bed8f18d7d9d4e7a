//! The statements that take, renew and release claims. The check in each write is in `entry.sql`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::batch::SideWrite;
use super::calls::{self, Arguments};
use super::unanswered::Families;
use super::{Session, notices, params, tables};
use crate::format::numbers::random;
use crate::{Error, ErrorKind, Result};

/// What becomes of a claim's job, if it has one, when the claim is released.
#[derive(Clone, Copy)]
pub(crate) enum Ending {
    Done,
    /// Its holder asks for another attempt after this long, behind the jobs that are due by then.
    Retry(Duration),
    /// It is due again at once, ahead of younger jobs. This is also the ending of a claim that has
    /// no job, since a job may be waiting for that claim.
    Freed,
    /// It is due again after this long. No caller saw it, so the attempt does not count.
    Unseen(Duration),
    /// It was recorded along with the claim, which no caller saw. So it is deleted.
    Withdrawn,
    /// It does not load, so it is set aside.
    Damaged,
}

impl Ending {
    fn parts(self) -> (&'static str, Duration) {
        match self {
            Self::Done => ("done", Duration::ZERO),
            Self::Retry(delay) => ("retry", delay),
            Self::Freed => ("freed", Duration::ZERO),
            Self::Unseen(delay) => ("unseen", delay),
            Self::Withdrawn => ("withdrawn", Duration::ZERO),
            Self::Damaged => ("damaged", Duration::ZERO),
        }
    }
}

/// One try at a claim, and the claim if it won.
#[derive(Clone)]
pub(crate) struct Lease {
    pub(crate) root: String,
    pub(crate) holder: i64,
    pub(crate) ttl: Duration,
    pub(crate) ending: Ending,
}

impl Lease {
    pub(crate) fn new(root: &str, ttl: Duration) -> Self {
        Self {
            root: root.to_owned(),
            holder: random().cast_signed(),
            ttl,
            ending: Ending::Freed,
        }
    }

    /// The same lease, to be released with another ending.
    pub(crate) fn with_ending(&self, ending: Ending) -> Self {
        Self {
            ending,
            ..self.clone()
        }
    }

    pub(super) fn ttl_millis(&self) -> i64 {
        self.ttl.as_millis() as i64
    }
}

pub(crate) fn taken(root: &str) -> Error {
    let message = format!("thread {root:?} is claimed by another store");
    Error::new(ErrorKind::Conflict, message)
}

pub(crate) fn lost(root: &str) -> Error {
    let message = format!(
        "the claim on thread {root:?} was lost: it lapsed, the thread was erased, or its job \
         was cancelled"
    );
    Error::new(ErrorKind::Conflict, message)
}

/// The error for the `word` with which a write function refuses a write to the family of `root`.
pub(super) fn conflict(word: &str, root: &str) -> Error {
    match word {
        "claimed" => taken(root),
        _ => lost(root),
    }
}

/// Fails if the store has lost a claim on one of the families, whose locks it holds.
pub(super) fn require_held(session: &mut Session, families: &Families) -> Result<()> {
    let mut ours = session.shared.claims.lock().clone();
    ours.retain(|root, _| families.has(root));
    for (root, holder) in &ours {
        let sql = "SELECT FROM neograph_pg_claims WHERE thread_id = $1 AND holder = $2";
        let held = session.query(sql, &params![root, holder])?;
        // One that was released meanwhile was not lost.
        if held.is_empty() && session.shared.claim_on(root) == Some(*holder) {
            return Err(lost(root));
        }
    }
    Ok(())
}

/// Takes a claim that is free, has lapsed, or is held by one of `ours`. Returns whether it did.
pub(crate) fn take(session: &mut Session, lease: &Lease, ours: &[Lease]) -> Result<bool> {
    let mut call = Arguments::of("neograph_pg_claim_v2");
    call.with("thread", &lease.root)
        .with("claim", lease.holder)
        .with("ttl_ms", lease.ttl_millis())
        .array("ours", ours.iter().map(|lease| lease.holder));
    Ok(calls::one(session, &call)?.get(0))
}

/// Extends those that are still held, in one statement.
pub(crate) fn renew(session: &mut Session, leases: &[Lease]) -> Result<()> {
    // A long erasure of one thread keeps its row locked, and must not hold up all the others.
    // Citus cannot lock rows on several shards.
    let rows = match session.shared.is_distributed() {
        false => {
            "ARRAY(SELECT thread_id FROM neograph_pg_claims WHERE thread_id = ANY ($1)
            FOR UPDATE SKIP LOCKED)"
        }
        true => "$1",
    };
    let renewed = extend(session, rows, leases);
    // One worker that is down must not let the claims on the others lapse.
    if renewed.is_err() && session.shared.is_distributed() && leases.len() > 1 {
        let each = leases.iter().map(|lease| renew_one(session, lease));
        return Vec::from_iter(each)
            .into_iter()
            .try_for_each(|it| it.map(drop));
    }
    renewed.map(drop)
}

/// Extends one, and returns whether it was still held.
pub(crate) fn renew_one(session: &mut Session, lease: &Lease) -> Result<bool> {
    Ok(extend(session, "$1", std::slice::from_ref(lease))? == 1)
}

/// One that has lapsed is still held until another store claims or writes, which deletes its row.
fn extend(session: &mut Session, rows: &str, leases: &[Lease]) -> Result<usize> {
    let roots = Vec::from_iter(leases.iter().map(|lease| &lease.root));
    let ttls = leases
        .iter()
        .map(|lease| (lease.holder, lease.ttl_millis()));
    let ttls = serde_json::json!(HashMap::<_, _>::from_iter(ttls)).to_string();
    // In seconds, because Citus refuses to add an interval that depends on a column.
    let sql = format!(
        "UPDATE neograph_pg_claims
        SET expires_at = greatest(expires_at, to_timestamp(
            date_part('epoch', now()) + ($2::jsonb ->> holder::text)::float8 / 1000
        ))
        WHERE thread_id = ANY ({rows}) AND $2::jsonb ? holder::text
        RETURNING true"
    );
    Ok(session.query(&sql, &params![roots, ttls])?.len())
}

/// The release of one lease whose job is done. As a write, it can share its commit with others.
pub(crate) struct Finish(pub(crate) Arc<Vec<Lease>>);

impl SideWrite for Finish {
    fn thread_id(&self) -> &str {
        &self.0[0].root
    }

    fn function(&self) -> &'static str {
        "neograph_pg_finish_v3"
    }

    fn arguments<'a>(&'a self, call: &mut Arguments<'a>) {
        call.with("holder", self.0[0].holder);
    }

    fn bytes(&self) -> usize {
        0
    }
}

/// Ends claims in one commit, and deals with each one's job as its lease says.
pub(crate) fn release(session: &mut Session, leases: &[Lease]) -> Result<()> {
    let mut leases = Vec::from_iter(leases);
    // The order in which every writer locks roots.
    leases.sort_by_key(|lease| &lease.root);
    let calls = Vec::from_iter(leases.into_iter().map(|lease| {
        let (ending, delay) = lease.ending.parts();
        let mut call = Arguments::of("neograph_pg_release_v3");
        call.with("thread", &lease.root)
            .with("claim", lease.holder)
            .with("ending", ending)
            .with("delay_us", tables::bigint(delay.as_micros()));
        call
    }));
    if calls::each(session, &calls)?.contains(&true) {
        notices::send(session);
    }
    Ok(())
}
