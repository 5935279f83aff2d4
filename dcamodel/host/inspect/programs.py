"""Running a host's own programs, such as ethtool and lscpu."""

import os
import shutil
import subprocess
from pathlib import Path

from dcamodel.base.errors import InputError

_PATIENCE_S = 20.0
_SYSTEM_FOLDERS = "/usr/local/sbin:/usr/sbin:/sbin"  # not on an ordinary user's PATH on Debian
_PACKAGES = {"ip": "iproute2", "ss": "iproute2", "lscpu": "util-linux"}


def is_stand_in(program: str) -> bool:
    """Whether PATH leads to another program of this name than the system's."""
    found = shutil.which(program)
    system = f"{_SYSTEM_FOLDERS}:/usr/local/bin:/usr/bin:/bin".split(":")
    return found is not None and str(Path(found).resolve().parent) not in system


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
