"""Hardware measurements, each with the scenario that it was taken in."""

import csv
import json
from collections.abc import Mapping
from dataclasses import field
from functools import cache
from pathlib import Path
from typing import Any

from dcamodel.base.record import Record
from dcamodel.spec import keys
from dcamodel.spec.machine.presets import generation_of
from dcamodel.spec.observed import Measured
from dcamodel.spec.scenario import Scenario

BUNDLED_TABLE = Path(__file__).parent / "machine" / "data" / "measurements.csv"
_BUNDLED_RUNS = BUNDLED_TABLE.with_name("runs.json")
_QUEUE_COLUMNS = {"rx_queue": "rx", "tx_queue": "tx", "swing": "swing"}
_FIGURE_COLUMNS = {
    "write_hit": ("pcie_write_hit", 1.0),
    "read_hit": ("pcie_read_hit", 1.0),
    "memory_write_mb_per_s": ("memory_write_bytes_per_s", 1e6),
    "memory_read_mb_per_s": ("memory_read_bytes_per_s", 1e6),
}

Run = dict[str, Any]  # as in runs.json: a measurement whose scenario is still tables


class Measurement(Record):
    case: str
    scenario: Scenario
    measured: Mapping[str, float]  # by figure; only those that were measured
    outcome: Measured | None = None  # the first workload's loss, throughput or latency

    # Known for the bundled ones.
    experiment: str = field(default="", compare=False)
    group: str = field(default="", compare=False)
    incoming_bytes_per_s: float = field(default=0.0, compare=False)

    @classmethod
    def of(cls, run: Run) -> "Measurement":
        known = (run[name] for name in ("experiment", "group", "incoming_bytes_per_s"))
        return cls(run["case"], Scenario.from_dict(run["scenario"]), run["measured"], None, *known)


def _run_of(row: Mapping[str, str]) -> Run:
    queues = {name: float(row[column]) for column, name in _QUEUE_COLUMNS.items()}
    workload = {name: cell for name, cell in row.items() if cell and name in keys.NETWORK}
    source, experiment, *_ = row["case"].split("/")
    return {
        "case": row["case"],
        "experiment": f"{source}/{experiment if source == 'ddio-bench' else 'table'}",
        "group": generation_of(row["preset"]),
        "scenario": {
            "machine": {"preset": row["preset"], "ddio_ways": int(row["ddio_ways"])},
            "workload": [workload | {"rate": f"{row['rate_mpps']} Mpps", "queues": queues}],
        },
        "incoming_bytes_per_s": float(row["rate_mpps"]) * 1e6 * int(row["packet_bytes"]),
        "measured": {
            figure: float(row[column]) * unit
            for column, (figure, unit) in _FIGURE_COLUMNS.items()
            if row[column]
        },
    }


@cache
def bundled_runs() -> tuple[Run, ...]:
    """The table's rows first."""
    with BUNDLED_TABLE.open(encoding="utf-8", newline="") as file:
        rows = [_run_of(row) for row in csv.DictReader(file)]
    return (*rows, *json.loads(_BUNDLED_RUNS.read_bytes())["runs"])


@cache
def bundled_measurements() -> tuple[Measurement, ...]:
    """The measurements that the generations' constants were fitted to."""
    return tuple(map(Measurement.of, bundled_runs()))
