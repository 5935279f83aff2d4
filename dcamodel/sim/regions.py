"""The memory that each core uses: its I/O buffers and its working set."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from dcamodel.spec.workloads import CoreQueues, Memory, Network, Storage, Workload, lines_in


class RegionKey(NamedTuple):
    workload: str
    core: int
    kind: Literal["io", "data"]


class Shape(NamedTuple):
    """Equal buffers. Data that is not I/O is one buffer."""

    buffers: int
    lines_each: int

    @property
    def lines(self) -> int:
        return self.buffers * self.lines_each


class Cycle(NamedTuple):
    """A core's queues in whole packets."""

    buffers: int
    touch_lag: int
    send_lag: int


def cycle_of(workload: Network, queues: CoreQueues) -> Cycle:
    """Lags count from the NIC's write, or from the core's poll if the RX queue is timed."""
    before_touch = queues.software + (0 if workload.service else queues.rx)
    behind_ring = queues.software + queues.tx
    ring = 0 if workload.mode == "transmit" else workload.rx_ring
    send_lag = round(before_touch + queues.tx)
    buffers = round(ring + behind_ring + queues.recycle + queues.idle)
    least = max(1, send_lag + (ring if workload.service else 0))  # rounding must not overfill it
    return Cycle(max(buffers, least), round(before_touch), send_lag)


def regions_of(workload: Workload) -> Iterator[tuple[RegionKey, Shape]]:
    if isinstance(workload, Network):
        for core, queues in enumerate(workload.core_queues()):
            largest = lines_in(workload.packet_sizes[-1][0])
            buffers = cycle_of(workload, queues).buffers
            yield RegionKey(workload.name, core, "io"), Shape(buffers, largest)
    for core in range(workload.cores):
        if isinstance(workload, Storage):
            blocks = Shape(workload.queue_depth, lines_in(workload.block_bytes))
            yield RegionKey(workload.name, core, "io"), blocks
        elif lines := data_lines(workload):
            yield RegionKey(workload.name, core, "data"), Shape(1, lines)


def data_lines(workload: Network | Memory) -> int:
    """The lines of one core's working set."""
    if isinstance(workload, Network):
        return lines_in(workload.app_working_set_bytes)
    return max(1, round(lines_in(workload.working_set_bytes) / workload.cores))
