"""A4's four kinds of contention (Park et al., ISCA 2025, §3), as placements to be ranked."""

from dataclasses import dataclass
from itertools import combinations

import dcamodel
from dcamodel import Scenario
from validation.mixes import SHRINK, shrunk_machine
from validation.stored import simulated

TIE = 0.03  # the simulator's figures must differ by this much for their order to count

_DPDK = {
    "name": "dpdk",
    "cores": 4,
    "rx_ring": 2048 // SHRINK,
    "packet_bytes": 1024,
    "rate": "100 Gbps",
    "access": "read",
    "cat_mask": "0x030",
    "queues": {"rx": 512 / SHRINK, "tx": 1, "recycle": 1},
}
_XMEM = {"name": "xmem", "kind": "memory", "cores": 2, "working_set": 2**22 // SHRINK, "rate": 5e9}
_FIO = {
    "name": "fio",
    "kind": "storage",
    "cores": 4,
    "block_bytes": 2**21 // SHRINK,
    "queue_depth": 32,
    "rate": "10 GB/s",
    "cat_mask": "0x180",
}


@dataclass(frozen=True)
class Contention:
    workloads: tuple[dict, ...]
    victim: str
    placements: dict[str, dict[str, object]]

    def llc_misses(self) -> dict[str, tuple[float, float]]:
        """The victim's LLC miss rate in each placement: (model, simulator)."""
        tables = {"machine": shrunk_machine("xeon-gold-6140"), "workload": self.workloads}
        index = [workload["name"] for workload in self.workloads].index(self.victim)
        misses = {}
        for label, changes in self.placements.items():
            scenario = Scenario.from_dict(tables).replace(changes)
            misses[label] = (
                dcamodel.predict(scenario).workloads[index].llc_miss.lru,
                simulated(scenario, runs=2)["workloads"][index]["llc_miss"],
            )
        return misses


def _sliding(name: str, *masks: str) -> dict[str, dict[str, object]]:
    return {f"{name} on {mask}": {f"{name}.cat_mask": mask} for mask in masks}


KINDS = {
    "Latent": Contention(
        (_DPDK | {"touch": "none"}, _XMEM), "xmem", _sliding("xmem", "0x600", "0x300", "0x0c0")
    ),
    "Bloat": Contention(
        (_DPDK | {"touch": "all"}, _XMEM), "xmem", _sliding("xmem", "0x0c0", "0x060", "0x030")
    ),
    "Directory": Contention(
        (_DPDK | {"touch": "all"}, _XMEM), "xmem", _sliding("xmem", "0x00c", "0x006", "0x003")
    ),
    "Storage": Contention(
        (_DPDK | {"touch": "all", "cat_mask": "0x060"}, _FIO),
        "dpdk",
        {
            "DDIO on": {},
            "storage DDIO off": {"fio.ddio": False},
            "all DDIO off": {"ddio_ways": 0},
        },
    ),
}


def ordered_pairs(misses: dict[str, tuple[float, float]]) -> list[bool]:
    """For each pair that the simulator tells apart, whether the model orders it the same way."""
    return [
        (first[0] < second[0]) == (first[1] < second[1])
        for first, second in combinations(misses.values(), 2)
        if abs(first[1] - second[1]) > TIE
    ]
