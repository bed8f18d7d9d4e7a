//! A namespace of the long-term memory as one text: `["users", "7"]` is `memory users 7 `.
//!
//! A space ends each label. Within a label, the space, `!` and the control characters below them
//! are written as `!` and two hexadecimal digits. The space is then the lowest character, so the
//! texts sort as their lists of labels do, and those under a prefix are one range.

use std::fmt::Write;

use crate::{Error, Result};

/// What every namespace starts with. It keeps a namespace from looking like a subgraph's thread,
/// whose root it would lock. A thread that has a namespace's very name only shares its lock.
const START: &str = "memory ";

const ESCAPE: char = '!';

pub(crate) fn encode(labels: &[impl AsRef<str>]) -> String {
    let mut text = START.to_owned();
    for label in labels {
        for c in label.as_ref().chars() {
            match c {
                ..=ESCAPE => drop(write!(text, "{ESCAPE}{:02x}", u32::from(c))),
                _ => text.push(c),
            }
        }
        text.push(' ');
    }
    text
}

pub(crate) fn decode(text: &str) -> Result<Vec<String>> {
    let labels = text.strip_prefix(START).map(|it| it.split_terminator(' '));
    (labels.and_then(|labels| labels.map(unescape).collect()))
        .ok_or_else(|| Error::corrupt(format!("{text:?} is not a namespace")))
}

fn unescape(label: &str) -> Option<String> {
    let mut pieces = label.split(ESCAPE);
    let mut plain = pieces.next()?.to_owned();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        plain.push(u8::from_str_radix(digits, 16).ok()?.into());
        plain.push_str(rest);
    }
    Some(plain)
}

/// The first text after an encoded `prefix` and all the namespaces under it.
pub(crate) fn beyond(prefix: &str) -> String {
    format!("{}{ESCAPE}", &prefix[..prefix.len() - 1])
}
