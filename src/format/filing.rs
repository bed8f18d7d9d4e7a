//! The version number that a value's row is filed under, and the mark on a compact checkpoint.
//!
//! A channel's version restarts with each run, so it does not identify a value. Spare numbers come
//! from the version and the digest, so every writer picks the same one without asking.

use super::delta::Digest;
use crate::{Phase, Storage};

/// Rows below this number have no JSONB mirror. NeoGraph's own store never reaches them, because
/// its versions count up from zero.
const COMPACT_BELOW: i64 = -(1 << 62);

/// In front of the phase, this makes NeoGraph's own store throw rather than read null values.
pub(crate) const COMPACT_MARK: &str = "compact:";

/// The number to try first, and the one to use if another value has it.
pub(crate) fn numbers(storage: Storage, version: i64, digest: &Digest) -> (i64, i64) {
    let [a, b, c, d, e, f, g, h, ..] = *digest;
    let offset = (i64::from_le_bytes([a, b, c, d, e, f, g, h]) ^ version) & ((1 << 62) - 1);
    match storage {
        Storage::Compatible => (version, (1 << 62) + offset),
        Storage::Compact => (i64::MIN + offset, i64::MIN + (offset ^ 1)),
    }
}

pub(crate) fn storage_of(filed: i64) -> Storage {
    if filed < COMPACT_BELOW {
        Storage::Compact
    } else {
        Storage::Compatible
    }
}

pub(crate) fn stored_phase(phase: Phase, storage: Storage) -> String {
    match storage {
        Storage::Compatible => phase.as_str().to_owned(),
        Storage::Compact => [COMPACT_MARK, phase.as_str()].concat(),
    }
}

pub(crate) fn parse_phase(stored: &str) -> crate::Result<Phase> {
    Phase::from_name(stored.strip_prefix(COMPACT_MARK).unwrap_or(stored))
        .ok_or_else(|| crate::Error::corrupt(format!("unknown interrupt_phase {stored:?}")))
}
