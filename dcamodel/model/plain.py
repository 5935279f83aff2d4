"""Run the kernel as plain Python, which needs no numpy and no compilation."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any, get_args

from dcamodel.model.encoding import Encoded, Row
from dcamodel.model.kernel import solve as entry
from dcamodel.model.kernel.tables import Inputs, Outcome, Work


def record_types(tables: type) -> dict[str, type]:
    """The record type of each table in `Inputs` or `Work`."""
    return {name: get_args(table)[0] for name, table in tables.__annotations__.items()}


@cache
def _blank(record: type) -> Callable[[], Any]:
    """A maker of zeroed records."""
    scalars, vectors = {}, {}
    for name, kind in record.__annotations__.items():
        if get_args(kind):
            vectors[name] = get_args(kind)[1]
        else:
            scalars[name] = kind()

    def make() -> Any:
        row = record()
        row.__dict__ = scalars | {name: [0] * length for name, length in vectors.items()}
        return row

    return make


def make_row(record: type, values: Row) -> Any:
    row = _blank(record)()
    vars(row).update(values)
    return row


def make_tables(encoded: Encoded) -> tuple[Inputs, Work]:
    """The kernel's inputs, and work tables that grow as they are used."""
    records = record_types(Inputs).values()
    inputs = Inputs(
        *(
            [make_row(record, row) for row in rows]
            for record, rows in zip(records, encoded, strict=True)
        )
    )
    growing: list[Any] = [defaultdict(_blank(record)) for record in record_types(Work).values()]
    work = Work(*growing)
    work.status[0].workloads = len(encoded.workloads)
    work.status[0].stay_capacity = -1
    return inputs, work


def solve_batch(batch: Encoded, workloads: int, outcomes: list[Outcome], detail: int) -> None:
    inputs, work = make_tables(batch)
    work.status[0].workloads = workloads
    entry.solve_batch(inputs, work, outcomes, detail)


def solve(encoded: Encoded, detail: int) -> Work:
    inputs, work = make_tables(encoded)
    entry.solve(inputs, work, detail)
    return work
