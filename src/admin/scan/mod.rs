//! The one way to go through many threads, in bounded memory.
//!
//! [`Threads`] gives their ids a batch at a time, which is all that erasing and pruning need. On
//! top of that, [`Scan`] gives their records a [`Page`] at a time. A page may hold many short
//! threads or a stretch of a long one, and whoever reads it need not care which.

mod page;
mod records;
mod threads;

pub(super) use page::{PAGE_BYTES, Page, Part, Records};
pub(super) use records::Scan;
pub(super) use threads::{BATCH_ROWS, Threads};
