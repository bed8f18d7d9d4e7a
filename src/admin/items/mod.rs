//! Upkeep of the long-term memory. Erasing, converting and importing items all go in [`batches`].

mod batches;
mod erasure;
