"""The decision log: a line of JSON for each step, appended to a file."""

import os
from collections.abc import Generator, Iterable
from pathlib import Path

from dcamodel.control.decision import Decision
from dcamodel.spec.files import os_errors_named


def logged(decisions: Iterable[Decision], path: Path) -> Generator[Decision, None, None]:
    """Pass each decision on once it is in the file, which is opened before the first is made."""
    with os_errors_named(path):
        ending = b"\n" * _ends_mid_line(path)
        file = path.open("ab", buffering=0)  # a buffer would fail a second time, on closing
    with file:
        for decision in decisions:
            unwritten, ending = ending + f"{decision.to_json()}\n".encode(), b""
            with os_errors_named(path):
                while unwritten:
                    unwritten = unwritten[file.write(unwritten) :]
            yield decision


def _ends_mid_line(path: Path) -> bool:
    """As after a full disk or a power cut. The torn line must not spoil the next."""
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read(1) != b"\n"
