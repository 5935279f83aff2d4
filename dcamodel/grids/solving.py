"""Run a grid through the model, a block of rows at a time, on all cores."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import fields
from typing import Any

import numpy as np

from dcamodel.grids.axes import make_axes
from dcamodel.grids.table import NOT_CONVERGED, OK, Block, Sweep, impossible
from dcamodel.grids.templates import Templates
from dcamodel.grids.workers import count_workers
from dcamodel.model.arrays import Array
from dcamodel.model.batch import Batch, lanes_at_once, solve
from dcamodel.model.figures import POLICIES
from dcamodel.model.lanes import Lanes
from dcamodel.model.ranges import Ranged
from dcamodel.spec import limits
from dcamodel.spec.errors import InputError
from dcamodel.spec.results import METRICS, Metric
from dcamodel.spec.scenario import Scenario

_BATCHES_IN_A_BLOCK = 8


class Grid:
    """Every combination of some keys' values. The last key varies fastest."""

    def __init__(self, scenario: Scenario, vary: Mapping[str, Iterable[Any]]) -> None:
        self.scenario = scenario
        self.axes = make_axes(scenario, vary, limits.SWEEP_ROWS)
        self.shape = tuple(len(axis.values) for axis in self.axes)
        self.rows = math.prod(self.shape)
        self._templates = Templates(scenario, self.axes)

        # Beside the totals: each workload's miss rate in a mix, and drops where they are predicted.
        names = [workload.name for workload in scenario.workloads]
        self._missing = list(range(len(names))) if len(names) > 1 else []
        self._dropping = sorted(
            {index for index, each in enumerate(scenario.workloads) if getattr(each, "service", 0)}
            | {axis.workload or 0 for axis in self.axes if axis.name.startswith("service")}
        )
        self.columns = [
            *(
                f"{metric}_{part}"
                for metric in METRICS
                for part in (f.name for f in fields(Metric))
            ),
            *(f"{names[index]}.llc_miss_estimate" for index in self._missing),
            *(f"{names[index]}.drop_rate" for index in self._dropping),
        ]

    def blocks(self, workers: int | str | None = None) -> Iterator[Block]:
        """The results in row order. Only a few blocks are held at a time."""
        threads = count_workers(workers)
        size = _BATCHES_IN_A_BLOCK * lanes_at_once(Lanes.single(self.scenario))
        size = min(size, math.ceil(self.rows / threads))
        pending: deque[Future[Block]] = deque()
        pool = ThreadPoolExecutor(threads)
        try:
            for start in range(0, self.rows, size):
                pending.append(pool.submit(self._solve_block, start, min(self.rows, start + size)))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _solve_block(self, start: int, end: int) -> Block:
        picks = np.array(np.unravel_index(np.arange(start, end), self.shape))
        block = Block(
            picks=picks,
            figures=np.full((end - start, len(self.columns)), np.nan),
            status=np.full(end - start, OK, dtype=object),
        )
        for rows, lanes in self._templates.batches(picks):
            if isinstance(lanes, InputError):
                block.status[rows] = impossible(str(lanes))
            else:
                batch = solve(lanes, POLICIES)
                block.figures[rows] = self._figures(batch).T
                block.status[rows[~batch.converged]] = NOT_CONVERGED
        return block

    def _figures(self, batch: Batch) -> Array:
        ranged, workloads = Ranged(batch), batch.lanes.first.workloads
        rows = [ranged.metric(name) for name in METRICS]
        rows += [ranged.metric("llc_miss", [index])[0] for index in self._missing]
        rows += [
            batch.queue_figures(index, batch.rests[-1])["drop_rate"]
            if getattr(workloads[index], "service", None)
            else np.zeros(batch.lanes.count)
            for index in self._dropping
        ]
        return np.vstack(rows)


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
