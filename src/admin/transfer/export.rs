//! Writing out whole families and items of the long-term memory, from one snapshot.

use std::collections::BTreeSet;
use std::io::Write;

use serde::Serialize;

use super::abortable::abortable;
use super::lines::{FORMAT, Line, VERSION};
use super::stored;
use crate::admin::scan::{BATCH_ROWS, Threads};
use crate::db::family::descendants;
use crate::db::memory::{PAGE_ROWS, Range};
use crate::db::threads::present;
use crate::db::{Session, tables};
use crate::{Call, Error, Result, Store, lineage};

/// Lines are passed on once they take this much, which is what a pipe holds.
const BUFFER_BYTES: usize = 64 << 10;

/// What to export.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ExportOptions {
    /// The families of these threads.
    pub thread_ids: Vec<String>,
    /// Or those whose roots start with this. An empty prefix means all.
    pub prefix: Option<String>,
    /// With either or alone, the long-term memory under this namespace. An empty one means all.
    pub namespace: Option<Vec<String>>,
}

/// What `export` wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Exported {
    /// Families.
    pub families: u64,
    /// Their checkpoints.
    pub checkpoints: u64,
    /// Their pending writes.
    pub pending_writes: u64,
    /// Items of the long-term memory.
    #[serde(skip_serializing_if = "crate::admin::items::is_zero")]
    pub items: u64,
}

impl Exported {
    pub(super) fn count(&mut self, line: &Line) {
        self.checkpoints += u64::from(matches!(line, Line::Checkpoint(_)));
        self.pending_writes += u64::from(matches!(line, Line::PendingWrite(_)));
        self.items += u64::from(matches!(line, Line::MemoryItem(_)));
    }
}

impl Store {
    /// Writes whole families as JSON Lines, decrypted and from one snapshot: their histories,
    /// pending writes, budgets, jobs and labels. It is an error if a thread that is named has no rows.
    ///
    /// `sink` gets whole lines, on any thread. It may block, which keeps a connection and the
    /// snapshot until the call is cancelled or the store closes; the store's timeout is for each
    /// wait on the server.
    pub fn export(
        &self,
        options: ExportOptions,
        sink: impl Write + Send + 'static,
    ) -> Call<Exported> {
        let ((mut sink, watch), mut failure) = (abortable(sink), None);
        let body = options.threads().map(|_| {
            let mut attempt = move |session: &mut Session| {
                failure.clone().map_or(Ok(()), Err)?;
                let mut output = Output::new(&mut sink);
                let written = tables::snapshot(session, |it| export(it, &options, &mut output));
                // Once the sink has some lines, a failure is final: a retry would see another
                // snapshot.
                failure = written.clone().err().filter(|_| output.has_begun);
                written.and_then(|()| output.finish())
            };
            move |session: &mut Session| watch.during(session, &mut attempt)
        });
        self.read(body).named("export", None)
    }
}

impl ExportOptions {
    fn threads(&self) -> Result<Threads> {
        match (&self.prefix, self.thread_ids.is_empty()) {
            (Some(prefix), true) => Threads::with_prefix(prefix),
            (None, false) => Threads::named(BTreeSet::from_iter(self.thread_ids.clone())),
            (None, true) if self.namespace.is_some() => Threads::named(Vec::new()),
            _ => Err(Error::invalid(
                "give either thread ids or a prefix, or only a namespace",
            )),
        }
    }
}

fn export(
    session: &mut Session,
    options: &ExportOptions,
    output: &mut Output<impl Write>,
) -> Result<()> {
    session.allow_idling()?;
    let present = present(session, options.thread_ids.clone())?;
    for id in &options.thread_ids {
        if !present.contains(id) && descendants(session, std::slice::from_ref(id))?[0].is_empty() {
            return Err(Error::invalid(format!("thread {id:?} has no checkpoints")));
        }
    }
    let mut threads = options.threads()?;
    while !threads.is_done() {
        let ids = threads.ahead(session, BATCH_ROWS)?;
        threads.advance(ids.len());
        let (roots, mut members) = (threads.roots(&ids), Vec::new());
        for (root, below) in roots.iter().zip(descendants(session, &roots)?) {
            if threads.meet(root, !below.is_empty(), &ids) {
                members.extend([root.clone()].into_iter().chain(below));
            }
        }
        stored::each_record(session, members, |line| output.record(&line))?;
        session.restart_timeout();
    }
    output.end_family();
    let mut items = options.namespace.as_deref().map(Range::new);
    while let Some(items) = items.as_mut().filter(|it| !it.is_done) {
        for stored in items.page(session, PAGE_ROWS)? {
            output.add(&Line::MemoryItem(stored.open(&session.shared.keys)?))?;
        }
        session.restart_timeout();
    }
    Ok(())
}

/// Puts the header and the ends around the records.
struct Output<'a, W> {
    sink: &'a mut W,
    buffer: Vec<u8>,
    has_begun: bool,
    /// The root and the number of records so far.
    family: Option<(String, u64)>,
    exported: Exported,
}

impl<'a, W: Write> Output<'a, W> {
    fn new(sink: &'a mut W) -> Self {
        let mut output = Self {
            sink,
            buffer: Vec::new(),
            has_begun: false,
            family: None,
            exported: Exported::default(),
        };
        output.push(&Line::Header {
            format: FORMAT.to_owned(),
            version: VERSION,
        });
        output
    }

    fn push(&mut self, line: &Line) {
        line.write(&mut self.buffer);
        self.buffer.push(b'\n');
    }

    fn record(&mut self, line: &Line) -> Result<()> {
        let root = lineage::root(line.thread_id().unwrap_or_default());
        if self.family.as_ref().is_some_and(|(open, _)| *open != root) {
            self.end_family();
        }
        self.family.get_or_insert((root, 0)).1 += 1;
        self.add(line)
    }

    fn add(&mut self, line: &Line) -> Result<()> {
        self.exported.count(line);
        self.push(line);
        match self.buffer.len() {
            ..BUFFER_BYTES => Ok(()),
            _ => self.pass_on(),
        }
    }

    fn end_family(&mut self) {
        if let Some((root, records)) = self.family.take() {
            self.exported.families += 1;
            self.push(&Line::FamilyEnd { root, records });
        }
    }

    fn pass_on(&mut self) -> Result<()> {
        self.has_begun = true;
        let written = self.sink.write_all(&self.buffer);
        self.buffer.clear();
        (written.and_then(|()| self.sink.flush()))
            .map_err(|error| Error::invalid(format!("cannot write the export: {error}")))
    }

    fn finish(mut self) -> Result<Exported> {
        let (families, items) = (self.exported.families, self.exported.items);
        self.push(&Line::End { families, items });
        self.pass_on().map(|()| self.exported)
    }
}
