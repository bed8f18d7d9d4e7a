//! A patch says how to make a text from an earlier one, its base.
//!
//! It is a count, that many steps, and then the new bytes. A step takes some of the new bytes, and
//! then copies a stretch of the base: three numbers. Whatever new bytes are left come last. Numbers
//! have 32 bits, and are big-endian.

use super::diff::{self, Stretch};
use super::limits::MAX_CALL_BYTES;
use crate::{Error, Result};

const STEP_BYTES: usize = 12;

/// The patch from `base` to `text`, unless it would save less than a quarter.
pub(super) fn between(base: &[u8], text: &[u8]) -> Option<Vec<u8>> {
    let shared = diff::shared(base, text);
    let copied: usize = shared.iter().map(|it| it.len - STEP_BYTES).sum();
    (copied > text.len() / 4).then(|| encode(text, &shared))
}

/// The patch to a `text` whose first `len` bytes are its base's.
pub(super) fn after(len: usize, text: &[u8]) -> Vec<u8> {
    let (to, from) = (0, 0);
    encode(text, &[Stretch { to, from, len }])
}

fn encode(text: &[u8], shared: &[Stretch]) -> Vec<u8> {
    let number = |number: usize| (number as u32).to_be_bytes();
    let mut patch = number(shared.len()).to_vec();
    let (mut gaps, mut done) = (Vec::new(), 0);
    for &Stretch { to, from, len } in shared {
        patch.extend([to - done, from, len].into_iter().flat_map(number));
        gaps.push(done..to);
        done = to + len;
    }
    for gap in gaps.into_iter().chain(std::iter::once(done..text.len())) {
        patch.extend_from_slice(&text[gap]);
    }
    patch
}

/// Appends what `patches` make of `root`, one after another.
///
/// They are composed first, in pairs, so each byte is copied once however many there are.
pub(crate) fn apply(root: &[u8], patches: &[&[u8]], out: &mut Vec<u8>) -> Result<()> {
    let mut whole = Recipe::default();
    whole.push(Source::New(root), root.len());
    let recipe = match patches {
        [] => whole,
        _ => compose(patches)?.on(&whole)?,
    };
    out.reserve(recipe.len());
    for (_, source) in &recipe.0 {
        if let Source::New(bytes) = source {
            out.extend_from_slice(bytes);
        }
    }
    Ok(())
}

fn compose<'a>(patches: &[&'a [u8]]) -> Result<Recipe<'a>> {
    if let [patch] = patches {
        return Recipe::parse(patch).ok_or_else(malformed);
    }
    let (older, newer) = patches.split_at(patches.len() / 2);
    compose(newer)?.on(&compose(older)?)
}

fn malformed() -> Error {
    Error::corrupt("a patch does not fit its base")
}

#[derive(Clone, Copy)]
enum Source<'a> {
    New(&'a [u8]),
    /// The base, from this offset.
    Base(usize),
}

/// A text as stretches, each with the offset at which it ends.
#[derive(Default)]
struct Recipe<'a>(Vec<(usize, Source<'a>)>);

impl<'a> Recipe<'a> {
    fn parse(patch: &'a [u8]) -> Option<Self> {
        let number = |bytes: &[u8; 4]| u32::from_be_bytes(*bytes) as usize;
        let (count, rest) = patch.split_first_chunk()?;
        let (steps, mut new) = rest.split_at_checked(number(count) * STEP_BYTES)?;
        let mut recipe = Self(Vec::with_capacity(2 * number(count) + 1));
        for [taken, from, len] in steps.as_chunks().0.as_chunks().0 {
            let bytes = new.split_off(..number(taken))?;
            recipe.push(Source::New(bytes), bytes.len());
            recipe.push(Source::Base(number(from)), number(len));
        }
        recipe.push(Source::New(new), new.len());
        (recipe.len() <= MAX_CALL_BYTES).then_some(recipe)
    }

    fn len(&self) -> usize {
        self.start_of(self.0.len())
    }

    fn start_of(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.0[before].0)
    }

    fn push(&mut self, source: Source<'a>, len: usize) {
        if len > 0 {
            self.0.push((self.len() + len, source));
        }
    }

    /// The same text, in terms of the base's own base.
    fn on(&self, base: &Self) -> Result<Self> {
        let mut composed = Self(Vec::with_capacity(self.0.len() + base.0.len()));
        for (index, &(end, source)) in self.0.iter().enumerate() {
            let len = end - self.start_of(index);
            match source {
                Source::New(_) => composed.push(source, len),
                Source::Base(from) => composed.copy(base, from, from + len)?,
            }
        }
        Ok(composed)
    }

    fn copy(&mut self, base: &Self, mut from: usize, to: usize) -> Result<()> {
        let mut index = base.0.partition_point(|&(end, _)| end <= from);
        while from < to {
            let &(end, source) = base.0.get(index).ok_or_else(malformed)?;
            let (skip, len) = (from - base.start_of(index), end.min(to) - from);
            let part = match source {
                Source::New(bytes) => Source::New(&bytes[skip..skip + len]),
                Source::Base(start) => Source::Base(start + skip),
            };
            self.push(part, len);
            (from, index) = (from + len, index + 1);
        }
        Ok(())
    }
}
