"""The file in which a simulated sweep keeps its finished rows: JSON lines, after a header."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dcamodel.base.errors import InputError, check_format_version, located
from dcamodel.base.files import StrPath, atomic_write, os_errors_named
from dcamodel.grids import checkpoint_v1
from dcamodel.grids.axes import Axis
from dcamodel.spec.scenario import Scenario

FORMAT_VERSION = 2

Result = tuple[list[float | None], str]  # a row's figures and its status


class SweepIdentity(NamedTuple):
    """What decides a sweep's rows."""

    scenario: Scenario
    axes: Sequence[Axis]
    options: Mapping[str, Any]

    def digest(self) -> str:
        """A hash of what the user chose. Defaults are left out, so a new key changes nothing."""
        options = {name: x for name, x in self.options.items() if x is not None and x is not False}
        vary = [(axis.key, axis.values) for axis in self.axes]
        chosen = {"scenario": self.scenario.to_dict(), "vary": vary, "options": options}
        return _hash(json.dumps(chosen, sort_keys=True, default=repr))

    def wrote(self, header: object) -> bool:
        if not isinstance(header, dict) or "sweep" not in header:
            return False
        if header.get("format_version") == 1:
            return header["sweep"] in map(_hash, checkpoint_v1.identities(*self))
        check_format_version(header.get("format_version"), FORMAT_VERSION)
        return bool(header["sweep"] == self.digest())


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


@contextmanager
def open_checkpoint(
    path: StrPath | None, sweep: SweepIdentity, rows: int, columns: int
) -> Iterator[tuple[dict[int, Result], Callable[[int, Result], None]]]:
    """The rows done so far, and a function that adds one."""
    if path is None:
        done: dict[int, Result] = {}
        yield done, done.__setitem__
        return
    done = _read(Path(path), sweep, rows, columns)
    header = {"format_version": FORMAT_VERSION, "sweep": sweep.digest()}
    with atomic_write(path) as fresh:  # without any line that a kill cut short
        entries = [header, *([row, *result] for row, result in done.items())]
        fresh.writelines(f"{json.dumps(entry)}\n".encode() for entry in entries)
    with ExitStack() as stack:
        with os_errors_named(path):
            file = stack.enter_context(Path(path).open("a", encoding="utf-8"))

        def record(row: int, result: Result) -> None:
            done[row] = result
            with os_errors_named(path):
                print(json.dumps([row, *result]), file=file, flush=True)
                os.fsync(file.fileno())

        yield done, record


def _read(path: Path, sweep: SweepIdentity, rows: int, columns: int) -> dict[int, Result]:
    with os_errors_named(path):
        lines = path.read_bytes().splitlines() if path.exists() else []
    entries = [_entry(line) for line in lines]
    with located(path):
        if entries and not sweep.wrote(entries[0]):
            raise InputError(
                "not the checkpoint of this sweep; delete it to start again, "
                "or repeat the sweep that made it"
            )
    done = {}
    for entry in entries[1:]:
        try:
            row, figures, status = entry
            if row in range(rows) and np.array(figures, dtype=float).shape == (columns,):
                done[int(row)] = (figures, str(status))
        except (ValueError, TypeError, OverflowError):
            continue  # a damaged row is simply done again
    return done


def _entry(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
