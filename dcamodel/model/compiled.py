"""Run the kernel under numba, on structured arrays."""

import hashlib
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_args

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from dcamodel.model import kernel, plain
from dcamodel.model.encoding import Encoded, Row
from dcamodel.model.kernel import tables
from dcamodel.model.kernel.solve import solve_batch
from dcamodel.model.kernel.tables import Inputs, Outcome, Work
from dcamodel.spec import limits, units

# The kernel allocates nothing, so it can do without numba's reference counting, which would
# otherwise take most of its time.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}

# For each gap bin and each of a class's two states: three events, each with a stay in the LLC,
# one in L2, and a victim and its shadow for each eviction bin.
_STAYS_PER_GAP_BIN = 2 * 3 * (2 + 2 * tables.EVICTION_BINS)
_RESULT_TABLES = ("status", "regions", "tallies", "metrics", "queues")


@cache
def dtype_of(record: type) -> np.dtype[np.void]:
    fields: list[Any] = [
        (name, np.dtype(get_args(get_args(kind)[0])[0]), (get_args(kind)[1],))
        if get_args(kind)
        else (name, np.dtype(kind))
        for name, kind in record.__annotations__.items()
    ]
    return np.dtype(fields, align=True)


@cache
def _entry() -> Any:
    for function in kernel.FUNCTIONS:
        register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function)

    def entry(batch: Inputs, work: Work, outcomes: list[Outcome], detail: int) -> None:
        solve_batch(batch, work, outcomes, detail)

    # numba's disk cache notices edits to this file only, so the name carries the other sources.
    sources = sorted(Path(kernel.__file__).parent.glob("*.py"))
    sources += [Path(units.__file__), Path(limits.__file__)]
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    # And whatever else makes numba compile afresh, so that `is_ready` can go by the name.
    digest.update(f"{Path(__file__).stat().st_mtime} {numba.__version__} {sys.version}".encode())
    entry.__name__ = entry.__qualname__ = f"kernel_{digest.hexdigest()[:16]}"
    try:
        return numba.njit(cache=True, nogil=True, **_OPTIONS)(entry)
    except RuntimeError:  # no directory is writable
        return numba.njit(nogil=True, **_OPTIONS)(entry)


def is_ready() -> bool:
    """Whether the kernel can run without being compiled first."""
    entry = _entry()
    folder = entry.stats.cache_path
    return bool(entry.signatures or (folder and any(Path(folder).glob(f"*{entry.__name__}*.nbi"))))


@cache
def make_ready() -> None:
    """Compile the kernel, or load it from disk."""
    if not is_ready() and sys.stderr.isatty():
        print("Compiling the model, which takes about half a minute, once.", file=sys.stderr)

    def empty(group: Any) -> Any:
        return group(
            *(np.zeros(0, dtype_of(record)) for record in plain.record_types(group).values())
        )

    arguments = (empty(Inputs), empty(Work), np.zeros(0, dtype_of(Outcome)), 0)
    _entry().compile(tuple(map(numba.typeof, arguments)))


def as_array(record: type, rows: list[Row]) -> NDArray[np.void]:
    names = record.__annotations__
    return np.array([tuple(row.get(name, 0) for name in names) for row in rows], dtype_of(record))


def input_arrays(encoded: Encoded) -> list[NDArray[np.void]]:
    records = plain.record_types(Inputs).values()
    return [as_array(record, rows) for record, rows in zip(records, encoded, strict=True)]


def _work_arrays(encoded: Encoded) -> Work:
    """Tables large enough for the worst case. Pages that are never touched cost no memory."""
    workloads, regions = len(encoded.workloads), len(encoded.workloads) + 2
    # A sweep may give any core a working set that `encoded` lacks.
    gap_bins = encoded.most_gap_bins + len(encoded.cores) * tables.MAX_GAP_BINS
    lengths = {
        "status": 1,
        "cores": len(encoded.cores),
        "classes": encoded.most_classes,
        "stays": gap_bins * _STAYS_PER_GAP_BIN,
        "regions": regions,
        "knots": regions * tables.MAX_KNOTS,
        "steps": 2 * regions * regions,
        "tallies": 3 * workloads,
        "metrics": (workloads + 1) * tables.METRIC_COUNT,
        "queues": 2 * workloads,
    }
    arrays: dict[str, Any] = {
        name: np.zeros(lengths[name], dtype_of(record))
        for name, record in plain.record_types(Work).items()
    }
    arrays["status"]["workloads"] = workloads
    arrays["status"]["stay_capacity"] = lengths["stays"]
    return Work(**arrays)


def run_batch(shape: Encoded, batch: list[Any], outcomes: NDArray[np.void], detail: int) -> Work:
    """Fill `outcomes` for scenarios whose tables are as long as those of `shape`."""
    make_ready()
    work = _work_arrays(shape)
    _entry()(Inputs(*batch), work, outcomes, detail)
    return work


def run_batch_plain(
    shape: Encoded, batch: list[Any], outcomes: NDArray[np.void], detail: int
) -> None:
    """As `run_batch`, for a batch too small to be worth compiling for."""
    rows = _as_objects(outcomes)
    encoded = Encoded(*([vars(row) for row in _as_objects(table)] for table in batch))
    plain.solve_batch(encoded, len(shape.workloads), rows, detail)
    outcomes[:] = as_array(Outcome, [vars(row) for row in rows])


def _as_objects(table: NDArray[np.void]) -> list[Any]:
    columns = {name: table[name].tolist() for name in table.dtype.names or ()}
    return [
        SimpleNamespace(**dict(zip(columns, row, strict=True)))
        for row in zip(*columns.values(), strict=True)
    ]


def solve(encoded: Encoded, detail: int) -> Work:
    """Solve one scenario. The result tables read like those of `plain.solve`."""
    work = run_batch(encoded, input_arrays(encoded), np.zeros(1, dtype_of(Outcome)), detail)
    return work._replace(**{name: _as_objects(getattr(work, name)) for name in _RESULT_TABLES})
