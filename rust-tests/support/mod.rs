//! What the tests share.
pub mod certificates;
pub mod cluster;
pub mod database;
pub mod original;
pub mod pgbouncer;
pub mod pgpool;
pub mod process;
pub mod proxy;
pub mod records;
pub mod rivals;
pub mod shapes;
pub mod started;
pub mod walker;
