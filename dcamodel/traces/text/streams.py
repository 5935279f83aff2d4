"""Opening a log or a capture: a file or standard input, plain or gzip, in any usual encoding."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from dcamodel.base.errors import InputError, located
from dcamodel.base.files import StrPath, decoded, os_errors_named

STANDARD_INPUT = "-"
LINE_LIMIT = 1 << 20  # characters; a row of pcm's CSV for 1,000 cores takes half of it
_PIECE_BYTES = 1 << 16
_GZIP = b"\x1f\x8b"
_OTHER_ARCHIVES = {
    b"PK\x03\x04": "a zip archive or a workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook; save the sheet as CSV",
    b"\xfd7zXZ": "compressed with xz; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it first",
    b"BZh9": "compressed with bzip2; unpack it first",
}

Warn = Callable[[str], None]


def ignore(message: str) -> None:
    """The `Warn` of a caller that wants no warnings."""


def display_name(path: StrPath) -> str:
    return "standard input" if str(path) == STANDARD_INPUT else str(path)


def about(source: StrPath, warn: Warn) -> Warn:
    """A `Warn` that names the file or the port."""
    return lambda message: warn(f"{display_name(source)}: {message}")


class _Arriving(io.RawIOBase):
    """Gives whatever its source has ready, be that a pipe or a gzip stream that is cut short."""

    def __init__(self, source: Any, warn: Warn) -> None:
        self._source, self._warn = source, warn

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return 0 if self._source.closed else int(self._source.readinto1(buffer))
        except EOFError:
            self._source.close()
            self._warn("the gzip stream ends early; what came before the cut was read")
            return 0
        except (zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"damaged gzip data ({error})") from None


@contextmanager
def open_bytes(path: StrPath, warn: Warn = ignore) -> Iterator[io.BufferedReader]:
    """A file's bytes, unpacked. Errors raised inside name the file."""
    name, piped = display_name(path), str(path) == STANDARD_INPUT
    with os_errors_named(name), located(name), ExitStack() as stack:
        if piped and sys.stdin is None:
            raise InputError("is closed; name a file")
        file = sys.stdin.buffer if piped else stack.enter_context(Path(path).open("rb"))
        stream: io.BufferedReader = io.BufferedReader(_Arriving(file, warn), _PIECE_BYTES)
        if stream.peek().startswith(_GZIP):
            stream = io.BufferedReader(_Arriving(gzip.GzipFile(fileobj=stream), warn))
        for magic, kind in _OTHER_ARCHIVES.items():
            if stream.peek().startswith(magic):
                raise InputError(f"is {kind}")
        yield stream


@contextmanager
def open_lines(path: StrPath, warn: Warn = ignore) -> Iterator[Iterator[str]]:
    """A text file's lines, one at a time. Each ends in a newline, unless it was cut short."""
    with open_bytes(path, warn) as stream:
        yield _bounded_lines(decoded(_whole_lines(stream)))


def _whole_lines(stream: io.BufferedReader) -> Iterator[bytes]:
    """Whatever has arrived, up to its last line ending, so that no character is cut in two."""
    rest = b""
    while piece := stream.read1(_PIECE_BYTES):
        rest += piece
        end = len(rest) if len(rest) > LINE_LIMIT else rest.rfind(b"\n") + 1
        if end > 1 or end == len(rest):  # one byte of UTF-16's two would pass for ASCII
            yield rest[:end]
            rest = rest[end:]
    yield rest


def _bounded_lines(texts: Iterable[str]) -> Iterator[str]:
    number, rest = 1, ""
    for text in texts:
        *lines, rest = (rest + text).split("\n")
        for place, line in enumerate([*lines, rest], number):
            if place == 1 and "\0" in line:
                raise InputError("not a text file")
            if len(line) > LINE_LIMIT:
                raise InputError(
                    f"line {place}: longer than the limit of {LINE_LIMIT:,} characters"
                )
        yield from (f"{line}\n" for line in lines)
        number += len(lines)
    if rest:
        yield rest
