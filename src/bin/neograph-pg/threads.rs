//! `neograph-pg threads`.

use indicatif::{HumanBytes, HumanCount};
use neograph_pg::{Order, Store, ThreadInfo, ThreadQuery};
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
    // They are null if they are encrypted and no key was given.
    let labels = Some(thread.labels.to_string()).filter(|it| it != "{}" && it != "null");
    vec![
        thread.thread_id.clone(),
        HumanCount(thread.checkpoints).to_string(),
        HumanBytes(thread.bytes).to_string(),
        text::time(thread.last_activity),
        match &thread.waiting_at {
            Some(node) => format!("waiting at {node}"),
            None => thread.state.as_str().to_owned(),
        },
        Vec::from_iter(claimed.into_iter().chain(subgraphs).chain(labels)).join("; "),
    ]
}

/// The thread as JSON, with its labels as an object and not as text.
pub fn json(thread: &ThreadInfo) -> Outcome<impl Serialize + use<>> {
    listing::with_json_member(thread, "labels", Some(&thread.labels))
}

struct Threads {
    store: Store,
    query: ThreadQuery,
}

impl Listing for Threads {
    type Item = ThreadInfo;

    const COLUMNS: &[Column] = COLUMNS;

    fn fetch(&self, last: Option<&ThreadInfo>, limit: usize) -> Outcome<Vec<ThreadInfo>> {
        let mut query = ThreadQuery {
            limit,
            ..self.query.clone()
        };
        if let Some(last) = last {
            query.after = Some(last.thread_id.clone());
            query.after_activity = (query.order == Order::Recent).then_some(last.last_activity);
        }
        Ok(self.store.threads(query).wait()?)
    }

    fn next_page(&self, last: &ThreadInfo) -> String {
        let after = listing::option("--after", &last.thread_id);
        match self.query.order {
            Order::Id => after,
            Order::Recent => format!("--after-activity={} {after}", last.last_activity),
        }
    }

    fn cells(&self, thread: &ThreadInfo, _: Option<&ThreadInfo>) -> Vec<String> {
        cells(thread)
    }

    fn json(thread: &ThreadInfo) -> Outcome<impl Serialize> {
        json(thread)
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
        labels: args.labels,
        order: if args.order == "recent" {
            Order::Recent
        } else {
            Order::Id
        },
        after: args.after,
        after_activity: args.after_activity,
        ..ThreadQuery::default()
    };
    listing::print(&Threads { store, query }, &args.page)
}
