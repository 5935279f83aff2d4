"""Like cores are solved once. Very many sizes or cores are merged with their nearest."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from dcamodel.base.units import LINE_BYTES
from dcamodel.model.arrays import Array
from dcamodel.model.lanes import Lanes, unchecked
from dcamodel.spec.workload.kinds import CoreQueues, Network, PacketSizes, Workload
from dcamodel.spec.workload.pools import Number, lines_in

MAX_PACKET_LENGTHS = 32
MAX_CLASSES = 512
_RAREST_SIZE = 1e-12

Item = TypeVar("Item")


class Core(NamedTuple):
    """One of several like cores."""

    owner: int  # the position of its workload
    workload: Workload
    members: tuple[int, ...]
    copies: Number
    queues: CoreQueues
    work_per_s: Number  # the packets, blocks or lines that it accepts


class Queue(NamedTuple):
    """A core's RX queue, where that is predicted and not given."""

    rx: Array
    served: Array  # of those, the packets that a batch has touched
    swing: Array
    accepted_per_s: Array
    service_s: Array  # for each packet, with its misses
    utilisation: Array


Queues = dict[int, Queue]  # by the core's position


def cores_of(lanes: Lanes, predicted: Queues) -> list[Core]:
    cores = []
    for index, workload in enumerate(lanes.scenario.workloads):
        if isinstance(workload, Network) and len(workload.packet_sizes) > 1:
            most = min(MAX_PACKET_LENGTHS, 2 * MAX_CLASSES // len(lanes.first.workloads))
            workload = unchecked(workload, packet_sizes=merged_sizes(workload.packet_sizes, most))
        groups = like_cores(lanes.first.workloads[index], len(lanes.first.workloads))
        for members in groups:
            alone = len(groups) == 1 and not getattr(workload, "core_shares", None)
            picked = [workload.queues_of(core) for core in (members[:1] if alone else members)]
            queues = picked[0] if alone else mean_queues(picked)
            count = workload.cores if alone else len(members)
            work_per_s = workload.work_per_s * queues.share
            cores.append(Core(index, workload, tuple(members), count, queues, work_per_s))
    return [
        _with_queue(core, predicted[number]) if number in predicted else core
        for number, core in enumerate(cores)
    ]


def _with_queue(core: Core, queue: Queue) -> Core:
    swing = np.maximum(core.queues.swing, queue.swing)
    queues = unchecked(core.queues, rx=queue.rx, served=queue.served, swing=swing)
    return core._replace(queues=queues, work_per_s=queue.accepted_per_s)


def mean_queues(queues: list[CoreQueues]) -> CoreQueues:
    names = [field.name for field in dataclasses.fields(CoreQueues)]
    return CoreQueues(**{name: sum(vars(q)[name] for q in queues) / len(queues) for name in names})


def _grouped(items: Iterable[Item], keys: Iterable[Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item, key in zip(items, keys, strict=True):
        groups[key].append(item)
    return list(groups.values())


@lru_cache(maxsize=64)
def merged_sizes(
    sizes: PacketSizes, most: int = MAX_PACKET_LENGTHS
) -> tuple[tuple[Number, float], ...]:
    """At most two sizes a length in lines: packets that fill their last line, and the others."""
    sizes = tuple(entry for entry in sizes if entry[1] > _RAREST_SIZE)
    groups = _grouped(sizes, [(lines_in(size), size % LINE_BYTES == 0) for size, _ in sizes])
    growth = 1.02
    while len({lines_in(group[0][0]) for group in groups}) > most:
        groups = _grouped(sizes, [int(math.log(lines_in(size), growth)) for size, _ in sizes])
        growth *= 1.02
    merged = []
    for group in groups:
        chance = sum(weight for _, weight in group)
        merged.append((round(sum(size * weight for size, weight in group) / chance, 6), chance))
    return tuple(sorted(merged))


def like_cores(workload: Workload, workloads: int) -> list[list[int]]:
    """The positions of each set of like cores."""
    everyone = range(workload.cores)
    if not isinstance(workload, Network):
        return [list(everyone)]
    given = [workload.core_shares, *vars(workload.queues).values()]
    lists = [values for values in given if isinstance(values, tuple)]
    rows = [tuple(values[core] for values in lists) for core in everyone]
    groups = _grouped(everyone, rows)
    most = max(1, MAX_CLASSES // (workloads * (len(merged_sizes(workload.packet_sizes)) + 1)))
    floors = [0 if values is workload.core_shares else 1 for values in lists]
    log_step = 0.01
    while len(groups) > most:
        near = (
            tuple(round(math.log(f + x) / log_step) for f, x in zip(floors, row, strict=True))
            for row in rows
        )
        groups, log_step = _grouped(everyone, near), log_step * 1.5
    return groups
