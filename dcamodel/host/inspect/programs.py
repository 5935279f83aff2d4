"""Running a host's own programs, such as ethtool and lscpu."""

import os
import shutil
import subprocess
from pathlib import Path

from dcamodel.base.errors import InputError

_PATIENCE_S = 20.0
_SYSTEM_FOLDERS = "/usr/local/sbin:/usr/sbin:/sbin"  # not on an ordinary user's PATH on Debian
_PACKAGES = {"ip": "iproute2", "ss": "iproute2", "lscpu": "util-linux"}


def ethtool_for(root: Path, *arguments: str) -> str:
    """ethtool's output, unless it is the system's own and `root` is another host's."""
    found = shutil.which("ethtool")
    system = f"{_SYSTEM_FOLDERS}:/usr/local/bin:/usr/bin:/bin".split(":")
    is_stand_in = found is not None and str(Path(found).resolve().parent) not in system
    if root.resolve() != Path("/") and not is_stand_in:
        raise InputError(
            f"ethtool would reach this machine's interfaces, not those under {root}; "
            "leave out --root, or put a stand-in for ethtool first on PATH"
        )
    return output_of("ethtool", *arguments)


def output_of(program: str, *arguments: str) -> str:
    """A program's output, in English. Raises InputError, with its own words, if it fails."""
    path = shutil.which(program) or shutil.which(program, path=_SYSTEM_FOLDERS)
    if path is None:
        raise InputError(f"{program} is not installed; install {_PACKAGES.get(program, program)}")
    command = " ".join((program, *arguments))
    try:
        done = subprocess.run(
            [path, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=os.environ | {"LC_ALL": "C"},
            encoding="utf-8",
            errors="replace",
            timeout=_PATIENCE_S,
            check=False,
            start_new_session=True,  # Ctrl-C must not stop the ethtool that restores a ring
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"`{command}` gave no answer in {_PATIENCE_S:g} s") from None
    except OSError as error:
        raise InputError(f"`{command}` failed: {error.strerror}") from None
    if done.returncode:
        said = " ".join(done.stderr.split())[:200] or f"exit status {done.returncode}"
        raise InputError(f"`{command}` failed: {said}")
    return done.stdout.removesuffix("\n") + "\n"
