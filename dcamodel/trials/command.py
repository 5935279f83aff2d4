"""A user's command as a trial: keys go in as JSON, and a measurement comes out."""

import json
import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any

from dcamodel.base.errors import InputError, shown
from dcamodel.base.files import decoded
from dcamodel.base.units import format_seconds

_MOST_OUTPUT_BYTES = 1 << 24
_POLL_S = 0.02
_CLEAN_UP_S = 5.0  # between SIGTERM and SIGKILL


def run_trial(command: str, timeout_s: float, keys: Mapping[str, Any]) -> object:
    """Run a shell line. Its standard error is ours. If it is cut short, so are its children."""
    # A pipe stays open for as long as any child of the command lives. That tells when all have
    # ended, but it means that the keys and the measurement must pass through files.
    ended, held = os.pipe()
    with TemporaryFile() as given, TemporaryFile() as printed, os.fdopen(ended):
        given.write(f"{json.dumps(keys)}\n".encode())
        given.seek(0)
        deadline_s = time.monotonic() + timeout_s
        with os.fdopen(held, "w"):
            process = subprocess.Popen(
                command,
                shell=True,
                stdin=given,
                stdout=printed,
                pass_fds=[held],
                start_new_session=True,
            )
        try:
            while process.poll() is None:
                if time.monotonic() > deadline_s:
                    raise InputError(
                        f"the command was stopped after {format_seconds(timeout_s)}; "
                        "if it needs longer, raise --timeout"
                    )
                if os.fstat(printed.fileno()).st_size > _MOST_OUTPUT_BYTES:
                    raise InputError("the command was stopped, as it prints without end")
                time.sleep(_POLL_S)
        except BaseException:
            _stop(process, ended)
            raise
        printed.seek(0)
        text = "".join(decoded([printed.read(_MOST_OUTPUT_BYTES)])).strip("\N{BYTE ORDER MARK} \n")
    if process.returncode < 0:
        raise InputError(f"the command was ended by signal {-process.returncode}")
    if process.returncode:
        raise InputError(f"the command failed, with exit status {process.returncode}")
    return _last_object(text)


def _stop(process: "subprocess.Popen[bytes]", ended: int) -> None:
    """The command's whole group, with time for its own clean-up and its children's."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(OSError):
            os.killpg(process.pid, number)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_CLEAN_UP_S)
            select.select([ended], [], [], _CLEAN_UP_S)


def _last_object(text: str) -> object:
    """The last JSON object that starts a line, so that a tool's chatter does no harm."""
    start = f"\n{text}".rfind("\n{")
    try:
        return json.JSONDecoder().raw_decode(text, start if start >= 0 else len(text))[0]
    except (ValueError, RecursionError):
        last = shown(text.rpartition("\n")[2]) if text else "nothing"
        raise InputError(
            f'the command printed {last}, not a measurement such as {{"drop_rate": 0.001}}'
        ) from None
