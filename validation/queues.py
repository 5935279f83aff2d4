"""Predicted queues and drops: the model against the timed simulator."""

from statistics import median

import dcamodel
from dcamodel import Scenario
from validation import queue_cases
from validation.reporting import markdown_table, write_report

CASES = 20
LOADS = (0.3, 0.6, 0.8, 0.89)
PACKETS = 300_000
ONSET_TOLERANCE = 0.05


def _describe(scenario: Scenario) -> str:
    workload = scenario.workloads[0]
    service = workload.service
    return (
        f"{workload.cores} × ring {workload.rx_ring}, {workload.mode}, "
        f"{workload.mean_packet_bytes:.0f} B, touch {workload.touch}, "
        f"{service.cost_s * 1e9:.0f} ns, {service.arrivals}"
    )


def _has_two_states(scenario: Scenario, packets_per_s: float) -> bool:
    prediction = dcamodel.predict(queue_cases.at_rate(scenario, 1.02 * packets_per_s))
    return len(prediction.workloads[0].queue_states) == 2


def main() -> None:
    scenarios = [queue_cases.random_service(seed) for seed in range(CASES)]
    length_rows, misses = [], []
    for load in LOADS:
        lengths = [queue_cases.queue_lengths(each, load, PACKETS) for each in scenarios]
        close = [queue_cases.queue_is_close(*pair) for pair in lengths]
        off = median(abs(model - simulator) for model, simulator in lengths)
        length_rows.append([f"{load:.0%}", f"{sum(close)} of {CASES}", f"{off:.1f}"])
        misses += [
            [str(seed), f"queue at {load:.0%}", *(f"{n:.1f}" for n in pair), _describe(each)]
            for seed, (each, pair) in enumerate(zip(scenarios, lengths, strict=True))
            if not close[seed]
        ]

    onsets = {False: [], True: []}
    for seed, each in enumerate(scenarios):
        model, simulator = queue_cases.drop_onsets(each, PACKETS)
        onsets[_has_two_states(each, model)].append(abs(model / simulator - 1))
        if abs(model / simulator - 1) > ONSET_TOLERANCE:
            rates = (f"{rate / 1e6:.2f} Mpps" for rate in (model, simulator))
            misses.append([str(seed), "drops begin", *rates, _describe(each)])
    onset_rows = [
        [
            "Two stable states" if two else "One stable state",
            f"{sum(error <= ONSET_TOLERANCE for error in errors)} of {len(errors)}",
            f"{median(errors):.1%}",
            f"{max(errors):.1%}",
        ]
        for two, errors in onsets.items()
        if errors
    ]
    by_load = markdown_table(
        ["Load", "Mean queue within 25% or 4 packets", "Median error, packets"], length_rows
    )
    write_report(
        "queues",
        f"""# Queues: model against the timed simulator

Written by `python -m validation.queues`. All figures are simulated, and nothing was fitted to them.
No predicted queue has been compared with hardware.

There are {CASES} seeded workloads on the Gold 6140, with random costs, batches, arrivals, stalls
and rings. The simulator is an ideal LRU cache. The estimate gets the same table and LRU in the DDIO
ways, but keeps its driver lines and its cores' random evictions. Both start from a backlog, so both
look for the worse state. Load is a share of the rate that saturates the cores in that state.

{by_load}

The offered rate at which more than {queue_cases.DROPS_BEGIN:.1%} of the packets are dropped:

{markdown_table(["Near saturation", "Within 5%", "Median error", "Largest"], onset_rows)}

## The cases outside those limits

{markdown_table(["Seed", "Figure", "Model", "Simulator", "Workload"], misses)}
""",
    )


if __name__ == "__main__":
    main()
