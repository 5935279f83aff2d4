"""The dimensions of a sweep: a key, and the values that it takes."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Any

from dcamodel.base import limits
from dcamodel.base.errors import InputError, OutOfRangeError, located, shown
from dcamodel.spec import keys
from dcamodel.spec.machine.presets import find_preset
from dcamodel.spec.scenario import Scenario, locate_key

_NUMBER = r"(\d{1,18}(?:\.\d{1,9})?)"
_RANGE = re.compile(
    rf"{_NUMBER}\s*([^\d.:]*?)\s*\.\.\s*{_NUMBER}\s*([^\d.:]*?)\s*(?::\s*(x?){_NUMBER}\s*(\D*))?"
)


@dataclass(frozen=True)
class Axis:
    key: str  # as the user wrote it
    workload: int | None  # None for a machine key
    name: str  # within its table, such as `queues.rx`
    values: Sequence[Any]  # as given
    parsed: Sequence[Any]  # an OutOfRangeError in place of a value beyond its limits
    field: str


def expand_range(text: str) -> Sequence[object] | None:
    """The values of `2..11`, `10G..100G:10G` or `64..8192:x2`. None if `text` is no range."""
    match = _RANGE.fullmatch(text.strip())
    if match is None:
        return None
    first, first_unit, last, unit, multiplies, step, step_unit = match.groups()
    if {first_unit, step_unit or ""} - {"", unit}:
        raise InputError(f"{shown(text)}: use one unit throughout a range")
    start, end, stride = Decimal(first), Decimal(last), Decimal(step or 1)
    if end < start or stride <= bool(multiplies) or (multiplies and not start):
        raise InputError(f"{shown(text)}: a range must rise")
    steps = math.log(end / start, stride) + 1e-9 if multiplies else (end - start) / stride
    check_rows(int(steps) + 1, limits.SWEEP_ROWS)
    if not (unit or multiplies or start % 1 or stride % 1):
        return range(int(start), int(end) + 1, int(stride))
    numbers = (
        start * stride**n if multiplies else start + n * stride for n in range(int(steps) + 1)
    )
    return [
        f"{number:f}{unit}" if unit else float(number) if number % 1 else int(number)
        for number in numbers
    ]


def check_rows(rows: int, most: int) -> None:
    if rows > most:
        raise InputError(f"a sweep of {shown(rows)} configurations is above the limit of {most:,}")


def make_axes(scenario: Scenario, vary: Mapping[str, Iterable[Any]], most_rows: int) -> list[Axis]:
    """Check the grid's size first, and then each key and value."""
    if not vary:
        raise InputError("give at least one key to vary")
    listed: dict[str, Any] = {}
    for key, values in vary.items():
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise InputError(f"{key}: expected a list of values, got {shown(values)}")
        listed[key] = values if isinstance(values, Sized) else list(islice(values, most_rows + 1))
        if not len(listed[key]):
            raise InputError(f"{key}: has no values")
    check_rows(math.prod(len(values) for values in listed.values()), most_rows)

    tables = scenario.to_dict()
    axes: list[Axis] = []
    for key, values in listed.items():
        plain = values.tolist() if hasattr(values, "tolist") else list(values)
        axis = _make_axis(tables, key, plain)
        if any((other.workload, other.name) == (axis.workload, axis.name) for other in axes):
            raise InputError(f"{key}: is varied twice")
        axes.append(axis)
    return axes


def _make_axis(tables: Mapping[str, Any], key: str, values: Sequence[Any]) -> Axis:
    index, name = locate_key(tables, key)
    if name == "kind":
        raise InputError(f"{key}: cannot be varied, since each kind has its own keys")
    if index is None:
        definition = (keys.MACHINE | {"preset": keys.PRESET._replace(parse=find_preset)})[name]
    else:
        definition = keys.DOTTED[tables["workload"][index]["kind"]][name]

    def parse(value: object) -> object:
        try:
            return None if value is None else definition.parse(value)
        except OutOfRangeError as error:
            return error

    with located(key):
        parsed = [parse(value) for value in values]
    return Axis(key, index, name, values, parsed, definition.field)


def configuration(scenario: Scenario, axes: Sequence[Axis], values: Sequence[Any]) -> Scenario:
    """The scenario at one point of the grid."""
    changes = list(zip(axes, values, strict=True))
    changes.sort(key=lambda change: change[0].name == "name")  # other keys may use the old name
    return scenario.replace({axis.key: value for axis, value in changes})
