//! What we know of how NeoGraph's engines name threads and link checkpoints.
//!
//! - A subgraph runs on a thread of its own, whose name holds its parent's. A thread and its
//!   descendants are a family, and the thread at the top is its root.
//! - `ScopedCheckpointStore` wraps each id in its tenant's prefix, after the engine has named it.
//! - The Program runtime names a thread by a hash, and keeps the record of its waiting elsewhere.
//! - A resume from a node's interrupt reads the checkpoints before it: see `ancestors.sql`.

use crate::json;

/// A subgraph's thread is `subgraph/<scope><length>:<parent><length>:<node>…`.
const SUBGRAPH: &str = "subgraph/";
const SCOPES: [&str; 3] = ["thread/", "run/", ""];

/// A tenant's thread is `__neograph_tenant__<length>:<tenant>:<length>:<thread>`.
const TENANT: &str = "__neograph_tenant__";

/// What a subgraph's thread is indexed by: its name from its root's length on. The condition picks
/// the rows that have such a key.
pub(crate) const FAMILY_KEY: &str = "(substring(thread_id, \
    'subgraph/(?:thread/|run/)?(?:[0-9]+:subgraph/(?:thread/|run/)?)*([0-9]+:.*)') COLLATE \"C\")";
pub(crate) const HAS_FAMILY_KEY: &str = "strpos(thread_id, 'subgraph/') > 0";

/// Whether a checkpoint that is not an edit pauses its run. A run with a budget starts with one
/// that has the phase of a pause, and goes straight on.
pub(crate) const IS_PAUSE: &str =
    "(interrupt_phase NOT LIKE '%completed' AND current_node <> '__managed_bank_root__')";

/// Defines `needed` from `kept`, checkpoints of the thread `asked.thread_id`.
pub(crate) const ANCESTORS: &str = include_str!("ancestors.sql");

/// Where an edit's metadata says which kind of checkpoint it stands in for.
const RESUME_PHASE: [&str; 2] = ["_neograph", "admin_resume_phase"];

/// Metadata keys of a checkpoint that was copied from another thread, where its parent stays.
const COPIED: [&str; 2] = ["forked_from", "migrated_from"];

/// For the thread `asked.thread_id`: its latest checkpoint, if one that a resume reads is missing.
pub(crate) const STRANDED: &str = include_str!("stranded.sql");

/// The text of a `<length>:<text>` at the start, and what follows it.
fn unframe(framed: &str) -> Option<(&str, &str)> {
    let (length, rest) = framed.split_once(':')?;
    let is_number = length.bytes().all(|byte| byte.is_ascii_digit());
    rest.split_at_checked(length.parse().ok().filter(|_| is_number)?)
}

/// The tenants' prefixes of an id, outermost first, and the name that the engine knows.
fn untenant(mut thread_id: &str) -> (Vec<&str>, &str) {
    let mut tenants = Vec::new();
    while let Some((_, rest)) = thread_id.strip_prefix(TENANT).and_then(unframe)
        && let Some((name, "")) = rest.strip_prefix(':').and_then(unframe)
    {
        tenants.push(&thread_id[..=thread_id.len() - rest.len()]);
        thread_id = name;
    }
    (tenants, thread_id)
}

fn parent_name(name: &str) -> Option<&str> {
    let scoped = name.strip_prefix(SUBGRAPH)?;
    let framed = SCOPES.iter().find_map(|scope| scoped.strip_prefix(scope))?;
    let (parent, rest) = unframe(framed)?;
    unframe(rest).map(|_| parent)
}

/// The thread's parent, and so on up to its root.
pub(crate) fn ancestors(thread_id: &str) -> impl Iterator<Item = String> {
    let (tenants, name) = untenant(thread_id);
    let parents = std::iter::successors(parent_name(name), |name| parent_name(name));
    let wrap = |name: String, tenant: &&str| format!("{tenant}{}:{name}", name.len());
    parents.map(move |name| tenants.iter().rev().fold(name.to_owned(), wrap))
}

/// The thread at the top of this one's family.
pub(crate) fn root(thread_id: &str) -> String {
    ancestors(thread_id)
        .last()
        .unwrap_or_else(|| thread_id.to_owned())
}

pub(crate) fn is_subgraph(thread_id: &str) -> bool {
    parent_name(untenant(thread_id).1).is_some()
}

/// Whether it is a `per_thread` subgraph's, where each call adds its input to the last call's state.
pub(crate) fn outlives_its_call(thread_id: &str) -> bool {
    let scoped = untenant(thread_id).1.strip_prefix(SUBGRAPH);
    scoped.is_some_and(|it| it.starts_with(SCOPES[0]))
}

/// Whether `thread_id` is below `ancestor`, at any depth.
pub(crate) fn descends(thread_id: &str, ancestor: &str) -> bool {
    ancestors(thread_id).any(|id| id == ancestor)
}

/// How to find the subgraphs in a thread's family. It may find others too.
pub(crate) struct FamilySearch {
    /// Their [`FAMILY_KEY`] is this, and then a digit.
    pub(crate) key: String,
    /// Their ids start with this.
    pub(crate) tenant: String,
}

pub(crate) fn search(thread_id: &str) -> FamilySearch {
    let root = root(thread_id);
    let (tenants, name) = untenant(&root);
    // The key's pattern would start matching in the wrong place, so every subgraph is looked at.
    let misleads = root.contains(SUBGRAPH) && (name.starts_with(SUBGRAPH) || !tenants.is_empty());
    FamilySearch {
        key: if misleads {
            String::new()
        } else {
            format!("{}:{name}", name.len())
        },
        tenant: tenants.first().copied().unwrap_or_default().to_owned(),
    }
}

/// Where the families whose roots start with `prefix` are to be found: among the ids that start
/// with the text that this returns and, if it says so, among the subgraphs' [`FAMILY_KEY`]s too.
pub(crate) fn range(prefix: &str) -> (&str, bool) {
    // A tenant's subgraphs have its prefix, but not that of their root.
    let after_tenant = (prefix.strip_prefix(TENANT).and_then(unframe)).map_or("", |(_, rest)| rest);
    match &prefix[..prefix.len() - after_tenant.len()] {
        start if start.starts_with(SUBGRAPH) => (SUBGRAPH, false),
        start => (start, !SUBGRAPH.starts_with(start)),
    }
}

/// Whether the Program runtime named the thread. The Program's own record, which is kept elsewhere,
/// says whether it waits and which of its checkpoints it needs.
pub(crate) fn is_program(thread_id: &str) -> bool {
    let hash = untenant(thread_id).1.strip_prefix("sha256:");
    hash.is_some_and(|hash| hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// Whether a task is named as the engine names those of this step: `s<step>:<node>`.
pub(crate) fn is_engine_task(task_id: &str, step: i64) -> bool {
    let number = task_id.strip_prefix('s').and_then(|it| it.split_once(':'));
    number.is_some_and(|(number, _)| number.parse() == Ok(step))
}

/// The part of a checkpoint's metadata that this module's SQL reads, which encryption leaves
/// visible.
pub(crate) fn routing_in(metadata: &str) -> String {
    let [outer, inner] = RESUME_PHASE;
    let mut visible = serde_json::Value::Null;
    if json::at(metadata, &RESUME_PHASE) == Some(r#""node_interrupt""#) {
        visible[outer][inner] = "node_interrupt".into();
    }
    for mark in COPIED {
        if json::at(metadata, &[mark]).is_some() {
            visible[mark] = true.into();
        }
    }
    visible.to_string()
}

#[cfg(test)]
#[path = "../../rust-tests/maintenance/names.rs"]
mod tests;
