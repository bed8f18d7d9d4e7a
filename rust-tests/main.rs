//! Every Rust test, in one binary so that it links once.

mod citus;
#[cfg(feature = "cli")]
mod cli;
mod connect;
mod faults;
mod jobs;
mod maintenance;
mod memory;
mod migration;
mod runs;
mod storage;
mod support;
