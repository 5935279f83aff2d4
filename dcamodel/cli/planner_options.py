"""What `plan` and `run` share: the flags that choose a planner, and the picture of its steps."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dcamodel.cli.options import split_assignment
from dcamodel.control.registry import ALL_NAMES
from dcamodel.control.step import Decision

PlannerName = Annotated[str, Parameter(help=f"One of {', '.join(ALL_NAMES)}. By default, a4.")]
Tuning = Annotated[
    tuple[str, ...],
    Parameter(help="A planner's parameter, as in --tune antagonist_miss=80%. May be repeated."),
]


def parameters_from(tune: Sequence[str]) -> dict[str, str]:
    return dict(split_assignment("--tune", text) for text in tune)


def draw_ways(decisions: Iterable[Decision], path: Path) -> None:
    from dcamodel.plots import maps, style  # loads matplotlib

    style.save(maps.way_map(decision.to_dict() for decision in decisions), path)
