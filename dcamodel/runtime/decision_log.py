"""The decision log: a line of JSON for each step, appended to a file."""

import os
import select
from collections.abc import Callable
from io import FileIO
from pathlib import Path

from dcamodel.base.files import os_errors_named
from dcamodel.control.decision import Decision

_BLOCKED_POLL_S = 0.2


class DecisionLog:
    """A file that would outgrow `limit_bytes` becomes FILE.1, in place of the one before."""

    def __init__(self, path: Path, limit_bytes: int | None, stopping: Callable[[], bool]) -> None:
        self._path, self._stopping = path, stopping
        with os_errors_named(path):
            self._ending = b"\n" if _ends_mid_line(path) else b""
            self._file = self._open()
            # A pipe has no size, and /dev/stdout may lead to a file that is not ours to rename.
            ours = path.is_file() and not path.is_relative_to("/dev")
        self._limit_bytes = limit_bytes if ours else None

    def append(self, decision: Decision) -> None:
        line = f"{decision.to_json()}\n".encode()
        with os_errors_named(self._path):
            if self._limit_bytes:
                size_bytes = os.fstat(self._file.fileno()).st_size
                if size_bytes and size_bytes + len(line) > self._limit_bytes:
                    self._rotate()
            unwritten, self._ending = self._ending + line, b""
            while unwritten:
                if written := self._file.write(unwritten):
                    unwritten = unwritten[written:]
                elif self._stopping():
                    return
                else:
                    select.select([], [self._file], [], _BLOCKED_POLL_S)

    def close(self) -> None:
        self._file.close()

    def _open(self) -> FileIO:
        file = self._path.open("ab", buffering=0)  # a buffer would fail a second time, on closing
        os.set_blocking(file.fileno(), False)  # a pipe that nobody reads must not hold up a stop
        return file

    def _rotate(self) -> None:
        target = self._path.resolve()
        if target.exists():  # unless something else has moved it
            target.replace(target.with_name(f"{target.name}.1"))
        self._file.close()
        self._file, self._ending = self._open(), b""


def _ends_mid_line(path: Path) -> bool:
    """As after a full disk or a power cut. The torn line must not spoil the next."""
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read(1) != b"\n"
