"""A plan, or several side by side, as one page."""

import re
from collections.abc import Sequence

from dcamodel.base import shell
from dcamodel.base.masks import format_mask
from dcamodel.base.shell import Markup, tag
from dcamodel.base.units import format_percent
from dcamodel.plans.comparison import BY_PRIORITY, PlanComparison
from dcamodel.plans.result import Planned
from dcamodel.spec.plan import Plan

_NEVER_RUN = "Setting a plan has never been tried on a Xeon. Compare counters before and after."


def plan_page(result: Planned) -> str:
    steps = [[str(each.step), each.state, each.reason] for each in result.news]
    commands = [
        "dcamodel apply plan.json        # shows what it would change",
        "dcamodel apply plan.json --yes",
        "dcamodel restore --yes          # undoes it",
    ]
    applying = [
        tag("p", "Run the same command with --json > plan.json in place of --report, and then:"),
        shell.code(commands),
        shell.note(_NEVER_RUN),
    ]
    return shell.page(
        f"The {result.planner} plan for {result.scenario.machine.preset}",
        shell.verdict(*result.headline(), good=result.helps and result.feasible),
        *_findings(result.comparison, result.warnings),
        shell.section("To apply it", *(applying if result.feasible else [])),
        shell.section("How it was reached", shell.table(["step", "state", "reason"], steps, 3)),
    )


def comparison_page(comparison: PlanComparison) -> str:
    good = comparison.best is not comparison.default
    return shell.page(
        f"Plans compared on {comparison.scenario.machine.preset}",
        shell.verdict(*comparison.headline(), good=good),
        *_findings(comparison, comparison.warnings),
        source="Simulated" if comparison.simulated else "Predicted",
    )


def _findings(comparison: PlanComparison, warnings: Sequence[str]) -> list[Markup]:
    shared_mask = comparison.scenario.machine.shared_mask
    maps = [
        part
        for outcome in comparison.outcomes[1:]
        for part in (tag("h3", outcome.label), _way_map(outcome.plan, shared_mask))
    ]
    return [
        shell.section("Warnings", shell.bullets(warnings)),
        shell.section("By priority", shell.table(*comparison.summary()), shell.note(BY_PRIORITY)),
        shell.section("LLC misses", _misses(comparison)),
        shell.section("Ways", *maps),
        shell.section("Each workload", _details(comparison), shell.note(comparison.method)),
    ]


def _details(comparison: PlanComparison) -> Markup:
    """A figure's interval goes under it."""
    header, rows, left = comparison.details()

    def figure(text: str) -> Markup:
        value, *interval = re.split(r" (?=[(±])", text)
        return tag("span", value, *(tag("small", each) for each in interval))

    return shell.table(header, [[*row[:left], *map(figure, row[left:])] for row in rows], left)


def _misses(comparison: PlanComparison) -> Markup:
    rows = []
    for same in zip(*(outcome.workloads for outcome in comparison.outcomes), strict=True):
        for number, (outcome, own) in enumerate(zip(comparison.outcomes, same, strict=True)):
            name = "" if number else f"{own.name} ({own.priority})"
            bar = shell.bar(own.llc_miss or 0.0, *own.intervals.get("llc_miss", ()))
            rows.append([name, outcome.label, format_percent(own.llc_miss), bar])
    return shell.table(["workload", "plan", "LLC miss", "from 0 to 100%"], rows, 2)


def _way_map(plan: Plan, shared_mask: int) -> Markup:
    ways = range((plan.llc_ways or plan.ddio_mask.bit_length()) - 1, -1, -1)

    def row(name: str, mask: int, colour: str, notes: str = "") -> list[str]:
        held = tag("span", "■", class_="cell", style=f"background:{colour};color:{colour}")
        free = tag("span", "·", class_="cell", style="background:#f3f5f8")
        return [
            name,
            *(held if mask >> way & 1 else free for way in ways),
            format_mask(mask),
            notes,
        ]

    rows = [row("(DDIO)", plan.ddio_mask, "#1c2430")]
    rows += [row("(Shared)", shared_mask, "#8a94a3")] * bool(shared_mask)
    rows += [row(w.name, w.cat_mask, "#0072b2", "DDIO off" * (not w.ddio)) for w in plan.workloads]
    return tag("div", shell.table(["way", *map(str, ways), "mask", ""], rows), class_="map")
