"""Making a native operation, and waiting for it with or without an event loop."""

from __future__ import annotations

import asyncio
import dataclasses
import json
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

from . import _native

T = TypeVar("T")


def request(
    store: _native.Store, method: str, socket: int | None = None, /, **arguments: object
) -> _native.Operation:
    """The operation that calls a method in Rust, whose options name the arguments."""
    return store._request(method, json.dumps(arguments), socket)


def reply(ended: _native.Operation) -> Any:
    """What an operation gave as JSON. It raises if the operation failed."""
    return json.loads(ended.take_json())


def stored(text: str | None, owner: str) -> Any:
    """The application's own JSON, which travels from the store inside a string."""
    if text is None:
        return None
    try:
        return json.loads(text)
    except RecursionError:
        # Slower, but it reaches the store's limit on nesting.
        return _native.stored_value(text, owner)


def record(kind: type[T], members: dict[str, Any]) -> T:
    """A dataclass from the members of a reply that it has fields for."""
    names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: members[name] for name in names & members.keys()})


def run(operation: _native.Operation, read: Callable[[_native.Operation], T]) -> T:
    """Runs an operation without the GIL, and reads it. Ctrl-C cancels it."""
    with closing(operation):
        operation.wait()
        return read(operation)


async def run_async(
    operation: _native.Operation,
    read: Callable[[_native.Operation], T],
    *,
    outlives_task: bool = False,
) -> T:
    """Runs an operation while the event loop goes on, and reads it. It takes no thread.

    Cancelling the task cancels the operation, unless it `outlives_task`. If the operation
    won a claim just then, closing it gives that back.
    """
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    with closing(operation):
        bell = operation.start()
        try:
            loop.add_reader(bell, ended.set)
            await ended.wait()
            return read(operation)
        finally:
            loop.remove_reader(bell)
            if not outlives_task:
                operation.cancel()
