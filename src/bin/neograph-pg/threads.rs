//! `neograph-pg threads`.

use indicatif::{HumanBytes, HumanCount};
use neograph_pg::{Store, ThreadInfo, ThreadQuery};
use serde::Serialize;

use crate::failure::Outcome;
use crate::listing::Column::{self, Left, Right};
use crate::listing::{self, Listing};
use crate::server::Server;
use crate::{args, lookup, text};

pub const COLUMNS: &[Column] = &[
    Left("THREAD"),
    Right("CHECKPOINTS"),
    Right("SIZE"),
    Left("LAST ACTIVITY (UTC)"),
    Left("STATE"),
    Left("NOTES"),
];

pub fn cells(thread: &ThreadInfo) -> Vec<String> {
    let claimed = thread.claimed.then(|| "claimed".to_owned());
    let subgraphs = (thread.subgraphs > 0).then(|| text::counted(thread.subgraphs, "subgraph"));
    vec![
        thread.thread_id.clone(),
        HumanCount(thread.checkpoints).to_string(),
        HumanBytes(thread.bytes).to_string(),
        text::time(thread.last_activity),
        match &thread.waiting_at {
            Some(node) => format!("waiting at {node}"),
            None => thread.state.as_str().to_owned(),
        },
        Vec::from_iter(claimed.into_iter().chain(subgraphs)).join("; "),
    ]
}

struct Threads {
    store: Store,
    query: ThreadQuery,
}

impl Listing for Threads {
    type Item = ThreadInfo;

    const COLUMNS: &[Column] = COLUMNS;
    const CURSOR: &str = "--after";

    fn fetch(&self, after: Option<String>, limit: usize) -> Outcome<Vec<ThreadInfo>> {
        let query = ThreadQuery {
            after,
            limit,
            ..self.query.clone()
        };
        Ok(self.store.threads(query).wait()?)
    }

    fn key(thread: &ThreadInfo) -> &str {
        &thread.thread_id
    }

    fn cells(&self, thread: &ThreadInfo, _: Option<&ThreadInfo>) -> Vec<String> {
        cells(thread)
    }

    fn json(thread: &ThreadInfo) -> Outcome<impl Serialize> {
        Ok(thread)
    }
}

pub fn run(server: &Server, args: args::Threads) -> Outcome {
    let store = server.reader()?;
    lookup::require_families(&store, args.family.as_slice())?;
    let query = ThreadQuery {
        prefix: args.prefix.unwrap_or_default(),
        families: !args.flat && args.family.is_none(),
        state: args.state,
        family_of: args.family,
        ..ThreadQuery::default()
    };
    listing::print(&Threads { store, query }, args.after, &args.page)
}
