//! JSON text as a flat list of its values, each with a hash. It is built in one pass, without
//! recursion, and the text is taken to be valid.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::json::scan::Scanner;
use crate::{Error, Result};

pub(super) type Hash = u128;

struct Node {
    span: Range<usize>,
    /// The index after its last descendant.
    next: usize,
    /// Of its tokens, so spacing does not count.
    hash: Hash,
}

/// A value's children follow it. An object's are its keys and values in turn.
pub(super) struct Tree<'a> {
    text: &'a str,
    nodes: Vec<Node>,
}

impl<'a> Tree<'a> {
    /// Hashes can be compared between trees of one `seed`.
    pub(super) fn new(text: &'a str, seed: u64) -> Result<Self> {
        let malformed = || Error::corrupt("the state is not JSON");
        let (bytes, mut at) = (text.as_bytes(), 0);
        let (mut nodes, mut open) = (Vec::<Node>::new(), Vec::new());
        while let Some(&byte) = bytes.get(at) {
            let start = at;
            at += 1;
            let finished = match byte {
                b',' | b':' | b' ' | b'\t' | b'\r' | b'\n' => continue,
                b']' | b'}' => open.pop().ok_or_else(malformed)?,
                _ => {
                    let opens = matches!(byte, b'[' | b'{');
                    if !opens {
                        let token = Scanner::stored(&text[start..]).skip();
                        at = start + token.map_err(|_| malformed())?.end;
                    }
                    nodes.push(Node {
                        span: start..at,
                        next: 0,
                        hash: xxh3_128_with_seed(&bytes[start..at], seed),
                    });
                    if opens {
                        open.push(nodes.len() - 1);
                        continue;
                    }
                    nodes.len() - 1
                }
            };
            (nodes[finished].span.end, nodes[finished].next) = (at, nodes.len());
            if let Some(&parent) = open.last() {
                let both = [parent, finished].map(|node| nodes[node].hash.to_le_bytes());
                nodes[parent].hash = xxh3_128_with_seed(both.as_flattened(), !seed);
            }
        }
        match open.is_empty() && !nodes.is_empty() {
            true => Ok(Self { text, nodes }),
            false => Err(malformed()),
        }
    }

    pub(super) fn text(&self, node: usize) -> &'a str {
        &self.text[self.nodes[node].span.clone()]
    }

    pub(super) fn hash(&self, node: usize) -> Hash {
        self.nodes[node].hash
    }

    pub(super) fn children(&self, node: usize) -> Vec<usize> {
        let inside = |child: usize| (child < self.nodes[node].next).then_some(child);
        std::iter::successors(inside(node + 1), |&child| inside(self.nodes[child].next)).collect()
    }
}
