"""The model's LRU figures against the simulator, on seeded single-workload configurations."""

import math
import random
import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dcamodel import Scenario, predict, simulate
from dcamodel.sim.warmup import lap_s
from dcamodel.spec.presets import find_preset
from dcamodel.spec.results import HIT_METRICS, TRAFFIC_METRICS
from dcamodel.spec.units import LINE_BYTES
from dcamodel.spec.workloads import Network
from validation.reporting import markdown_table, write_report

CONFIGURATIONS = 300
NON_INCLUSIVE = ("xeon-gold-6140", "xeon-gold-6132", "xeon-silver-4314", "xeon-gold-6438m")
INCLUSIVE = ("xeon-e5-2650v4", "xeon-e5-2667v3")
TARGET_POINTS = {False: 1.5, True: 3.5}  # by whether the LLC is inclusive
SHRINK = 8  # most configurations divide the caches and the rings by this, to run quickly
FULL_SIZE_EVERY = 10
INCLUSIVE_LAPS = 100  # migration never ends there, so both sides stop at the same lap
MEASURED_LAPS = 4
UNSATURATED = (0.02, 0.98)
FEWEST_L2_MISSES = 0.01  # below this part of the references, llc_miss is mostly noise
WORST_SHOWN = 10


class Comparison(NamedTuple):
    seed: int
    scenario: Scenario
    rates: dict[str, tuple[float, float]]  # simulated, then modelled
    traffic_error: float  # as a part of the bytes that the devices and the cores access

    @property
    def hit_errors(self) -> list[float]:
        return self.errors(HIT_METRICS)

    @property
    def worst_rate(self) -> str:
        return max(self.rates, key=lambda name: self.errors([name]))

    def errors(self, names: Sequence[str], within: tuple[float, float] = (0, 1)) -> list[float]:
        """In percentage points, for the rates whose simulated value lies within a range."""
        return [
            100 * abs(simulated - modelled)
            for name, (simulated, modelled) in self.rates.items()
            if name in names and within[0] <= simulated <= within[1]
        ]


def configuration(seed: int, full_size: bool = False) -> Scenario:
    """Every third seed gives an inclusive LLC."""
    draw = random.Random(seed)
    machine = find_preset(draw.choice(INCLUSIVE if seed % 3 == 0 else NON_INCLUSIVE))
    shrink = 1 if full_size else SHRINK
    ways, ddio_ways = machine.llc_ways, draw.choice([1, 2, 2, 2, 2, 3, 4, 6])
    clear_of_ddio = (1 << ways - ddio_ways) - (1 << machine.shared_ways)
    settings: dict[str, Any] = {
        "llc_sets": machine.llc_sets // shrink,
        "l2_sets": machine.l2_sets // shrink,
        "ddio_ways": ddio_ways,
        "migration_laps": INCLUSIVE_LAPS + MEASURED_LAPS // 2,
        "cores": draw.choice([1, 2, 4, 4, 6, 8, 12]),
        "cat_mask": draw.choice([None, None, clear_of_ddio, clear_of_ddio, 0b1100]),
    }
    kind = draw.choices([_network, _storage, _memory], [8, 1, 1])[0]
    return Scenario.build(machine.preset, **settings, **kind(draw, settings["cores"], shrink))


def _network(draw: random.Random, cores: int, shrink: int) -> dict[str, Any]:
    ring = draw.choice([256, 512, 1024, 2048, 4096]) // shrink
    mode = draw.choice(["forward", "forward", "forward", "receive", "transmit"])
    settings = {
        "mode": mode,
        "rx_ring": ring,
        "rate": "100 Gbps",
        "packet_bytes": draw.choice([256, 512, 1024, 1500, 1500, "imix", {128: 1, 1500: 1}]),
        "touch": draw.choice(["none", "header", "header", 4, 12, "all", "all"]),
        "access": draw.choice(["write", "write", "read"]),
        "queues.rx": draw.choice([4, 16, ring // 4, ring // 2, ring]),
        "queues.tx": draw.choice([4, 16, ring // 4, ring]),
        "queues.recycle": ring if mode == "transmit" else draw.choice([4, 16, 32]),
    }
    extras = {
        "core_shares": [draw.choice([1, 2, 4]) for _ in range(cores)],
        "pool_buffers": 2 * ring,
        "aligned": True,
        "app_working_set": draw.choice([1, 4]) * 2**20 // shrink,
        "sweeper": True,
    }
    return settings | {key: value for key, value in extras.items() if draw.random() < 0.1}


def _storage(draw: random.Random, cores: int, shrink: int) -> dict[str, Any]:
    return {
        "kind": "storage",
        "block_bytes": draw.choice([32, 128, 512, 1024]) * 1024 // shrink,
        "queue_depth": draw.choice([1, 2, 8, 16]),
        "rate": "10 GB/s",
    }


def _memory(draw: random.Random, cores: int, shrink: int) -> dict[str, Any]:
    return {
        "kind": "memory",
        "working_set": draw.choice([4, 8, 16, 32, 64]) * 2**20 // shrink,
        "pattern": draw.choice(["random", "sequential"]),
        "access": draw.choice(["read", "write"]),
        "rate": "10 GB/s",
    }


def compare(seed: int, full_size: bool = False) -> Comparison:
    scenario = configuration(seed, full_size)
    workload = scenario.workloads[0]
    migrates = scenario.machine.inclusive and workload.kind != "memory"
    laps = INCLUSIVE_LAPS if migrates else None
    seconds = MEASURED_LAPS * lap_s(scenario) if migrates else None
    simulation = simulate(scenario, seed=seed, runs=1, warmup_laps=laps, seconds=seconds)
    simulated, modelled = simulation.workloads[0], predict(scenario).workloads[0]
    names = [*HIT_METRICS, "l2_miss"]
    if (simulated.l2_miss or 0) >= FEWEST_L2_MISSES:
        names.append("llc_miss")
    rates = {
        name: (getattr(simulated, name), getattr(modelled, name).lru)
        for name in names
        if getattr(simulated, name) is not None
    }
    accessed_bytes_per_s = simulation.line_accesses * LINE_BYTES / simulation.seconds
    wrong_bytes_per_s = sum(
        abs(getattr(simulated, name) - getattr(modelled, name).lru) for name in TRAFFIC_METRICS
    )
    return Comparison(seed, scenario, rates, wrong_bytes_per_s / accessed_bytes_per_s)


def mean_hit_error(comparisons: Sequence[Comparison], inclusive: bool) -> float:
    return statistics.mean(
        error
        for comparison in comparisons
        if comparison.scenario.machine.inclusive == inclusive
        for error in comparison.hit_errors
    )


def _summary(errors: list[float]) -> str:
    if not errors:
        return "-"
    p95 = sorted(errors)[math.ceil(0.95 * len(errors)) - 1]
    return f"{statistics.mean(errors):.2f} / {p95:.1f} / {max(errors):.1f} (n = {len(errors)})"


def _describe(scenario: Scenario) -> str:
    machine, workload = scenario.machine, scenario.to_dict()["workload"][0]
    keys = {"llc_sets": machine.llc_sets, "ddio_ways": machine.ddio_ways} | workload
    keys |= workload.get("queues", {}) | ({"sweeper": True} if machine.sweeper else {})
    hidden = ("name", "rate", "queues")
    listed = (f"{key} {_brief(value)}" for key, value in keys.items() if key not in hidden)
    return ", ".join([machine.preset, *listed])


def _brief(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{size}:{chance:.2f}" for size, chance in value.items())
    return str(value).removesuffix(".0")


def _error_table(comparisons: Sequence[Comparison]) -> str:
    rows: dict[str, Callable[[Comparison], list[float]]] = {
        "**The three hit rates**": lambda each: each.hit_errors,
        "Those between 2% and 98%": lambda each: each.errors(HIT_METRICS, UNSATURATED),
        **{
            f"Those of {kind} workloads": lambda each, kind=kind: (
                each.hit_errors if each.scenario.workloads[0].kind == kind else []
            )
            for kind in ("network", "storage")
        },
        **{
            f"`{name}`": lambda each, name=name: each.errors([name])
            for name in (*HIT_METRICS, "l2_miss", "llc_miss")
        },
        "Memory traffic, in % of the bytes accessed": lambda each: [100 * each.traffic_error],
    }
    groups = [
        [each for each in comparisons if each.scenario.machine.inclusive == inclusive]
        for inclusive in TARGET_POINTS
    ]
    cells = [
        [label, *(_summary([e for each in group for e in errors(each)]) for group in groups)]
        for label, errors in rows.items()
    ]
    return markdown_table(
        ["", f"Non-inclusive ({len(groups[0])})", f"Inclusive ({len(groups[1])})"],
        [*cells, ["Target for the first row's mean", *map(str, TARGET_POINTS.values())]],
    )


def _worst_table(comparisons: Sequence[Comparison]) -> str:
    """The configurations with the largest errors, each by its worst rate."""
    ranked = sorted(comparisons, key=lambda each: each.errors([each.worst_rate]), reverse=True)
    return markdown_table(
        ["Seed", "Rate", "Simulator", "Model", "Configuration"],
        [
            [
                str(each.seed),
                f"`{each.worst_rate}`",
                *(f"{rate:.1%}" for rate in each.rates[each.worst_rate]),
                _describe(each.scenario),
            ]
            for each in ranked[:WORST_SHOWN]
        ],
    )


def report(comparisons: Sequence[Comparison]) -> str:
    networks = sum(isinstance(each.scenario.workloads[0], Network) for each in comparisons)
    return f"""# Model against simulator

Written by `python -m validation.model_vs_simulator`. All figures are simulated, and nothing was
fitted to them. They show that the model solves the ideal cache, not that hardware is that cache.

There are {len(comparisons)} seeded configurations of one workload: {networks} network, and the rest
storage or memory. One in {FULL_SIZE_EVERY} has full-size caches; the others divide the sets, rings
and working sets by {SHRINK}. The simulator runs LRU on the random layout, and the model gives its
`lru` figure. On inclusive LLCs both stop after {INCLUSIVE_LAPS} laps of the buffers.

Absolute error in percentage points, as mean / 95th percentile / maximum:

{_error_table(comparisons)}

## The largest errors

{_worst_table(comparisons)}
"""


def main() -> None:
    comparisons = [compare(seed, seed % FULL_SIZE_EVERY == 1) for seed in range(CONFIGURATIONS)]
    write_report("model_vs_simulator", report(comparisons))
    for inclusive, target in TARGET_POINTS.items():
        if mean_hit_error(comparisons, inclusive) > target:
            raise SystemExit(f"the mean error is above its target of {target} points")


if __name__ == "__main__":
    main()
