"""`dcamodel sweep`."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from dcamodel.base import limits, signals
from dcamodel.base.errors import InputError, located
from dcamodel.base.files import atomic_write
from dcamodel.cli.options import PlotFlag, Quantity, ScenarioFlags, key_value, split_assignment
from dcamodel.cli.output import STANDARD_OUTPUT, warn
from dcamodel.cli.progress import progress_on_stderr
from dcamodel.cli.proving.simulate import RunFlags
from dcamodel.grids.axes import check_rows, expand_range
from dcamodel.grids.table import OK, Block, Sweep, csv_chunks
from dcamodel.grids.workers import count_workers, open_executor
from dcamodel.spec.scenario import Scenario

_WARNED_CAUSES = 5


def sweep(
    file: Path | None = None,
    /,
    *,
    vary: tuple[str, ...] = (),
    out: Path | None = None,
    jobs: Quantity = None,
    simulate: bool = False,
    dask: str | None = None,
    plot: PlotFlag = None,
    metric: tuple[str, ...] = (),
    flags: ScenarioFlags | None = None,
    run: RunFlags | None = None,
) -> None:
    """Predict every combination of some keys' values, as CSV.

    Example: dcamodel sweep router.toml --vary rx_ring=128,256 --vary ddio_ways=2..11 --out grid.csv

    Parameters
    ----------
    file
        A scenario file.
    vary
        KEY=VALUES, with lists and inclusive ranges: 128,256 or 2..11 or 10G..100G:10G or
        64..8192:x2. Separate values with ; if they hold commas. May be repeated.
    out
        The CSV file, written whole or not at all. By default, or as -, standard output.
    jobs
        How many cores to use. By default, all.
    simulate
        Run the simulator in place of the model. With --out, an interrupted sweep resumes.
    dask
        Simulate on a Dask cluster: a scheduler's address, or local.
    metric
        What --plot draws, such as memory_bytes_per_s, drop_rate, p99_s or max_packets_per_s.
        May be repeated. By default, the PCIe hit rates.
    """
    scenario = (flags or ScenarioFlags()).scenario(file)
    varied = parse_vary(vary)
    out = None if out == STANDARD_OUTPUT else out
    if not simulate and (dask or run):
        raise InputError("--dask and the simulation flags need --simulate")
    if metric and not plot:
        raise InputError("--metric chooses what --plot draws")
    if plot and len(varied) > 2:
        raise InputError("--plot: draws a sweep of one or two keys")
    if out and file and out.exists() and out.samefile(file):
        raise InputError(f"--out: {out} is the scenario itself")
    checkpoint = out.with_name(f"{out.name}.partial") if out and simulate else None
    metrics = [name for words in metric for name in words.split(",")]
    statuses: Counter[str] = Counter()
    result = None
    with signals.unwinding(), _open(out) as output, progress_on_stderr() as progress:

        def counted(blocks: Iterable[Block], rows: int) -> Iterator[Block]:
            for block in blocks:
                statuses.update(block.status)
                progress("Sweeping", statuses.total() / rows)
                yield block

        if simulate:
            from dcamodel.grids.simulating import simulated_columns, sweep_simulations

            _check_metrics(metrics, simulated_columns(scenario))
            with open_executor(count_workers(jobs), dask) as executor:
                result = sweep_simulations(
                    scenario,
                    varied,
                    executor=executor,
                    checkpoint=checkpoint,
                    progress=lambda done, rows: progress("Simulating", done / rows),
                    **(run or RunFlags()).arguments(),
                )
        else:
            from dcamodel.grids.solving import Grid  # loads the model

            grid = Grid(scenario, varied)
            coords, columns, rows = {a.key: a.values for a in grid.axes}, grid.columns, grid.rows
            _check_metrics(metrics, columns)
            blocks = grid.blocks(jobs, processes=True)
            if plot:
                result = Sweep.from_blocks(grid.axes, columns, blocks)
        if result:
            coords, columns, rows = result.coords, list(result.columns), result.status.size
            blocks = result.blocks()
        output.writelines(csv_chunks(coords, columns, counted(blocks, rows)))
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    del statuses[OK]
    warn(
        f"{count:,} of {rows:,} rows: {why}" for why, count in statuses.most_common(_WARNED_CAUSES)
    )
    if plot and result:
        _draw(plot, scenario, result, metrics)


def _open(out: Path | None) -> AbstractContextManager[BinaryIO]:
    return atomic_write(out) if out else nullcontext(sys.stdout.buffer)


def parse_vary(vary: Iterable[str]) -> dict[str, list[Any]]:
    varied: dict[str, list[Any]] = {}
    for key, text in (split_assignment("--vary", entry) for entry in vary):
        if key in varied:
            raise InputError(f"--vary {key}: is given twice")
        varied[key] = []
        items = text.split(";") if ";" in text else re.split(r",(?![^\[]*\])", text)
        for item in filter(None, map(str.strip, items)):
            with located(f"--vary {key}"):
                single = int(item) if re.fullmatch(r"[1-9]\d{0,17}", item) else key_value(key, item)
                # A mask's digits are hexadecimal, so they stay text.
                varied[key] += [item] if key.endswith("mask") else expand_range(item) or [single]
                check_rows(len(varied[key]), limits.SWEEP_ROWS)
    return varied


def _check_metrics(metrics: list[str], columns: list[str]) -> None:
    """Before the sweep, which may take hours."""
    if metrics:
        from dcamodel.plots.curves import drawable_metrics  # loads matplotlib

        with located("--metric"):
            drawable_metrics(metrics, columns)


def _draw(path: Path, scenario: Scenario, result: Sweep, metrics: list[str]) -> None:
    from dcamodel.plots import curves, style  # loads matplotlib

    style.save(curves.metric_curves(result, metrics=metrics, scenario=scenario), path)
