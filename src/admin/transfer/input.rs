//! Reading an export a line at a time, and checking that it is whole.

use std::io::{BufRead, BufReader, Read};

use super::lines::{FORMAT, Line, VERSION};
use crate::format::limits::check_name;
use crate::{Error, Item, MAX_CALL_BYTES, Result, lineage};

/// Putting JSON in a string at most doubles it. The rest is room for tools that escape more.
const LONGEST_LINE: u64 = 3 * MAX_CALL_BYTES as u64;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A line, with its number in the input and its size there.
#[derive(Clone)]
pub(super) struct InputLine {
    pub(super) line: Line,
    pub(super) number: u64,
    pub(super) bytes: usize,
}

/// What an export holds, besides the records that follow a family's first.
pub(super) enum Entry {
    /// Its root, and its first record.
    Family(String, InputLine),
    Item(Item),
}

/// One export, or several end to end.
pub(super) struct Input<R> {
    source: BufReader<R>,
    /// The last line that was read.
    number: u64,
    /// How many families the export that is open has had.
    families: Option<u64>,
    /// And how many items of the long-term memory.
    items: u64,
    has_had_header: bool,
    /// The root of the family that is open, and the number of its records so far.
    family: Option<(String, u64)>,
}

impl<R: Read> Input<R> {
    pub(super) fn new(source: R) -> Self {
        Self {
            source: BufReader::with_capacity(64 << 10, source),
            number: 0,
            families: None,
            items: 0,
            has_had_header: false,
            family: None,
        }
    }

    /// An error that names the last line that was read.
    pub(super) fn bad(&self, problem: impl std::fmt::Display) -> Error {
        Error::invalid(format!("line {}: {problem}", self.number))
    }

    fn cut_short(&self) -> Error {
        self.bad("the input ends here, before the export does; it was cut short")
    }

    /// Opens the next family, or gives the next item.
    pub(super) fn next_entry(&mut self) -> Result<Option<Entry>> {
        while let Some(record) = self.read()? {
            match (&record.line, self.families) {
                (Line::Header { format, version }, None) if format == FORMAT => {
                    if *version != VERSION {
                        return Err(self.bad(format_args!(
                            "the export is of version {version}, and this release reads {VERSION}"
                        )));
                    }
                    (self.families, self.items, self.has_had_header) = (Some(0), 0, true);
                }
                (_, None) => return Err(self.bad("expected the header that starts an export")),
                (Line::MemoryItem(item), _) => {
                    self.items += 1;
                    return Ok(Some(Entry::Item(item.clone())));
                }
                (Line::End { items, .. }, _) if *items != self.items => {
                    return Err(self.bad(format_args!(
                        "the export should have {items} items, but has {}",
                        self.items
                    )));
                }
                (Line::End { families, .. }, Some(seen)) if *families == seen => {
                    self.families = None
                }
                (Line::End { families, .. }, Some(seen)) => {
                    return Err(self.bad(format_args!(
                        "the export should have {families} families, but has {seen}"
                    )));
                }
                (line, Some(seen)) => {
                    let unexpected = || self.bad("expected a record, or the end of the export");
                    let root = lineage::root(line.thread_id().ok_or_else(unexpected)?);
                    (self.families, self.family) = (Some(seen + 1), Some((root.clone(), 1)));
                    return Ok(Some(Entry::Family(root, record)));
                }
            }
        }
        match (self.families, self.has_had_header) {
            (Some(_), _) => Err(self.cut_short()),
            (None, true) => Ok(None),
            (None, false) => Err(Error::invalid("the input is empty")),
        }
    }

    /// The next record of the family that is open. Nothing means that it has ended as it should.
    pub(super) fn next_record(&mut self) -> Result<Option<InputLine>> {
        let Some((open, seen)) = self.family.take() else {
            return Ok(None);
        };
        let record = self.read()?.ok_or_else(|| self.cut_short())?;
        match &record.line {
            Line::FamilyEnd { root, records } if *root == open && *records == seen => Ok(None),
            Line::FamilyEnd { root, records } if *root == open => Err(self.bad(format_args!(
                "the family of {open:?} should have {records} records, but has {seen}"
            ))),
            line if line.thread_id().is_some_and(|id| lineage::root(id) == open) => {
                self.family = Some((open, seen + 1));
                Ok(Some(record))
            }
            _ => Err(self.bad(format_args!(
                "expected a record of the family of {open:?}, or its end"
            ))),
        }
    }

    /// The next line that is not blank.
    fn read(&mut self) -> Result<Option<InputLine>> {
        loop {
            let mut text = String::new();
            let read = (&mut self.source).take(LONGEST_LINE).read_line(&mut text);
            if matches!(read, Ok(0)) {
                return Ok(None);
            }
            self.number += 1;
            let bytes = read.map_err(|error| self.bad(format_args!("cannot read it: {error}")))?;
            let text = text.trim_start_matches(BYTE_ORDER_MARK).trim_end();
            if !text.is_empty() {
                let line = serde_json::from_str(text).map_err(|error| self.malformed(&error))?;
                let thread_id = Line::thread_id(&line).unwrap_or_default();
                check_name("thread id", thread_id).map_err(|error| self.bad(error))?;
                let number = self.number;
                return Ok(Some(InputLine {
                    line,
                    number,
                    bytes,
                }));
            }
        }
    }

    fn malformed(&self, error: &serde_json::Error) -> Error {
        // The parser sees one line, and would call each the first.
        let message = error.to_string();
        let suffix = format!(" at line 1 column {}", error.column());
        let problem = message.strip_suffix(&suffix).unwrap_or(&message);
        match error {
            _ if error.is_eof() => self.bad("its JSON is cut short, or goes on over several lines"),
            _ if error.is_syntax() => self.bad(format_args!(
                "not JSON: {problem} at column {}",
                error.column()
            )),
            _ => self.bad(problem),
        }
    }
}
