"""Standard output and error that may be closed, full, or unable to show every character."""

import codecs
import errno
import io
import os
import sys
import unicodedata
from typing import Any

_STAND_INS = {
    **{"×": "x", "÷": "/", "−": "-", "–": "-", "—": "-", "·": ".", "±": "+-", "→": "->"},
    **{"≤": "<=", "≥": ">=", "≈": "~", "µ": "u", "μ": "u", "…": "...", "█": "#"},
}
_SPELT_OUT = "dcamodel-spelt-out"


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
