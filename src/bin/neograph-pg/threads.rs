//! `neograph-pg threads`.

use indicatif::{HumanBytes, HumanCount};
use neograph_pg::{Store, ThreadInfo, ThreadQuery};
use serde::Serialize;

use crate::failure::Outcome;
use crate::listing::Column::{self, Left, Right};
use crate::listing::{self, Listing};
use crate::server::Server;
use crate::{args, text};

pub const COLUMNS: &[Column] = &[
    Left("THREAD"),
    Right("CHECKPOINTS"),
    Right("SIZE"),
    Left("LAST ACTIVITY (UTC)"),
    Left("STATE"),
];

pub fn cells(thread: &ThreadInfo) -> Vec<String> {
    vec![
        thread.thread_id.clone(),
        HumanCount(thread.checkpoints).to_string(),
        HumanBytes(thread.bytes).to_string(),
        text::time(thread.last_activity),
        if thread.interrupted {
            "interrupted"
        } else {
            ""
        }
        .to_owned(),
    ]
}

struct Threads {
    store: Store,
    prefix: String,
}

impl Listing for Threads {
    type Item = ThreadInfo;

    const COLUMNS: &[Column] = COLUMNS;
    const CURSOR: &str = "--after";

    fn fetch(&self, after: Option<String>, limit: usize) -> Outcome<Vec<ThreadInfo>> {
        let prefix = self.prefix.clone();
        let query = ThreadQuery {
            prefix,
            after,
            limit,
            ..ThreadQuery::default()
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
    let threads = Threads {
        store: server.reader()?,
        prefix: args.prefix.unwrap_or_default(),
    };
    listing::print(&threads, args.after, &args.page)
}
