"""How many workers a sweep has, and where the simulator's run."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager

from dcamodel.spec import limits
from dcamodel.spec.errors import InputError, located
from dcamodel.spec.units import parse_count


def count_workers(workers: int | str | None) -> int:
    if workers is None:
        return (
            len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1
        )
    with located("jobs"):
        return parse_count(workers, 1, limits.CORES)


@contextmanager
def open_executor(workers: int, dask: str | None) -> Iterator[Executor | None]:
    """Local processes, or a Dask cluster: `local`, or a scheduler's address."""
    if dask is None:
        if workers == 1:
            yield None
            return
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            yield pool
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--dask needs the dask extra: pip install ".[dask]"') from None
    local = {
        "n_workers": workers,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    try:
        client = Client(**local) if dask == "local" else Client(dask, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"--dask {dask}: {error}") from None
    with client:
        yield client.get_executor()
