"""One scenario on several CPUs, as given and when tuned: `recommend --cpu A --cpu B`."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from dcamodel.advice.result import Change, Outlook, Recommendation
from dcamodel.advice.telling.wording import in_words
from dcamodel.base.document import Bullets, Document, Note, Reported, Table, Verdict
from dcamodel.base.errors import located
from dcamodel.base.record import Record
from dcamodel.base.units import format_bytes, format_loss, format_packets_per_s
from dcamodel.model.results.prediction import diagnose
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network

_WHY_UNTUNED = {
    True: "no change gains enough. A short --stall may admit a smaller ring.",
    False: "nothing fits.",
}


class Candidate(Record, kw_only=True):
    """One CPU. It is tuned by the first of its changes."""

    preset: str
    cores: int  # in a socket
    core_kind: str
    ddio_bytes: int
    feasible: bool
    borrows_cost: bool  # of a packet, from another kind of core
    is_measured: bool  # with such a workload
    present: Outlook
    changes: tuple[Change, ...]
    low_memory_bytes_per_s: tuple[float, float]  # as given, and tuned

    @property
    def tuned(self) -> Outlook:
        return self.changes[0] if self.changes else self.present

    @property
    def name(self) -> str:
        return re.sub(r"^xeon-([a-z]{4,}-)?", "", self.preset).replace("plus", "+").upper()


class Purchase(Reported, Record, kw_only=True):
    cpus: tuple[Candidate, ...]
    warnings: tuple[str, ...]

    @property
    def feasible(self) -> bool:
        return any(cpu.feasible for cpu in self.cpus)

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def document(self, verbose: bool = False) -> Document:
        least = min(self.cpus, key=lambda cpu: cpu.tuned.channel_share)
        tuned = [cpu for cpu in self.cpus if cpu.changes]
        headline = (
            f"{'Once tuned, ' if tuned else ''}{least.name} uses the least of its memory channels: "
            f"{least.tuned.channel_share:.1%}."
        )
        fastest = max(self.cpus, key=lambda cpu: flat_out(cpu.tuned))
        if (most := flat_out(fastest.tuned)) and not any(cpu.borrows_cost for cpu in self.cpus):
            headline += f" {fastest.name} carries the most: {format_packets_per_s(most)} flat out."
        header = ["CPU", "setting", "cores", "DDIO", "memory traffic, GB/s", "channels"]
        header += ["loss", "flat out"] if most else []
        rows = [row[: len(header)] for cpu in self.cpus for row in _rows(cpu)]
        return [
            Verdict(headline, good=True),
            Table(header, rows, left=2),
            Bullets([*(_tuning(cpu, verbose) for cpu in tuned), *_untuned(self.cpus)]),
            Note("" if most else "For throughput, give the workload a [workload.service]."),
        ]


def flat_out(outlook: Outlook) -> float:
    """Packets a second, over the workloads for which that is known."""
    return sum(each.max_packets_per_s or 0.0 for each in outlook.workloads)


def _rows(cpu: Candidate) -> Iterator[list[str]]:
    starts = (
        [cpu.name, "as given", str(cpu.cores), format_bytes(cpu.ddio_bytes)],
        ["", "tuned", "", ""],
    )
    outlooks = (cpu.present, *cpu.changes[:1])
    for start, outlook, low in zip(starts, outlooks, cpu.low_memory_bytes_per_s, strict=False):
        figures = outlook.memory_bytes_per_s, low, outlook.high_memory_bytes_per_s
        yield [
            *start,
            "{:.1f} ({:.1f} to {:.1f})".format(*(each / 1e9 for each in figures)),
            f"{outlook.channel_share:.1%}",
            format_loss(max(each.drop_rate or 0.0 for each in outlook.workloads)),
            format_packets_per_s(flat_out(outlook)),
        ]


def _tuning(cpu: Candidate, priced: bool) -> str:
    change = cpu.changes[0]
    caveat = ", which needs a trial" if change.needs_trial else ""
    caveat += f" ({change.price})" if priced else ""
    caveat += "" if change.feasible else "; it still does not fit"
    return f"{cpu.name}: {change.title}{caveat}."


def _untuned(cpus: Sequence[Candidate]) -> Iterator[str]:
    for feasible, words in _WHY_UNTUNED.items():
        if names := [cpu.name for cpu in cpus if not cpu.changes and cpu.feasible == feasible]:
            yield f"{in_words(names)}: {words}"


def compare_cpus(
    origin: Scenario, names: Sequence[str], advise: Callable[[Scenario], Recommendation]
) -> Purchase:
    """`origin` is the scenario on the CPU that its costs and observations belong to."""
    has_cost = any(isinstance(w, Network) and (w.service or w.observed) for w in origin.workloads)
    cpus, scenarios = [], []
    warned: dict[str, list[Candidate]] = {}
    for name in names:
        with located(f"--cpu {name}"):
            scenarios.append(origin.replace(preset=name))
    for scenario in {each.machine.preset: each for each in scenarios}.values():
        advice, machine = advise(scenario), scenario.machine
        own = (machine.preset, "No hardware measurement")  # what `_shared_warnings` sums up
        others = [each for each in advice.warnings if not each.startswith(own)]
        tuned = scenario.replace(advice.changes[0].keys) if advice.changes else scenario
        given_low, tuned_low = (diagnose(each).memory_bytes_per_s.low for each in (scenario, tuned))
        cpus.append(
            Candidate(
                preset=machine.preset,
                cores=machine.cores,
                core_kind=machine.core_kind,
                ddio_bytes=machine.ddio_ways * machine.way_bytes,
                feasible=advice.feasible,
                borrows_cost=has_cost and machine.generation != origin.machine.generation,
                is_measured=len(others) == len(advice.warnings),
                present=advice.present,
                changes=advice.changes,
                low_memory_bytes_per_s=(given_low, tuned_low),
            )
        )
        for warning in others:
            warned.setdefault(warning, []).append(cpus[-1])
    own_warnings = (_named(warning, whose, cpus) for warning, whose in warned.items())
    return Purchase(cpus=tuple(cpus), warnings=(*_shared_warnings(origin, cpus), *own_warnings))


def _named(warning: str, whose: Sequence[Candidate], cpus: Sequence[Candidate]) -> str:
    is_clear = len(whose) == len(cpus) or whose[0].preset in warning
    return warning if is_clear else f"{in_words([cpu.name for cpu in whose])}: {warning}"


def _shared_warnings(origin: Scenario, cpus: Sequence[Candidate]) -> Iterator[str]:
    if names := [f"{cpu.name} ({cpu.core_kind})" for cpu in cpus if cpu.borrows_cost]:
        yield (
            f"The cost of a packet is for {origin.machine.preset}, and was carried to another kind "
            f"of core: {in_words(names)}. Measure it there before you compare throughputs."
        )
    if names := [cpu.name for cpu in cpus if not cpu.is_measured]:
        yield (
            f"Measurements do not cover this on {in_words(names)}, so the ranges are wider. "
            "Ask about one CPU alone to see what it rests on."
        )
