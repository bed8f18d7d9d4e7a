//! Finding runs, comparing their steps, and moving them between databases.

mod diff;
mod listing;
mod members;
mod moving;
mod refusing;

use std::io::{self, Cursor, Write};
use std::sync::mpsc;

use neograph_pg::{Checkpoint, ExportOptions, Imported, Phase, Result, Store};

use crate::maintenance::step;

/// The engine's name for the thread of a subgraph that runs as `node`.
pub fn subgraph(parent: &str, node: &str) -> String {
    format!("subgraph/{}:{parent}{}:{node}1:0", parent.len(), node.len())
}

/// The last checkpoint of a run that reached its end.
pub fn ended(thread_id: &str, id: &str) -> Checkpoint {
    Checkpoint {
        next_nodes: vec!["__end__".into()],
        ..step(thread_id, id, "", Phase::Completed)
    }
}

/// Gives each write to a closure.
struct Sink<F>(F);

impl<F: FnMut(&[u8])> Write for Sink<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn with_prefix(prefix: &str) -> ExportOptions {
    ExportOptions {
        prefix: Some(prefix.to_owned()),
        ..ExportOptions::default()
    }
}

/// `meanwhile` runs after each write.
pub fn export_with(
    store: &Store,
    options: ExportOptions,
    mut meanwhile: impl FnMut() + Send + 'static,
) -> Result<String> {
    let (sender, chunks) = mpsc::channel();
    let sink = Sink(move |bytes: &[u8]| {
        sender
            .send(String::from_utf8(bytes.into()).unwrap())
            .unwrap();
        meanwhile();
    });
    store.export(options, sink).wait()?;
    Ok(chunks.try_iter().collect())
}

pub fn export(store: &Store) -> String {
    export_with(store, with_prefix(""), || ()).unwrap()
}

fn import(store: &Store, text: &str) -> Result<Imported> {
    store.import(Cursor::new(text.to_owned()), |_, _| ()).wait()
}
