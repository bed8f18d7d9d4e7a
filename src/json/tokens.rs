//! What JSON's grammar allows and the engine's parser refuses: a number that is too large for a
//! double, and half of a surrogate pair. The engine never writes either, but an import could bring
//! one, and its checkpoint would then never load.

use crate::{Error, Result};

/// Fails if valid JSON holds such a token.
pub(crate) fn check(json: &[u8]) -> Result<()> {
    match find(json, true) {
        Some((at, what)) => Err(Error::invalid(format!(
            "not JSON that the engine can read: {what} at byte {at}"
        ))),
        None => Ok(()),
    }
}

/// Whether pieces cut out of JSON may hold one. Where their strings start is not known, so text in
/// a string can be mistaken for a number.
pub(crate) fn may_be_in(pieces: &[u8]) -> bool {
    find(pieces, false).is_some()
}

fn find(text: &[u8], knows_strings: bool) -> Option<(usize, &'static str)> {
    let (mut at, mut in_string) = (0, false);
    while let Some(rest) = text.get(at..).filter(|rest| !rest.is_empty()) {
        at += match rest[0] {
            b'"' => {
                in_string = knows_strings && !in_string;
                1
            }
            b'\\' => match (code_unit(rest), rest.get(6..).and_then(code_unit)) {
                (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
                (Some(0xd800..0xe000), _) => return Some((at, "half of a surrogate pair")),
                _ => 2,
            },
            _ if in_string => memchr::memchr2(b'"', b'\\', rest)?,
            // A whole word is taken, so that the middle of a hexadecimal id is not read as a
            // number.
            first => {
                let is_in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b".+-".contains(byte);
                let word = &rest[..rest.iter().take_while(is_in_word).count()];
                if matches!(first, b'0'..=b'9' | b'-') && is_too_large(word) {
                    return Some((at, "a number that is too large for a double"));
                }
                word.len().max(1)
            }
        };
    }
    None
}

/// The number in the `\uXXXX` that `text` starts with.
fn code_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(br"\u")?.get(..4)?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

fn is_too_large(word: &[u8]) -> bool {
    let number = str::from_utf8(word).ok().and_then(|it| it.parse().ok());
    number.is_some_and(f64::is_infinite)
}
