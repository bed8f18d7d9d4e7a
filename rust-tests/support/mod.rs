//! What the tests share.
pub mod certificates;
pub mod cluster;
pub mod database;
pub mod original;
pub mod records;
