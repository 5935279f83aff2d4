"""Watching a running host into a folder of readings, and keeping that folder."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from dcamodel.base.errors import InputError, located
from dcamodel.base.files import atomic_write, os_errors_named
from dcamodel.drafting.sources import Sources, read_machine
from dcamodel.host.counters.recording import LEAST_SECONDS
from dcamodel.host.inspect.cpu_layout import describe_cpu
from dcamodel.host.inspect.survey import Survey
from dcamodel.spec import readings
from dcamodel.traces.text.streams import ignore

_WATCH_S = 10.0


class Watch(NamedTuple):
    iface: str
    telemetry: Path | None = None
    counters: bool = False
    save: Path | None = None
    force: bool = False


def watch_host(
    watch: Watch, sources: Sources, scratch: Path, progress: Callable[[str, float], None]
) -> Path:
    """Returns the folder that holds the readings. What can be refused is, before the wait."""
    survey = Survey(sources.root or Path("/"), watch.iface, watch.telemetry)
    seconds = sources.seconds or _WATCH_S
    if watch.counters and seconds < LEAST_SECONDS:
        raise InputError(f"--counters needs --seconds of at least {LEAST_SECONDS:g}")
    if watch.save is not None:
        _prepare(watch.save, watch.force)
    elif sources.lscpu is None:
        read_machine(sources, ignore)
    with located(survey.name):
        text, source = describe_cpu(sources.root)
        (scratch / readings.CPU).write_text(text, "utf-8")
        stage = f"Watching {survey.name} for {seconds:g} s"
        taken = survey.take(scratch, seconds, watch.counters, lambda done: progress(stage, done))
    taken = msgspec.structs.replace(taken, cpu_source=source)
    (scratch / readings.INDEX).write_text(taken.text(), "utf-8")
    if watch.save is not None:
        _keep(scratch, watch.save)
    return watch.save or scratch


def _prepare(folder: Path, force: bool) -> None:
    with os_errors_named(folder):
        folder.mkdir(parents=True, exist_ok=True)
        held = [name for name in readings.FILES if (folder / name).exists()]
    if held and not force:
        raise InputError(f"{folder}: already has {held[0]}; pass --force or another --save")


def _keep(taken: Path, folder: Path) -> None:
    """The index goes first and comes back last, so that half of two recordings never loads."""
    with os_errors_named(folder):
        for name in reversed(readings.FILES):
            (folder / name).unlink(missing_ok=True)
    for name in readings.FILES:
        if (taken / name).exists():
            with atomic_write(folder / name) as file:
                file.write((taken / name).read_bytes())
