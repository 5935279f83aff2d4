"""Run a grid through the simulator, on any executor, and resume after an interruption."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from itertools import chain, islice
from typing import Any

import numpy as np

from dcamodel.base import limits
from dcamodel.base.errors import InputError, located
from dcamodel.base.files import StrPath
from dcamodel.grids.axes import configuration, make_axes
from dcamodel.grids.checkpoint import Result, SweepIdentity, open_checkpoint
from dcamodel.grids.table import NOT_CONVERGED, OK, Block, Sweep, impossible
from dcamodel.model.results.types import METRICS, TRAFFIC_METRICS
from dcamodel.sim.options import LAYOUTS, POLICIES
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.values import parse_choice

_IN_FLIGHT = 1024
_INSTANT = {"seconds": 1e-6, "packets": None, "runs": 1, "warmup_laps": 0}


def sweep_simulations(
    scenario: Scenario,
    vary: Mapping[str, Iterable[Any]],
    *,
    executor: Executor | None = None,
    checkpoint: StrPath | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> Sweep:
    """Simulate every combination of some keys' values. `options` are those of `simulate`.

    Without an `executor` the rows run one after another in this process. Each finished row is
    added to `checkpoint`, and the same call later does only the rows that the file lacks.
    `progress` is called with the rows done and the rows in all.
    """
    for name, choices in (("policy", POLICIES), ("l2_policy", POLICIES), ("layout", LAYOUTS)):
        if name in options:  # a typo is an error, not a grid of impossible rows
            with located(name):
                parse_choice(options[name], choices)
    axes = make_axes(scenario, vary, limits.SIMULATED_SWEEP_ROWS)
    shape = tuple(len(axis.values) for axis in axes)
    total = math.prod(shape)
    picks = np.array(np.unravel_index(np.arange(total), shape))
    columns = simulated_columns(scenario)
    stored = len(columns) - 1  # the total is added up afterwards
    identity = SweepIdentity(scenario, axes, options)

    with open_checkpoint(checkpoint, identity, total, stored) as (done, record):

        def tasks() -> Iterator[tuple[int, Scenario]]:
            for row in range(total):
                if row not in done:
                    values = [axis.values[at] for axis, at in zip(axes, picks[:, row], strict=True)]
                    try:
                        yield row, configuration(scenario, axes, values)
                    except InputError as error:
                        record(row, ([None] * stored, impossible(str(error))))

        for row, result in _run(tasks(), options, executor):
            record(row, result)
            if progress:
                progress(len(done), total)
    figures = np.array([done[row][0] for row in range(total)], dtype=float)
    traffic = figures[:, [columns.index(name) for name in TRAFFIC_METRICS]]
    figures = np.column_stack([figures, traffic.sum(1)])
    status = np.array([done[row][1] for row in range(total)], dtype=object)
    return Sweep.from_blocks(axes, columns, [Block(picks, figures, status)])


def simulated_columns(scenario: Scenario) -> list[str]:
    missing = (f"{workload.name}.llc_miss" for workload in scenario.workloads)
    return [*METRICS, *missing, "memory_bytes_per_s"]


def simulate_row(scenario: Scenario, options: Mapping[str, Any]) -> Result:
    from dcamodel.grids.single import simulate  # loads numba, which only a worker needs

    try:
        run = simulate(scenario, **options)
    except InputError as error:
        return [None] * (len(METRICS) + len(scenario.workloads)), impossible(str(error))
    figures = [getattr(run, metric) for metric in METRICS]
    figures += [workload.llc_miss for workload in run.workloads]
    return figures, NOT_CONVERGED if run.settled is False else OK


def _run(
    tasks: Iterator[tuple[int, Scenario]], options: Mapping[str, Any], executor: Executor | None
) -> Iterator[tuple[int, Result]]:
    if executor is None:
        yield from ((row, simulate_row(scenario, options)) for row, scenario in tasks)
        return
    pending: dict[Future[Result], int] = {}
    try:
        if first := next(tasks, None):
            # One worker compiles the simulator, and the others then find its code on disk.
            executor.submit(simulate_row, first[1], {**options, **_INSTANT}).result()
            tasks = chain([first], tasks)
        while True:
            for row, scenario in islice(tasks, _IN_FLIGHT - len(pending)):
                pending[executor.submit(simulate_row, scenario, options)] = row
            if not pending:
                return
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                yield pending.pop(future), future.result()
    except BrokenExecutor:
        pending.clear()  # the pool is failing them, and a cancelled one would crash its thread
        raise
    finally:
        for future in pending:
            future.cancel()
