//! A fixed set of connections, and the calls that wait for them.
//!
//! A call becomes a ticket in the queue. A worker thread takes it, alone or in a batch, with a free
//! slot. A blocking caller that is next in line does so itself, which saves two thread switches.
//!
//! A ticket is for a write, which is one statement and may share it, or for a task, which is a
//! closure. A long task runs in steps, and gives its connection back after each. `run.rs` runs
//! either kind, and `retry.rs` decides whether a failure is worth another try.
//!
//! Each module uses only those before it: `background`, `caller`, `ticket`, `lines`, `pace`, `slot`,
//! `retry`, `run`, `queue`, `schedule`, `dispatch`, `workers`, `listener`, `call` and `opening`.

pub(crate) mod background;
mod call;
mod caller;
mod dispatch;
mod lines;
mod listener;
mod opening;
mod pace;
mod queue;
mod retry;
mod run;
mod schedule;
mod slot;
mod ticket;
mod workers;

pub use call::{Call, Canceller};
pub(crate) use dispatch::{Pool, closed};
pub(crate) use listener::NEXT_JOB;
pub(crate) use ticket::Intent;
