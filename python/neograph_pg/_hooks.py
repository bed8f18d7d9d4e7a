"""The application's callbacks, and what they are told."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta


@dataclass(frozen=True)
class Login:
    """The connection that `password` is asked about."""

    host: str
    port: int
    user: str


@dataclass(frozen=True)
class CallReport:
    """What `on_call` is told of a call. It holds no stored value."""

    operation: str
    """The method's name, such as "save"."""
    thread_id: str | None
    waiting: timedelta
    """For a connection."""
    on_server: timedelta
    """With a connection: the server's locks and the network count."""
    bytes: int
    outcome: str
    """One of "ok", "cancelled" and the kinds of `CheckpointError`."""


def _check(name: str, callback: object) -> None:
    if not callable(callback):
        raise TypeError(f"{name} must be callable, not {type(callback).__name__}")


def password_hook(password: Callable[[Login], str]) -> Callable[[str, int, str], str]:
    _check("password", password)

    def ask(host: str, port: int, user: str) -> str:
        answer = password(Login(host, port, user))
        if not isinstance(answer, str):
            raise TypeError(f"it must return a str, not {type(answer).__name__}")
        return answer

    return ask


def call_hook(
    on_call: Callable[[CallReport], object],
) -> Callable[[str, str, int, int, int, str], None]:
    _check("on_call", on_call)

    def tell(
        operation: str,
        thread_id: str,
        waiting: int,
        on_server: int,
        size: int,
        outcome: str,
    ) -> None:
        times = timedelta(microseconds=waiting), timedelta(microseconds=on_server)
        on_call(CallReport(operation, thread_id or None, *times, size, outcome))

    return tell
