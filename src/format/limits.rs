//! What a write may hold.

use crate::json::scan::Scanner;
use crate::{Error, Json, Result};

/// A B-tree entry holds 2,704 bytes, of which headers and numeric columns take under 100.
pub const MAX_KEY_BYTES: usize = 2600;

/// A JSONB value holds 256 MiB, and can be somewhat larger than its text.
pub const MAX_VALUE_BYTES: usize = 200 << 20;

/// Half of PostgreSQL's cap on one message, 1 GiB.
pub const MAX_CALL_BYTES: usize = 512 << 20;

/// PostgreSQL's text cannot hold NUL, and a name cut short there would be another name.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    if name.contains('\0') {
        return Err(Error::invalid(format!("{what} contains a NUL character")));
    }
    Ok(())
}

/// Checks names that share one index entry.
pub(crate) fn check_key(parts: &[(&str, &str)]) -> Result<()> {
    for (what, name) in parts {
        check_name(what, name)?;
    }
    let bytes = parts.iter().map(|(_, name)| name.len()).sum();
    if bytes <= MAX_KEY_BYTES {
        return Ok(());
    }
    let whats: Vec<_> = parts.iter().map(|(what, _)| *what).collect();
    check_size(bytes, MAX_KEY_BYTES).map_err(|error| error.context(whats.join(" plus ")))
}

pub(crate) fn check_size(bytes: usize, limit: usize) -> Result<()> {
    if bytes > limit {
        return Err(Error::invalid(format!(
            "{bytes} bytes is over the limit of {limit}"
        )));
    }
    Ok(())
}

/// Checks the size and depth of a value that is stored whole.
pub(crate) fn check_value(what: &str, value: &Json) -> Result<()> {
    check_size(value.as_str().len(), MAX_VALUE_BYTES)
        .and_then(|()| Scanner::new(value.as_str()).skip().map(drop))
        .map_err(|error| error.context(what))
}
