"""The model's LRU figures against the simulator, on seeded single-workload configurations."""

import random
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from dcamodel import Scenario, predict
from dcamodel.model.results.types import HIT_METRICS
from dcamodel.sim.warmup import lap_s
from dcamodel.spec.machine.presets import find_preset
from validation import agreement
from validation.agreement import CHOSEN, Comparison, errors, summary, unsaturated, worst_table
from validation.reporting import markdown_table, write_report

CONFIGURATIONS = 150
HARD_CASES = 30  # of each kind
WORST_POINTS = 12  # the target for any hit rate of a non-inclusive part
NON_INCLUSIVE = ("xeon-gold-6140", "xeon-gold-6132", "xeon-silver-4314", "xeon-gold-6438m")
INCLUSIVE = ("xeon-e5-2650v4", "xeon-e5-2667v3")
TARGET_POINTS = {False: 1.5, True: 3.5}  # by whether the LLC is inclusive
SHRINK = 8  # most configurations divide the caches and the rings by this, to run quickly
FULL_SIZE_EVERY = 10
INCLUSIVE_LAPS = 100  # migration never ends there, so both sides stop at the same lap
MEASURED_LAPS = 4
WORST_SHOWN = 8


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


def _reader(draw: random.Random, touches: Sequence[object]) -> dict[str, Any]:
    ring = draw.choice([512, 1024, 2048, 4096, 8192]) // SHRINK
    queues = {"rx": ring // draw.choice([1, 2, 4]), "software": draw.choice([0, 0, 64, 250])}
    return {"rx_ring": ring, "access": "read", "touch": draw.choice(touches), "queues": queues}


HARD_KINDS: dict[str, Callable[[random.Random], dict[str, Any]]] = {
    "Header readers behind long queues": lambda draw: _reader(draw, ["header", "header", 2, 4]),
    "Payload readers behind long queues": lambda draw: _reader(draw, [12, "all", "all"]),
    "Payload writers with large rings": lambda draw: {
        "rx_ring": draw.randrange(3000, 12000) // SHRINK,
        "touch": "all",
        "queues.rx": draw.choice([2, 16]),
    },
    "Transmitters that read": lambda draw: {
        "mode": "transmit",
        "access": "read",
        "touch": draw.choice([4, "all", "all"]),
        "pool_buffers": draw.choice([1024, 2048, 4096, 8192]) // SHRINK,
    },
}


def hard_case(kind: str, seed: int) -> Scenario:
    """A kind of workload on which version 1 was far from the simulator."""
    draw = random.Random(f"{kind} {seed}")
    machine = find_preset(draw.choice(NON_INCLUSIVE))
    settings = {
        "llc_sets": machine.llc_sets // SHRINK,
        "l2_sets": machine.l2_sets // SHRINK,
        "ddio_ways": draw.choice([2, 2, 2, 4]),
        "cores": draw.choice([2, 4, 4, 8]),
        "mode": draw.choice(["forward", "receive"]),
        "packet_bytes": draw.choice([512, 1024, 1500, 1536]),
        "rate": "100 Gbps",
    }
    return Scenario.build(machine.preset, **settings | HARD_KINDS[kind](draw))


def compare(seed: int, full_size: bool = False) -> Comparison:
    scenario = configuration(seed, full_size)
    if not scenario.machine.inclusive or scenario.workloads[0].kind == "memory":
        return agreement.compare(scenario, seed)
    seconds = MEASURED_LAPS * lap_s(scenario)
    return agreement.compare(scenario, seed, warmup_laps=INCLUSIVE_LAPS, seconds=seconds)


def as_shipped(comparison: Comparison) -> Comparison:
    """With the model at the presets' `migration_laps`, which no simulation can reach."""
    (figures,) = predict(comparison.scenario.replace(migration_laps=None)).workloads
    rates = [rate._replace(modelled=getattr(figures, rate.name).lru) for rate in comparison.rates]
    return comparison._replace(rates=rates)


def mean_hit_error(comparisons: Sequence[Comparison], inclusive: bool) -> float:
    own = (each for each in comparisons if each.scenario.machine.inclusive == inclusive)
    return statistics.mean(errors(own, HIT_METRICS))


def _row(title: str, comparisons: Sequence[Comparison], traffic: bool = True) -> list[str]:
    return [
        f"{title} ({len(comparisons)})",
        summary(unsaturated(comparisons, HIT_METRICS)),
        summary(unsaturated(comparisons, ["llc_miss"])),
        str(sum(points > WORST_POINTS for points in errors(comparisons, HIT_METRICS))),
        summary([100 * each.traffic_error for each in comparisons] * traffic),
    ]


def report(comparisons: Sequence[Comparison], hard: dict[str, list[Comparison]]) -> str:
    inclusive = [each for each in comparisons if each.scenario.machine.inclusive]
    others = [each for each in comparisons if not each.scenario.machine.inclusive]
    table = markdown_table(
        ["Cases", "Hit rates", "`llc_miss`", f"Hit rates beyond {WORST_POINTS}", "Memory traffic"],
        [
            _row("Non-inclusive, of every kind", others),
            *(_row(kind, own) for kind, own in hard.items()),
            _row("Inclusive, as shipped", list(map(as_shipped, inclusive)), traffic=False),
            _row(f"Inclusive, with the model at lap {INCLUSIVE_LAPS} too", inclusive),
        ],
    )
    return f"""# Model against simulator

Written by `python -m validation.model_vs_simulator`. All figures are simulated. They show how well
the model solves the ideal cache, not that hardware is that cache.
{CHOSEN}
That includes the seeds of the first row, and storage's single migration lap on inclusive parts.

Each seeded case has one workload. Most divide the sets, rings and working sets by {SHRINK}; of the
general ones, one in {FULL_SIZE_EVERY} has full size. The simulator runs LRU on the random layout,
and the model gives its `lru` figure. Rates that both put below 2% or above 98% are left out.
Errors are mean / 95th percentile / maximum: in points, and for traffic in % of the bytes accessed.
The target is that no hit rate of a non-inclusive part is beyond {WORST_POINTS} points.

{table}

On inclusive parts, lines migrate out of the DDIO ways without end. The simulator stops after
{INCLUSIVE_LAPS} laps, and the presets' `migration_laps` is a million. The simulator also shuffles
the order of buffers there, as it does by default and as the model assumes. Buffers that keep their
order migrate far less, and need `migration_laps = 2`.

## The largest errors on non-inclusive parts

{worst_table([*others, *(each for own in hard.values() for each in own)], WORST_SHOWN)}

## The largest on inclusive parts, at the same lap

{worst_table(inclusive, WORST_SHOWN // 2)}
"""


def main() -> None:
    comparisons = [compare(seed, seed % FULL_SIZE_EVERY == 1) for seed in range(CONFIGURATIONS)]
    hard = {
        kind: [agreement.compare(hard_case(kind, seed), seed) for seed in range(HARD_CASES)]
        for kind in HARD_KINDS
    }
    write_report("model_vs_simulator", report(comparisons, hard))
    for inclusive, target in TARGET_POINTS.items():
        if mean_hit_error(comparisons, inclusive) > target:
            raise SystemExit(f"the mean error is above its target of {target} points")


if __name__ == "__main__":
    main()
