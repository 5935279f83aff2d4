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
from dcamodel.drafting.entries import Draft, entries_of, scenario_of, text_of
from dcamodel.drafting.sources import Sources, make_drafts, read_machine
from dcamodel.host.counters import LEAST_SECONDS
from dcamodel.host.inspect.survey import Survey
from dcamodel.host.inspect.topology import describe_cpu
from dcamodel.spec import readings
from dcamodel.traces.text.streams import STANDARD_INPUT, ignore

if TYPE_CHECKING:
    from dcamodel.compare.validation.api import Comparison

_WATCH_S = 10.0


class Watch(NamedTuple):
    ifaces: tuple[str, ...]
    telemetry: Path | None = None
    counters: bool = False
    save: Path | None = None
    force: bool = False


def watch_host(
    watch: Watch, sources: Sources, scratch: Path, progress: Callable[[str, float], None]
) -> Path:
    """Returns the folder that holds the readings. What can be refused is, before the wait."""
    survey = Survey(sources.root or Path("/"), watch.ifaces, watch.telemetry)
    seconds, names = sources.seconds or _WATCH_S, " and ".join(watch.ifaces)
    if watch.counters and seconds < LEAST_SECONDS:
        raise InputError(f"--counters needs --seconds of at least {LEAST_SECONDS:g}")
    if watch.save is not None:
        _prepare(watch.save, watch.force)
    elif sources.lscpu is None:
        read_machine(sources, ignore)
    with located(names):
        text, source = describe_cpu(sources.root)
        (scratch / readings.CPU).write_text(text, "utf-8")
        stage = f"Watching {names} for {seconds:g} s"
        taken = survey.take(scratch, seconds, watch.counters, lambda done: progress(stage, done))
    taken[0] = msgspec.structs.replace(taken[0], cpu_source=source, more_ports=len(taken) - 1)
    for number, each in enumerate(taken):
        (readings.port_folder(scratch, number) / readings.INDEX).write_text(each.text(), "utf-8")
    if watch.save is not None:
        _keep(scratch, watch.save, len(taken))
    return watch.save or scratch


def _prepare(folder: Path, force: bool) -> None:
    with os_errors_named(folder):
        folder.mkdir(parents=True, exist_ok=True)
        held = [name for name in readings.FILES if (folder / name).exists()]
        held += [path.name for path in folder.glob("port-*")]
    if held and not force:
        raise InputError(f"{folder}: already has {held[0]}; pass --force or another --save")


def _keep(taken: Path, folder: Path, ports: int) -> None:
    """The index goes first and comes back last, so that half of two recordings never loads."""
    own = (readings.port_folder(Path(), number) for number in reversed(range(ports)))
    names = [each / name for each in own for name in readings.FILES]
    with os_errors_named(folder):
        for name in reversed(names):
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).unlink(missing_ok=True)
    for name in names:
        if (taken / name).exists():
            with atomic_write(folder / name) as file:
                file.write((taken / name).read_bytes())


@dataclass(frozen=True)
class Drafted(Reported):
    drafts: tuple[Draft, ...]
    file: Path
    check: "Comparison | None"
    logs: tuple[Path, ...]  # those that a later command can still read
    warnings: tuple[str, ...]

    @property
    def text(self) -> str:
        return text_of(self.drafts)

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
                for key, entry in entries_of(self.drafts).items()
                if entry.active
            },
            "warnings": list(self.warnings),
            "check": self.check and self.check.to_dict(),
            "next": None if str(self.file) == STANDARD_INPUT else self.next_command,
        }

    def document(self) -> Document:
        def keys(origin: str) -> str:
            entries = entries_of(self.drafts).items()
            return ", ".join(key for key, entry in entries if entry.origin == origin) or "nothing"

        yield f"Wrote {self.file}."
        yield Fields([("Read:", keys("read")), ("Assumed:", keys("assumed"))])
        if self.check:
            yield Code(str(self.check).splitlines())
        yield Code([f"Check the assumed values, then run: {self.next_command}"])


def draft_scenario(sources: Sources, file: Path, readings_stay: bool) -> Drafted:
    warnings: list[str] = []
    drafts, check = make_drafts(sources, warnings.append), None
    if sources.traces or sources.recorded:
        from dcamodel.drafting import logs  # loads the model

        if sources.traces:
            logs.add_rate(drafts, sources.traces, sources.interval_s, warnings.append)
        check = logs.check(drafts, sources.recorded, warnings.append)
    scenario_of(drafts)
    kept = (*sources.traces, *(sources.recorded if readings_stay else ()))
    return Drafted(tuple(drafts), file, check, kept, tuple(dict.fromkeys(warnings)))


def command_line(*words: str | Path) -> str:
    """Quoted for the shell, and with no path that would pass for a flag."""
    safe = (f"./{w}" if isinstance(w, Path) and str(w).startswith("-") else str(w) for w in words)
    return shlex.join(["dcamodel", *safe])
