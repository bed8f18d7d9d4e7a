"""Checks arguments before pybind11 does, whose errors would print them all, passwords too."""

from __future__ import annotations

import json
import math
import operator
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Union

from ._errors import CheckpointError

Duration = Union[timedelta, float]
"""A `timedelta`, or seconds."""

_LARGEST = 2**63 - 1


def encoded(name: str, value: str | bytes) -> bytes:
    """`value` as bytes. The store names the argument if they are not UTF-8."""
    if isinstance(value, bytes):
        return value
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    return value.encode(errors="surrogatepass")


def text(name: str, value: str | bytes) -> str:
    """`value` as text that JSON can carry to the store."""
    try:
        return encoded(name, value).decode()
    except UnicodeDecodeError as error:
        message = f"{name} is not UTF-8: {error.reason} at byte {error.start}"
        raise CheckpointError(message, "invalid_input") from None


def maybe_text(name: str, value: str | None) -> str | None:
    return None if value is None else text(name, value)


def json_text(name: str, value: object) -> str:
    """The application's own JSON, which travels to the store inside a string."""
    try:
        dumped = json.dumps(
            value, ensure_ascii=False, allow_nan=False, separators=(",", ":")
        )
    except TypeError as error:
        raise TypeError(f"{name} is not JSON: {error}") from None
    except ValueError as error:
        raise ValueError(f"{name} is not JSON: {error}") from None
    return text(name, dumped)


def maybe_json_text(name: str, value: object) -> str | None:
    return None if value is None else json_text(name, value)


def texts(name: str, values: Iterable[str]) -> list[str]:
    if isinstance(values, (str, bytes)):
        raise TypeError(
            f"{name} must be a list of str, not one {type(values).__name__}"
        )
    return [text(f"each of {name}", value) for value in values]


def key_list(keys: Sequence[bytes]) -> list[bytes]:
    # An iterator would be used up by the check, and the store would not encrypt.
    if not isinstance(keys, (list, tuple)) or not all(
        isinstance(key, (bytes, bytearray)) for key in keys
    ):
        raise TypeError(
            "keys must be a list of bytes objects; bytes.fromhex reads one in hex"
        )
    return [bytes(key) for key in keys]


def flag(name: str, value: bool) -> bool:
    """Refuses "false" and its like, which would count as true."""
    if value not in (True, False):
        raise TypeError(f"{name} must be a bool, not {type(value).__name__}")
    return bool(value)


def count(name: str, value: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an int, not {type(value).__name__}") from None
    if number < 0:
        raise ValueError(f"{name} must not be negative")
    return min(number, _LARGEST)


def milliseconds(name: str, value: Duration) -> int:
    """Rounds up, so that a short duration does not become none."""
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if not isinstance(seconds, (int, float)):
        raise TypeError(
            f"{name} must be a timedelta or seconds, not {type(value).__name__}"
        )
    if not seconds >= 0:
        raise ValueError(f"{name} must not be negative or NaN")
    return math.ceil(min(seconds * 1000, _LARGEST))


def duration(name: str, value: Duration) -> dict[str, int]:
    """In the JSON form of Rust's `Duration`."""
    seconds, rest = divmod(milliseconds(name, value), 1000)
    return {"secs": seconds, "nanos": rest * 1_000_000}


def choice(name: str, value: str, *choices: str) -> int:
    """The place of `value` among `choices`. For an option, that is its C++ enum."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}")
    return choices.index(value)
