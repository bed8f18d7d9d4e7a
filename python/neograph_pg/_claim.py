"""One worker's right to a thread."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from . import _native
from ._arguments import Duration, milliseconds
from ._errors import CheckpointError
from ._operations import reply, run, run_async, stored
from ._records import Progress

if TYPE_CHECKING:
    from typing_extensions import Self

_OUTAGES = ("connection", "timeout", "outcome_unknown", "overloaded")


class Claim:
    """The right to write a thread and its subgraphs, from `store.claim` or `next_job`.

    It is renewed in the background until its `with` block ends, it is released or
    garbage-collected, or its store is closed. It keeps its store from being collected.

    Leaving the block, even by an exception, or `release` ends its job. The job is kept
    if that exception is the process's exit or an outage of the database, or if the claim
    is collected without ever being entered or released.

    Attributes:
        thread_id: The root of the family of threads that it covers.
        job: What was submitted. It and the rest are None if the claim has no job.
        job_id: The same in each attempt, so it serves as an idempotency key.
        attempt: Counts from 1.
        progress: What earlier attempts did to the run. After "none", do the job. After
            "unfinished", resume the run with no answer. After "done", the run has
            reached a pause or its end.
    """

    __module__ = "neograph_pg"

    def __init__(self, held: _native.Claim, about: dict[str, Any]) -> None:
        job = about["job"] or {}
        self._held = held
        self.thread_id: str = about["thread_id"]
        self.job: Any = stored(job.get("job"), self.thread_id)
        self.job_id: str | None = job.get("job_id")
        self.attempt: int | None = job.get("attempt")
        self.progress: Progress | None = job.get("progress")

    def __enter__(self) -> Self:
        self._held.accept()
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        # The block's work stands, and a claim that cannot be released lapses.
        with suppress(CheckpointError):
            run(self._leaving(error), reply)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: object, traceback: object) -> None:
        with suppress(CheckpointError):
            await run_async(self._leaving(error), reply, outlives_task=True)

    def _leaving(self, error: object) -> _native.Operation:
        """Keeps the job if what ended the block was no fault of the job's."""
        if isinstance(error, (KeyboardInterrupt, SystemExit)):
            return self._held.retry(0)
        if isinstance(error, CheckpointError) and error.kind in _OUTAGES:
            return self._held.retry(1000)
        return self._held.release()

    def __repr__(self) -> str:
        return f"<Claim on {self.thread_id!r}>"

    def check(self) -> None:
        """Asks the server, and fails as "conflict" if the claim was lost.

        Call it just before a side effect. Writes to the store check for themselves.
        """
        run(self._held.check(), reply)

    def release(self) -> None:
        """Ends its job, and lets the next worker have the thread. Again, it does nothing."""
        run(self._held.release(), reply)

    def retry(self, after: Duration = 0) -> None:
        """Releases it but keeps its job, which a worker takes again after so long."""
        run(self._held.retry(milliseconds("after", after)), reply)

    async def check_async(self) -> None:
        """`check`, without blocking the event loop."""
        await run_async(self._held.check(), reply)

    async def release_async(self) -> None:
        """`release`, without blocking the event loop. Cancelling it does not stop it."""
        await run_async(self._held.release(), reply, outlives_task=True)

    async def retry_async(self, after: Duration = 0) -> None:
        """`retry`, without blocking the event loop. Cancelling it does not stop it."""
        retrying = self._held.retry(milliseconds("after", after))
        await run_async(retrying, reply, outlives_task=True)


def maybe_claim(ended: _native.Operation) -> Claim | None:
    """The claim that `next_job` won, if it found a job."""
    held = ended.take_claim()
    about = json.loads(held.describe())
    return None if about is None else Claim(held, about)


def won_claim(ended: _native.Operation) -> Claim:
    """The claim that `claim` won."""
    held = ended.take_claim()
    return Claim(held, json.loads(held.describe()))
