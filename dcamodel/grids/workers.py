"""How many workers a sweep has, and where they run."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from multiprocessing.connection import Connection

from dcamodel.base import limits
from dcamodel.base.errors import InputError, located
from dcamodel.base.units import parse_count

_WORKER_LOST = (
    "a worker was killed, perhaps for lack of memory; try fewer --jobs. "
    "With --out, the finished rows are kept, and the same command resumes"
)


def count_workers(workers: int | str | None) -> int:
    if workers is not None:
        with located("jobs"):
            return parse_count(workers, 1, limits.CORES)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def open_executor(workers: int, dask: str | None) -> Iterator[Executor | None]:
    """Local processes, or a Dask cluster: `local`, or a scheduler's address."""
    if dask is None:
        with local_processes(workers) if workers > 1 else nullcontext() as pool:
            yield pool
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError('--dask needs the dask extra: pip install ".[dask]"') from None
    local = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    try:
        client = Client(n_workers=workers, **local) if dask == "local" else Client(dask, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"--dask {dask}: {error}") from None
    with client:
        try:
            yield client.get_executor()
        except KilledWorker:
            raise InputError(_WORKER_LOST) from None


@contextmanager
def threads(workers: int) -> Iterator[Executor]:
    pool = ThreadPoolExecutor(workers)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def local_processes(workers: int) -> Iterator[Executor]:
    """Workers that end with the block or with this process, however either ends."""
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, context, _live_while_held, (lifeline,))
    with lifeline, held, pool:
        try:
            yield pool
        except BrokenExecutor:
            raise InputError(_WORKER_LOST) from None
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            held.close()  # the pool would wait for the rows in progress
            raise


def _live_while_held(lifeline: Connection) -> None:
    def watch() -> None:
        lifeline.poll(None)  # nothing is ever sent, so this returns when the other end closes
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on
    threading.Thread(target=watch, daemon=True).start()
