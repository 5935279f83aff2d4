"""What the kernel is given. Records have a row for each lane, and room for their unknowns."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Table = NDArray[Any]


def record(numbers: str = "", indices: str = "") -> np.dtype[Any]:
    fields = [(name, "f8") for name in numbers.split()] + [(name, "u4") for name in indices.split()]
    return np.dtype(fields, align=True)


PATH = record(indices="alive a b edge")
TERM = record("sign", "into of source")
WAY = record("room taken change step evictions_per_s per_pressure")
MASK = record("pressure least demand variance excess victims reach share hazard", "end")


class Chains(NamedTuple):
    """A `Problem` and its `Flows`. An array of two axes has a column for each lane."""

    paths: Table
    weight: Table
    shares: Table  # terms, from paths
    entering: Table  # terms of a lap, from edges; those that end it go beyond the nodes
    first_wait: Table  # terms, from edges
    fetched: Table  # by node, and again for the end of a lap
    cold: Table
    entries: Table
    waiting: Table
    repeating: Table


class Ways(NamedTuple):
    """A `XeonLaw`. Its probes are in order: the DDIO ways', and then each mask's."""

    per_s: Table
    age_s: Table
    variance: Table
    only_free: Table
    cyclic: Table
    bits: Table  # [mask, way, lane]
    ddio_bits: Table
    even: Table
    calm: Table
    untouched: Table
    lanes: Table


LANE = record("sets least refill spare fragility ripple fuller whole slots ways")


class Scratch(NamedTuple):
    """For one lane at a time."""

    by_path: Table
    by_probe: Table
    by_share: Table
    survivals: Table
    edges: Table
    by_node: Table
    lap: Table
    lost_at_first: Table
    system: Table
    ways: Table
    masks: Table
    bits: Table


class Solutions(NamedTuple):
    edges: Table
    stuck: Table
    going_on: Table
    stays: Table
    alive: Table
    residual: Table
    iterations: Table
