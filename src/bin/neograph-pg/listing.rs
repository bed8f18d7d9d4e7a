//! Long lists, fetched and printed a page at a time, as a table or as JSON.

use std::collections::BTreeMap;

use neograph_pg::Json;
use serde::Serialize;
use serde_json::value::RawValue;
use unicode_width::UnicodeWidthStr;

use crate::args::Page;
use crate::failure::Outcome;
use crate::output::{self, JsonArray};
use crate::text;

const ROWS_PER_FETCH: usize = 2000;

/// A longer cell is printed whole, but does not push the other rows off the screen.
const WIDEST_COLUMN: usize = 64;

pub enum Column {
    Left(&'static str),
    Right(&'static str),
}

/// Aligned columns. The heading goes out with the first rows.
pub struct Table {
    columns: &'static [Column],
    widths: Vec<usize>,
}

impl Table {
    pub fn new(columns: &'static [Column]) -> Self {
        let widths = Vec::new();
        Self { columns, widths }
    }

    pub fn print(&mut self, rows: impl IntoIterator<Item = Vec<String>>) -> Outcome {
        let inert = |row: Vec<String>| row.iter().map(|cell| text::inert(cell)).collect();
        let mut rows: Vec<Vec<String>> = rows.into_iter().map(inert).collect();
        if self.widths.is_empty() && !rows.is_empty() {
            self.widths = vec![0; self.columns.len()];
            let title = |(Column::Left(title) | Column::Right(title)): &Column| (*title).to_owned();
            rows.insert(0, self.columns.iter().map(title).collect());
        }
        for row in &rows {
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.width().min(WIDEST_COLUMN).max(*width);
            }
        }
        output::write(rows.iter().map(|row| self.line(row)).collect::<String>())
    }

    fn line(&self, row: &[String]) -> String {
        let mut line = String::new();
        for ((cell, width), column) in row.iter().zip(&self.widths).zip(self.columns) {
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            line.extend(match column {
                Column::Left(_) => [cell, &padding, "  "],
                Column::Right(_) => [&padding, cell, "  "],
            });
        }
        format!("{}\n", line.trim_end())
    }
}

/// Something that can be listed.
pub trait Listing {
    type Item;

    const COLUMNS: &[Column];

    /// Up to `limit` items that follow `last`, or else from where the arguments say to start.
    fn fetch(&self, last: Option<&Self::Item>, limit: usize) -> Outcome<Vec<Self::Item>>;
    /// The [options](option) that make the command go on after `last`.
    fn next_page(&self, last: &Self::Item) -> String;
    /// The item's row. `below` is the item that follows it.
    fn cells(&self, item: &Self::Item, below: Option<&Self::Item>) -> Vec<String>;
    fn json(item: &Self::Item) -> Outcome<impl Serialize>;
}

pub fn print<L: Listing>(listing: &L, page: &Page) -> Outcome {
    let mut left = if page.all { usize::MAX } else { page.limit };
    let (mut table, mut array) = (Table::new(L::COLUMNS), JsonArray::default());
    let (mut is_empty, mut cursor) = (true, None);
    loop {
        let wanted = left.min(ROWS_PER_FETCH);
        // One more than is wanted tells whether the list goes on.
        let mut items = listing.fetch(cursor.take().as_ref(), wanted + 1)?;
        let shown = &items[..wanted.min(items.len())];
        if page.format.json {
            array.extend(shown.iter().map(L::json).collect::<Outcome<Vec<_>>>()?)?;
        } else {
            let cells = |(index, item)| listing.cells(item, items.get(index + 1));
            table.print(shown.iter().enumerate().map(cells))?;
        }
        is_empty &= shown.is_empty();
        left -= shown.len();
        if items.len() > wanted {
            cursor = Some(items.swap_remove(wanted - 1));
        }
        if cursor.is_none() || left == 0 {
            break;
        }
    }
    if page.format.json {
        array.end()?;
        output::write("\n")?;
    } else if is_empty {
        output::note("Nothing to list.");
    }
    if let Some(last) = cursor {
        output::note(format!(
            "There are more: add --all, or {} for the next page.",
            listing.next_page(&last)
        ));
    }
    Ok(())
}

/// The members of `item`, with the one called `name` as the JSON that it holds. The library would
/// write that inside a string.
pub fn with_json_member(
    item: &impl Serialize,
    name: &str,
    json: Option<&Json>,
) -> Outcome<BTreeMap<String, Box<RawValue>>> {
    let mut members: BTreeMap<_, _> = serde_json::from_str(&serde_json::to_string(item)?)?;
    let text = json.map_or("null", Json::as_str);
    members.insert(name.to_owned(), RawValue::from_string(text.to_owned())?);
    Ok(members)
}

/// An option that is safe to paste into a shell.
pub fn option(name: &str, value: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.:/@+".contains(c);
    if value.chars().all(is_plain) {
        format!("{name}={value}")
    } else {
        format!("{name} with the last id")
    }
}
