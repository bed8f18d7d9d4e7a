"""What the store's methods return. Times are Unix milliseconds, as in a checkpoint."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from neograph_engine import CheckpointPhase


@dataclass(frozen=True)
class Removed:
    """What `prune` or `expire` removed or, in a dry run, would remove."""

    threads: int
    """Trimmed by `prune`, deleted by `expire`."""
    checkpoints: int


@dataclass(frozen=True)
class ThreadInfo:
    """One line of `threads`."""

    thread_id: str
    checkpoints: int
    bytes: int
    last_activity: int
    interrupted: bool


@dataclass(frozen=True)
class HistoryEntry:
    """A checkpoint without its values."""

    id: str
    parent_id: str
    current_node: str
    next_nodes: list[str]
    interrupt_phase: CheckpointPhase
    metadata: Any
    step: int
    timestamp: int
    changed_channels: list[str]
    """Compared with the parent."""
    starts_branch: bool
    """The parent has an earlier child."""


@dataclass(frozen=True)
class Stats:
    """Counters since the store was opened, and two gauges."""

    calls: int
    errors: int
    retries: int
    reconnects: int
    connections_in_use: int
    """A gauge."""
    calls_waiting: int
    """A gauge."""
    wait_micros: int
    """The sum of all waits for a connection."""
    batches: int
    """Write statements."""
    batched_writes: int
    """The writes that those statements carried."""
    largest_batch: int
    bytes_sent: int
    """JSON sent in writes."""
    bytes_saved: int
    """JSON left unsent because the server had it."""
