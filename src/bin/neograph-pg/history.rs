//! `neograph-pg history`.

use neograph_pg::{ErrorKind, HistoryEntry, HistoryQuery, Phase, Store};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::failure::{Failure, Outcome};
use crate::listing::Column::{self, Left, Right};
use crate::listing::{self, Listing};
use crate::server::Server;
use crate::{args, lookup, text};

struct History {
    store: Store,
    query: HistoryQuery,
}

#[derive(Serialize)]
struct JsonEntry<'a> {
    checkpoint_id: &'a str,
    parent_id: &'a str,
    step: i64,
    timestamp: i64,
    current_node: &'a str,
    next_nodes: &'a [String],
    interrupt_phase: &'a str,
    changed_channels: &'a [String],
    starts_branch: bool,
    metadata: &'a RawValue,
}

impl History {
    fn notes(&self, entry: &HistoryEntry, below: Option<&HistoryEntry>) -> String {
        let (node, parent) = (&entry.current_node, &entry.parent_id);
        let phase = match entry.interrupt_phase {
            Phase::Before => Some(format!("interrupt before {node}")),
            Phase::After => Some(format!("interrupt after {node}")),
            Phase::NodeInterrupt => Some(format!("interrupt in {node}")),
            Phase::Updated => Some("state edited".to_owned()),
            Phase::Completed => None,
        };
        // A filter leaves gaps everywhere, and they say nothing.
        let jumps = self.query.metadata.is_none() && below.is_some_and(|below| below.id != *parent);
        let descent = match (entry.starts_branch, jumps) {
            (true, _) => Some(format!("branch from {parent}")),
            (false, true) if parent.is_empty() => Some("new run".to_owned()),
            (false, true) => Some(format!("follows {parent}")),
            (false, false) => None,
        };
        Vec::from_iter(phase.into_iter().chain(descent)).join("; ")
    }
}

impl Listing for History {
    type Item = HistoryEntry;

    const COLUMNS: &[Column] = &[
        Left("CHECKPOINT"),
        Right("STEP"),
        Left("TIME (UTC)"),
        Left("NODE"),
        Left("CHANGED"),
        Left("NOTES"),
    ];

    fn fetch(&self, last: Option<&HistoryEntry>, limit: usize) -> Outcome<Vec<HistoryEntry>> {
        let before = last.map(|it| &it.id).or(self.query.before.as_ref());
        let query = HistoryQuery {
            before: before.cloned(),
            limit,
            ..self.query.clone()
        };
        let page = self.store.history(query).wait();
        page.map_err(|error| match before {
            Some(id) if error.kind() == ErrorKind::InvalidInput => {
                Failure::no_checkpoint(&self.query.thread_id, id)
            }
            _ => error.into(),
        })
    }

    fn next_page(&self, last: &HistoryEntry) -> String {
        listing::option("--before", &last.id)
    }

    fn cells(&self, entry: &HistoryEntry, below: Option<&HistoryEntry>) -> Vec<String> {
        vec![
            entry.id.clone(),
            entry.step.to_string(),
            text::time(entry.timestamp),
            entry.current_node.clone(),
            text::some_of(&entry.changed_channels),
            self.notes(entry, below),
        ]
    }

    fn json(entry: &HistoryEntry) -> Outcome<impl Serialize> {
        Ok(JsonEntry {
            checkpoint_id: &entry.id,
            parent_id: &entry.parent_id,
            step: entry.step,
            timestamp: entry.timestamp,
            current_node: &entry.current_node,
            next_nodes: &entry.next_nodes,
            interrupt_phase: entry.interrupt_phase.as_str(),
            changed_channels: &entry.changed_channels,
            starts_branch: entry.starts_branch,
            metadata: serde_json::from_str(entry.metadata.as_str())?,
        })
    }
}

pub fn run(server: &Server, args: args::History) -> Outcome {
    let store = server.reader()?;
    lookup::require_thread(&store, &args.thread)?;
    let before = lookup::checkpoint(&store, &args.thread, args.before.as_deref())?;
    let query = HistoryQuery {
        before,
        metadata: args.metadata,
        ..HistoryQuery::new(args.thread)
    };
    listing::print(&History { store, query }, &args.page)
}
