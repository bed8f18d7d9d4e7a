//! Printing what a long call finds while it runs.

use std::sync::mpsc;

use neograph_pg::Call;
use serde::Serialize;

use crate::failure::Outcome;
use crate::output::{self, JsonArray};

pub type Sender<B> = Box<dyn Fn(B) + Send>;

enum Event<B, T> {
    Found(B),
    Ended(neograph_pg::Result<T>),
}

/// Runs a call, and gives `each` on this thread whatever the call sends.
pub fn follow<B: Send + 'static, T: Send + 'static>(
    call: impl FnOnce(Sender<B>) -> Call<T>,
    mut each: impl FnMut(B) -> Outcome,
) -> Outcome<T> {
    // Bounded, so that a slow reader of the output slows the work and nothing piles up.
    let (sender, events) = mpsc::sync_channel(1);
    let found = sender.clone();
    call(Box::new(move |batch| drop(found.send(Event::Found(batch)))))
        .start(move |result| drop(sender.send(Event::Ended(result))));
    loop {
        match events.recv().expect("a call always ends with its callback") {
            Event::Found(batch) => each(batch)?,
            Event::Ended(result) => return Ok(result?),
        }
    }
}

/// A JSON object of a list, which is written as its items arrive, and then some totals.
pub struct JsonReport {
    /// The list's name, until that is written.
    name: Option<&'static str>,
    items: JsonArray,
}

impl JsonReport {
    pub fn new(name: &'static str) -> Self {
        Self {
            name: Some(name),
            items: JsonArray::default(),
        }
    }

    pub fn extend(&mut self, items: impl IntoIterator<Item = impl Serialize>) -> Outcome {
        self.begin()?;
        self.items.extend(items)
    }

    /// `totals` is a structure, whose members follow the list.
    pub fn end(mut self, totals: &impl Serialize) -> Outcome {
        self.begin()?;
        self.items.end()?;
        output::line(serde_json::to_string(totals)?.replacen('{', ",", 1))
    }

    fn begin(&mut self) -> Outcome {
        (self.name.take()).map_or(Ok(()), |name| output::write(format!(r#"{{"{name}":"#)))
    }
}
