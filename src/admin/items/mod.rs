//! Upkeep of the long-term memory: the part of each command that concerns items. Erasing,
//! converting and importing them all go in [`batches`].

mod batches;
mod conversion;
mod erasure;
mod restoring;

pub(super) use conversion::ItemConversion;
pub(super) use erasure::ItemErasure;
pub(super) use restoring::ItemRestore;

/// A count of items is left out of JSON when it is zero, so that the reports and exports of those
/// who use no memory are as they were in earlier releases.
pub(super) fn is_zero(count: &u64) -> bool {
    *count == 0
}
