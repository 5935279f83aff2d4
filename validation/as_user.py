"""A bundled run as its owner could have described it: with readings, and no queue lengths."""

import copy
import json
from functools import cache
from pathlib import Path

from dcamodel import Scenario
from dcamodel.spec.measurements import Run

_LONG_BACKLOG_PACKETS = 100  # in sockets; a sender then waits for the receiver


@cache
def _readings() -> dict[str, dict[str, float]]:
    file = Path(__file__).parent / "data" / "readings.json"
    return dict(json.loads(file.read_bytes())["readings"])


def as_user(run: Run) -> Scenario:
    """The drops at the offered rate if they are known, or else the throughput of a full host."""
    tables, seen = copy.deepcopy(run["scenario"]), _readings().get(run["case"], {})
    first = tables["workload"][0]
    queues, *_ = [workload.pop("queues", {}) for workload in tables["workload"]]
    full = queues.get("rx") == float(first.get("rx_ring", -1))
    if "drop_rate" in seen and "packets_per_s" in seen:
        first["rate"] = f"{seen['packets_per_s'] / (1 - seen['drop_rate'])} pps"
        first["observed"] = {"drop_rate": seen["drop_rate"]}
    elif full or queues.get("software", 0) > _LONG_BACKLOG_PACKETS:
        first["observed"] = {"throughput": first["rate"]}
    if "observed" in first and "latency_s" in seen:
        first["observed"]["latency"] = f"{seen['latency_s']} s"
    return Scenario.from_dict(tables)
