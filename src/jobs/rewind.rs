//! Erasing what a dead attempt saved in subgraphs, where going on from it would be wrong.
//!
//! A subgraph saves on a thread of its own, and its root saves only once the subgraph has ended or
//! paused. So a worker can die with a subgraph ahead of its root. The engine resumes a subgraph from
//! its latest checkpoint, and hands it whatever answer the root was given. That is right, except:
//!
//! - The subgraph has paused and the root has not. Nobody has seen that question, yet a resume
//!   would answer it, or pass its gate. With the pause erased, the subgraph comes to it again.
//! - The root has saved nothing, so the job's input or answer will be given again, and a subgraph
//!   would add it to a state that has it already. Then all that the job saved is erased, because
//!   other subgraphs' steps and the pending writes may rest on that subgraph's.
//!
//! The values of erased checkpoints stay until a `prune`, as later ones may be patches on them.

use crate::db::family::descendants;
use crate::db::load::{self, Pick};
use crate::db::{Scope, Session, Transaction, params, retention, tables};
use crate::{Result, lineage};

/// The engine appends each answer to the channel of this name, in the root and in the subgraph.
const MESSAGES: &str = "messages";

/// When a row was saved, in Unix microseconds by the server's clock.
const SAVED_US: &str = "neograph_pg_micros_v3(ngpg_saved_at)";

/// A subgraph's checkpoint that its root does not account for.
struct Ahead {
    id: String,
    is_pause: bool,
    is_last: bool,
    /// It may also be from an earlier job, which failed or was cancelled.
    is_this_jobs: bool,
}

/// Rewinds the family of a job that first started at `started_us`. `starts_afresh` says that the
/// root has saved nothing since. The store must hold the family's claim, which keeps other
/// stores from changing it between the looking and the erasing.
pub(super) fn rewind(
    session: &mut Session,
    root: &str,
    started_us: i64,
    starts_afresh: bool,
) -> Result<()> {
    let (subgraphs, ahead) = tables::snapshot(session, |session| {
        let subgraphs = descendants(session, &[root.to_owned()])?.remove(0);
        let ahead = ahead_of_root(session, root, &subgraphs, started_us)?;
        Ok((subgraphs, ahead))
    })?;
    let (mut doomed, mut steps, mut would_repeat) = (Vec::new(), Vec::new(), false);
    for (thread_id, mut ahead) in subgraphs.iter().zip(ahead) {
        let key = |checkpoint: Ahead| (thread_id.as_str(), checkpoint.id);
        let pauses = ahead.iter().take_while(|it| it.is_pause).count();
        doomed.extend(ahead.drain(..pauses).map(key));
        ahead.retain(|it| it.is_this_jobs);
        if let Some(latest) = ahead.first().filter(|_| starts_afresh && !would_repeat) {
            would_repeat = takes_input_again(session, thread_id, latest)?;
        }
        steps.extend(ahead.into_iter().map(key));
    }
    if would_repeat {
        doomed.extend(steps);
    } else if doomed.is_empty() {
        return Ok(());
    }
    let family = [&subgraphs[..], &[root.to_owned()]].concat();
    // A repeat finds nothing more to erase, so an unanswered commit need not be remembered.
    Transaction::default().run(session, Scope::Writing(root), |session| {
        if would_repeat {
            // Citus refuses a function of the column in a DELETE.
            let sql = "DELETE FROM neograph_checkpoint_writes
                WHERE thread_id = ANY ($1) AND ngpg_saved_at > to_timestamp($2::float8 / 1e6)";
            session.query(sql, &params![family, started_us])?;
        }
        retention::delete_checkpoints(session, &doomed)
    })
}

/// For each subgraph, the checkpoints that were saved after the root's latest, newest first.
///
/// A subgraph's pause comes just before the root's that reports it, and on Citus two servers' clocks
/// could swap those. So for a checkpoint from before the job, the engine's clock must agree.
fn ahead_of_root(
    session: &mut Session,
    root: &str,
    subgraphs: &[String],
    started_us: i64,
) -> Result<Vec<Vec<Ahead>>> {
    let sql = format!(
        "SELECT {SAVED_US}, timestamp_ms FROM neograph_checkpoints WHERE thread_id = $1
        ORDER BY {{newest_first}} LIMIT 1"
    );
    let latest = tables::read(session, &sql, &params![root])?.pop();
    let (root_us, root_ms): (Option<i64>, Option<i64>) =
        latest.map_or((None, None), |row| (row.get(0), row.get(1)));
    let sql = format!(
        r#"SELECT checkpoint_id, {{is_pause}} AND interrupt_phase NOT LIKE '%updated',
            next_nodes <@ '["__end__"]', {SAVED_US} > $2
        FROM neograph_checkpoints
        WHERE thread_id = asked.thread_id AND {SAVED_US} > coalesce($3, $2)
            AND ({SAVED_US} > $2 OR timestamp_ms > $4)
        ORDER BY {{newest_first}}"#
    );
    let ahead = |row: &postgres::Row| Ahead {
        id: row.get(0),
        is_pause: row.get(1),
        is_last: row.get(2),
        is_this_jobs: row.get(3),
    };
    let each = tables::read_each(
        session,
        subgraphs,
        &sql,
        &params![started_us, root_us, root_ms],
    )?;
    Ok(Vec::from_iter(
        each.iter().map(|rows| rows.iter().map(ahead).collect()),
    ))
}

/// Whether the job, done afresh, could add its input or answer to the subgraph's `latest` state.
fn takes_input_again(session: &mut Session, thread_id: &str, latest: &Ahead) -> Result<bool> {
    if lineage::outlives_its_call(thread_id) {
        return Ok(true);
    } else if latest.is_last {
        return Ok(false);
    }
    let checkpoint = load::one(session, Pick::InThread(thread_id, &latest.id))?;
    Ok(checkpoint.is_some_and(|it| it.channel_values.channel(MESSAGES).is_some()))
}
