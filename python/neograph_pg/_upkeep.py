"""The store's methods for looking at threads, removing them and moving them."""

from __future__ import annotations

import builtins
import io
import json
from collections.abc import Iterable
from typing import IO, Any, get_args

from . import _native
from ._arguments import (
    Duration,
    choice,
    count,
    flag,
    maybe_text,
    milliseconds,
    text,
    texts,
)
from ._records import (
    Diff,
    Fate,
    HistoryEntry,
    Removed,
    RunState,
    ThreadInfo,
    Transferred,
)

_STATES = get_args(RunState)


def _removed(record: dict[str, Any]) -> Removed:
    fates = [
        Fate(thread_id, going, spared or None)
        for thread_id, going, spared in record["fates"]
    ]
    return Removed(record["threads"], record["checkpoints"], fates)


def _thread(record: dict[str, Any]) -> ThreadInfo:
    record["state"] = _STATES[record["state"]]
    record["waiting_at"] = record["waiting_at"] or None
    return ThreadInfo(**record)


class Upkeep(_native.Store):
    def threads(
        self,
        *,
        prefix: str = "",
        after: str | None = None,
        limit: int = 100,
        families: bool = False,
        state: RunState | None = None,
        family_of: str | None = None,
    ) -> builtins.list[ThreadInfo]:
        """One page of threads, ordered by id.

        `threads(families=True, state="waiting")` lists the runs that await an approval.

        Args:
            after: The last id of the page before.
            families: One entry for a thread and its subgraphs, under its id.
            family_of: Only this thread's family, the root first.
        """
        page = self._threads(
            text("prefix", prefix),
            maybe_text("after", after),
            count("limit", limit),
            flag("families", families),
            None if state is None else choice("state", state, *_STATES),
            maybe_text("family_of", family_of),
        )
        return [_thread(record) for record in page]

    def history(
        self,
        thread_id: str,
        *,
        before: str | None = None,
        metadata: Any = None,
        limit: int = 100,
    ) -> builtins.list[HistoryEntry]:
        """One page of a thread's checkpoints without their values, last saved first.

        `before` is the last id of the page before. With `metadata`, only checkpoints
        whose metadata contains it are listed.
        """
        page = self._history(
            text("thread_id", thread_id),
            maybe_text("before", before),
            json.dumps(metadata, allow_nan=False),
            count("limit", limit),
        )
        return [
            HistoryEntry(**{**entry, "metadata": json.loads(entry["metadata"])})
            for entry in page
        ]

    def diff(
        self, thread_id: str, from_id: str | None = None, to_id: str | None = None
    ) -> Diff:
        """What changed from one checkpoint to another: by default, in the latest step.

        Each id may be any start of one that is unique in the thread.
        """
        diff = self._diff(
            text("thread_id", thread_id),
            maybe_text("from_id", from_id),
            maybe_text("to_id", to_id),
        )
        return Diff(diff["from"] or None, diff["to"], json.loads(diff["patch"]))

    def prune(
        self,
        keep_last: int,
        *,
        thread_id: str | None = None,
        prefix: str = "",
        dry_run: bool = False,
    ) -> Removed:
        """Keeps each thread's last checkpoints, and what they need in order to resume.

        `thread_id` limits it to one thread, and `prefix` to those whose ids start so.
        """
        removed = self._prune(
            count("keep_last", keep_last),
            maybe_text("thread_id", thread_id),
            flag("dry_run", dry_run),
            text("prefix", prefix),
        )
        return _removed(removed)

    def expire(
        self,
        idle: Duration,
        *,
        include_interrupted: bool = False,
        prefix: str = "",
        dry_run: bool = False,
    ) -> Removed:
        """Deletes the threads that have been idle for this long, each with its subgraphs.

        Those that wait at an interrupt stay, unless `include_interrupted`. `prefix`
        limits it to the threads whose ids start so.
        """
        removed = self._expire(
            milliseconds("idle", idle),
            flag("include_interrupted", include_interrupted),
            flag("dry_run", dry_run),
            text("prefix", prefix),
        )
        return _removed(removed)

    def delete_threads(
        self,
        thread_ids: Iterable[str] = (),
        *,
        prefix: str | None = None,
        dry_run: bool = False,
    ) -> Removed:
        """Erases the threads that are named, or whose ids start so, with their subgraphs."""
        removed = self._delete_threads(
            texts("thread_ids", thread_ids),
            maybe_text("prefix", prefix),
            flag("dry_run", dry_run),
        )
        return _removed(removed)

    def export_threads(
        self,
        file: IO[Any],
        thread_ids: Iterable[str] = (),
        *,
        prefix: str | None = None,
    ) -> Transferred:
        """Writes whole families to a file as JSON Lines, decrypted and from one snapshot.

        Give either `thread_ids` or `prefix`, which if empty means every thread.
        """

        def write(lines: bytes) -> None:
            if isinstance(file, io.TextIOBase):
                file.write(lines.decode())
                return
            while lines:  # An unbuffered file may take only some.
                lines = lines[file.write(lines) or len(lines) :]

        return Transferred(
            **self._export_threads(
                texts("thread_ids", thread_ids), maybe_text("prefix", prefix), write
            )
        )

    def import_threads(self, file: IO[Any]) -> Transferred:
        """Stores an export, each family whole or not at all.

        It overwrites nothing: it passes over a thread that differs, and then fails as
        "conflict". A bad line is named by its number.
        """
        return Transferred(
            **self._import_threads(lambda: text("what was read", file.read(1 << 16)))
        )
