"""Scenarios on a Gold 6140 shrunk to a sixteenth."""

from dcamodel import Scenario

SMALL = {"llc_sets": 2304, "l2_sets": 64}
NETWORK = {"name": "net", "cores": 4, "rx_ring": 64, "packet_bytes": 1500, "rate": "8 Mpps"}
STORAGE = {
    "name": "disk",
    "kind": "storage",
    "cores": 2,
    "block_bytes": "16 KiB",
    "queue_depth": 4,
    "rate": "6.4 GB/s",
}
MEMORY = {"name": "app", "kind": "memory", "cores": 2, "working_set": "512 KiB", "rate": "6.4 GB/s"}


def small(workload, changes=None, **more):
    return Scenario.build("xeon-gold-6140", **SMALL, **workload).replace(changes, **more)


def mix():
    return small(NETWORK).with_workload(**STORAGE).with_workload(**MEMORY)
