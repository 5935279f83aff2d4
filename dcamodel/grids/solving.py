"""Run a grid through the model, a block of rows at a time, on all cores."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from dcamodel.base import limits
from dcamodel.base.errors import InputError
from dcamodel.grids.axes import Axis, make_axes
from dcamodel.grids.table import NOT_CONVERGED, OK, Block, Sweep, impossible
from dcamodel.grids.templates import Templates
from dcamodel.grids.workers import count_workers, local_processes, threads
from dcamodel.model.arrays import Array, Flags, Index
from dcamodel.model.diagnosis.unknowns import usable
from dcamodel.model.lanes import Lanes
from dcamodel.model.results.assessment import Assessment, assess
from dcamodel.model.results.throughput import limits_of
from dcamodel.model.results.types import METRICS, TRAFFIC_METRICS, Metric
from dcamodel.model.solve import POLICIES
from dcamodel.model.tally import lanes_at_once
from dcamodel.spec.scenario import Scenario

_OUTCOMES = ("drop_rate", "p99_s", "packets_per_s", "max_packets_per_s")
_BATCHES_IN_A_BLOCK = 8
_BATCHES_OF_A_LONG_SWEEP = 6  # which take several seconds
_KEPT_BYTES = 30 << 20
_BUFFERED_NUMBERS = 512  # NumPy copies any shorter row before it broadcasts it

Solved = tuple[Array, Flags]  # [row, column], and whether each row converged
Tasks = list[tuple[Index, Future[Solved]]]


@dataclass(frozen=True)
class Columns:
    """Beside the totals, some workloads have columns of their own."""

    workloads: list[str]
    missing: list[int]  # those of a mix have a miss rate
    queued: list[int]  # and those with readings or a service have _OUTCOMES

    @classmethod
    def of(cls, scenario: Scenario, axes: Sequence[Axis]) -> "Columns":
        workloads = scenario.workloads
        queued = {
            n for n, each in enumerate(workloads) if getattr(each, "service", 0) or usable(each)
        }
        queued |= {x.workload or 0 for x in axes if x.name.startswith(("service", "observed"))}
        missing = list(range(len(workloads))) if len(workloads) > 1 else []
        return cls([each.name for each in workloads], missing, sorted(queued))

    @property
    def names(self) -> list[str]:
        parts = [field.name for field in fields(Metric)]
        return [
            *(f"{metric}_{part}" for metric in METRICS for part in parts),
            *(f"{self.workloads[n]}.llc_miss_estimate" for n in self.missing),
            *(f"{self.workloads[n]}.{name}" for name in _OUTCOMES for n in self.queued),
            *(f"memory_bytes_per_s_{part}" for part in parts),
        ]

    def figures(self, lanes: Lanes) -> Solved:
        assessed = assess(lanes, POLICIES)
        ranged, outcomes = assessed.ranged, [dict(_outcomes(assessed, n)) for n in self.queued]
        totals = {name: ranged.metric(name) for name in METRICS}
        unknown = np.full(lanes.count, np.nan)
        rows = [
            *totals.values(),
            *(ranged.metric("llc_miss", [index])[0] for index in self.missing),
            *(outcome.get(name, unknown) for name in _OUTCOMES for outcome in outcomes),
            np.sum([totals[name] for name in TRAFFIC_METRICS], axis=0),
        ]
        return np.vstack(rows).T, ranged.batch.converged


def _outcomes(assessed: Assessment, index: int) -> Iterator[tuple[str, Array]]:
    """Those of _OUTCOMES that can be known."""
    yield from assessed.outcome(index).items()
    carried = assessed.ranged.batch.work_per_s(index)
    yield "packets_per_s", carried
    if limits := limits_of(assessed.lanes, index, assessed.inferred.get(index)):
        yield "max_packets_per_s", np.maximum(carried, limits[0])


class Grid:
    """Every combination of some keys' values. The last key varies fastest."""

    def __init__(self, scenario: Scenario, vary: Mapping[str, Iterable[Any]]) -> None:
        self.scenario = scenario
        self.axes = make_axes(scenario, vary, limits.SWEEP_ROWS)
        self.shape = tuple(len(axis.values) for axis in self.axes)
        self.rows = math.prod(self.shape)
        self._templates = Templates(scenario, self.axes)
        self._columns = Columns.of(scenario, self.axes)
        self.columns = self._columns.names

    def blocks(self, workers: int | str | None = None, processes: bool = False) -> Iterator[Block]:
        """The results in row order. Only a few blocks are held at a time.

        Processes scale better than threads, but need a main module that is safe to import.
        """
        count, size = count_workers(workers), lanes_at_once(Lanes.single(self.scenario))
        long = self.rows > _BATCHES_OF_A_LONG_SWEEP * size
        turns = math.ceil(self.rows / (_BATCHES_IN_A_BLOCK * size * count))
        size = math.ceil(self.rows / (turns * count))  # so that the workers end together
        pending: deque[tuple[Block, Tasks]] = deque()
        with local_processes(count) if processes and long and count > 1 else threads(count) as pool:
            for start in range(0, self.rows, size):
                pending.append(self._submit(pool, start, min(self.rows, start + size)))
                if len(pending) > 2 * count:
                    yield _gathered(*pending.popleft())
            while pending:
                yield _gathered(*pending.popleft())

    def _submit(self, pool: Executor, start: int, end: int) -> tuple[Block, Tasks]:
        picks = np.array(np.unravel_index(np.arange(start, end), self.shape))
        figures = np.full((end - start, len(self.columns)), np.nan)
        block, tasks = Block(picks, figures, np.full(end - start, OK, dtype=object)), []
        for rows, lanes in self._templates.batches(picks):
            if isinstance(lanes, InputError):
                block.status[rows] = impossible(self._cause(lanes))
            else:
                task = pool.submit(_figures, self._columns, lanes)
                tasks.append((rows, task))
        return block, tasks

    def _cause(self, error: InputError) -> str:
        """From the key on, unless that could be any of several workloads'."""
        first, *others = self.scenario.workloads
        cause = str(error).removeprefix("machine: ")
        return cause if others else cause.removeprefix(f"workload {first.name!r}: ")


def _gathered(block: Block, tasks: Tasks) -> Block:
    for rows, task in tasks:
        block.figures[rows], converged = task.result()
        block.status[rows[~converged]] = NOT_CONVERGED
    return block


def _figures(columns: Columns, lanes: Lanes) -> Solved:
    # Once it has freed this much in one piece, glibc keeps freed memory for the next arrays.
    np.empty(_KEPT_BYTES, np.uint8)
    with np.errstate():  # which restores the size
        np.setbufsize(_BUFFERED_NUMBERS)
        return columns.figures(lanes)


def sweep(
    scenario: Scenario,
    vary: Mapping[str, Iterable[Any]] | None = None,
    /,
    *,
    jobs: int | None = None,
    **more: Iterable[Any],
) -> Sweep:
    """Predict every combination of some keys' values. Keys are those of `Scenario.replace`.

    >>> grid = sweep(scenario, {"queues.tx": [16, 512]}, rx_ring=[128, 256], ddio_ways=range(2, 12))
    >>> grid["pcie_write_hit_estimate"].shape
    (2, 2, 10)
    """
    grid = Grid(scenario, {**(vary or {}), **more})
    return Sweep.from_blocks(grid.axes, grid.columns, grid.blocks(jobs))
