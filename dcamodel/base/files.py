"""Reading text as people save it, and writing files whole or not at all."""

import codecs
import fcntl
import glob
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dcamodel.base.errors import InputError

StrPath = str | os.PathLike[str]


@contextmanager
def os_errors_named(path: StrPath) -> Iterator[None]:
    """Turn an OSError into an InputError that names the file."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def detect_encoding(head: bytes) -> str:
    """The codec for a file that starts with `head`: UTF-8, or the UTF-16 of Windows shells."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if len(head) >= 4 and head[1] == head[3] == 0 and head[0] and head[2]:
        return "utf-16-le"
    if len(head) >= 4 and head[0] == head[2] == 0 and head[1] and head[3]:
        return "utf-16-be"
    return "utf-8-sig"


def read_text(path: StrPath, limit_bytes: int) -> str:
    """A small text file, with any BOM removed and every line ending made a newline."""
    with os_errors_named(path), Path(path).open("rb") as file:
        raw = file.read(limit_bytes + 1)
    if len(raw) > limit_bytes:
        raise InputError(f"{path}: larger than the limit of {limit_bytes:,} bytes")
    try:
        text = raw.decode(detect_encoding(raw))
    except UnicodeDecodeError:
        text = raw.decode("cp1252", errors="replace")  # what Windows calls ANSI
    if "\0" in text:
        raise InputError(f"{path}: not a text file")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _remove_abandoned_drafts(target: Path) -> None:
    """A draft is locked for as long as its writer lives, so an unlocked one was left by a kill."""
    for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.tmp"):
        with suppress(OSError):
            found = draft.lstat()
            just_made = not found.st_size and time.time() - found.st_mtime < 1  # not yet locked
            if stat.S_ISREG(found.st_mode) and not just_made:
                with draft.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    draft.unlink()


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Open a file that replaces `path`, synced to disk, only if the block ends without error."""
    with os_errors_named(path):
        if Path(path).exists() and not Path(path).is_file():  # a pipe cannot be replaced
            with Path(path).open("wb") as stream:
                yield stream
            return
        target = Path(os.path.realpath(path))
        _remove_abandoned_drafts(target)
        draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
        try:
            with draft.open("xb") as file:
                with suppress(OSError):  # some network file systems have no locks
                    fcntl.flock(file, fcntl.LOCK_EX)
                if target.exists():
                    draft.chmod(stat.S_IMODE(target.stat().st_mode))
                yield file
                file.flush()
                os.fsync(file.fileno())
                draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)  # makes the rename itself survive a power cut
        finally:
            os.close(folder)
