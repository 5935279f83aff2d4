"""`init`: watch a host or read its files, draft a scenario, and check it against counters."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from dcamodel.base.document import Code, Document, Fields, Reported
from dcamodel.base.errors import InputError, located
from dcamodel.base.files import atomic_write, os_errors_named
from dcamodel.drafting.entries import Draft
from dcamodel.drafting.sources import Sources, make_draft, read_machine
from dcamodel.host.counters import LEAST_SECONDS
from dcamodel.host.inspect.survey import Survey
from dcamodel.host.inspect.topology import describe_cpu
from dcamodel.spec import readings
from dcamodel.traces.text.streams import STANDARD_INPUT, ignore

_WATCH_S = 10.0

if TYPE_CHECKING:
    from dcamodel.compare.validation.comparison import Comparison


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


@dataclass(frozen=True)
class Drafted(Reported):
    draft: Draft
    file: Path
    check: "Comparison | None"
    logs: tuple[Path, ...]  # those that a later command can still read
    warnings: tuple[str, ...]

    @property
    def next_command(self) -> str:
        if self.logs and not (self.check and self.check.passed):
            name = "calibrate" if self.check else "validate"
            return command_line(name, self.file, "--trace", *self.logs)
        return command_line("recommend", self.file)

    def to_dict(self) -> dict[str, Any]:
        return {
            "file": str(self.file),
            "values": {
                key: {"value": entry.value, "origin": entry.origin, "note": entry.note}
                for key, entry in self.draft.entries().items()
                if entry.active
            },
            "warnings": list(self.warnings),
            "check": self.check and self.check.to_dict(),
            "next": None if str(self.file) == STANDARD_INPUT else self.next_command,
        }

    def document(self) -> Document:
        def keys(origin: str) -> str:
            entries = self.draft.entries().items()
            return ", ".join(key for key, entry in entries if entry.origin == origin) or "nothing"

        yield f"Wrote {self.file}."
        yield Fields([("Read:", keys("read")), ("Assumed:", keys("assumed"))])
        if self.check:
            yield Code(str(self.check).splitlines())
        yield Code([f"Check the assumed values, then run: {self.next_command}"])


def draft_scenario(sources: Sources, file: Path, readings_stay: bool) -> Drafted:
    warnings: list[str] = []
    draft, check = make_draft(sources, warnings.append), None
    if sources.traces or sources.recorded:
        from dcamodel.drafting import logs  # loads the model

        logs.add_rate(draft, sources.traces, sources.interval_s, warnings.append)
        check = logs.check(draft, sources.recorded, warnings.append)
    draft.scenario()
    kept = (*sources.traces, *(sources.recorded if readings_stay else ()))
    return Drafted(draft, file, check, kept, tuple(warnings))


def command_line(*words: str | Path) -> str:
    """Quoted for the shell, and with no path that would pass for a flag."""
    safe = (f"./{w}" if isinstance(w, Path) and str(w).startswith("-") else str(w) for w in words)
    return shlex.join(["dcamodel", *safe])
