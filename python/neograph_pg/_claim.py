"""One worker's right to a thread."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from . import _native
from ._errors import CheckpointError
from ._operations import reply, run, run_async

if TYPE_CHECKING:
    from typing_extensions import Self


class Claim:
    """The right to write a thread and its subgraphs, from `store.claim`.

    It is renewed in the background until its `with` block ends, it is released or
    garbage-collected, or its store is closed. It keeps its store from being collected.
    """

    __module__ = "neograph_pg"

    def __init__(self, held: _native.Claim) -> None:
        self._held = held

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # The block's work stands, and a claim that cannot be released lapses.
        with suppress(CheckpointError):
            self.release()

    def __repr__(self) -> str:
        return f"<Claim on {self.thread_id!r}>"

    @property
    def thread_id(self) -> str:
        """The root of the family of threads that it covers."""
        return self._held.thread_id()

    def check(self) -> None:
        """Asks the server, and fails as "conflict" if the claim was lost.

        Call it just before a side effect. Writes to the store check for themselves.
        """
        run(self._held.check(), reply)

    def release(self) -> None:
        """Lets the next worker have the thread. Releasing again does nothing."""
        run(self._held.release(), reply)

    async def check_async(self) -> None:
        """`check`, without blocking the event loop."""
        await run_async(self._held.check(), reply)

    async def release_async(self) -> None:
        """`release`, without blocking the event loop. Cancelling it does not stop it."""
        await run_async(self._held.release(), reply, outlives_task=True)
