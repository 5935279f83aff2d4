"""The flags that choose a planner, for `plan` and `run`."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from dcamodel.cli.options import split_assignment
from dcamodel.control.planners import NAMES

PlannerName = Annotated[str, Parameter(help=f"One of {', '.join(NAMES)}.")]
Tuning = Annotated[
    tuple[str, ...],
    Parameter(help="A planner's parameter, as in --tune antagonist_miss=80%. May be repeated."),
]


def parameters_from(tune: Sequence[str]) -> dict[str, str]:
    return dict(split_assignment("--tune", text) for text in tune)
