"""Hardware measurements, each with the scenario that it was taken in."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from dcamodel.spec.errors import located
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.units import parse_fraction, parse_number

BUNDLED_TABLE = Path(__file__).parent / "machines" / "measurements.csv"

# Column: scenario key.
INPUT_COLUMNS = {
    **{
        name: name
        for name in ("ddio_ways", "mode", "cores", "rx_ring", "pool_buffers", "packet_bytes")
    },
    "touch": "touch",
    "access": "access",
    "rx_queue": "queues.rx",
    "tx_queue": "queues.tx",
    "swing": "queues.swing",
}
HIT_COLUMNS = {"write_hit": "pcie_write_hit", "read_hit": "pcie_read_hit"}
TRAFFIC_COLUMNS = {
    "memory_write_mb_per_s": "memory_write_bytes_per_s",
    "memory_read_mb_per_s": "memory_read_bytes_per_s",
}


@dataclass(frozen=True)
class Measurement:
    case: str
    scenario: Scenario
    measured: Mapping[str, float]  # by metric name; only those that were measured


def measurement_from_row(row: Mapping[str, str]) -> Measurement:
    """One row of a table like `measurements.csv`, keyed by column. Empty cells are not given."""
    settings = {key: row[column] for column, key in INPUT_COLUMNS.items() if row.get(column)}
    with located("rate_mpps"):
        settings["rate"] = f"{parse_number(row.get('rate_mpps', ''))} Mpps"
    measured = {}
    for column, metric in (HIT_COLUMNS | TRAFFIC_COLUMNS).items():
        if cell := row.get(column):
            with located(column):
                hit = column in HIT_COLUMNS
                measured[metric] = parse_fraction(cell) if hit else parse_number(cell) * 1e6
    scenario = Scenario.build(row.get("preset", ""), **settings)
    return Measurement(row.get("case", ""), scenario, measured)


@cache
def bundled_measurements() -> tuple[Measurement, ...]:
    """The measurements that the presets' constants were fitted to."""
    with BUNDLED_TABLE.open(encoding="utf-8", newline="") as file:
        return tuple(measurement_from_row(row) for row in csv.DictReader(file))
