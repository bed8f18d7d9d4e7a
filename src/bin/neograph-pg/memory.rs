//! `neograph-pg memory`.

use indicatif::HumanBytes;
use neograph_pg::{DeleteOptions, ErrorKind, Item, ItemQuery, Storage, Store};
use serde::Serialize;

use crate::args::{Consent, ListItems, Memory};
use crate::failure::{Exit, Failure, Outcome};
use crate::listing::Column::{self, Left, Right};
use crate::listing::{self, Listing};
use crate::namespace::Namespace;
use crate::server::Server;
use crate::{output, removal, text};

pub fn run(server: &Server, args: Memory) -> Outcome {
    let store = server.checked_reader()?;
    match args {
        Memory::List(args) => listing::print(&Items(store, &args), &args.page),
        Memory::Namespaces { prefix } => {
            let found = store.memory().list_namespaces(&prefix.0).wait()?;
            let mut lines = found.into_iter().map(|it| Namespace(it).to_string());
            lines.try_for_each(|line| output::line(text::inert_json(&line)))
        }
        Memory::Show { namespace, key } => {
            let found = store.memory().get(&namespace.0, &key).wait()?;
            let item = found.ok_or_else(|| no_item(&namespace, &key))?;
            output::json_text(item.value.as_str())?;
            output::write("\n")
        }
        Memory::Erase {
            namespace,
            key: Some(key),
            consent,
        } => erase_item(server, &store, &namespace, &key, &consent),
        Memory::Erase {
            namespace, consent, ..
        } => {
            let call = |store: &Store, dry_run, report| {
                let options = DeleteOptions {
                    namespace: Some(namespace.0.clone()),
                    dry_run,
                    ..DeleteOptions::default()
                };
                store.delete(options, report)
            };
            removal::remove(server, store, &consent, call, |_, _| String::new())
        }
    }
}

/// What a summary adds if its command dealt with any items.
pub fn and_items(count: u64) -> String {
    match count {
        0 => String::new(),
        _ => format!(" and {}", text::counted(count, "memory item")),
    }
}

fn no_item(namespace: &Namespace, key: &str) -> Failure {
    Exit::NotFound.because(format!("namespace {namespace} has no item {key:?}"))
}

fn erase_item(
    server: &Server,
    reader: &Store,
    namespace: &Namespace,
    key: &str,
    consent: &Consent,
) -> Outcome {
    match reader.memory().get(&namespace.0, key).wait() {
        // An item that cannot be read can still be erased.
        Err(error) if matches!(error.kind(), ErrorKind::Key | ErrorKind::Corrupt) => {}
        found => drop(found?.ok_or_else(|| no_item(namespace, key))?),
    }
    let report = |deleted| match (consent.format.json, deleted) {
        (true, _) => output::json(&serde_json::json!({"deleted": deleted, "items": 1})),
        (false, true) => output::line("Deleted 1 memory item."),
        (false, false) => output::line("Would delete 1 memory item."),
    };
    if consent.dry_run {
        return report(false);
    } else if !consent.yes {
        removal::confirm("Would delete 1 memory item.", || report(false))?;
    }
    let writer = server.writer(Storage::default())?;
    writer.memory().delete_item(&namespace.0, key).wait()?;
    report(true)
}

struct Items<'a>(Store, &'a ListItems);

impl Listing for Items<'_> {
    type Item = Item;

    const COLUMNS: &'static [Column] = &[
        Left("NAMESPACE"),
        Left("KEY"),
        Right("SIZE"),
        Left("UPDATED (UTC)"),
        Left("EXPIRES (UTC)"),
    ];

    fn fetch(&self, last: Option<&Item>, limit: usize) -> Outcome<Vec<Item>> {
        let Self(store, args) = self;
        let given = args
            .after
            .clone()
            .map(|it| it.0)
            .zip(args.after_key.clone());
        let query = ItemQuery {
            prefix: args.prefix.0.clone(),
            filter: args.filter.clone(),
            after: last
                .map(|it| (it.namespace.clone(), it.key.clone()))
                .or(given),
            limit,
        };
        Ok(store.memory().search(query).wait()?)
    }

    fn next_page(&self, last: &Item) -> String {
        let namespace = listing::option("--after", &Namespace(last.namespace.clone()).to_string());
        format!("{namespace} {}", listing::option("--after-key", &last.key))
    }

    fn cells(&self, item: &Item, _: Option<&Item>) -> Vec<String> {
        vec![
            Namespace(item.namespace.clone()).to_string(),
            item.key.clone(),
            HumanBytes(item.value.as_str().len() as u64).to_string(),
            text::time(item.updated_at),
            text::time(item.expires_at.unwrap_or(0)),
        ]
    }

    fn json(item: &Item) -> Outcome<impl Serialize> {
        listing::with_json_member(item, "value", Some(&item.value))
    }
}
