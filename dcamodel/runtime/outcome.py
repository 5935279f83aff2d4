"""What a run leaves: its log of decisions, and the counters before and after."""

import os
import select
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from io import FileIO
from pathlib import Path
from statistics import fmean
from typing import Any

from dcamodel.base.document import Document, Note, Reported, Table
from dcamodel.base.files import os_errors_named
from dcamodel.base.terminal import as_text
from dcamodel.base.units import format_bytes_per_s, format_percent
from dcamodel.control.inputs import Sample, TenantSample
from dcamodel.control.step import Decision, way_map
from dcamodel.runtime.loop import SOCKET_FIGURES
from dcamodel.spec.plan import Plan

COMPARED_SAMPLES = 3  # at most, on each side

_Format = Callable[[float], str]
_WORKLOAD_ROWS: dict[str, tuple[str, _Format]] = {
    "llc_miss": ("LLC misses", format_percent),
    "drop_rate": ("dropped packets", format_percent),
    "ipc": ("IPC", "{:.3g}".format),
    "io_bytes_per_s": ("inbound I/O", format_bytes_per_s),
}
_NOTES = {
    "simulated": "Simulated. Before is under the scenario's own settings, and IPC is a proxy.",
    "live": "Measured. Before is the host as it was found; a change of load shows here too.",
    "replayed": "The logs' first and last samples. A replay's counters do not answer to a plan.",
}
_BLOCKED_POLL_S = 0.2


@dataclass(frozen=True, kw_only=True)
class Run(Reported):
    source: str  # simulated, replayed or live
    decisions: tuple[Decision, ...]  # the latest that changed the state or the plan, then the last
    before: Sample | None  # the mean of a few samples, or None if there was no usable one
    after: Sample | None
    shared_mask: int = 0
    restored: bool = False  # a read-back showed the host as it was before the first change
    problems: tuple[str, ...] = ()  # why the health check failed at the end, if it did
    warnings: tuple[str, ...] = ()

    @property
    def plan(self) -> Plan:
        return self.decisions[-1].plan

    def to_dict(self) -> dict[str, Any]:
        """The last plan, which `apply` takes, and the run's figures."""
        return {
            **self.plan.to_dict(),
            "source": self.source,
            "steps": self.decisions[-1].step,
            "at_rest": self.decisions[-1].at_rest,
            "before": self.before and self.before.to_dict(),
            "after": self.after and self.after.to_dict(),
            "restored": self.restored,
            "problems": list(self.problems),
            "warnings": list(self.warnings),
        }

    def document(self) -> Document:
        last = self.decisions[-1]
        rest = "at rest" if last.at_rest else "not at rest"
        verdict = [f"After {last.step} {self.source} steps, the planner is {rest}."]
        verdict += [f"It is unhealthy: {problem}." for problem in self.problems]
        for own in self.plan.workloads:
            if own.bandwidth_percent:
                verdict.append(f"The bandwidth_percent of {own.name} is {own.bandwidth_percent}.")
        if self.restored:
            verdict.append("The host is restored.")
        return [way_map(self.plan, self.shared_mask), *self._comparison(), " ".join(verdict)]

    def comparison(self) -> str:
        return as_text(self._comparison())

    def _comparison(self) -> Document:
        sides = (self.before, self.after)
        if sides == (None, None):
            return ["There are no figures for before and after, as no sample was usable."]
        figures: list[tuple[str, str, _Format, list[float | None]]] = []
        for planned in self.plan.workloads:
            own = [side and side.workloads.get(planned.name) for side in sides]
            figures += [
                (planned.name, label, show, [getattr(each, field, None) for each in own])
                for field, (label, show) in _WORKLOAD_ROWS.items()
            ]
        traffic = [side.memory_bytes_per_s if side else None for side in sides]
        figures.append(("(all)", "DDIO write hits", format_percent, [*map(_ddio_hit, sides)]))
        figures.append(("(all)", "memory traffic", format_bytes_per_s, traffic))
        rows = [
            [name, label, *("-" if value is None else show(value) for value in values)]
            for name, label, show, values in figures
            if any(values)
        ]
        header = ["workload", "figure", "before", "after"]
        return [Table(header, rows, left=2), Note(_NOTES[self.source])]


def _ddio_hit(sample: Sample | None) -> float | None:
    if not sample or (hits := sample.ddio_hits_per_s) is None or sample.ddio_misses_per_s is None:
        return None
    return hits / total if (total := hits + sample.ddio_misses_per_s) else None


def mean_sample(samples: Sequence[Sample]) -> Sample | None:
    if not samples:
        return None
    workloads = {}
    for name in dict.fromkeys(name for sample in samples for name in sample.workloads):
        own = [sample.workloads[name] for sample in samples if name in sample.workloads]
        workloads[name] = TenantSample(**_means(own, vars(own[0])))
    means = _means(samples, SOCKET_FIGURES)
    return Sample(time_s=samples[-1].time_s, workloads=workloads, **means)


def _means(records: Sequence[Any], fields: Iterable[str]) -> dict[str, Any]:
    """Each field's mean over the records that measured it."""
    measured = {
        field: [value for record in records if (value := getattr(record, field)) is not None]
        for field in fields
    }
    return {field: fmean(values) if values else None for field, values in measured.items()}


class DecisionLog:
    """A line of JSON for each step. A file that would outgrow `limit_bytes` becomes FILE.1."""

    def __init__(self, path: Path, limit_bytes: int | None, stopping: Callable[[], bool]) -> None:
        self._path, self._stopping = path, stopping
        with os_errors_named(path):
            self._ending = b"\n" if _ends_mid_line(path) else b""
            self._file = self._open()
            # A pipe has no size, and /dev/stdout may lead to a file that is not ours to rename.
            ours = path.is_file() and not path.is_relative_to("/dev")
        self._limit_bytes = limit_bytes if ours else None

    def append(self, decision: Decision) -> None:
        line = f"{decision.to_json()}\n".encode()
        with os_errors_named(self._path):
            if self._limit_bytes:
                size_bytes = os.fstat(self._file.fileno()).st_size
                if size_bytes and size_bytes + len(line) > self._limit_bytes:
                    self._rotate()
            unwritten, self._ending = self._ending + line, b""
            while unwritten:
                if written := self._file.write(unwritten):
                    unwritten = unwritten[written:]
                elif self._stopping():
                    return
                else:
                    select.select([], [self._file], [], _BLOCKED_POLL_S)

    def close(self) -> None:
        self._file.close()

    def _open(self) -> FileIO:
        file = self._path.open("ab", buffering=0)  # a buffer would fail a second time, on closing
        os.set_blocking(file.fileno(), False)  # a pipe that nobody reads must not hold up a stop
        return file

    def _rotate(self) -> None:
        target = self._path.resolve()
        if target.exists():  # unless something else has moved it
            target.replace(target.with_name(f"{target.name}.1"))
        self._file.close()
        self._file, self._ending = self._open(), b""


def _ends_mid_line(path: Path) -> bool:
    """As after a full disk or a power cut. The torn line must not spoil the next."""
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read(1) != b"\n"
