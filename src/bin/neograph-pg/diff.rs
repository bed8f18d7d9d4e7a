//! `neograph-pg diff`.

use std::collections::BTreeMap;

use neograph_pg::{Difference, Json};
use serde_json::value::RawValue;

use crate::failure::Outcome;
use crate::server::Server;
use crate::{args, lookup, output, text};

/// The characters of a value that are shown.
const LONGEST_VALUE: usize = 200;

/// The characters that are shown before the place where two long values part.
const CONTEXT: usize = 20;

pub fn run(server: &Server, args: args::Diff) -> Outcome {
    let (store, thread_id) = (server.reader()?, &args.thread);
    lookup::require_thread(&store, thread_id)?;
    let from = lookup::checkpoint(&store, thread_id, args.from.as_deref())?;
    let to = lookup::checkpoint(&store, thread_id, args.to.as_deref())?;
    let diff = store
        .diff(thread_id, from.as_deref(), to.as_deref())
        .wait()?;
    if args.json {
        return output::json_text(&format!("{}\n", diff.patch()));
    }
    let mut lines = vec![match &diff.from {
        Some(from) => format!("From {from} to {}", diff.to),
        None => format!("From nothing to {}, whose parent is not here", diff.to),
    }];
    for change in &diff.changes {
        let steps = change.path.split('/').skip(1);
        let steps = Vec::from_iter(steps.map(|it| it.replace("~1", "/").replace("~0", "~")));
        let Difference { before, after, .. } = change;
        let [before, after] = [before, after].map(|it| it.as_ref().map(Json::as_str));
        describe(&steps, before, after, &mut lines);
    }
    if lines.len() == 1 {
        lines.push("No value changed.".to_owned());
    }
    output::write(String::from_iter(
        lines.iter().map(|it| text::inert(it) + "\n"),
    ))
}

/// Names places from their channel on, and leaves out the engine's version numbers.
fn describe(steps: &[String], before: Option<&str>, after: Option<&str>, lines: &mut Vec<String>) {
    let names = Vec::from_iter(steps.iter().map(String::as_str));
    if matches!(names[..], ["channels"] | ["channels", _])
        && let Some(members) = before.xor(after).and_then(members)
    {
        for (name, value) in members {
            let [before, after] = [before, after].map(|it| it.and(Some(value.get())));
            describe(&[steps, &[name]].concat(), before, after, lines);
        }
        return;
    }
    let place = match names[..] {
        ["global_version"] | ["channels", _, "version"] => return,
        ["channels", channel, "value", ref inside @ ..] => [&[channel], inside].concat().join("/"),
        _ => format!("/{}", names.join("/")),
    };
    lines.push(match (before, after) {
        (Some(before), Some(after)) => {
            let same = before
                .chars()
                .zip(after.chars())
                .take_while(|(a, b)| a == b);
            let skipped = match same.count() {
                same if same + CONTEXT > LONGEST_VALUE => same - CONTEXT,
                _ => 0,
            };
            let [before, after] = [before, after].map(|it| excerpt(it, skipped));
            format!("~ {place}: {before} -> {after}")
        }
        (Some(before), None) => format!("- {place}: {}", excerpt(before, 0)),
        (None, after) => format!("+ {place}: {}", excerpt(after.unwrap_or_default(), 0)),
    });
}

fn members(object: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(object).ok()
}

fn excerpt(value: &str, skipped: usize) -> String {
    let mut rest = value.chars().skip(skipped);
    let shown = String::from_iter(rest.by_ref().take(LONGEST_VALUE));
    let [start, end] = [skipped > 0, rest.next().is_some()].map(|cut| if cut { "..." } else { "" });
    format!("{start}{shown}{end}")
}
