"""Plans side by side: which is best, what is wrong with the others, and the tables that show it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dcamodel.base.document import (
    Bar,
    Bullets,
    Cell,
    Code,
    Document,
    Note,
    Reported,
    Section,
    Table,
    Verdict,
)
from dcamodel.base.masks import format_mask
from dcamodel.base.page import as_page
from dcamodel.base.units import LINE_BYTES, format_bytes_per_s, format_percent, format_seconds
from dcamodel.control.step import way_map
from dcamodel.plans.judgements import JUDGED
from dcamodel.plans.outcomes import Outcome, WorkloadOutcome
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network, Storage, Workload
from dcamodel.spec.writing import toml_text

FORMAT_VERSION = 1
_BY_PRIORITY = "High and low are priorities. Speed is their mean throughput against the default's."


@dataclass(frozen=True, kw_only=True)
class PlanComparison(Reported):
    """The first outcome is the default's, in which every workload shares every way."""

    scenario: Scenario
    simulated: bool
    method: str  # where the figures come from, and what their intervals mean
    outcomes: tuple[Outcome, ...]
    warnings: tuple[str, ...] = ()

    @property
    def default(self) -> Outcome:
        return self.outcomes[0]

    @property
    def best(self) -> Outcome:
        """For high priority, then for the others. Of equals, the first."""
        best = self.default
        for outcome in self.outcomes:
            best = outcome if _is_better(outcome, best) else best
        return best

    def helps(self, outcome: Outcome) -> bool:
        return _is_better(outcome, self.default)

    def headline(self) -> list[str]:
        """The verdict, then what it rests on."""
        if self.best is self.default:
            return ["No plan does better than the default, in which every way is shared."]
        return [f"The plan of {self.best.label} does best.", *self.effect(self.best)]

    def effect(self, outcome: Outcome) -> list[str]:
        """What a plan changes from the default, in sentences."""
        sentences = [
            f"{priority.title()} priority: {', '.join(parts)}."
            for priority in ("high", "low")
            if (parts := list(self._changes(outcome, priority)))
        ]
        both = self.default, outcome
        before, after = (format_bytes_per_s(each.memory_bytes_per_s) for each in both)
        traffic = f"stays at {after}" if before == after else f"goes from {before} to {after}"
        old_s, new_s = (each.memory_latency_s for each in both)
        if abs(new_s / old_s - 1) > JUDGED.speed_resolution:
            traffic += (
                f", and DRAM's latency from {format_seconds(old_s)} to {format_seconds(new_s)}"
            )
        return [*sentences, f"Memory traffic {traffic}."]

    def _changes(self, new: Outcome, priority: str) -> Iterator[str]:
        old = self.default
        speed, ends = new.speed(priority, old) or 1.0, new.speed_range(priority, old) or (1.0, 1.0)
        least, most = (f"{each - 1:+z.0%}" for each in ends)
        spread = "" if least == most else f" ({least} to {most})"
        if abs(speed - 1) >= JUDGED.miss_resolution:
            pace = "rises" if speed > 1 else "falls"
            yield f"throughput {pace} by {format_percent(abs(speed - 1))}{spread}"
        elif spread:
            yield f"throughput stays the same{spread}"
        for what, figure in (("drops", Outcome.drop_rate), ("LLC misses", Outcome.llc_miss)):
            before, after = figure(old, priority), figure(new, priority)
            if abs((before or 0.0) - (after or 0.0)) >= JUDGED.drop_resolution:
                yield f"{what} go from {format_percent(before)} to {format_percent(after)}"

    def on_ddio_ways(self, outcome: Outcome) -> Iterator[str]:
        """For each mask that was narrowed but has DDIO ways: what that means, and what it costs."""
        plan, full_mask = outcome.plan, self.scenario.machine.full_mask
        hits = [
            f"{new.name}'s from {format_percent(old.pcie_write_hit)} to "
            f"{format_percent(new.pcie_write_hit)}"
            for old, new in zip(self.default.workloads, outcome.workloads, strict=True)
            if new.pcie_write_hit is not None and plan.workload(new.name).ddio
        ]
        for own, given in zip(outcome.workloads, self.scenario.workloads, strict=True):
            mask = plan.workload(own.name).cat_mask
            if not hits or mask == full_mask or not mask & plan.ddio_mask:
                continue
            if given.pinned:
                why = "It is pinned there"
            elif own.priority == "low":
                why = "That leaves more of the other ways to high priority"
            else:
                why = "That gives it more room"
            yield (
                f"{own.name}'s mask {format_mask(mask)} "
                f"{'includes' if mask & ~plan.ddio_mask else 'lies on'} DDIO ways. {why}, but its "
                f"lines can evict what devices write. Write hits change: {', '.join(hits)}."
            )

    def shortfall(self, outcome: Outcome) -> str:
        """The warning for a plan that does not help."""
        how = "worse than" if _is_better(self.default, outcome) else "no better than"
        return f"The plan of {outcome.label} is {how} the default, in which every way is shared."

    def harms(self, outcome: Outcome) -> Iterator[str]:
        plan = f"The plan of {outcome.label}"
        pairs = zip(self.default.of_priority("high"), outcome.of_priority("high"), strict=True)
        for old, new in pairs:
            if (new.llc_miss or 0.0) > (old.llc_miss or 0.0) + JUDGED.noticed_miss:
                yield (
                    f"{plan} raises the LLC misses of {new.name!r}, which has high priority, "
                    f"from {format_percent(old.llc_miss)} to {format_percent(new.llc_miss)}."
                )

    def summary(self) -> Table:
        columns: dict[str, Callable[[Outcome], str]] = {
            "high: LLC miss": lambda each: format_percent(each.llc_miss("high")),
            "high: drops": lambda each: _drops(each.drop_rate("high")),
            "high: speed": lambda each: format_percent(each.speed("high", self.default)),
            "low: LLC miss": lambda each: format_percent(each.llc_miss("low")),
            "low: drops": lambda each: _drops(each.drop_rate("low")),
            "low: speed": lambda each: format_percent(each.speed("low", self.default)),
            "memory traffic": lambda each: format_bytes_per_s(each.memory_bytes_per_s),
        }
        rows = [[each.label, *(show(each) for show in columns.values())] for each in self.outcomes]
        return _filled_table(["plan", *columns], rows, left=1)

    def details(self) -> Table:
        rows: list[list[str | Cell]] = [
            [
                "" if number else f"{workload.name} ({workload.priority})",
                outcome.label,
                *self._cells(workload, outcome.workloads[index]),
            ]
            for index, workload in enumerate(self.scenario.workloads)
            for number, outcome in enumerate(self.outcomes)
        ]
        header = ["workload", "plan", "LLC miss", "write hit", "throughput", "drops"]
        header += ["p99 latency", "traffic"]
        return _filled_table(header, rows, left=2)

    def to_dict(self) -> dict[str, Any]:
        """The object that `dcamodel plan --compare --json` prints."""
        return {
            "format_version": FORMAT_VERSION,
            "source": "simulator" if self.simulated else "model",
            "method": self.method,
            "best": self.best.label,
            "plans": [
                outcome.to_dict(self.default) | {"better_than_default": self.helps(outcome)}
                for outcome in self.outcomes
            ],
            "warnings": list(self.warnings),
        }

    def document(self) -> Document:
        headline, *details = self.headline()
        yield Verdict(headline, details, good=self.best is not self.default)
        yield from (self.summary(), Note(_BY_PRIORITY), self.details(), Note(self.method))
        for outcome in self.outcomes[1:]:
            ways = way_map(outcome.plan, self.scenario.machine.shared_mask)
            yield Section(f"The ways of {outcome.label}", [ways, *self.on_ddio_ways(outcome)])

    def inputs(self) -> Section:
        return Section("The scenario", [Code(toml_text(self.scenario.to_dict()).splitlines())])

    def page(self) -> str:
        title = f"Plans compared on {self.scenario.machine.preset}"
        source = f"{'Simulated' if self.simulated else 'Predicted'}, not measured on this host."
        warnings = Section("Warnings", [Bullets(self.warnings)])
        return as_page(title, [*self.document(), warnings, self.inputs()], source)

    def _cells(self, workload: Workload, own: WorkloadOutcome) -> list[str | Cell]:
        def cell(name: str, show: Callable[[float], str]) -> str | Cell:
            if (value := getattr(own, name)) is None:
                return "-"
            low, high = own.intervals.get(name, (value, value))
            bar = Bar(value, low, high) if name == "llc_miss" else None
            if show(low) == show(high) or not (self.simulated or bar):
                return Cell(show(value), bar=bar)
            if self.simulated:
                return Cell(show(value), f"± {show(max(value - low, high - value))}", bar)
            return Cell(show(value), f"({100 * low:.0f} to {100 * high:.0f})", bar)

        return [
            cell("llc_miss", format_percent),
            cell("pcie_write_hit", format_percent),
            cell("work_per_s", lambda work_per_s: _throughput(workload, work_per_s)),
            cell("drop_rate", _drops),
            cell("p99_latency_s", format_seconds),
            cell("memory_bytes_per_s", format_bytes_per_s),
        ]


def _is_better(new: Outcome, old: Outcome) -> bool:
    """The first difference that counts decides."""
    traffic = max(new.memory_bytes_per_s, old.memory_bytes_per_s, 1e9)
    slower = new.memory_latency_s / old.memory_latency_s  # each miss, that is
    for before, after, resolution in (
        (old.drop_rate("high"), new.drop_rate("high"), JUDGED.drop_resolution),
        (new.speed("high", old) or 1.0, 1.0, JUDGED.speed_resolution),
        (old.llc_miss("high"), (new.llc_miss("high") or 0.0) * slower, JUDGED.miss_resolution),
        (old.drop_rate("low"), new.drop_rate("low"), JUDGED.drop_resolution),
        (old.memory_bytes_per_s, new.memory_bytes_per_s, JUDGED.traffic_resolution * traffic),
        (old.llc_miss("low"), new.llc_miss("low"), JUDGED.miss_resolution),
    ):
        if abs(gain := (before or 0.0) - (after or 0.0)) > resolution:
            return gain > 0
    return False


def _filled_table(header: list[str], rows: Sequence[Sequence[str | Cell]], left: int) -> Table:
    """Without the columns that have no figure."""
    kept = [i for i, cells in enumerate(zip(*rows, strict=True)) if set(cells) != {"-"}]
    return Table([header[i] for i in kept], [[row[i] for i in kept] for row in rows], left)


def _drops(rate: float | None) -> str:
    return "-" if rate is None else f"{100 * rate:.2f}%"


def _throughput(workload: Workload, work_per_s: float) -> str:
    if isinstance(workload, Network):
        return f"{work_per_s / 1e6:.3g} Mpps"
    unit_bytes = workload.block_bytes if isinstance(workload, Storage) else LINE_BYTES
    return format_bytes_per_s(work_per_s * unit_bytes)
