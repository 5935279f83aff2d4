"""The record on disk of each setting's value before we first changed it."""

import fcntl
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

import msgspec

from dcamodel.base.errors import InputError
from dcamodel.base.files import atomic_write, os_errors_named, read_text
from dcamodel.host.change.settings import Rings, Setting
from dcamodel.host.inspect.topology import read_attribute
from dcamodel.host.kernel import Host, opened, take_lock

FORMAT_VERSION = 2  # 1 has no rings
FOLDER = "var/lib/dcamodel"
_LOCK = f"{FOLDER}/lock"
_JOURNAL_BYTES = 1 << 20


class _Header(msgspec.Struct):
    format_version: int


class _Journal(_Header, forbid_unknown_fields=True):
    boot_id: str | None
    originals: list[Setting]
    crc32: int | None = None  # whoever repairs a journal by hand removes it

    def checksum(self) -> int:
        """Of the values rather than the bytes, so that an editor's way of saving is no damage."""
        return zlib.crc32(msgspec.json.encode([self.boot_id, self.originals]))


def path_of(host: Host) -> Path:
    return host.root / FOLDER / "journal.json"


@contextmanager
def locked(host: Host, *, if_possible: bool = False) -> Iterator[None]:
    """Be the only dcamodel that changes this host.

    With `if_possible`, go on where no lock file can be made, as nobody else can hold one either.
    """
    lock = host.root / _LOCK
    with ExitStack() as stack:
        with os_errors_named(lock):
            if not lock.exists():
                with suppress(OSError) if if_possible else nullcontext():
                    lock.parent.mkdir(parents=True, exist_ok=True)
                    lock.touch(0o600)
            busy = f"{lock}: another dcamodel is changing this host; stop it or let it finish"
            for path in _locks(host):  # flock needs no write access, so a read-only disk will do
                take_lock(stack.enter_context(opened(path, os.O_RDONLY)), fcntl.LOCK_EX, busy)
        yield


def is_unlocked(host: Host) -> bool:
    """False also where this user cannot tell."""
    try:
        for path in _locks(host):
            with opened(path, os.O_RDONLY) as descriptor:
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _locks(host: Host) -> list[Path]:
    """The lock file, and the folder above ours, whose lock outlasts the removal of ours."""
    return [path for path in (host.root / _LOCK, (host.root / FOLDER).parent) if path.exists()]


def read_originals(host: Host) -> list[Setting]:
    """What `restore` would bring back. A reboot has already reset all that an old journal lists."""
    journal = _read(host)
    return journal.originals if journal and journal.boot_id == boot_id(host) else []


def predates_boot(host: Host) -> bool:
    journal = _read(host)
    return journal is not None and journal.boot_id != boot_id(host)


def write_originals(host: Host, originals: Sequence[Setting]) -> None:
    """Replace the journal, whole and synced to disk. An empty one is removed."""
    path = path_of(host)
    if not originals:
        with os_errors_named(path):
            path.unlink(missing_ok=True)
        return
    # The oldest version that holds it, so that the release before can still restore.
    version = FORMAT_VERSION if any(isinstance(each, Rings) for each in originals) else 1
    journal = _Journal(version, boot_id(host), list(originals))
    journal.crc32 = journal.checksum()
    with atomic_write(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(journal)) + b"\n")


def boot_id(host: Host) -> str | None:
    return read_attribute(host.root / "proc/sys/kernel/random/boot_id")


def _read(host: Host) -> _Journal | None:
    path = path_of(host)
    with os_errors_named(path):
        if not path.exists():
            return None
    try:
        text = read_text(path, _JOURNAL_BYTES)
    except InputError as error:
        raise InputError(f"{error}, so the journal cannot be read") from None
    try:
        version = msgspec.json.decode(text, type=_Header).format_version
        if not 1 <= version <= FORMAT_VERSION:
            raise InputError(
                f"{path}: format_version {version} is not 1 or {FORMAT_VERSION}; "
                "restore with the dcamodel that wrote it"
            )
        journal = msgspec.json.decode(text, type=_Journal)
    except (msgspec.DecodeError, RecursionError) as error:
        raise _damaged(path, str(error)) from None
    # A wrong digit would be written to a register, or be taken for a reboot.
    if journal.crc32 not in (None, journal.checksum()):
        raise _damaged(path, "its values do not match its crc32")
    return journal


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path}: the journal is damaged ({cause}); repair it and take out its crc32, or remove "
        "it and reboot, which resets every setting"
    )
