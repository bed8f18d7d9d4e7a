//! What is saved is what loads.

mod appends;
mod exact;
mod model;
