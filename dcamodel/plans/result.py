"""The result of offline planning, as JSON and as a document."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from dcamodel.base.document import Bullets, Code, Document, Fields, Note, Reported, Section, Verdict
from dcamodel.base.page import as_page
from dcamodel.base.units import format_bytes_per_s
from dcamodel.control.a4.planner import RESTARTING
from dcamodel.control.step import Decision, way_map
from dcamodel.model.results.types import TRAFFIC_METRICS, Metrics, Prediction
from dcamodel.plans.comparison import PlanComparison
from dcamodel.plans.outcomes import predicted_outcome
from dcamodel.spec.plan import Plan
from dcamodel.spec.scenario import Scenario

PREDICTED = "Predicted, with the model's range in brackets."
_HOW_TO_APPLY = (
    "Save the plan below as plan.json, and then:",
    Code(
        [
            "dcamodel apply plan.json        # shows what it would change",
            "dcamodel apply plan.json --yes",
            "dcamodel restore --yes          # undoes it",
        ]
    ),
    Note("Setting a plan has never been tried on a Xeon. Compare counters before and after."),
)
_FIGURES = ("llc_miss", "pcie_write_hit", *TRAFFIC_METRICS)


@dataclass(frozen=True, kw_only=True)
class Planned(Reported):
    planner: str
    objective: str | None  # of the model's planner
    scenario: Scenario
    plan: Plan
    shared_mask: int
    decisions: tuple[Decision, ...]  # every step, from the start to rest
    budget_bytes_per_s: float | None
    traffic_by_ddio_ways: Mapping[int, float]  # the `high` traffic of each plan that was tried
    prediction: Prediction  # under the plan
    default: Prediction  # with every way shared
    default_plan: Plan
    left_out: tuple[str, ...]  # what this CPU cannot be set to
    warnings: tuple[str, ...]

    @property
    def feasible(self) -> bool:
        return self._fits(self.prediction)

    @property
    def budget_decides(self) -> bool:
        """Whether the plan meets a budget that the default does not."""
        return self.feasible and not self._fits(self.default)

    @property
    def news(self) -> list[Decision]:
        """The decisions that changed the state or the plan."""
        pairs = zip((None, *self.decisions), self.decisions, strict=False)
        return [decision for last, decision in pairs if decision.is_news_after(last)]

    @cached_property
    def comparison(self) -> PlanComparison:
        """The default, then the plan."""
        outcomes = (
            predicted_outcome("default", self.default_plan, self.scenario, self.default),
            predicted_outcome(self.planner, self.plan, self.scenario, self.prediction),
        )
        return PlanComparison(
            scenario=self.scenario, simulated=False, method=PREDICTED, outcomes=outcomes
        )

    @property
    def helps(self) -> bool:
        before, after = self.comparison.outcomes
        if self.objective == "traffic":
            return after.memory_bytes_per_s < before.memory_bytes_per_s
        if self.objective == "everyone":
            return after.plan != before.plan
        return self.budget_decides or self.comparison.helps(after)

    def headline(self) -> list[str]:
        """The verdict, then what it rests on."""
        verdict = "The plan helps." if self.helps else "The plan is no better than the default."
        lines = [verdict, *self.comparison.effect(self.comparison.outcomes[-1])]
        if self.budget_bytes_per_s is None:
            return lines
        opening = "The budget is met with" if self.feasible else "Nothing fits. The best is"
        budget = (
            f"{opening} {self.plan.ddio_mask.bit_count()} DDIO ways: memory traffic up to "
            f"{format_bytes_per_s(self.prediction.memory_bytes_per_s.high)} against a budget of "
            f"{format_bytes_per_s(self.budget_bytes_per_s)}."
        )
        return [*lines, budget] if self.feasible else [budget, *lines[1:]]

    def to_dict(self) -> dict[str, Any]:
        """The object that `dcamodel plan --json` prints, and `dcamodel apply` reads."""
        document = self.plan.to_dict()
        names = [workload.name for workload in self.prediction.workloads]
        for entry in document["workloads"]:
            index = names.index(entry["name"])
            entry["predicted"] = _figures(self.prediction.workloads[index])
            entry["default"] = _figures(self.default.workloads[index])
        return document | {
            "planner": self.planner,
            "objective": self.objective,
            "better_than_default": self.helps,
            "feasible": self.feasible,
            "budget_bytes_per_s": self.budget_bytes_per_s,
            "high_memory_bytes_per_s": self.prediction.memory_bytes_per_s.high,
            "options": [
                {"ddio_ways": ways, "high_memory_bytes_per_s": traffic}
                for ways, traffic in self.traffic_by_ddio_ways.items()
            ],
            "predicted": _figures(self.prediction),
            "default": _figures(self.default),
            **self.comparison.outcomes[-1].by_priority(self.comparison.default),
            "at_rest": self.decisions[-1].at_rest,
            "decisions": [decision.to_dict() for decision in self.news],
            "left_out": list(self.left_out),
            "warnings": list(self.warnings),
        }

    def document(self) -> Document:
        headline, *details = self.headline()
        yield Verdict(headline, details, good=self.helps and self.feasible)
        yield way_map(self.plan, self.shared_mask)
        yield Bullets(
            [*self._reasons(), *self.comparison.on_ddio_ways(self.comparison.outcomes[-1])]
        )
        yield from (self.comparison.details(), Note(PREDICTED))

    def page(self) -> str:
        steps = [(f"{each.step} {each.state}", each.reason) for each in self.news]
        plan = Code(json.dumps(self.plan.to_dict(), indent=2, ensure_ascii=False).splitlines())
        sections = [
            Section("Warnings", [Bullets(self.warnings)]),
            Section("To apply it", [*_HOW_TO_APPLY, plan] if self.feasible else ()),
            self.comparison.inputs(),
            Section("How it was reached", [Fields(steps)]),
        ]
        title = f"The {self.planner} plan for {self.scenario.machine.preset}"
        return as_page(title, [*self.document(), *sections])

    def _reasons(self) -> Iterator[str]:
        """Why a workload was demoted or limited."""
        for last, decision in pairwise(self.news):
            if [w.zone for w in last.plan.workloads] != [w.zone for w in decision.plan.workloads]:
                yield f"{decision.reason.removesuffix(RESTARTING)}."
        peak = self.scenario.machine.memory_peak_bytes_per_s
        for old in self.default.workloads:
            own = self.plan.workload(old.name)
            if own.bandwidth_limit != self.default_plan.workload(own.name).bandwidth_limit:
                share = old.memory_bytes_per_s.estimate / peak
                yield (
                    f"{own.name} is limited because it takes {share:.0%} of the memory channels, "
                    "which slows every other miss. No mask can prevent that."
                )

    def _fits(self, prediction: Prediction) -> bool:
        budget = self.budget_bytes_per_s
        return budget is None or prediction.memory_bytes_per_s.high <= budget


def _figures(metrics: Metrics) -> dict[str, Any]:
    found = {name: getattr(metrics, name, None) for name in _FIGURES}
    return {name: metric and asdict(metric) for name, metric in found.items()}
