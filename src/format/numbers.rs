//! The number of a value's row, and the mark on a checkpoint's phase.
//!
//! A patch always has a higher number than its base, so one scan of the primary key finds a chain.

use super::digest::Digest;
use crate::{Error, Phase, Result, Storage};

/// A channel's version restarts with each run, so it does not identify a value. A mirrored row
/// whose version is taken goes at or above this number.
const SPARE_FROM: i64 = 1 << 62;

/// Rows below this number have no JSONB mirror. NeoGraph's own store never reaches them, because
/// its versions count up from zero.
const COMPACT_BELOW: i64 = -(1 << 62);

/// A patch goes up to this far above its base, at random, so that branches seldom collide.
const WIDEST_GAP: u64 = 1 << 12;

/// The name under which compact storage keeps a whole state.
pub(super) const WHOLE_STATE: &str = "";

/// In front of the phase, these make NeoGraph's own store throw rather than read null values.
pub(crate) const COMPACT_MARK: &str = "compact:2:";
pub(crate) const ENCRYPTED_MARK: &str = "encrypted:";
const FORMAT_1_COMPACT_MARK: &str = "compact:";

/// From the system, because a process that forked would repeat its parent's seeded numbers.
pub(crate) fn random() -> u64 {
    getrandom::u64().expect("the system has randomness")
}

/// Leaves room above for a chain of any length.
fn offset(bits: u64) -> i64 {
    (bits >> 3).cast_signed()
}

/// For a whole value that is mirrored: the number to use if another value has its version. Every
/// writer picks the same one, so that the value is stored once.
pub(super) fn spare(version: i64, digest: &Digest) -> i64 {
    let [a, b, c, d, e, f, g, h, ..] = *digest;
    SPARE_FROM
        + offset(u64::from_le_bytes([a, b, c, d, e, f, g, h]) ^ (version.cast_unsigned() << 3))
}

pub(super) fn random_spare() -> i64 {
    SPARE_FROM + offset(random())
}

pub(super) fn random_compact() -> i64 {
    i64::MIN + offset(random())
}

/// The number of a patch on the row `base`, for a value of this `version`, if it can have one.
pub(super) fn above(base: i64, version: i64) -> Option<i64> {
    if (0..SPARE_FROM).contains(&base) {
        return (version > base).then_some(version);
    }
    base.checked_add(1 + (random() % WIDEST_GAP).cast_signed())
}

pub(crate) fn is_mirrored(number: i64) -> bool {
    number >= COMPACT_BELOW
}

pub(super) fn marked_phase(phase: Phase, storage: Storage) -> String {
    let mark = match storage {
        Storage::Compatible => "",
        Storage::Compact => COMPACT_MARK,
        Storage::Encrypted => ENCRYPTED_MARK,
    };
    [mark, phase.as_str()].concat()
}

/// The phase, and the storage if the checkpoint's whole state is one value.
pub(crate) fn parse_phase(stored: &str) -> Result<(Phase, Option<Storage>)> {
    let (mark, name) = stored.split_at(stored.rfind(':').map_or(0, |colon| colon + 1));
    match (Phase::from_name(name), mark) {
        (Some(phase), "" | FORMAT_1_COMPACT_MARK) => Ok((phase, None)),
        (Some(phase), COMPACT_MARK) => Ok((phase, Some(Storage::Compact))),
        (Some(phase), ENCRYPTED_MARK) => Ok((phase, Some(Storage::Encrypted))),
        _ => Err(Error::corrupt(format!(
            "unknown interrupt_phase {stored:?}"
        ))),
    }
}
