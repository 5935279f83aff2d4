"""Reading text as people save it, and writing files whole or not at all."""

import codecs
import fcntl
import glob
import io
import json
import os
import re
import stat
import time
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from dcamodel.base import limits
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


def decoded(pieces: Iterable[bytes]) -> Iterator[str]:
    """The text of a file's pieces, each of whole lines, with every line ending made a newline.

    This is the one place where a user's bytes become text. Pieces of ASCII settle nothing, so a
    long log is decoded as it streams, however late its first other character comes.
    """
    from charset_normalizer import from_bytes

    settled, decoder = False, io.IncrementalNewlineDecoder(None, translate=True)
    for piece in pieces:
        if not settled:
            whole = piece + b" " * (len(piece) % 2)  # UTF-16 may be cut in the middle of a unit
            # Figures are no language, so no sample is judged by how it reads: the first of these
            # that is valid wins. Free to guess, the library takes short tables for Chinese.
            unicode = json.detect_encoding(whole).removesuffix("-sig")
            known = [unicode, "cp1252", "latin_1"]
            matches = from_bytes(
                whole, steps=1, chunk_size=0, cp_isolation=known, preemptive_behaviour=False
            )
            codec = codecs.getincrementaldecoder(matches[0].encoding)("replace")
            decoder = io.IncrementalNewlineDecoder(codec, translate=True)
            settled = unicode != "utf-8" or not piece.isascii()
        yield decoder.decode(piece)
    yield decoder.decode(b"", final=True)


def read_text(path: StrPath, limit_bytes: int) -> str:
    """A small text file, without its byte-order mark."""
    with os_errors_named(path), Path(path).open("rb") as file:
        raw = file.read(limit_bytes + 1)
    if len(raw) > limit_bytes:
        raise InputError(f"{path}: larger than the limit of {limit_bytes:,} bytes")
    text = "".join(decoded([raw])).removeprefix("\N{BYTE ORDER MARK}")
    if "\0" in text:
        raise InputError(f"{path}: not a text file")
    return text


def read_toml(path: StrPath) -> dict[str, Any]:
    """A TOML file's tables. An error names the file and the line, and the usual slips' remedy."""
    # Text pasted from a web page has no-break spaces, which TOML refuses.
    text = read_text(path, limits.SCENARIO_BYTES).replace("\N{NO-BREAK SPACE}", " ")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path}: not valid TOML: nested too deeply") from None
    except ValueError as error:
        cause = f"{str(error)[:200]}{_toml_hint(text, str(error))}"
        raise InputError(f"{path}: not valid TOML: {cause}") from None


def _toml_hint(text: str, message: str) -> str:
    place = re.search(r"at line (\d+)", message)
    line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
    if re.search("[“”‘’]", line):
        return '; use straight quotes (") in place of curly ones'
    if match := re.fullmatch(r"\s*(\w+)\s*=\s*(\w[^\"'#\[{]{0,40}?)\s*(#.*)?", line[:200]):
        try:
            tomllib.loads(match[0])
        except ValueError:
            return f'; text and units need quotes, as in {match[1]} = "{match[2]}"'
        return f"; {match[1]} is given twice"  # since the line is sound by itself
    return ""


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


def save_text(path: StrPath, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors="replace"))
