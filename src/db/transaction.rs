//! A change of several statements, with the promises of a single write.
//!
//! A save, a put, a clear and `delete_thread` are one statement each, sent by `batch.rs`. Every
//! other change to threads is a [`Transaction`]. It takes the same locks, answers to the same
//! claims, and records the same receipt, so it too takes effect once.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::locks::{self, Locks};
use super::unanswered::{Attempt, Families, Turn};
use super::{Session, claims, params, receipts, sql, tables};
use crate::{Result, lineage};

/// The threads that a transaction changes, and what other stores' claims on them mean.
///
/// In every case, a store that has lost its own claim on one of them is refused.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    /// It adds to this thread, which another store's claim forbids.
    Writing(&'a str),
    /// It erases these threads, or changes only how much of them is kept and how. That needs no
    /// claim.
    Upkeep(&'a [String]),
    /// It erases every thread.
    Everything,
}

/// A change whose outcome is a `T`. Keep it across the retries of a call: it is what remembers a
/// commit that went unanswered.
pub(crate) struct Transaction<T> {
    /// That commit, and the outcome that stands if it turns out to have happened.
    unanswered: Option<(Arc<Attempt>, T)>,
}

impl<T> Default for Transaction<T> {
    fn default() -> Self {
        Self { unanswered: None }
    }
}

impl<T> Transaction<T> {
    /// Runs `body` under the scope's locks, and commits. If the last run's commit went unanswered
    /// but did happen, this returns that run's outcome instead, and changes nothing.
    ///
    /// `body` may run several times, so it must leave all that it has learned in its outcome. When
    /// a lock is not to be had, a transaction on one family tries again. One on several fails, so
    /// that its caller can go on with fewer.
    pub(crate) fn run(
        &mut self,
        session: &mut Session,
        scope: Scope,
        mut body: impl FnMut(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let families = scope.families();
        // No earlier write of this store to these families may still arrive after this change.
        receipts::settle(session, |other| other.overlaps(&families))?;
        if let Some((attempt, _)) = &self.unanswered {
            receipts::settle_one(session, attempt)?;
            // To its receipt, a whole transaction is a commit of one write.
            let committed = attempt.applied(1)?;
            if let Some((_, outcome)) = self.unanswered.take().filter(|_| committed) {
                return Ok(outcome);
            }
        }
        let mut attempt = || self.attempt(session, scope, &families, &mut body);
        match &families {
            Families::Some(roots) if roots.len() > 1 => attempt(),
            _ => locks::giving_way(attempt),
        }
    }

    fn attempt(
        &mut self,
        session: &mut Session,
        scope: Scope,
        families: &Families,
        body: &mut impl FnMut(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let thread_ids = scope.thread_ids();
        // On Citus the receipt is kept on the worker of this thread.
        let first = thread_ids.first().copied().unwrap_or_default();
        let turn = receipts::next_turn(session, first)?;
        // Kept outside, because it is still needed if the commit fails.
        let mut outcome = None;
        let committed = session.transaction(|session| {
            session.script(tables::USE_INDEXES)?;
            if let Scope::Everything = scope {
                session.query(
                    &sql::fill("SELECT pg_advisory_xact_lock({all_threads}, 0)"),
                    &[],
                )?;
            }
            Locks::on(thread_ids.iter().copied()).take(session)?;
            enter(session, scope, first, &turn)?;
            claims::require_held(session, families)?;
            outcome = Some(body(session)?);
            Ok(())
        });
        let Err(error) = committed else {
            return Ok(outcome.expect("the body has run"));
        };
        // Without an outcome, no commit was sent.
        self.unanswered = outcome.and_then(|outcome| {
            let attempt = receipts::doubt(session, &error, turn, families.clone())?;
            Some((attempt, outcome))
        });
        Err(error)
    }
}

/// Records the transaction on its receipt, and for a write looks at the family's claim.
fn enter(session: &mut Session, scope: Scope, first: &str, turn: &Turn) -> Result<()> {
    let root = matches!(scope, Scope::Writing(_)).then(|| lineage::root(first));
    let claim = root.as_ref().and_then(|root| session.shared.claim_on(root));
    let sql = "SELECT neograph_pg_enter_v2($1, $2, $3, $4, $5, $6, 1, true)";
    let (ledger, receipt) = (&turn.ledger, turn.receipt);
    let params = params![first, root, claim, ledger, receipt, turn.number];
    let refusal: Option<String> = session.call(sql, &params)?[0].get(0);
    (refusal.zip(root)).map_or(Ok(()), |(word, root)| Err(claims::conflict(&word, &root)))
}

impl<'a> Scope<'a> {
    fn thread_ids(self) -> Vec<&'a str> {
        match self {
            Self::Writing(thread_id) => vec![thread_id],
            Self::Upkeep(thread_ids) => thread_ids.iter().map(String::as_str).collect(),
            Self::Everything => Vec::new(),
        }
    }

    fn families(self) -> Families {
        let roots = self.thread_ids().into_iter().map(lineage::root);
        match self {
            Self::Everything => Families::All,
            _ => Families::Some(BTreeSet::from_iter(roots)),
        }
    }
}
