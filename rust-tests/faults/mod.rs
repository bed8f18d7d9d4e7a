//! What the store does when the server, the network or the caller fails.

mod approvals;
mod cancelling;
mod changes;
mod claims;
mod closing;
mod cuts;
mod deadlines;
mod durability;
mod failover;
mod holders;
mod hooks;
mod kills;
mod lifetimes;
mod limits;
mod neighbours;
mod once;
mod pgpool;
mod pooler;
mod queueing;
pub(crate) mod stage;
mod steps;
mod surroundings;
