//! Every Rust test, in one binary so that it links once.

mod connect;
mod migration;
mod storage;
mod support;
