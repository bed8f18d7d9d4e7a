"""Passing an export or an import between the user's file and the store.

Only the calling thread uses the file, and a socket pair carries the bytes to or from the
store. A read on any other thread could not be interrupted by Ctrl-C, and would keep the
file's lock, so that closing the file or exiting would hang.
"""

from __future__ import annotations

import codecs
import fcntl
import io
import os
import select
import socket
import stat
import sys
import termios
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import IO, Any

from . import _native
from ._arguments import encoded
from ._operations import record, reply, request
from ._records import Transferred

_CHUNK = 1 << 16

# The most bytes that a character takes in UTF-8.
_WIDEST = 4

# A signal that comes just before a wait, or to another thread, does not end the wait.
_SIGNAL_CHECK_MS = 100


class _Transfer:
    """An export or import that is under way."""

    def __init__(self, operation: _native.Operation, ours: socket.socket) -> None:
        self.operation, self.socket, self.bell = operation, ours, operation.start()

    def wait_for(self, descriptor: int, event: int) -> None:
        """Waits until a descriptor is ready. Raises if the store fails the call first."""
        poll = select.poll()
        poll.register(descriptor, event)
        poll.register(self.bell, select.POLLIN)
        while descriptor not in (ready := dict(poll.poll(_SIGNAL_CHECK_MS))):
            if self.bell in ready:
                # An export that succeeded still has its last lines in the socket.
                self.operation.check()
                poll.unregister(self.bell)

    def receive(self, size: int) -> bytes:
        self.wait_for(self.socket.fileno(), select.POLLIN)
        return self.socket.recv(size)

    def send(self, chunk: bytes) -> None:
        flags, rest = socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT, memoryview(chunk)
        while rest:
            self.wait_for(self.socket.fileno(), select.POLLOUT)
            rest = rest[self.socket.send(rest, flags) :]

    def result(self) -> Transferred:
        self.wait_for(self.bell, select.POLLIN)
        return record(Transferred, reply(self.operation))


@contextmanager
def _started(
    store: _native.Store, method: str, **arguments: object
) -> Iterator[_Transfer]:
    ours, theirs = socket.socketpair()
    # `socket.setdefaulttimeout` would have made both ends non-blocking.
    ours.setblocking(True)
    theirs.setblocking(True)
    with (
        ours,
        closing(request(store, method, theirs.detach(), **arguments)) as operation,
    ):
        try:
            yield _Transfer(operation, ours)
        finally:
            operation.cancel()


def _pipe_of(file: IO[Any]) -> int | None:
    """The file's descriptor if it is a pipe, which can be waited for beside the store."""
    with suppress(AttributeError, OSError, ValueError):
        if stat.S_ISFIFO(os.fstat(file.fileno()).st_mode):
            return file.fileno()
    return None


def export_to(store: _native.Store, file: IO[Any], **selection: object) -> Transferred:
    pipe, decoder = _pipe_of(file), codecs.getincrementaldecoder("utf-8")()
    # A pipe that is ready has room for PIPE_BUF. The decoder may add a split character.
    size = _CHUNK if pipe is None else select.PIPE_BUF - _WIDEST
    with _started(store, "export_threads", **selection) as export:
        while lines := export.receive(size):
            if pipe is not None:
                export.wait_for(pipe, select.POLLOUT)
            if isinstance(file, io.TextIOBase):
                file.write(decoder.decode(lines))
            else:
                while lines:  # An unbuffered file may take only some.
                    lines = lines[file.write(lines) or len(lines) :]
            if pipe is not None:
                file.flush()
        return export.result()


def import_from(store: _native.Store, file: IO[Any]) -> Transferred:
    pipe = _pipe_of(file)

    def read() -> bytes:
        size = _CHUNK
        if pipe is not None:
            transfer.wait_for(pipe, select.POLLIN)
            # Asking for more than is there would block. A ready pipe that is empty has ended.
            waiting = fcntl.ioctl(pipe, termios.FIONREAD, bytes(4))
            size = -(-int.from_bytes(waiting, sys.byteorder) // _WIDEST) or _CHUNK
        return encoded("what was read", file.read(size))

    with _started(store, "import_threads") as transfer:
        while chunk := read():
            try:
                transfer.send(chunk)
            except ConnectionError:
                break  # The store has stopped reading, and its result says why.
        transfer.socket.shutdown(socket.SHUT_WR)
        return transfer.result()
