//! Appends: a value that extends an earlier one is stored as a tail.
//!
//! A tail is JSON of the value's own type that holds only what was added: `[1,2]` and the tail
//! `[3]` make `[1,2,3]`. Arrays, objects and strings can have one.

use crate::{Error, Result};

/// BLAKE3 of a value's text. Users choose the text, so a collision must be out of their reach.
pub(crate) type Digest = [u8; blake3::OUT_LEN];

/// Following one link costs the server about as much as sending this many bytes. Allowing one
/// link for each keeps a read in proportion to the value, and full copies, which then grow
/// geometrically, in proportion to the number of appends.
const BYTES_PER_LINK: usize = 512;

pub(crate) fn digest(text: &str) -> Digest {
    blake3::hash(text.as_bytes()).into()
}

/// Whether a value of `len` bytes may be the end of a chain of `links` tails.
pub(crate) fn chain_fits(links: usize, len: usize) -> bool {
    (links + 1) * BYTES_PER_LINK <= len
}

/// The digest of `text`, and its tail if it extends or equals the value that had `base_len` bytes
/// and `base_digest`. The text is hashed once for both.
pub(crate) fn digest_and_tail(
    text: &str,
    base_len: usize,
    base_digest: &Digest,
) -> (Digest, Option<Tail>) {
    let bytes = text.as_bytes();
    let Some(tail) = Tail::after(bytes, base_len) else {
        return (digest(text), None);
    };
    let (shared, added) = bytes.split_at(base_len - 1);
    let mut hasher = blake3::Hasher::new();
    hasher.update(shared);
    let extends = hasher.clone().update(&bytes[bytes.len() - 1..]).finalize() == *base_digest;
    (
        hasher.update(added).finalize().into(),
        extends.then_some(tail),
    )
}

/// The part of a value that its base lacks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tail {
    start: usize,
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
    pub(crate) fn text(self, value: &str) -> String {
        [&value[..1], &value[self.start..]].concat()
    }
}

/// Extends the value at the end of `out` by `tail`.
pub(crate) fn append(out: &mut String, tail: &str) -> Result<()> {
    let Some((opener, rest)) = tail
        .split_at_checked(1)
        .filter(|(_, rest)| !rest.is_empty())
    else {
        return Err(Error::corrupt("a tail is not JSON"));
    };
    if rest.len() > 1 {
        out.pop();
        if opener != "\"" {
            out.push(',');
        }
        out.push_str(rest);
    }
    Ok(())
}
