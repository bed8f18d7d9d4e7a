//! What the store does when the server, the network or the caller fails.

mod cancelling;
mod closing;
mod cuts;
mod deadlines;
mod failover;
mod hooks;
mod kills;
mod lifetimes;
mod limits;
mod neighbours;
mod pgpool;
mod pooler;
mod queueing;
mod stage;
mod surroundings;
