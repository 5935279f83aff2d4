"""What a controller tells the rest of the host: its heartbeat, and systemd's notices and units."""

import os
import socket
import sys
import time
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Literal

import msgspec

from dcamodel.base.errors import InputError, unknown
from dcamodel.host.change import journal
from dcamodel.host.kernel import Host, publish

UNITS = {"controller": "dcamodel.service", "plan": "dcamodel-plan.service"}
_UNIT_PYTHON = "/opt/dcamodel/bin/python"


class Heartbeat(msgspec.Struct, kw_only=True):
    format_version: Literal[1] = 1
    boot_id: str | None
    pid: int
    step: int
    state: str
    problems: list[str]
    due_s: float  # of the next, on the monotonic clock, which all processes share


def heartbeat_path(host: Host) -> Path:
    return host.root / journal.FOLDER / "controller.json"


def beat(host: Host, step: int, state: str, problems: list[str], patience_s: float) -> None:
    heartbeat = Heartbeat(
        boot_id=journal.boot_id(host),
        pid=os.getpid(),
        step=step,
        state=state,
        problems=problems,
        due_s=time.monotonic() + patience_s,
    )
    publish(heartbeat_path(host), msgspec.json.encode(heartbeat))


def read_controller(host: Host) -> Heartbeat | None:
    """The last heartbeat of this boot, with any problem that its writer could not report."""
    path = heartbeat_path(host)
    try:
        last = msgspec.json.decode(path.read_bytes(), type=Heartbeat)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: the controller's heartbeat cannot be read: {error}") from None
    if last.boot_id != journal.boot_id(host):
        return None
    if journal.is_unlocked(host):
        last.problems = [f"process {last.pid} died without restoring; run `dcamodel restore --yes`"]
    elif time.monotonic() > last.due_s:
        last.problems = [f"process {last.pid} is stuck after step {last.step}"]
    return last


def notify(*assignments: str) -> None:
    """sd_notify(3). It never blocks or fails: systemd's answer to silence is the watchdog."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        message = "\n".join(" ".join(each.split()) for each in assignments).encode(errors="replace")
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            abstract = address.startswith("@")
            channel.sendto(
                message, socket.MSG_DONTWAIT, f"\0{address[1:]}" if abstract else address
            )


def unit_text(name: str) -> str:
    """A packaged unit, set to run this installation."""
    if name not in UNITS:
        raise unknown("unit", name, UNITS)
    text = resources.files("dcamodel.host").joinpath("units", UNITS[name]).read_text("utf-8")
    escaped = sys.executable.replace("%", "%%")
    return text.replace(_UNIT_PYTHON, f'"{escaped}"' if " " in escaped else escaped)
