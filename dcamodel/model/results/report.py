"""A prediction as a document."""

from collections.abc import Iterator, Sequence

from dcamodel.base.document import Block, Note, Table, Verdict
from dcamodel.base.units import (
    format_bytes,
    format_bytes_per_s,
    format_loss,
    format_packets_per_s,
    format_percent,
    format_seconds,
)
from dcamodel.model.queues import LOSS_FREE
from dcamodel.model.results.types import (
    METRICS,
    TRAFFIC_METRICS,
    Cause,
    NearestMeasurement,
    Prediction,
    WorkloadPrediction,
)
from dcamodel.spec.figures import FIGURES, is_traffic

CAUSE_WORDS = {
    "consumed": "{}'s data, evicted after use and before its buffer is reused",
    "premature": "{}'s data, evicted before it is even used",
    "working_set": "{}'s working set, which outgrows the cache left to it",
    "ddio_off": "{}'s data, as its device bypasses DDIO",
    "remote": "{}'s data, whose device is on another socket than its memory or cores",
    "other": "{}'s other lines, such as copies, descriptors and data to be sent",
}
_LOSS_WORDS = {
    "overload": ", because it is offered more than it can carry",
    "pauses": ", because pauses or bursts overflow a ring",
}
_LIMIT_WORDS = {"cores": "its cores", "memory": "the memory channels", "link": "its PCIe link"}
_WAIT_WORDS = {
    "free": "after use",
    "ring": "in the RX ring",
    "backlog": "in the socket",
    "queue": "waiting for use",
    "core": "between touches",
    "guest": "in the guest's ring",
    "tx": "waiting to be sent",
    "unsent": "waiting to be sent",
    "unacknowledged": "after it is sent",
}
_DOUBT_WORDS = {
    "queues.rx": "RX backlog, or the loss,",
    "queues.software": "socket backlog (queues.software)",
    "queues.tx": "TX backlog (queues.tx)",
    "rtt": "round trip (rtt)",
    "wait_blocks": "backlog of blocks (wait_blocks)",
    "observed.latency": "latency (observed.latency)",
}
_OUT_OF_REACH_PACKETS_PER_S = 1e9
_NOTABLE_SHARE = 0.15  # of the traffic


def leading_causes(causes: Sequence[Cause]) -> list[Cause]:
    """The largest, and up to two more that are worth naming."""
    ranked = sorted(causes, key=lambda cause: -cause.bytes_per_s)
    least = _NOTABLE_SHARE * sum(cause.bytes_per_s for cause in causes)
    return ranked[:1] + [cause for cause in ranked[1:3] if cause.bytes_per_s > least]


def format_figure(metric: str, value: float) -> str:
    return format_bytes_per_s(value) if is_traffic(metric) else format_percent(value)


def answer(prediction: Prediction) -> Verdict:
    """Loss and latency, where they are known; then the memory traffic, and what is in doubt."""
    several, traffic = len(prediction.workloads) > 1, prediction.memory_bytes_per_s
    worst_first = sorted(prediction.workloads, key=lambda each: -(each.drop_rate or 0))
    lines = [line for each in worst_first for line in _fate(each)]
    total, low, high = map(format_bytes_per_s, (traffic.estimate, traffic.low, traffic.high))
    hit = prediction.pcie_write_hit
    hits = f", and {hit.estimate:.0%} of device writes hit the cache" if hit else ""
    lines.append(f"About {total} reaches memory ({low} to {high}){hits}.")
    for cause in leading_causes(prediction.causes if traffic.estimate >= 1e6 else ()):
        words = CAUSE_WORDS[cause.cause].format(cause.workload if several else "the workload")
        lines.append(f"{cause.bytes_per_s / traffic.estimate:.0%} of that traffic is {words}.")
    if reading := prediction.next_reading:
        whose = f"{reading.workload}'s" if several else "the"
        doubt = f"{whose} {_DOUBT_WORDS[reading.key]}"
        lines.append(f"Knowing {doubt} would narrow the range most. {reading.how}")
    return Verdict(lines[0], lines[1:])


def _fate(flow: WorkloadPrediction) -> Iterator[str]:
    """What becomes of a workload's packets."""
    where = "" if flow.p99_end_to_end else " within the host"
    p99 = f"p99 latency{where} is about {format_seconds(flow.p99_s or 0)}"
    if flow.drop_rate is None or not flow.queue_states:
        if flow.queue_states:
            yield f"{flow.name} may lose packets with these settings: its readings do not tell."
        elif flow.limited_by:
            limit = _LIMIT_WORDS[flow.limited_by]
            lost = f" It loses {format_loss(flow.drop_rate)} or more." if flow.drop_rate else ""
            yield f"{flow.name} cannot carry its rate: it is limited by {limit}.{lost}"
        return
    if flow.drop_rate > LOSS_FREE:
        why = _LOSS_WORDS.get(flow.diagnosis or "", "")
        yield f"{flow.name} loses {format_loss(flow.drop_rate)} of its packets{why}. Its {p99}."
    else:
        flat_out = ", but only just" if flow.diagnosis == "overload" else ""
        yield f"{flow.name} loses no packets{flat_out}. Its {p99}."
    if flow.max_packets_per_s:
        most, free = map(
            format_packets_per_s, (flow.max_packets_per_s, flow.no_drop_packets_per_s or 0)
        )
        limit = f"{most} at most" if most == free else f"{free} without loss, and {most} flat out"
        cause = _LIMIT_WORDS[flow.limited_by or "cores"]
        cause += " or NIC" if flow.limited_by == "link" else ""
        yield f"It can carry {limit}, limited by {cause}."


def details(prediction: Prediction) -> Iterator[Block]:
    several = len(prediction.workloads) > 1
    yield _totals(prediction)
    if several:
        yield _workloads(prediction)
    yield from (_pools(prediction), _footprints(prediction), _queues(prediction))
    notes = [
        f"{workload.name}: {note}" if several else note[0].upper() + note[1:]
        for workload in prediction.workloads
        for note in _notes(workload)
    ]
    outcome = "converged" if prediction.converged else "DID NOT CONVERGE"
    solver = f"iterations {prediction.iterations}, residual {prediction.residual:.0e}"
    yield "\n".join([*notes, f"The solver {outcome}: {solver}."])
    if prediction.nearest_measurement:
        yield _nearest(prediction.nearest_measurement)


def _nearest(nearest: NearestMeasurement) -> Note:
    figures = ", ".join(
        f"{FIGURES[name]} {format_figure(name, value)}" for name, value in nearest.measured.items()
    )
    title = "This configuration was measured" if nearest.exact else "Nearest measurement"
    return Note(f"{title} ({nearest.case}): {nearest.description}.\n  {figures}")


def _totals(prediction: Prediction) -> Table:
    header = ["", "estimate", "low", "high", "LRU", "BIP"]
    rows = []
    for name in METRICS:
        if metric := getattr(prediction, name):
            values = [metric.estimate, metric.low, metric.high, metric.lru, metric.bip]
            if prediction.backlogged:
                values.append(getattr(prediction.backlogged, name).estimate)
            rows.append([FIGURES[name], *(format_figure(name, value) for value in values)])
    return Table([*header, "backlogged"] if prediction.backlogged else header, rows)


def _workloads(prediction: Prediction) -> Table:
    def cells(workload: WorkloadPrediction) -> Iterator[str]:
        for name in ("pcie_write_hit", "pcie_read_hit", "l2_miss", "llc_miss", *TRAFFIC_METRICS):
            metric = getattr(workload, name)
            yield format_figure(name, metric.estimate) if metric else "-"

    return Table(
        ["workload", "write hit", "read hit", "L2 miss", "LLC miss", "mem. writes", "mem. reads"],
        [[workload.name, *cells(workload)] for workload in prediction.workloads],
    )


def _pools(prediction: Prediction) -> Table:
    several = len(prediction.workloads) > 1
    rows = []
    for workload in prediction.workloads:
        for pool in workload.pools:
            worst = max(pool.steps, key=lambda s: s.written_back_bytes_per_s, default=None)
            leaks = worst and worst.written_back_bytes_per_s >= 1e6 and pool.role != "working_set"
            rows.append(
                [
                    f"{workload.name}: {pool.name}" if several else pool.name,
                    _WAIT_WORDS.get(worst.queue, worst.queue) if worst and leaks else "-",
                    format_bytes(pool.footprint_bytes),
                    format_bytes_per_s(pool.memory_write_bytes_per_s),
                    format_bytes_per_s(pool.memory_read_bytes_per_s),
                ]
            )
    header = ["pool", "leaks most", "footprint", "mem. writes", "mem. reads"]
    return Table(header, rows, left=2)


def _footprints(prediction: Prediction) -> Table:
    return Table(
        ["cache region", "mask", "capacity", "demand", "resident"],
        [
            [
                footprint.region,
                footprint.mask or "-",
                format_bytes(footprint.capacity_bytes),
                "-" if footprint.demand_bytes is None else format_bytes(footprint.demand_bytes),
                format_bytes(footprint.resident_bytes),
            ]
            for footprint in prediction.footprints
        ],
    )


def _queues(prediction: Prediction) -> Table:
    return Table(
        ["stable state", "RX queue", "accepted", "loss", "p99", "a packet", "load", "memory"],
        [
            [
                workload.name + (label if len(workload.queue_states) > 1 else ""),
                f"{state.rx_packets:.1f}",
                format_packets_per_s(state.packets_per_s),
                format_loss(state.drop_rate),
                format_seconds(state.p99_s),
                format_seconds(state.service_s),
                f"{state.utilisation:.0%}",
                format_bytes_per_s(state.memory_bytes_per_s),
            ]
            for workload in prediction.workloads
            if workload.drop_rate is not None
            for label, state in zip(
                (", calm", ", after a backlog"), workload.queue_states, strict=False
            )
        ],
    )


def _notes(workload: WorkloadPrediction) -> Iterator[str]:
    if evictions := workload.rx_evictions:
        yield (
            f"write-backs a packet: {evictions.premature.estimate:.2f} premature, "
            f"{evictions.consumed.estimate:.2f} consumed."
        )
    peak = workload.memory_bound_packets_per_s
    if peak is not None and peak < _OUT_OF_REACH_PACKETS_PER_S:
        yield f"the memory channels would be full at {format_packets_per_s(peak)}."
    if latency := workload.latency:
        means = {"write": latency.cache_write_ns, "read": latency.cache_read_ns}
        figures = ", ".join(f"{name} {ns:.0f} ns" for name, ns in means.items() if ns is not None)
        yield f"mean device latency in the cache: {figures} ({latency.table} table)."
