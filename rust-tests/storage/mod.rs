//! What is saved is what loads.

mod appends;
mod exact;
pub mod model;
mod plans;
