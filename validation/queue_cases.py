"""The queue model against the timed simulator."""

import random
from collections.abc import Callable

import numpy as np

import dcamodel
from dcamodel import Scenario
from dcamodel.model.results.estimates import estimate_all

DROPS_BEGIN = 1e-3

# The simulator is an ideal LRU cache, so the estimate's additions are turned off, but for
# its driver lines and its cores' random evictions.
IDEAL = {"protocol": "non-inclusive", "spare": 0, "evenness": 0, "prefetch_lines": 0}


def random_service(seed: int) -> Scenario:
    rng = random.Random(seed)
    service = {
        "cost": f"{rng.choice([50, 100, 300, 1000])} ns",
        "batch": rng.choice([1, 8, 32, 64]),
        "batch_cost": f"{rng.choice([0, 0, 100, 500])} ns",
        "arrivals": rng.choice(["uniform", "poisson", "poisson", "bursts", "bursts"]),
        "burst": rng.choice([4, 16, 32]),
    }
    if rng.random() < 0.25:
        service |= {"stall": f"{rng.choice([10, 30])} us", "stall_every": "500 us"}
    workload = {
        "cores": rng.choice([1, 2, 4]),
        "mode": rng.choice(["forward", "receive"]),
        "rx_ring": rng.choice([256, 1024, 4096]),
        "packet_bytes": rng.choice([64, 256, 1024, 1500]),
        "touch": rng.choice(["header", "header", "all"]),
        "rate": "1 Mpps",
        "service": service,
    }
    machine = {"preset": "xeon-gold-6140", **IDEAL}
    return Scenario.from_dict({"machine": machine, "workload": [workload]})


def at_rate(scenario: Scenario, packets_per_s: float) -> Scenario:
    return scenario.replace(rate=f"{packets_per_s} pps")


def worse_state(scenario: Scenario):
    """The state that `predict` reports and `recommend` plans for."""
    return estimate_all([scenario])[0].workloads[0].queue_states[-1]


def simulated(scenario: Scenario, packets: int):
    """Started from full rings, so that the simulator too finds the worse state if there is one."""
    run = dcamodel.simulate(scenario, packets=packets, runs=1, warmup_laps=30, full_rings=True)
    return run.workloads[0].timing


def first_rate_where(
    reached: Callable[[float], bool], low: float, high: float, steps: int
) -> float:
    for _ in range(steps):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if reached(middle) else (middle, high)
    return (low * high) ** 0.5


def model_rate(scenario: Scenario, figure: str, limit: float) -> float:
    """The offered rate at which one of the model's figures passes `limit`."""

    low, high = 1e5, 1e9
    for _ in range(3):  # each round is one batch
        rates = np.geomspace(low, high, 21).tolist()
        found = estimate_all([at_rate(scenario, rate) for rate in rates[1:-1]])
        states = (each.workloads[0].queue_states[-1] for each in found)
        last = [*(getattr(state, figure) > limit for state in states), True].index(True)
        low, high = rates[last : last + 2]
    return (low * high) ** 0.5


def queue_lengths(scenario: Scenario, load: float, packets: int) -> tuple[float, float]:
    """(model, simulator), at a share of the rate that saturates the cores."""
    loaded = at_rate(scenario, load * model_rate(scenario, "utilisation", 1.0))
    return worse_state(loaded).rx_packets, simulated(loaded, packets).rx_queue


def queue_is_close(model: float, simulator: float) -> bool:
    return abs(model - simulator) <= max(4, 0.25 * simulator)


def drop_onsets(scenario: Scenario, packets: int) -> tuple[float, float]:
    """(model, simulator): the rates at which drops pass DROPS_BEGIN."""
    model = model_rate(scenario, "drop_rate", DROPS_BEGIN)

    def drops(rate: float) -> bool:
        return simulated(at_rate(scenario, rate), packets).drop_fraction > DROPS_BEGIN

    return model, first_rate_where(drops, model / 1.5, model * 1.5, steps=7)
