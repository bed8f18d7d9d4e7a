"""What the store's methods return. Times are Unix milliseconds, as in a checkpoint."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from neograph_engine import CheckpointPhase

RunState = Literal["waiting", "unfinished", "finished"]
JobState = Literal["queued", "running", "set_aside", "done", "stale", "cancelled"]
Progress = Literal["none", "unfinished", "done"]


@dataclass(frozen=True)
class Fate:
    """What a dry run says of one thread."""

    thread_id: str
    checkpoints: int
    """How many would go."""
    spared: (
        Literal[
            "family_active", "waiting", "program", "claimed", "job", "needed_to_resume"
        ]
        | None
    )
    """Why more stay."""


@dataclass(frozen=True)
class Removed:
    """What was removed or, in a dry run, would be."""

    threads: int
    """Trimmed by `prune`, or deleted."""
    checkpoints: int
    fates: list[Fate] = field(default_factory=list, compare=False, repr=False)
    """Only from a dry run."""
    items: int = 0
    """Of the long-term memory."""


@dataclass(frozen=True)
class Swept:
    """What became of an archive's records."""

    removed: int
    """In a dry run, those that would be."""
    bytes: int
    """Their size."""
    named: int
    """Those that stay because the database names them."""
    recent: int
    """Those that stay because they are new, or were opened during the sweep."""


@dataclass(frozen=True)
class Diff:
    """What changed in a thread's state between two checkpoints."""

    from_id: str | None
    """None if there is no parent, and the patch starts from `{}`."""
    to_id: str
    patch: list[dict[str, Any]]
    """A JSON Patch (RFC 6902) of `channel_values`."""


@dataclass(frozen=True)
class Transferred:
    """What was exported or imported. A family is a thread with its subgraphs."""

    families: int
    checkpoints: int
    pending_writes: int
    unchanged: int = 0
    """Families that an import found there already."""
    items: int = 0
    """Of the long-term memory."""


@dataclass(frozen=True)
class ThreadInfo:
    """One line of `threads`."""

    thread_id: str
    checkpoints: int
    bytes: int
    last_activity: int
    interrupted: bool
    state: RunState
    """Paused at an interrupt, under way or failed, or at its end."""
    waiting_at: str | None
    """The node, if it is waiting."""
    subgraphs: int
    """In a list of families, how many other threads it has."""
    claimed: bool
    latest: str | None = None
    """The id of its latest checkpoint, to `claim` it or `submit` to it `at`."""
    labels: dict[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class JobInfo:
    """One line of `jobs`."""

    thread_id: str
    job_id: str
    job: Any = field(hash=False)
    """None once the job has ended."""
    state: JobState
    """A job is set aside when its workers keep dying, and stale when its thread had left
    the checkpoint `at`."""
    at: str | None
    attempts: int
    submitted_at: int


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
