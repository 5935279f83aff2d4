"""Logs of a host that behaves just as the model says, so that tests pin no predicted figure."""

import json

from dcamodel import Scenario, predict
from validation.constructed_logs import memory_csv, pcie_csv

ROUTER = Scenario.build(
    "xeon-gold-6140", name="router", cores=2, rx_ring=512, packet_bytes=1500, rate="8 Mpps"
)
FULL_WRITES_PER_S = 23 * 8e6


def level_of(scenario):
    prediction = predict(scenario)
    return FULL_WRITES_PER_S, prediction.pcie_write_hit.estimate, prediction.pcie_read_hit.estimate


def save(path, lines):
    path.write_text("".join(lines))
    return path


def pcie_log(path, scenario, **options):
    return save(path, pcie_csv([level_of(scenario)] * 6, **options))


def memory_log(path, scenario, extra_megabytes=0, **options):
    prediction = predict(scenario)
    traffic = (prediction.memory_read_bytes_per_s, prediction.memory_write_bytes_per_s)
    megabytes = tuple(metric.estimate / 1e6 + 50 + extra_megabytes for metric in traffic)
    return save(path, memory_csv([megabytes] * 6, **options))


def scenario_file(path, scenario):
    tables = scenario.to_dict()
    lines = []
    for title, table in (("[machine]", tables["machine"]), ("[[workload]]", *tables["workload"])):
        lines += [f"{title}\n", *(f"{key} = {json.dumps(value)}\n" for key, value in table.items())]
    return save(path, lines)
