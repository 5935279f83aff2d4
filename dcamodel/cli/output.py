"""What every command shares: exit statuses, JSON, answers, warnings, and the streams they go to.

Standard output and error may be closed, full, or unable to show every character.
"""

import codecs
import errno
import io
import json
import os
import sys
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Protocol

from cyclopts import Parameter

from dcamodel.base.document import Block, Document
from dcamodel.base.terminal import as_text, wrapped

EXIT_CHECK_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_NO_FIT = 3
STANDARD_OUTPUT = Path("-")  # as --out
_STAND_INS = {
    **{"×": "x", "÷": "/", "−": "-", "–": "-", "—": "-", "·": ".", "±": "+-", "→": "->"},
    **{"≤": "<=", "≥": ">=", "≈": "~", "µ": "u", "μ": "u", "…": "...", "█": "#"},
}
_SPELT_OUT = "dcamodel-spelt-out"

JsonFlag = Annotated[bool, Parameter(name="--json", help="Print JSON alone on standard output.")]


class Result(Protocol):
    @property
    def warnings(self) -> Iterable[str]: ...

    def to_dict(self) -> object: ...


def print_result(result: Result, as_json: bool) -> None:
    warn(result.warnings)
    if as_json:
        print_json(result.to_dict())
    else:
        print(result)


def print_answer(answer: Block, warnings: Iterable[str], details: Document) -> None:
    """The warnings come last, even where both streams go to one pipe."""
    print(as_text([answer, *details]), flush=True)
    warn(warnings)


def print_json(document: object) -> None:
    print(json.dumps(document, allow_nan=False))


def print_error(error: object) -> None:
    print(f"dcamodel: {error}", file=sys.stderr)


def warn(messages: Iterable[str]) -> None:
    """Wrapped on a terminal. In a log each stays one line, so that it can be searched for."""
    for message in messages:
        lines = wrapped(message, "warning: ") if sys.stderr.isatty() else [f"warning: {message}"]
        print(*lines, sep="\n", file=sys.stderr)


def _spell_out(error: UnicodeError) -> tuple[str | bytes, int]:
    """Our own symbols in ASCII, a file name's raw bytes as they came, and the rest escaped."""
    assert isinstance(error, UnicodeEncodeError)
    character, end = error.object[error.start], error.start + 1
    if "\udc80" <= character <= "\udcff":
        return os.fsencode(character), end
    if unicodedata.name(character, "").startswith("BOX DRAWINGS"):
        return "-", end
    return _STAND_INS.get(character) or character.encode("ascii", "backslashreplace").decode(), end


class _Descriptor(io.RawIOBase):
    """After a write fails, later ones are discarded, so that Python's final flush is quiet."""

    def __init__(self, number: int, blamed: str | None) -> None:
        self._number, self._blamed, self._failed = number, blamed, False
        try:
            os.fstat(number)
        except OSError:  # closed. Hold its number, or the next file opened would get our output
            os.dup2(os.open(os.devnull, os.O_RDONLY), number)

    def fileno(self) -> int:
        return self._number

    def isatty(self) -> bool:
        return os.isatty(self._number)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        try:
            return len(data) if self._failed else os.write(self._number, data)
        except OSError as error:
            if error.errno is None:  # raised by a signal's handler, not by the write
                raise
            self._failed = True
            if self._blamed is None:
                return len(data)
            cause = "is closed" if error.errno == errno.EBADF else error.strerror
            raise OSError(error.errno, cause, self._blamed) from None


def guard_streams() -> None:
    """Make an error of standard output name it, and make standard error never fail."""
    codecs.register_error(_SPELT_OUT, _spell_out)
    if sys.stdin is None:
        os.open(os.devnull, os.O_RDONLY)  # takes the number 0
    sys.stdout = _guarded(sys.stdout, _Descriptor(1, "standard output"))
    sys.stderr = _guarded(sys.stderr, _Descriptor(2, None))


def _guarded(old: Any, descriptor: _Descriptor) -> io.TextIOWrapper:
    return io.TextIOWrapper(
        io.BufferedWriter(descriptor),
        old.encoding if old else "utf-8",
        _SPELT_OUT,
        line_buffering=bool(old and (old.line_buffering or old.write_through)),
    )
