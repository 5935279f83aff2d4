"""The few system calls through which every change reaches a host.

Tests subclass `Host` to imitate resctrl, and to fail or die at a chosen write.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dcamodel.base.errors import InputError
from dcamodel.base.files import StrPath, os_errors_named
from dcamodel.host.inspect.topology import read_topology

LOCK_PATIENCE_S = 3.0
_LOCK_POLL_S = 0.02


class Host:
    """The machine whose `/` is `root`. The methods raise OSError, as the calls do."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.topology = read_topology(root)

    def read_at(self, path: Path, offset: int, size_bytes: int) -> bytes:
        # Unbuffered: a longer read of an MSR device repeats the same register.
        with opened(path, os.O_RDONLY) as descriptor:
            return os.pread(descriptor, size_bytes, offset)

    def write_at(self, path: Path, offset: int, data: bytes) -> None:
        with opened(path, os.O_WRONLY) as descriptor:
            os.pwrite(descriptor, data, offset)

    def write_text(self, path: Path, text: str) -> None:
        """One write() call, because resctrl parses each call by itself."""
        with opened(path, os.O_WRONLY) as descriptor:
            os.write(descriptor, text.encode())

    def make_folder(self, path: Path) -> None:
        path.mkdir()

    def remove_folder(self, path: Path) -> None:
        path.rmdir()


def host_at(root: StrPath | Host) -> Host:
    return root if isinstance(root, Host) else Host(Path(root))


@contextmanager
def opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def publish(path: Path, data: bytes) -> None:
    """Replace a file whole. It is not synced, as a reboot outdates it and syncing is slow."""
    draft = path.with_name(f".{path.name}.tmp")
    with os_errors_named(path):
        try:
            draft.unlink(missing_ok=True)  # and so never write through a link
            with draft.open("xb") as file:
                file.write(data)
            draft.replace(path)
        except OSError:
            draft.unlink(missing_ok=True)
            raise


def take_lock(descriptor: int, operation: int, if_busy: str) -> None:
    """Take a flock, which lasts until the descriptor closes or the process dies."""
    deadline = time.monotonic() + LOCK_PATIENCE_S
    while True:
        try:
            return fcntl.flock(descriptor, operation | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise InputError(if_busy) from None
            time.sleep(_LOCK_POLL_S)
