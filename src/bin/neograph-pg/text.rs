//! Stored text, times and counts, as people read them.

use std::fmt::Write;
use std::time::{Duration, UNIX_EPOCH};

use indicatif::HumanCount;

/// The first instant of the year 10000, in Unix milliseconds.
const END_OF_DATES: u64 = 253_402_300_800_000;

/// How many names of a long list are shown.
pub const SHOWN: usize = 4;

/// C0, DEL and C1; then the line separators and the marks that reorder text.
fn steers_terminal(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
}

/// `text` on one line, with whatever a terminal would act on spelled out.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if steers_terminal(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The same JSON value, with whatever a terminal would act on as an escape.
pub fn inert_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            // Unescaped, these can only be the space between tokens.
            '\n' | '\t' => shown.push(c),
            '\r' => shown.push(' '),
            _ if steers_terminal(c) => drop(write!(shown, "\\u{:04x}", u32::from(c))),
            _ => shown.push(c),
        }
    }
    shown
}

/// Unix milliseconds in UTC. A writer can store any number, and one that is no date stays a number.
pub fn time(millis: i64) -> String {
    match u64::try_from(millis) {
        Ok(0) => "-".to_owned(),
        Ok(millis @ ..END_OF_DATES) => {
            let time = UNIX_EPOCH + Duration::from_millis(millis);
            let stamp = humantime::format_rfc3339_seconds(time).to_string();
            stamp.trim_end_matches('Z').replace('T', " ")
        }
        _ => millis.to_string(),
    }
}

/// `1 thread`, `2,000 threads`.
pub fn counted(count: u64, noun: &str) -> String {
    match (count, noun) {
        (1, _) => format!("1 {noun}"),
        (_, "family") => format!("{} families", HumanCount(count)),
        _ => format!("{} {noun}s", HumanCount(count)),
    }
}

/// The first few names, and how many more there are.
pub fn some_of(names: &[String]) -> String {
    first_of(&names[..names.len().min(SHOWN)], names.len())
}

/// The same, given only the first of `all` names.
pub fn first_of(names: &[String], all: usize) -> String {
    match all.saturating_sub(names.len()) {
        _ if all == 0 => "-".to_owned(),
        0 => names.join(", "),
        more => format!("{} +{more} more", names.join(", ")),
    }
}
