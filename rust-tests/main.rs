//! Every Rust test, in one binary so that it links once.

mod connect;
mod maintenance;
mod migration;
mod storage;
mod support;
