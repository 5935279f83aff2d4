"""Seeded mixes of workloads, on small caches."""

import math
import random

from dcamodel import Scenario, predict
from dcamodel.spec.machine.presets import find_preset

SHRINK = 16  # caches and workloads alike, which leaves the rates as they are


def shrunk_machine(preset: str) -> dict[str, object]:
    machine = Scenario.build(preset, kind="memory", cores=1, working_set=64, rate=1).machine
    return {
        "preset": preset,
        "llc_sets": machine.llc_sets // SHRINK,
        "l2_sets": machine.l2_sets // SHRINK,
    }


def _log_uniform(rng: random.Random, least: float, most: float) -> float:
    return math.exp(rng.uniform(math.log(least), math.log(most)))


def _workload(rng: random.Random, kind: str, llc_ways: int) -> dict[str, object]:
    table: dict[str, object] = {"kind": kind, "cores": rng.choice([1, 2, 4])}
    if rng.random() < 0.7:
        ways = rng.randint(1, llc_ways - 1) if rng.random() < 0.5 else rng.randint(2, 4)
        table["cat_mask"] = ((1 << ways) - 1) << rng.randint(0, llc_ways - ways)
    if kind == "memory":
        return table | {
            "working_set": round(_log_uniform(rng, 2, 64) * 2**20 / SHRINK),
            "pattern": rng.choice(["random", "random", "sequential"]),
            "access": rng.choice(["read", "read", "write"]),
            "rate": _log_uniform(rng, 1e9, 20e9),
        }
    table["ddio"] = rng.random() < 0.8
    if kind == "storage":
        return table | {
            "block_bytes": 2 ** rng.randint(14, 21) // SHRINK,
            "queue_depth": rng.choice([4, 8, 32]),
            "rate": _log_uniform(rng, 1e9, 12e9),
        }
    ring = 2 ** rng.randint(8, 12) // SHRINK
    return table | {
        "mode": rng.choice(["forward", "forward", "receive"]),
        "rx_ring": ring,
        "packet_bytes": rng.choice([256, 1024, 1500, 1500, "imix"]),
        "rate": f"{rng.choice([25, 50, 100])} Gbps",
        "touch": rng.choice(["none", "header", "all", "all"]),
        "access": rng.choice(["read", "write"]),
        "queues": {"rx": rng.choice([2, 2, ring // 2]), "tx": 2, "recycle": 2},
    }


def random_mix(seed: int) -> Scenario:
    rng = random.Random(seed)
    preset, llc_ways = rng.choice(
        [("xeon-gold-6140", 11)] * 3 + [("xeon-silver-4314", 12), ("xeon-gold-6438m", 15)]
    )
    kinds = rng.choices(["network", "storage", "memory"], [3, 2, 4], k=rng.randint(2, 5))
    return Scenario.from_dict(
        {
            "machine": shrunk_machine(preset) | {"ddio_ways": rng.choice([2, 2, 4])},
            "workload": [_workload(rng, kind, llc_ways) for kind in kinds],
        }
    )


def overlapping_mix(seed: int) -> Scenario:
    """A neighbour whose mask partly overlaps a stream's, or the DDIO ways."""
    rng = random.Random(f"overlap {seed}")
    preset, llc_ways = rng.choice([("xeon-gold-6140", 11)] * 2 + [("xeon-silver-4314", 12)])
    ddio_ways, (ways, other_ways) = rng.choice([2, 2, 4]), rng.choices([2, 2, 3, 4, 5], k=2)
    stream = _workload(rng, rng.choice(["network", "network", "storage", "memory"]), llc_ways)
    if stream["kind"] != "memory" and rng.random() < 0.35:
        other_ways, other_first = ddio_ways, llc_ways - ddio_ways
        stream |= {"cat_mask": 0b11, "ddio": True}
    else:
        other_first = rng.randint(ways - 1, llc_ways - other_ways)
        stream["cat_mask"] = ((1 << other_ways) - 1) << other_first
        stream |= {"touch": "all"} if stream["kind"] != "memory" else {}
    both = rng.randint(1, min(ways, other_ways) - 1)
    neighbour = _workload(rng, "memory", llc_ways) | {"pattern": "random"}
    neighbour["cat_mask"] = ((1 << ways) - 1) << (other_first + both - ways)
    neighbour["working_set"] = round(_log_uniform(rng, 4, 24) * 2**20 / SHRINK)
    machine = shrunk_machine(preset) | {"ddio_ways": ddio_ways}
    return Scenario.from_dict({"machine": machine, "workload": [neighbour, stream]})


def prioritised_mix(seed: int, workloads: int | None = None, crowded: bool = False) -> Scenario:
    """Three to six workloads of both priorities, with no masks, for a planner to arrange.

    High priority's working sets add up to 30 to 90% of the LLC or, if `crowded`, 100 to 200%.
    """
    rng = random.Random(seed)
    preset = rng.choice(["xeon-gold-6140"] * 4 + ["xeon-silver-4314", "xeon-gold-6438m"])
    roles = [("network", "high"), ("memory", "high"), (rng.choice(["storage", "memory"]), "low")]
    for _ in range(workloads - len(roles) if workloads else rng.randint(0, 3)):
        [kind] = rng.choices(["network", "storage", "memory"], [1, 2, 5])
        roles.append((kind, "high" if kind != "storage" and rng.random() < 0.25 else "low"))
    machine = find_preset(preset)
    share = rng.uniform(1, 2) if crowded else rng.uniform(0.3, 0.9)
    each_bytes = share * machine.llc_ways * machine.way_bytes / roles.count(("memory", "high"))
    tables = []
    for kind, priority in roles:
        table = _workload(rng, kind, machine.llc_ways) | {"priority": priority}
        if (kind, priority) == ("memory", "high"):
            table["working_set"] = round(each_bytes / SHRINK)
        if kind == "network" and rng.random() < 0.5:
            table["app_working_set"] = round(_log_uniform(rng, 0.5, 2) * 2**20 / SHRINK)
            table["app_lines_per_packet"] = rng.choice([1, 4])
        tables.append({key: table[key] for key in table if key not in ("cat_mask", "ddio")})
    return Scenario.from_dict({"machine": shrunk_machine(preset), "workload": tables})


def hog_mix(seed: int) -> Scenario:
    """A forwarder that is 80 to 95% busy when alone, perhaps a store, and last a streaming hog.

    A packet's cost is set from the model's figure for the forwarder alone.
    """
    rng = random.Random(f"hog {seed}")
    preset = rng.choice(["xeon-gold-6140", "xeon-gold-6230", "xeon-silver-4314", "xeon-gold-6338"])
    machine = find_preset(preset)
    router = {
        "name": "router",
        "cores": rng.choice([2, 4]),
        "rx_ring": rng.choice([1024, 2048]) // SHRINK,
        "packet_bytes": rng.choice([256, 512, 1024]),
        "rate": "8 Mpps",
        "touch": rng.choice(["header", 4]),
        "app_working_set": round(_log_uniform(rng, 2, 32) * 2**20 / SHRINK),
        "app_lines_per_packet": rng.choice([2, 4]),
        "service": {"cost": "100 ns", "batch": 4},
    }
    store = {"name": "store", "kind": "memory", "cores": 1, "rate": rng.uniform(2e9, 4e9)}
    store["working_set"] = round(_log_uniform(rng, 16, 128) * 2**20 / SHRINK)
    high = [router, store][: rng.choice([1, 2])]
    alone = Scenario.from_dict({"machine": shrunk_machine(preset), "workload": high})
    waiting_s = predict(alone).workloads[0].queue_states[-1].service_s - 100e-9
    cost_s = rng.uniform(0.8, 0.95) * router["cores"] / 8e6 - waiting_s
    return alone.replace({"router.service.cost": f"{cost_s} s"}).with_workload(
        name="hog",
        kind="memory",
        priority="low",
        cores=machine.cores - router["cores"] - len(high) + 1,
        working_set=2**30 // SHRINK,
        pattern="sequential",
        access="write",
        rate=rng.uniform(0.4, 0.8) * machine.memory_peak_bytes_per_s,
    )
