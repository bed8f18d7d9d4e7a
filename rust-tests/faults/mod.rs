//! What the store does when the server, the network or the caller fails. `docs/failures.md` names
//! each of these tests beside its promise.

mod cancelling;
mod closing;
mod cuts;
mod deadlines;
mod failover;
mod kills;
mod limits;
mod neighbours;
mod pooler;
mod queueing;
mod stage;
mod surroundings;
