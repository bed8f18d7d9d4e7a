//! What `verify` and `convert` report.

use serde::Serialize;

use crate::Error;

/// The server found a page or a compressed value damaged on disk.
pub(super) const DATA_CORRUPTED: &str = "XX001";

/// A checkpoint, a pending write after it, or another record that is not as it should be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Damage {
    /// Its thread.
    pub thread_id: String,
    /// Its id, or nothing for a record that belongs to no checkpoint.
    pub checkpoint_id: String,
    /// What is wrong, and where.
    pub problem: String,
    /// It may pass by itself, so it does not count as a fault.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_warning: bool,
}

impl Damage {
    pub(super) fn new(thread_id: &str, checkpoint_id: &str, error: &Error) -> Self {
        Self {
            thread_id: thread_id.to_owned(),
            checkpoint_id: checkpoint_id.to_owned(),
            problem: error.to_string(),
            is_warning: false,
        }
    }
}
