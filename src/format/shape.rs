//! Takes the large parts out of a checkpoint's `channel_values`, and puts them back. What is left
//! is its shape.

use std::collections::HashSet;
use std::ops::Range;

use crate::Result;
use crate::json::scan::Scanner;
use crate::json::{CHANNELS, VALUE};

pub(super) const GLOBAL_VERSION: &str = "global_version";

/// Where one channel's value lies in a text.
#[derive(Debug)]
pub(crate) struct Extent {
    pub(crate) channel: String,
    pub(crate) version: i64,
    pub(crate) span: Range<usize>,
}

/// Where a state keeps what has a column or a row of its own.
#[derive(Debug, Default)]
pub(crate) struct Layout {
    pub(crate) extents: Vec<Extent>,
    /// The members beside the channels, such as provider state, by name.
    pub(super) extras: Vec<(String, Range<usize>)>,
    pub(super) global_version: i64,
}

impl Layout {
    /// Finds the channels that can have a row: those with a value, a version that is a BIGINT
    /// from zero up, and a name that TEXT can hold. Other channels stay in the shape.
    ///
    /// A state and its shape give the same parts, which is how a load finds where each value goes.
    pub(crate) fn of(state: &str) -> Result<Self> {
        let mut layout = Self::default();
        let (mut channels, mut extras) = (HashSet::new(), HashSet::new());
        Scanner::new(state).members(|key, scanner| match &*key {
            CHANNELS => scanner.members(|name, scanner| {
                let entry = channel_entry(state, scanner)
                    .map_err(|error| error.context(format_args!("channel {name:?}")))?;
                if let Some((version, span)) = entry
                    && !name.contains('\0')
                    && channels.insert(name.clone())
                {
                    let channel = name.into_owned();
                    layout.extents.push(Extent {
                        channel,
                        version,
                        span,
                    });
                }
                Ok(())
            }),
            GLOBAL_VERSION => {
                layout.global_version = counter(&state[scanner.skip()?]).unwrap_or(0);
                Ok(())
            }
            _ => {
                let span = scanner.skip()?;
                if extras.insert(key.clone()) {
                    layout.extras.push((key.into_owned(), span));
                }
                Ok(())
            }
        })?;
        Ok(layout)
    }

    /// The state with `null` in place of each channel's value and each extra.
    pub(super) fn hollow(&self, state: &str) -> String {
        let extents = self.extents.iter().map(|extent| &extent.span);
        let spans = extents.chain(self.extras.iter().map(|(_, span)| span));
        splice(state, spans.map(|span| (span.clone(), "null")))
    }
}

fn channel_entry(state: &str, scanner: &mut Scanner) -> Result<Option<(i64, Range<usize>)>> {
    let (mut version, mut value) = (None, None);
    scanner.members(|key, scanner| {
        let span = scanner.skip()?;
        match &*key {
            VALUE => value = value.take().or(Some(span)),
            "version" => version = version.or(counter(&state[span])),
            _ => {}
        }
        Ok(())
    })?;
    Ok(version.zip(value))
}

fn counter(number: &str) -> Option<i64> {
    number.parse().ok().filter(|&count| count >= 0)
}

/// `text` with some spans, which do not overlap, replaced.
pub(super) fn splice<'a>(
    text: &'a str,
    changes: impl Iterator<Item = (Range<usize>, &'a str)>,
) -> String {
    let mut changes = Vec::from_iter(changes);
    changes.sort_by_key(|(span, _)| span.start);
    let (mut pieces, mut copied) = (Vec::with_capacity(2 * changes.len() + 1), 0);
    for (span, replacement) in changes {
        pieces.extend([&text[copied..span.start], replacement]);
        copied = span.end;
    }
    pieces.push(&text[copied..]);
    pieces.concat()
}
