"""Recognise the checkpoints of format 1, which hashed the `repr` of a sweep.

That text holds every field of that release and its presets' values. `checkpoint_v1.json` keeps
both, so the text can be written again whatever has become of the classes and the presets since.
"""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from dcamodel.grids.axes import Axis
from dcamodel.spec import keys
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.machine.presets import find_preset
from dcamodel.spec.scenario import Scenario

_DESCRIPTIVE = ("preset", "generation", "validation", "validation_note")  # no key sets these
_KEYED_FIELDS = {"cpus"} | {  # the others only follow from these
    key.field
    for table in (*keys.WORKLOAD.values(), keys.QUEUES, keys.SERVICE)
    for key in table.values()
}
_COMMAND_DEFAULTS = {"policy": "lru", "l2_policy": "lru", "layout": "random"}  # always passed
_MOST_DOUBTS = 12  # fields with two possible values; each doubles the texts to try


def identities(
    scenario: Scenario, axes: Sequence[Axis], options: Mapping[str, Any]
) -> Iterator[str]:
    """Every text that format 1 may have hashed for this sweep."""
    machine = scenario.machine
    if machine.preset not in _released()["presets"]:
        return
    varied = ", ".join(f"({axis.key!r}, [{_listed(axis.parsed)}])" for axis in axes)
    workloads = _listed(scenario.workloads) + "," * (len(scenario.workloads) == 1)
    # An option that came later is passed even when it is off.
    used = {name: value for name, value in options.items() if value is not False}
    used |= {name: options[name] for name in ("full_rings",) if name in options}
    for text, passed in product(_machine_texts(machine), (used, _COMMAND_DEFAULTS | used)):
        yield (
            f"(Scenario(machine={text}, workloads=({workloads})), [{varied}], "
            f"{sorted(passed.items())!r})"
        )


@cache
def _released() -> Any:
    return json.loads(Path(__file__).with_suffix(".json").read_text("utf-8"))


def _machine_texts(machine: Machine) -> Iterator[str]:
    """A value that equals today's preset was either left to the old preset, or given as it is."""
    preset, old = find_preset(machine.preset), _released()["presets"][machine.preset]
    given = {name: repr(v) for name, v in vars(machine).items() if v != getattr(preset, name)}
    fields = old | given  # a later key that is set makes a text that no old file has
    doubts = [
        [(name, old[name]), (name, repr(value))]
        for name, value in vars(machine).items()
        if name in old and name not in (*given, *_DESCRIPTIVE)
        if value is not None and repr(value) != old[name]
    ]
    for choice in product(*doubts[:_MOST_DOUBTS]):
        yield _call("Machine", fields | dict(choice))


def _listed(values: Sequence[Any]) -> str:
    return ", ".join(map(_text, values))


def _text(value: Any) -> str:
    if isinstance(value, Machine):  # a value of a varied `preset`
        return _call("Machine", _released()["presets"].get(value.preset, {}))
    kind = type(value).__name__
    if kind not in _released()["defaults"]:
        return repr(value)
    given = {
        field.name: _text(getattr(value, field.name))
        for field in dataclasses.fields(value)
        if getattr(value, field.name) != field.default and field.name in _KEYED_FIELDS
    }
    return _call(kind, _released()["defaults"][kind] | given)


def _call(kind: str, fields: Mapping[str, str]) -> str:
    return f"{kind}({', '.join(f'{name}={text}' for name, text in fields.items())})"
