"""PostgreSQL checkpoints for NeoGraph: exact, durable and fast.

from neograph_pg import PostgresCheckpointStore

store = PostgresCheckpointStore("postgresql://app@localhost/app")
engine.set_checkpoint_store(store)
"""

# First, because loading the extension module under another engine could crash.
from ._engine import ENGINE_VERSION

# isort: split
from ._claim import Claim
from ._errors import CheckpointError, ErrorKind
from ._hooks import CallReport, Login
from ._memory import Memory
from ._native import MemoryItem
from ._nodes import ModelCallError, register_nodes
from ._records import (
    Diff,
    Fate,
    HistoryEntry,
    JobInfo,
    JobState,
    Progress,
    Removed,
    RunState,
    Stats,
    Swept,
    ThreadInfo,
    Transferred,
)
from ._store import PostgresCheckpointStore

__all__ = [
    "ENGINE_VERSION",
    "CallReport",
    "CheckpointError",
    "Claim",
    "Diff",
    "ErrorKind",
    "Fate",
    "HistoryEntry",
    "JobInfo",
    "JobState",
    "Login",
    "Memory",
    "MemoryItem",
    "ModelCallError",
    "PostgresCheckpointStore",
    "Progress",
    "Removed",
    "RunState",
    "Stats",
    "Swept",
    "ThreadInfo",
    "Transferred",
    "register_nodes",
]
