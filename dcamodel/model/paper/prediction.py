"""A Prediction from the paper's printed chains. Its estimate is the midpoint of LRU and BIP."""

from typing import Any

from dcamodel.base.units import LINE_BYTES
from dcamodel.model.paper.printed import PrintedChains, printed_chains, single_network
from dcamodel.model.results.nearest import nearest_measurement
from dcamodel.model.results.types import METRICS, Metric, Prediction, WorkloadPrediction
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.pools import lines_in


def _midpoint(lru: float | None, bip: float | None) -> Metric | None:
    if lru is None or bip is None:
        return None
    return Metric((lru + bip) / 2, min(lru, bip), max(lru, bip), lru, bip)


def _figures(solved: PrintedChains, bytes_per_s: float, touched: float) -> list[float | None]:
    """The five metrics, then the cores' miss rate. Each miss costs one line of traffic."""
    hits = [solved.hit_rate(step) for step in ("nic_write", "nic_read", "cpu")]
    write_miss, read_miss, cpu_miss = (0.0 if hit is None else 1 - hit for hit in hits)
    written = touched * cpu_miss if hits[0] is None else write_miss
    traffic = [bytes_per_s * written, bytes_per_s * (read_miss + touched * cpu_miss)]
    return [*hits, *traffic, cpu_miss if touched else None]


def predict_as_printed(scenario: Scenario, variant: str) -> Prediction:
    workload = single_network(scenario)
    solved = [printed_chains(scenario, variant, policy) for policy in ("lru", "bip")]
    lines = sum(lines_in(size) * probability for size, probability in workload.packet_sizes)
    bytes_per_s = workload.packets_per_s * lines * LINE_BYTES
    touched = sum(chain.weight * chain.touched_share for chain in solved[0].chains)
    *public, llc_miss = map(_midpoint, *(_figures(each, bytes_per_s, touched) for each in solved))
    shared: dict[str, Any] = dict(zip(METRICS, public, strict=True))
    shared |= {"pcie_any_write_hit": public[0], "rx_evictions": None}
    converged = all(each.converged for each in solved)
    warnings = [f"This is the paper's {variant} chain as printed, with its known errata."]
    warnings += ["The solver did not converge; the figures may be off."] * (not converged)
    figures = WorkloadPrediction(
        name=workload.name,
        **shared,
        l2_miss=None,
        llc_miss=llc_miss,
        llc_references_per_s=touched * bytes_per_s / LINE_BYTES,
        pcie_write_bytes_per_s=bytes_per_s * (workload.mode != "transmit"),
        packets_per_s=workload.packets_per_s,
        memory_bound_packets_per_s=None,
        queue_states=(),
        latency=None,
    )
    return Prediction(
        **shared,
        workloads=(figures,),
        backlogged=None,
        footprints=(),
        nearest_measurement=nearest_measurement(scenario),
        converged=converged,
        residual=max(each.residual for each in solved),
        iterations=max(each.iterations for each in solved),
        warnings=tuple(warnings),
    )
