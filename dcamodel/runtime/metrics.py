"""A controller's state and figures in Prometheus's text format."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from dcamodel.control.decision import Decision

_Series = Mapping[str, float | None]  # by the text of its labels
_WORKLOAD_GAUGES = {
    "llc_miss": ("llc_miss_ratio", "LLC misses over L2 misses"),
    "l2_miss": ("l2_miss_ratio", "L2 misses over L2 accesses"),
    "llc_references_per_s": ("llc_references_per_second", "LLC references of its cores"),
    "ipc": ("instructions_per_cycle", "IPC of its cores"),
    "io_bytes_per_s": ("inbound_bytes_per_second", "What its device writes to memory"),
}
_SOCKET_GAUGES = {
    "ddio_hits_per_s": ("ddio_hits_per_second", "Device writes that found their line cached"),
    "ddio_misses_per_s": ("ddio_misses_per_second", "Device writes that did not"),
    "memory_bytes_per_s": ("memory_bytes_per_second", "Memory reads plus writes"),
}
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


@dataclass
class Tally:
    plan_changes: int = 0
    unusable_samples: int = 0
    returns: int = 0


def format_metrics(
    decision: Decision, tally: Tally, *, running: bool, counters_usable: bool, drifted: int
) -> str:
    """What was not measured is left out, and so is the plan of a run that has ended."""
    healthy = running and counters_usable and not drifted
    single: list[tuple[str, str, float]] = [
        ("running", "Whether the controller is running", running),
        ("healthy", "Whether it runs, with usable counters and no drift", healthy),
        ("counters_usable", "Whether its counters are alive", counters_usable),
        ("drifted_settings", "Settings that differ from the plan", drifted),
        ("updated_timestamp_seconds", "When this file was written", round(time.time(), 3)),
        ("steps_total", "Steps of the loop", decision.step),
        ("plan_changes_total", "Plans that were set", tally.plan_changes),
        ("unusable_samples_total", "Steps without usable counters", tally.unusable_samples),
        ("returns_total", "Returns to the last good plan after harm", tally.returns),
    ]
    families: list[tuple[str, str, _Series]] = [(name, text, {"": n}) for name, text, n in single]
    lines = []
    for name, text, series in [*families, *(_gauges(decision) if running else ())]:
        rows = [f"dcamodel_{name}{at} {float(n)!r}" for at, n in series.items() if n is not None]
        kind = "counter" if name.endswith("_total") else "gauge"
        if rows:
            lines += [f"# HELP dcamodel_{name} {text}.", f"# TYPE dcamodel_{name} {kind}", *rows]
    return "\n".join(lines) + "\n"


def _gauges(decision: Decision) -> Iterator[tuple[str, str, _Series]]:
    yield "state", "The planner's state", {_label("state", decision.state): 1}
    yield "at_rest", "Whether its search is over", {"": decision.at_rest}
    yield "ddio_ways", "DDIO ways in the plan", {"": decision.plan.ddio_mask.bit_count()}
    planned = {_label("workload", each.name): each for each in decision.plan.workloads}
    yield "workload_cat_mask", "Its CAT mask", {at: w.cat_mask for at, w in planned.items()}
    ways = {at: w.cat_mask.bit_count() for at, w in planned.items()}
    yield "workload_ways", "The ways in its CAT mask", ways
    switches = {at: w.ddio for at, w in planned.items() if w.kind != "memory"}
    yield "workload_ddio", "Whether its device uses DDIO", switches
    if sample := decision.sample:
        for field, (name, text) in _SOCKET_GAUGES.items():
            yield name, text, {"": getattr(sample, field)}
        counted = {_label("workload", name): own for name, own in sample.workloads.items()}
        for field, (name, text) in _WORKLOAD_GAUGES.items():
            yield f"workload_{name}", text, {at: getattr(c, field) for at, c in counted.items()}


def _label(name: str, value: str) -> str:
    return f'{{{name}="{value.translate(_ESCAPES)}"}}'
