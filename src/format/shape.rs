//! Takes the channels' values out of a checkpoint's `channel_values`, and puts them back.

use std::collections::HashSet;
use std::ops::Range;

use super::scan::Scanner;
use crate::Result;

pub(super) const VALUE: &str = "value";

/// The place of one channel's value in a text.
#[derive(Debug)]
pub(crate) struct Slot {
    pub(crate) channel: String,
    pub(crate) version: i64,
    pub(crate) span: Range<usize>,
}

/// Where a state keeps what has a column or a row of its own.
#[derive(Debug, Default)]
pub(crate) struct Layout {
    pub(crate) slots: Vec<Slot>,
    pub(crate) global_version: i64,
}

impl Layout {
    /// Finds the channels that can have a row: those with a value, a version that is a BIGINT
    /// from zero up, and a name that TEXT can hold. All else stays in the shape.
    ///
    /// A state and its shape give the same channels, which is how a load finds the places.
    pub(crate) fn of(state: &str) -> Result<Self> {
        let mut layout = Self::default();
        let mut seen = HashSet::new();
        Scanner::new(state).members(|key, scanner| match &*key {
            "channels" => scanner.members(|name, scanner| {
                let entry = channel_entry(state, scanner)
                    .map_err(|error| error.context(format_args!("channel {name:?}")))?;
                if let Some((version, span)) = entry
                    && !name.contains('\0')
                    && seen.insert(name.clone())
                {
                    let channel = name.into_owned();
                    layout.slots.push(Slot {
                        channel,
                        version,
                        span,
                    });
                }
                Ok(())
            }),
            "global_version" => {
                layout.global_version = counter(&state[scanner.skip()?]).unwrap_or(0);
                Ok(())
            }
            _ => scanner.skip().map(drop),
        })?;
        Ok(layout)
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

/// `text` with each slot replaced by what `fill` appends.
pub(crate) fn splice(
    text: &str,
    slots: &[Slot],
    capacity: usize,
    mut fill: impl FnMut(usize, &mut String) -> Result<()>,
) -> Result<String> {
    let mut out = String::with_capacity(capacity);
    let mut copied = 0;
    for (index, slot) in slots.iter().enumerate() {
        out.push_str(&text[copied..slot.span.start]);
        fill(index, &mut out)?;
        copied = slot.span.end;
    }
    out.push_str(&text[copied..]);
    Ok(out)
}

/// The state with `null` in place of each value that has a row.
pub(crate) fn hollow(state: &str, slots: &[Slot]) -> Result<String> {
    splice(state, slots, 64 * (slots.len() + 1), |_, out| {
        out.push_str("null");
        Ok(())
    })
}
