//! A tail is JSON of a value's own type that holds what was added at its end: `[1,2]` and the tail
//! `[3]` make `[1,2,3]`. Arrays, objects and strings can have one.
//!
//! The server extends a JSONB mirror by a tail, which spares it parsing the whole value. Format 1
//! stored tails where format 2 stores patches.

use super::digest::{Digest, digest};
use crate::{Error, Result};

/// The part of a value that its base lacks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tail {
    start: usize,
}

/// The digest of `text`, and its tail if it extends or equals the value that had `base_len` bytes
/// and `base_digest`. The text is hashed once for both.
pub(super) fn digest_and_tail(
    text: &[u8],
    base_len: usize,
    base_digest: &Digest,
) -> (Digest, Option<Tail>) {
    let Some(tail) = Tail::after(text, base_len) else {
        return (digest(text), None);
    };
    let (shared, added) = text.split_at(base_len - 1);
    let mut hasher = blake3::Hasher::new();
    hasher.update(shared);
    let extends = hasher.clone().update(&text[text.len() - 1..]).finalize() == *base_digest;
    (
        hasher.update(added).finalize().into(),
        extends.then_some(tail),
    )
}

impl Tail {
    fn after(bytes: &[u8], base_len: usize) -> Option<Self> {
        // An empty base has no last item for a comma to follow.
        if base_len <= 2 || base_len > bytes.len() {
            return None;
        }
        let start = base_len - 1;
        match (bytes[0], bytes[start]) {
            (b'"', _) => Some(Self { start }),
            (b'[' | b'{', _) if base_len == bytes.len() => Some(Self { start }),
            // Without the comma, `[12]` would count as an append to `[1]`.
            (b'[' | b'{', b',') => Some(Self { start: start + 1 }),
            _ => None,
        }
    }

    /// The tail as JSON, cut from the value that it was found in.
    pub(super) fn text(self, value: &str) -> String {
        [&value[..1], &value[self.start..]].concat()
    }
}

/// What takes the place of a value's last byte when `tail` extends it.
pub(crate) fn ending(tail: &[u8]) -> Result<[&[u8]; 2]> {
    match tail {
        [] | [_] => Err(Error::corrupt("a tail is not JSON")),
        [opener, rest @ ..] if *opener == b'"' || rest.len() == 1 => Ok([b"", rest]),
        [_, rest @ ..] => Ok([b",", rest]),
    }
}
