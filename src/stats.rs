//! Counters for monitoring.

/// Counters since the store opened, and two gauges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Stats {
    /// Calls made.
    pub calls: u64,
    /// Calls that failed, cancelled ones included.
    pub errors: u64,
    /// Statements sent again, after a broken connection, a conflict or an outdated baseline.
    pub retries: u64,
    /// Connections opened in place of lost or discarded ones.
    pub reconnects: u64,
    /// Connections running a call now.
    pub connections_in_use: u64,
    /// Calls waiting for a connection now.
    pub calls_waiting: u64,
    /// The sum of all waits for a connection.
    pub wait_micros: u64,
    /// Write statements that committed.
    pub batches: u64,
    /// The writes that those statements carried.
    pub batched_writes: u64,
    /// The most writes in one of them.
    pub largest_batch: u64,
    /// JSON sent in those writes.
    pub bytes_sent: u64,
    /// JSON left unsent because the server had it.
    pub bytes_saved: u64,
}
