"""Scenarios that differ only in their numbers, as one scenario whose numbers are arrays."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dcamodel.model.arrays import Index, alike
from dcamodel.spec.keys import number_fields
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network

Path = tuple[int | None, str]  # a workload, or None for the machine, and a field such as queues.rx
Part = TypeVar("Part")

ZERO_IS_A_SHAPE = ("ddio_ways", "app_working_set_bytes")


def numbers_of(scenario: Scenario) -> dict[Path, float]:
    """The values in which the scenarios of one batch may differ."""
    found: dict[Path, Any] = {
        (None, name): vars(scenario.machine)[name] for name in number_fields(scenario.machine)
    }
    for index, workload in enumerate(scenario.workloads):
        for name in number_fields(workload):
            outer, _, inner = name.partition(".")
            value = getattr(workload, outer, None)
            found[index, name] = getattr(value, inner, None) if inner else value
        found[index, "cat_mask"] = scenario.cat_mask(workload)
        if isinstance(workload, Network) and len(workload.packet_sizes) == 1:
            plain = isinstance(workload.stack, str) and workload.io_stack.rings != "linux"
            found[index, "packet_sizes"] = (
                workload.packet_sizes[0][0]
                if plain and not (workload.stride_given or workload.tx_inline)
                else None
            )
    return {
        path: value
        for path, value in found.items()
        if isinstance(value, int | float) and (value or path[1] not in ZERO_IS_A_SHAPE)
    }


def unchecked(part: Part, **fields: Any) -> Part:
    """A copy of a frozen dataclass with other fields, whose checks would not take arrays."""
    copy = object.__new__(type(part))
    vars(copy).update(vars(part), **fields)
    return copy


def _with_numbers(scenario: Scenario, numbers: Mapping[Path, Any]) -> Scenario:
    parts: dict[int | None, Any] = {None: scenario.machine, **dict(enumerate(scenario.workloads))}
    changes: dict[int | None, dict[str, Any]] = defaultdict(dict)
    for (index, name), value in numbers.items():
        outer, _, inner = name.partition(".")
        if inner:
            value = unchecked(
                changes[index].get(outer, getattr(parts[index], outer)), **{inner: value}
            )
        changes[index][outer] = ((value, 1.0),) if name == "packet_sizes" else value
    machine, *workloads = (unchecked(part, **changes[index]) for index, part in parts.items())
    return unchecked(scenario, machine=machine, workloads=tuple(workloads))


@dataclass(frozen=True)
class Lanes:
    """`first` is a real scenario of the batch. `numbers` has what differs, lane by lane."""

    first: Scenario
    numbers: Mapping[Path, NDArray[Any]]
    count: int

    @classmethod
    def single(cls, scenario: Scenario) -> "Lanes":
        return cls(scenario, {}, 1)

    @cached_property
    def scenario(self) -> Scenario:
        return _with_numbers(self.first, self.numbers)

    def take(self, lanes: Index) -> "Lanes":
        picked = {path: values[lanes] for path, values in self.numbers.items()}
        return Lanes(self.first, picked, len(lanes))

    def with_numbers(self, numbers: Mapping[Path, Any]) -> "Lanes":
        """A single lane takes them as plain numbers, which is all that a user's stack can."""
        if self.count == 1:
            plain = {path: np.asarray(value).item() for path, value in numbers.items()}
            kept = {path: values for path, values in self.numbers.items() if path not in plain}
            return Lanes(_with_numbers(self.first, plain), kept, 1)
        filled = {path: np.broadcast_to(value, self.count) for path, value in numbers.items()}
        return Lanes(self.first, {**self.numbers, **filled}, self.count)

    def by_masks(self) -> list[Index]:
        """The lanes that have the same ways."""
        masks = [
            row for (_, name), row in self.numbers.items() if name in ("ddio_ways", "cat_mask")
        ]
        return alike(np.array(masks)) if masks else [np.arange(self.count)]

    def by_sharing(self) -> list[Index]:
        """The lanes in which the same workloads have equal masks, and so one region."""
        scenario = self.scenario
        if len(scenario.workloads) == 1 or all(name != "cat_mask" for _, name in self.numbers):
            return [np.arange(self.count)]
        given = (scenario.cat_mask(workload) for workload in scenario.workloads)
        masks = np.array([np.broadcast_to(mask, self.count) for mask in given])
        return alike((masks[:, None] == masks).argmax(0))


def batches(scenarios: Sequence[Scenario]) -> Iterator[tuple[list[int], Lanes]]:
    """Each shape among the scenarios, with the positions of those that have it."""
    shapes: dict[Hashable, list[tuple[int, dict[Path, float]]]] = defaultdict(list)
    for position, scenario in enumerate(scenarios):
        numbers = numbers_of(scenario)
        shapes[_with_numbers(scenario, dict.fromkeys(numbers, -1))].append((position, numbers))
    for members in shapes.values():
        columns = {path: [numbers[path] for _, numbers in members] for path in members[0][1]}
        varied = {path: np.array(row) for path, row in columns.items() if len(set(row)) > 1}
        positions = [position for position, _ in members]
        yield positions, Lanes(scenarios[positions[0]], varied, len(members))
