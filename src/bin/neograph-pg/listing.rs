//! Long lists, fetched and printed a page at a time, as a table or as JSON.

use serde::Serialize;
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
    /// The option that takes the key of a page's last item.
    const CURSOR: &str;

    /// Up to `limit` items, following the one whose key is `cursor`.
    fn fetch(&self, cursor: Option<String>, limit: usize) -> Outcome<Vec<Self::Item>>;
    fn key(item: &Self::Item) -> &str;
    /// The item's row. `below` is the item that follows it.
    fn cells(&self, item: &Self::Item, below: Option<&Self::Item>) -> Vec<String>;
    fn json(item: &Self::Item) -> Outcome<impl Serialize>;
}

pub fn print<L: Listing>(listing: &L, mut cursor: Option<String>, page: &Page) -> Outcome {
    let mut left = if page.all { usize::MAX } else { page.limit };
    let (mut table, mut array) = (Table::new(L::COLUMNS), JsonArray::default());
    let mut is_empty = true;
    loop {
        let wanted = left.min(ROWS_PER_FETCH);
        // One more than is wanted tells whether the list goes on.
        let items = listing.fetch(cursor.take(), wanted + 1)?;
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
            cursor = shown.last().map(|item| L::key(item).to_owned());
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
    if let Some(key) = cursor {
        output::note(format!(
            "There are more: add --all, or {} for the next page.",
            option(L::CURSOR, &key)
        ));
    }
    Ok(())
}

/// An option that is safe to paste into a shell.
fn option(name: &str, value: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.:/@+".contains(c);
    if value.chars().all(is_plain) {
        format!("{name}={value}")
    } else {
        format!("{name} with the last id")
    }
}
