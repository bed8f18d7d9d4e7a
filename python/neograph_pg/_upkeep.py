"""The store's methods for looking at threads, removing them and moving them."""

from __future__ import annotations

import builtins
import os
from collections.abc import Iterable
from typing import IO, Any, Literal, get_args

from neograph_engine import CheckpointPhase

from . import _native
from ._arguments import (
    Duration,
    choice,
    count,
    duration,
    flag,
    json_text,
    maybe_json_text,
    maybe_text,
    text,
    texts,
)
from ._operations import record, reply, request, run, stored
from ._records import (
    Diff,
    Fate,
    HistoryEntry,
    Removed,
    RunState,
    Swept,
    ThreadInfo,
    Transferred,
)
from ._transfer import export_to, import_from


def _removed(it: dict[str, Any]) -> Removed:
    it["fates"] = [record(Fate, {**fate, **fate["removed"]}) for fate in it["fates"]]
    return record(Removed, it)


def _thread_info(it: dict[str, Any]) -> ThreadInfo:
    # Encrypted labels are null to a store without keys.
    labels = stored(it["labels"], it["thread_id"]) or {}
    return record(ThreadInfo, {**it, "labels": labels})


def _entry(it: dict[str, Any]) -> HistoryEntry:
    phase = it["interrupt_phase"].title().replace("_", "")
    it["interrupt_phase"] = getattr(CheckpointPhase, phase)
    it["metadata"] = _native.stored_value(it["metadata"], it["id"])
    return record(HistoryEntry, it)


class Upkeep(_native.Store):
    def _ask(self, method: str, **arguments: object) -> Any:
        return run(request(self, method, **arguments), reply)

    def threads(
        self,
        *,
        prefix: str = "",
        after: str | None = None,
        limit: int = 100,
        families: bool = False,
        state: RunState | None = None,
        family_of: str | None = None,
        labels: dict[str, Any] | None = None,
        order: Literal["id", "recent"] = "id",
        after_activity: int | None = None,
    ) -> builtins.list[ThreadInfo]:
        """One page of threads, by id or with the most recent first.

        `threads(families=True, state="waiting")` lists the runs that await an approval.

        Args:
            after: The last id of the page before.
            families: One entry for a thread and its subgraphs, under its id.
            family_of: Only this thread's family, the root first.
            labels: Only families that have each of these labels.
            after_activity: With "recent", the `last_activity` of the thread `after`.
        """
        choice("order", order, "id", "recent")
        if state is not None:
            choice("state", state, *get_args(RunState))
        page = self._ask(
            "threads",
            prefix=text("prefix", prefix),
            after=maybe_text("after", after),
            limit=count("limit", limit),
            families=flag("families", families),
            state=state,
            family_of=maybe_text("family_of", family_of),
            labels=maybe_json_text("labels", labels),
            order=order,
            after_activity=after_activity,
        )
        return [_thread_info(thread) for thread in page]

    def thread(self, thread_id: str) -> ThreadInfo | None:
        """A thread's family, as `threads` lists it."""
        found = self._ask("thread", thread_id=text("thread_id", thread_id))
        return None if found is None else _thread_info(found)

    def set_labels(self, thread_id: str, labels: dict[str, Any]) -> None:
        """Replaces a family's labels, such as its title and owner. `{}` removes them."""
        self._ask(
            "set_labels",
            thread_id=text("thread_id", thread_id),
            labels=json_text("labels", labels),
        )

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
        page = self._ask(
            "history",
            thread_id=text("thread_id", thread_id),
            before=maybe_text("before", before),
            metadata=maybe_json_text("metadata", metadata),
            limit=count("limit", limit),
        )
        return [_entry(entry) for entry in page]

    def diff(
        self, thread_id: str, from_id: str | None = None, to_id: str | None = None
    ) -> Diff:
        """What changed from one checkpoint to another: by default, in the latest step.

        Each id may be any start of one that is unique in the thread.
        """
        diff = self._ask(
            "diff",
            thread_id=text("thread_id", thread_id),
            from_id=maybe_text("from_id", from_id),
            to_id=maybe_text("to_id", to_id),
        )
        diff["patch"] = _native.stored_value(diff["patch"], diff["to_id"])
        return record(Diff, diff)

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
        removed = self._ask(
            "prune",
            keep_last=count("keep_last", keep_last),
            thread_id=maybe_text("thread_id", thread_id),
            dry_run=flag("dry_run", dry_run),
            prefix=text("prefix", prefix),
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
        removed = self._ask(
            "expire",
            idle=duration("idle", idle),
            include_interrupted=flag("include_interrupted", include_interrupted),
            dry_run=flag("dry_run", dry_run),
            prefix=text("prefix", prefix),
        )
        return _removed(removed)

    def delete_threads(
        self,
        thread_ids: Iterable[str] = (),
        *,
        prefix: str | None = None,
        namespace: Iterable[str] | None = None,
        dry_run: bool = False,
    ) -> Removed:
        """Erases the threads that are named, or whose ids start so, with their subgraphs.

        With `namespace`, it then erases the long-term memory under that.
        """
        removed = self._ask(
            "delete_threads",
            thread_ids=texts("thread_ids", thread_ids),
            prefix=maybe_text("prefix", prefix),
            namespace=None if namespace is None else texts("namespace", namespace),
            dry_run=flag("dry_run", dry_run),
        )
        return _removed(removed)

    def sweep_archive(
        self,
        folder: str | os.PathLike[str],
        *,
        older_than: Duration = 3600,
        dry_run: bool = False,
    ) -> Swept:
        """Removes the records of a `NativeArchive` that nothing in the database names.

        The archive must serve this database alone, and be on this machine. It first
        waits one `timeout` for writes under way. It removes nothing if a row cannot be
        read, a file is unknown, or the database names none of the records.
        """
        swept = self._ask(
            "sweep_archive",
            folder=text("folder", os.fspath(folder)),
            older_than=duration("older_than", older_than),
            dry_run=flag("dry_run", dry_run),
        )
        return record(Swept, swept)

    def export_threads(
        self,
        file: IO[Any],
        thread_ids: Iterable[str] = (),
        *,
        prefix: str | None = None,
        namespace: Iterable[str] | None = None,
    ) -> Transferred:
        """Writes whole families to a file as JSON Lines, decrypted and from one snapshot.

        Give either `thread_ids` or `prefix`, which if empty means every thread. With
        either or alone, `namespace` adds the long-term memory under it.
        """
        return export_to(
            self,
            file,
            thread_ids=texts("thread_ids", thread_ids),
            prefix=maybe_text("prefix", prefix),
            namespace=None if namespace is None else texts("namespace", namespace),
        )

    def import_threads(self, file: IO[Any]) -> Transferred:
        """Stores an export, each family whole or not at all.

        It overwrites nothing: it passes over a thread that differs, and then fails as
        "conflict". A bad line is named by its number.
        """
        return import_from(self, file)
