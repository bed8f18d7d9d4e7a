//! The engine's `NativeArchive`, a folder in which `llm_call` keeps a second copy of each chat.
//!
//! Checkpoints, pending writes and budgets name its records, and no record names another. We only
//! look at those files and remove them: their content and their key are the engine's affair.

mod chats;
mod folder;
mod references;
mod sweep;

pub(super) use chats::{ChatCheck, LATEST, find_dependent};
pub use sweep::{SweepOptions, Swept};
