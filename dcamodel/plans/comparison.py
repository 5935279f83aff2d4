"""Plans side by side: which is best, what is wrong with the others, and the tables that show it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from dcamodel.base.tables import Printable, format_table
from dcamodel.base.units import LINE_BYTES, format_bytes_per_s, format_percent, format_seconds
from dcamodel.control.decision import format_way_map
from dcamodel.plans.outcomes import Outcome, WorkloadOutcome
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network, Storage, Workload

FORMAT_VERSION = 1
# The least differences that count.
MISS_RESOLUTION = 0.005
DROP_RESOLUTION = 0.001
TRAFFIC_RESOLUTION = 0.02
NOTICED_MISS = 0.02
BY_PRIORITY = "High and low are priorities. Speed is their mean throughput against the default's."


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    left: int  # the columns that hold words


@dataclass(frozen=True, kw_only=True)
class PlanComparison(Printable):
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
        old, sentences = self.default, []
        for priority in ("high", "low"):
            parts = [
                f"{what} go from {format_percent(before)} to {format_percent(after)}"
                for what, before, after in (
                    ("LLC misses", old.llc_miss(priority), outcome.llc_miss(priority)),
                    ("drops", old.drop_rate(priority), outcome.drop_rate(priority)),
                )
                if abs((before or 0.0) - (after or 0.0)) >= DROP_RESOLUTION
            ]
            if abs((speed := outcome.speed(priority, old) or 1.0) - 1) >= MISS_RESOLUTION:
                pace = "rises" if speed > 1 else "falls"
                parts.append(f"throughput {pace} by {format_percent(abs(speed - 1))}")
            if parts:
                sentences.append(f"{priority.title()} priority: {', '.join(parts)}.")
        before, after = (format_bytes_per_s(each.memory_bytes_per_s) for each in (old, outcome))
        traffic = f"stays at {after}" if before == after else f"goes from {before} to {after}"
        return [*sentences, f"Memory traffic {traffic}."]

    def shortfall(self, outcome: Outcome) -> str:
        """The warning for a plan that does not help."""
        how = "worse than" if _is_better(self.default, outcome) else "no better than"
        return f"The plan of {outcome.label} is {how} the default, in which every way is shared."

    def harms(self, outcome: Outcome) -> Iterator[str]:
        plan = f"The plan of {outcome.label}"
        pairs = zip(self.default.of_priority("high"), outcome.of_priority("high"), strict=True)
        for old, new in pairs:
            if (new.llc_miss or 0.0) > (old.llc_miss or 0.0) + NOTICED_MISS:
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
        return _without_empty_columns(Table(["plan", *columns], rows, 1))

    def details(self) -> Table:
        rows = [
            [
                "" if number else f"{workload.name} ({workload.priority})",
                outcome.label,
                *self._cells(workload, outcome.workloads[index]),
            ]
            for index, workload in enumerate(self.scenario.workloads)
            for number, outcome in enumerate(self.outcomes)
        ]
        header = ["workload", "plan", "LLC miss", "PCIe write hit", "throughput", "drops"]
        header += ["mean latency", "p99 latency", "memory traffic"]
        return _without_empty_columns(Table(header, rows, 2))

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

    def __str__(self) -> str:
        shared_mask = self.scenario.machine.shared_mask
        maps = [f"{o.label}:\n{format_way_map(o.plan, shared_mask)}" for o in self.outcomes[1:]]
        details = f"{format_table(*self.details())}\n{self.method}"
        summary = f"{format_table(*self.summary())}\n{BY_PRIORITY}"
        return "\n\n".join(["\n".join(self.headline()), summary, details, *maps])

    def _cells(self, workload: Workload, own: WorkloadOutcome) -> list[str]:
        def cell(name: str, show: Callable[[float], str]) -> str:
            if (value := getattr(own, name)) is None:
                return "-"
            low, high = own.intervals.get(name, (value, value))
            if show(low) == show(high) or not (self.simulated or name == "llc_miss"):
                return show(value)
            if self.simulated:
                return f"{show(value)} ± {show(max(value - low, high - value))}"
            return f"{show(value)} ({100 * low:.0f} to {100 * high:.0f})"

        return [
            cell("llc_miss", format_percent),
            cell("pcie_write_hit", format_percent),
            cell("work_per_s", lambda work_per_s: _throughput(workload, work_per_s)),
            cell("drop_rate", _drops),
            cell("mean_latency_s", format_seconds),
            cell("p99_latency_s", format_seconds),
            cell("memory_bytes_per_s", format_bytes_per_s),
        ]


def _is_better(new: Outcome, old: Outcome) -> bool:
    """The first difference that counts decides."""
    least_traffic = TRAFFIC_RESOLUTION * max(new.memory_bytes_per_s, old.memory_bytes_per_s, 1e9)
    for before, after, resolution in (
        (old.drop_rate("high"), new.drop_rate("high"), DROP_RESOLUTION),
        (old.llc_miss("high"), new.llc_miss("high"), MISS_RESOLUTION),
        (old.drop_rate("low"), new.drop_rate("low"), DROP_RESOLUTION),
        (old.memory_bytes_per_s, new.memory_bytes_per_s, least_traffic),
        (old.llc_miss("low"), new.llc_miss("low"), MISS_RESOLUTION),
    ):
        if abs(gain := (before or 0.0) - (after or 0.0)) > resolution:
            return gain > 0
    return False


def _without_empty_columns(table: Table) -> Table:
    kept = [i for i, cells in enumerate(zip(*table.rows, strict=True)) if set(cells) != {"-"}]
    header, *rows = ([row[index] for index in kept] for row in (table.header, *table.rows))
    return Table(header, rows, table.left)


def _drops(rate: float | None) -> str:
    return "-" if rate is None else f"{100 * rate:.2f}%"


def _throughput(workload: Workload, work_per_s: float) -> str:
    if isinstance(workload, Network):
        return f"{work_per_s / 1e6:.3g} Mpps"
    unit_bytes = workload.block_bytes if isinstance(workload, Storage) else LINE_BYTES
    return format_bytes_per_s(work_per_s * unit_bytes)
