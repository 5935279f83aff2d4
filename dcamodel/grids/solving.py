"""Run a grid through the compiled model, a block of rows at a time, on all cores."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np

from dcamodel.grids import templates
from dcamodel.grids.axes import make_axes
from dcamodel.grids.table import NOT_CONVERGED, OK, Block, Sweep, impossible
from dcamodel.grids.templates import Rows, Template
from dcamodel.grids.workers import count_workers
from dcamodel.model import compiled, engine
from dcamodel.model.encoding import encode
from dcamodel.model.kernel.solve import WITH_BOUNDS
from dcamodel.model.kernel.tables import MetricRow, Outcome
from dcamodel.spec import limits
from dcamodel.spec.errors import InputError
from dcamodel.spec.results import METRICS
from dcamodel.spec.scenario import Scenario

_BLOCK_ROWS = 4096
_BLOCK_GAP_BINS = 1 << 16  # keeps a block of large scenarios small in memory and in time


class Grid:
    """Every combination of some keys' values. The last key varies fastest."""

    def __init__(self, scenario: Scenario, vary: Mapping[str, Iterable[Any]]) -> None:
        self.scenario = scenario
        self.axes = make_axes(scenario, vary, limits.SWEEP_ROWS)
        self.shape = tuple(len(axis.values) for axis in self.axes)
        self.rows = math.prod(self.shape)
        patches = [templates.make_patch(scenario, axis, self.axes) for axis in self.axes]
        self._patches = {number: patch for number, patch in enumerate(patches) if patch}
        self._structural = [number for number, patch in enumerate(patches) if not patch]
        self._safest = templates.safest_values(scenario, list(self._patches.values()))
        self._value_faults = {
            number: np.array(
                [
                    impossible(f"{patch.axis.key}: {value}")
                    if isinstance(value, InputError)
                    else OK
                    for value in patch.axis.parsed
                ],
                dtype=object,
            )
            for number, patch in self._patches.items()
        }
        self._compiles = engine.should_compile([encode(scenario)], WITH_BOUNDS, self.rows)
        self._template = lru_cache(maxsize=4096)(self._build_template)

        # Beside the totals: each workload's miss rate in a mix, and drops where they are predicted.
        names = [workload.name for workload in scenario.workloads]
        self._missing = list(range(len(names))) if len(names) > 1 else []
        self._dropping = sorted(
            {index for index, each in enumerate(scenario.workloads) if getattr(each, "service", 0)}
            | {axis.workload or 0 for axis in self.axes if axis.name.startswith("service")}
        )
        self.columns = [
            *(f"{metric}_{part}" for metric in METRICS for part in MetricRow.__annotations__),
            *(f"{names[index]}.llc_miss_estimate" for index in self._missing),
            *(f"{names[index]}.drop_rate" for index in self._dropping),
        ]

    def _build_template(self, structure: tuple[int, ...]) -> Template | InputError:
        axes = [self.axes[number] for number in (*self._structural, *self._patches)]
        values = [axis.values[pick] for axis, pick in zip(axes, structure, strict=False)]
        try:
            return templates.make_template(self.scenario, axes, values + self._safest)
        except InputError as error:
            return error

    def blocks(self, workers: int | str | None = None) -> Iterator[Block]:
        """The results in row order. Only a few blocks are held at a time."""
        threads = count_workers(workers)
        size = min(_BLOCK_ROWS, _BLOCK_GAP_BINS // encode(self.scenario).most_gap_bins + 1)
        size = min(size, math.ceil(self.rows / threads))
        if self._compiles:
            compiled.make_ready()  # here, so that Ctrl-C can interrupt the compiler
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
        structure = np.zeros(end - start, dtype=np.intp)
        for number in self._structural:
            structure = structure * self.shape[number] + picks[number]
        order = np.argsort(structure, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(structure[order])) + 1):
            template = self._template(tuple(picks[self._structural, rows[0]].tolist()))
            if isinstance(template, InputError):
                block.status[rows] = impossible(str(template))
            else:
                self._solve_rows(template, block, rows)
        return block

    def _solve_rows(self, template: Template, block: Block, rows: Rows) -> None:
        picks = [(patch, block.picks[number, rows]) for number, patch in self._patches.items()]
        batch = templates.fill_batch(template, picks, len(rows))
        status = block.status[rows]
        for cause, found in templates.conflicts(
            template, batch, [patch.axis for patch, _ in picks]
        ):
            status[found] = impossible(cause)
        for number, faults in self._value_faults.items():
            picked = faults[block.picks[number, rows]]
            status = np.where(picked == OK, status, picked)

        outcomes = np.zeros(len(rows), compiled.dtype_of(Outcome))
        outcomes["skipped"] = skipped = status != OK
        tables = [table.ravel() for table in batch.values()]
        run = compiled.run_batch if self._compiles else compiled.run_batch_plain
        run(template.encoded, tables, outcomes, WITH_BOUNDS)
        status[~skipped & ~outcomes["converged"]] = NOT_CONVERGED
        figures = np.hstack(
            [
                outcomes["figures"],
                outcomes["llc_miss"][:, self._missing],
                outcomes["drop_rate"][:, self._dropping],
            ]
        )
        figures[skipped] = np.nan
        block.figures[rows], block.status[rows] = figures, status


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
