"""The result of offline planning, as JSON and as text."""

import textwrap
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from dcamodel.control.decision import Decision, format_way_map
from dcamodel.spec.plan import Plan
from dcamodel.spec.results import Metrics, Prediction
from dcamodel.spec.tables import Printable, format_table
from dcamodel.spec.units import format_bytes_per_s, format_percent

_REASON_COLUMNS = 80
_COLUMNS = {
    "llc_miss": ("LLC miss", format_percent),
    "pcie_write_hit": ("PCIe write hit", format_percent),
    "memory_read_bytes_per_s": ("memory reads", format_bytes_per_s),
    "memory_write_bytes_per_s": ("memory writes", format_bytes_per_s),
}


def high_traffic_bytes_per_s(prediction: Prediction) -> float:
    return prediction.memory_read_bytes_per_s.high + prediction.memory_write_bytes_per_s.high


@dataclass(frozen=True, kw_only=True)
class Planned(Printable):
    planner: str
    plan: Plan
    inclusive_mask: int
    decisions: tuple[Decision, ...]  # every step, from the start to rest
    budget_bytes_per_s: float | None
    traffic_by_ddio_ways: Mapping[int, float]  # the `high` traffic of each plan that was tried
    prediction: Prediction  # under the plan
    default: Prediction  # with every way shared
    warnings: tuple[str, ...]

    @property
    def feasible(self) -> bool:
        budget = self.budget_bytes_per_s
        return budget is None or high_traffic_bytes_per_s(self.prediction) <= budget

    @property
    def news(self) -> list[Decision]:
        """The decisions that changed the state or the plan."""
        pairs = zip((None, *self.decisions), self.decisions, strict=False)
        return [decision for last, decision in pairs if decision.is_news_after(last)]

    def to_dict(self) -> dict[str, Any]:
        """The object that `dcamodel plan --json` prints, and `dcamodel apply` reads."""
        document = self.plan.to_dict()
        for entry, planned, default in zip(
            document["workloads"], self.prediction.workloads, self.default.workloads, strict=True
        ):
            entry |= {"predicted": _figures(planned), "default": _figures(default)}
        return document | {
            "planner": self.planner,
            "feasible": self.feasible,
            "budget_bytes_per_s": self.budget_bytes_per_s,
            "high_memory_bytes_per_s": high_traffic_bytes_per_s(self.prediction),
            "options": [
                {"ddio_ways": ways, "high_memory_bytes_per_s": traffic}
                for ways, traffic in self.traffic_by_ddio_ways.items()
            ],
            "predicted": _figures(self.prediction),
            "default": _figures(self.default),
            "at_rest": self.decisions[-1].at_rest,
            "decisions": [decision.to_dict() for decision in self.news],
            "warnings": list(self.warnings),
        }

    def __str__(self) -> str:
        steps = []
        for decision in self.news:
            first, *rest = textwrap.wrap(decision.reason, _REASON_COLUMNS)
            steps += [[str(decision.step), decision.state, first], *(["", "", x] for x in rest)]
        parts = [
            format_way_map(self.plan, self.inclusive_mask),
            format_table(["step", "state", "reason"], steps, left=3),
            f"Predicted, under Default -> under {self.planner}:\n{self._comparison()}",
        ]
        if self.budget_bytes_per_s is not None:
            parts.append(self._verdict(self.budget_bytes_per_s))
        return "\n\n".join(parts)

    def _comparison(self) -> str:
        pairs = zip(self.default.workloads, self.prediction.workloads, strict=True)
        return format_table(
            ["workload", *(label for label, _ in _COLUMNS.values())],
            [
                *([after.name, *_cells(before, after)] for before, after in pairs),
                ["(all)", *_cells(self.default, self.prediction)],
            ],
        )

    def _verdict(self, budget_bytes_per_s: float) -> str:
        ways = self.plan.ddio_mask.bit_count()
        opening = "The budget is met with" if self.feasible else "Nothing fits. The best is"
        return (
            f"{opening} {ways} DDIO ways: memory traffic up to "
            f"{format_bytes_per_s(high_traffic_bytes_per_s(self.prediction))} against a budget of "
            f"{format_bytes_per_s(budget_bytes_per_s)}."
        )


def _figures(metrics: Metrics) -> dict[str, Any]:
    found = {name: getattr(metrics, name, None) for name in _COLUMNS}
    return {name: metric and asdict(metric) for name, metric in found.items()}


def _cells(before: Metrics, after: Metrics) -> list[str]:
    cells = []
    for name, (_, show) in _COLUMNS.items():
        pair = [getattr(metrics, name, None) for metrics in (before, after)]
        texts = [show(metric.estimate) if metric else "-" for metric in pair]
        cells.append(" -> ".join(texts) if any(pair) else "-")
    return cells
