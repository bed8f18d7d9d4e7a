//! Moving whole families between databases, as JSON Lines.
//!
//! [`lines`] is the format. [`stored`] reads a database's records and [`input`] a file's; `export`
//! writes out the one, and `import` has [`restore`] store the other.

mod abortable;
mod export;
mod import;
mod input;
mod lines;
mod restore;
mod stored;

pub use export::{ExportOptions, Exported};
pub use import::{Arrival, Imported};
