"""The store's one exception."""

from __future__ import annotations

from typing import Literal

ErrorKind = Literal[
    "invalid_input",
    "config",
    "connection",
    "timeout",
    "outcome_unknown",
    "closed",
    "overloaded",
    "schema",
    "corrupt",
    "database",
    "internal",
    "conflict",
    "key",
]


class CheckpointError(RuntimeError):
    """A failure of the store, whether you called it or the engine did.

    Attributes:
        kind: What went wrong. After "outcome_unknown" or "closed", a write is stored
            whole or not at all. After any other kind it was not stored.
        sqlstate: The server's five-character code, or None if it reported nothing.
    """

    __module__ = "neograph_pg"

    def __init__(
        self, message: str, kind: ErrorKind = "internal", sqlstate: str | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.sqlstate = sqlstate
