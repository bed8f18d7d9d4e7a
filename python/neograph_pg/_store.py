"""The store's Python face. The engine calls the C++ class beneath it, never these methods."""

from __future__ import annotations

import builtins
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from neograph_engine import Checkpoint, PendingWrite

from . import _native
from ._arguments import (
    Duration,
    choice,
    count,
    duration,
    encoded,
    flag,
    key_list,
    maybe_json_text,
    maybe_text,
    milliseconds,
    text,
)
from ._claim import Claim, won_claim
from ._hooks import CallReport, Login, call_hook, password_hook
from ._jobs import Jobs
from ._memory import Memory
from ._operations import record, request, run, run_async
from ._records import Stats

if TYPE_CHECKING:
    from typing_extensions import Self


class PostgresCheckpointStore(Jobs):
    """Checkpoints in PostgreSQL, for `engine.set_checkpoint_store`.

    Any thread may call any method, and so may a forked child, which connects for itself.
    Calls release the GIL, Ctrl-C interrupts them, and failures raise `CheckpointError`.

    Args:
        conn_str: A libpq connection string or URI.
        pool_size: The number of connections.
        storage: "compatible" also fills the columns that NeoGraph's own store reads.
            "compact" stores only what each step changed. With keys it is "encrypted".
        durability: With "checkpoints", pending writes do not wait for the disk, so a
            crash of the server can repeat a finished node.
        keys: Each is 32 random bytes. The first encrypts, and any decrypts.
        accept_plain: Lets a store that has keys read plain rows, during a change-over.
        timeout: The longest that a call may take, from queueing to its retry.
        cache_bytes: The cap on what is remembered of earlier values, to avoid sending
            them again.
        max_queued_bytes: The cap on the writes that are waiting for a connection.
        password: Supplies each new connection's password, as for a token that expires.
        on_call: Is told of each call as it ends. It must be quick, and must not call
            the store. Both callbacks run on any thread.
    """

    __module__ = "neograph_pg"

    def __init__(
        self,
        conn_str: str,
        pool_size: int = 8,
        *,
        storage: Literal["compatible", "compact", "encrypted"] = "compatible",
        durability: Literal["everything", "checkpoints"] = "everything",
        keys: Sequence[bytes] = (),
        accept_plain: bool = False,
        timeout: Duration = 30,
        cache_bytes: int = 64 << 20,
        max_queued_bytes: int = 1 << 30,
        password: Callable[[Login], str] | None = None,
        on_call: Callable[[CallReport], object] | None = None,
    ) -> None:
        settings = {
            "pool_size": count("pool_size", pool_size),
            "storage": choice("storage", storage, "compatible", "compact", "encrypted"),
            "durability": choice("durability", durability, "everything", "checkpoints"),
            "keys": key_list(keys),
            "accept_plain": flag("accept_plain", accept_plain),
            "timeout": milliseconds("timeout", timeout),
            "cache_bytes": count("cache_bytes", cache_bytes),
            "max_queued_bytes": count("max_queued_bytes", max_queued_bytes),
            "password": None if password is None else password_hook(password),
            "on_call": None if on_call is None else call_hook(on_call),
        }
        super().__init__(encoded("conn_str", conn_str), settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a store cannot be pickled or copied; open one in each process")

    def close(self) -> None:
        """Ends the connections. Calls in flight, and later ones, fail as "closed"."""
        self._close()

    @property
    def pool_size(self) -> int:
        """The number of connections."""
        return self._pool_size()

    @property
    def reconnect_count(self) -> int:
        """How many connections have been replaced."""
        return self.stats().reconnects

    def stats(self) -> Stats:
        """Counters for monitoring. It does not ask the server."""
        return record(Stats, self._ask("stats"))

    def save(self, checkpoint: Checkpoint) -> None:
        """Stores a checkpoint as its thread's latest."""
        super().save(checkpoint)

    def load_latest(self, thread_id: str) -> Checkpoint | None:
        """The checkpoint that was saved last on a thread."""
        return super().load_latest(thread_id)

    def load_by_id(self, checkpoint_id: str) -> Checkpoint | None:
        """The checkpoint with this id, in any thread."""
        return super().load_by_id(checkpoint_id)

    def list(self, thread_id: str, limit: int = 100) -> builtins.list[Checkpoint]:
        """Up to `limit` of a thread's checkpoints, last saved first."""
        return super().list(thread_id, limit)

    def delete_thread(self, thread_id: str) -> None:
        """Erases a thread, and the threads of its subgraphs."""
        super().delete_thread(thread_id)

    def put_writes(
        self, thread_id: str, parent_checkpoint_id: str, write: PendingWrite
    ) -> None:
        """Adds a node's output to the step that follows a checkpoint."""
        super().put_writes(thread_id, parent_checkpoint_id, write)

    def get_writes(
        self, thread_id: str, parent_checkpoint_id: str
    ) -> builtins.list[PendingWrite]:
        """That step's pending writes, in the order that they were added."""
        return super().get_writes(thread_id, parent_checkpoint_id)

    def clear_writes(self, thread_id: str, parent_checkpoint_id: str) -> None:
        """Erases that step's pending writes."""
        super().clear_writes(thread_id, parent_checkpoint_id)

    def requires_managed_budget(self, thread_id: str) -> bool:
        """Whether a thread has ever had a `model_token_budget`, even if it was erased."""
        return super().requires_managed_budget(thread_id)

    def claim(
        self,
        thread_id: str,
        *,
        ttl: Duration = 30,
        wait: Duration = 0,
        at: str | None = None,
        job: Any = None,
    ) -> Claim:
        """Makes the caller the only holder of a thread, or fails as "conflict".

            with store.claim("order-7"):
                engine.resume("order-7", "yes")

        Meanwhile other stores' writes to the thread and its subgraphs fail as "conflict",
        and so do this store's once the claim is lost.

        Args:
            ttl: How long the claim outlasts a holder that was killed or frozen.
            wait: How long to wait for another holder.
            at: Refuses the claim as "conflict" unless this is the id of the latest
                checkpoint of the family's root. It ties an approval to the question
                that was shown.
            job: Is recorded as a job that this claim runs, and that another worker
                takes over if the holder dies. The claim then also waits for the
                family's earlier jobs.
        """
        claiming = self._claiming(thread_id, ttl, wait, at, job)
        return run(claiming, won_claim)

    @asynccontextmanager
    async def claim_async(
        self,
        thread_id: str,
        *,
        ttl: Duration = 30,
        wait: Duration = 0,
        at: str | None = None,
        job: Any = None,
    ) -> AsyncIterator[Claim]:
        """`claim` for `async with`. It takes no executor thread, and can be cancelled."""
        claiming = self._claiming(thread_id, ttl, wait, at, job)
        async with await run_async(claiming, won_claim) as claim:
            yield claim

    def _claiming(
        self, thread_id: str, ttl: Duration, wait: Duration, at: str | None, job: Any
    ) -> _native.Operation:
        return request(
            self,
            "claim",
            thread_id=text("thread_id", thread_id),
            ttl=duration("ttl", ttl),
            wait=duration("wait", wait),
            at=maybe_text("at", at),
            job=maybe_json_text("job", job),
        )

    def memory(self) -> Memory:
        """The long-term memory in the same database, for `engine.set_store`."""
        return Memory(self)

    def blob_count(self) -> int:
        """The number of value rows, over all threads."""
        return int(self._ask("blob_count"))

    def drop_schema(self) -> None:
        """Erases every thread and the memory, by emptying the tables."""
        self._ask("drop_schema")
