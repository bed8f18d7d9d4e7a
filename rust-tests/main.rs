//! Every Rust test, in one binary so that it links once.

mod storage;
mod support;
