"""Why a measurement may differ from the prediction. Each suspect is tried on the model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from dcamodel.base.errors import InputError
from dcamodel.base.units import format_bytes_per_s
from dcamodel.compare.calibration.fitting import POOL, fitted, networks, spans_of
from dcamodel.compare.observation import Observation
from dcamodel.compare.runs import MeasuredRun, estimates_for
from dcamodel.model.results.types import TRAFFIC_METRICS
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS
from dcamodel.spec.machine.presets import find_preset
from dcamodel.spec.workload.kinds import SHORT_QUEUE_PACKETS, Network

_RATE_FACTOR = 1.3  # descriptors and completions add to the packets' own writes

Change = Mapping[str, object]


@dataclass(frozen=True)
class Suspect:
    kind: str
    message: str
    change: Change = field(default_factory=dict)  # the scenario keys that were tried
    error_after: float | None = None  # the worst metric's, with that change

    def __str__(self) -> str:
        if self.error_after is None:
            return self.message
        tried = ", ".join(f"{key} = {value}" for key, value in self.change.items())
        return f"{self.message}\nWith {tried}, the worst error is {100 * self.error_after:.1f}."


def rate_mismatch(observation: Observation, predicted_bytes_per_s: float) -> str | None:
    """A remark, if the devices wrote much more or less than the scenario says."""
    measured = observation.device_write_bytes_per_s
    if measured is None or not predicted_bytes_per_s:
        return None
    if 1 / _RATE_FACTOR < measured / predicted_bytes_per_s < _RATE_FACTOR:
        return None
    doubts = "the rate, the packet sizes and the socket"
    if any(part.interval_assumed for part in observation.parts):
        doubts += ", and pass --interval if pcm-pcie's delay was not 1 s"
    return (
        f"devices wrote {format_bytes_per_s(measured)}, but the scenario writes "
        f"{format_bytes_per_s(predicted_bytes_per_s)}; check {doubts}"
    )


def likely_causes(run: MeasuredRun, gaps: Mapping[str, float], tolerance: float) -> list[Suspect]:
    """The suspects that at least halve the worst error, with the best first."""
    suspects = list(_settings(run))
    for workload in networks(run.scenario):
        suspects += _buffers(run, workload)
    errors = _worst_gaps(run, [suspect.change for suspect in suspects])
    limit = max(tolerance, max(map(abs, gaps.values())) / 2)
    # A register that did nothing has no free value to tune, so it leads whenever it is enough.
    ranked = sorted(
        zip(errors, suspects, strict=True),
        key=lambda pair: (pair[1].kind != "register" or pair[0] > tolerance, pair[0]),
    )
    best_of_kind: dict[str, Suspect] = {}
    for error, suspect in ranked:
        if error <= limit:
            best_of_kind.setdefault(suspect.kind, replace(suspect, error_after=error))
    causes = list(best_of_kind.values())
    misses = {metric: gap for metric, gap in gaps.items() if abs(gap) > tolerance}
    if all(metric in TRAFFIC_METRICS and gap < 0 for metric, gap in misses.items()):
        message = (
            "Other memory traffic: the counters cover the whole socket. Measure it with the I/O "
            "stopped, or add the application as a memory workload."
        )
        causes.append(Suspect("other-traffic", message))
    if not causes:
        message = (
            "No single backlog, pool or register setting explains this. Check the ring, the cores "
            "and the sizes, and whether the NIC is on the cores' socket, or try "
            "`dcamodel calibrate`, which fits several things at once."
        )
        causes.append(Suspect("unexplained", message))
    return causes


def _worst_gaps(run: MeasuredRun, changes: Sequence[Change]) -> list[float]:
    """Infinite for a change that the scenario refuses."""
    scenarios = {}
    for position, change in enumerate(changes):
        with suppress(InputError):
            scenarios[position] = run.scenario.replace(change)
    gaps = [float("inf")] * len(changes)
    estimates = estimates_for([run] * len(scenarios), list(scenarios.values()))
    for position, each in zip(scenarios, estimates, strict=True):
        gaps[position] = max(map(abs, run.gaps(each).values()), default=0.0)
    return gaps


def _settings(run: MeasuredRun) -> Iterator[Suspect]:
    machine = run.scenario.machine
    default = find_preset(machine.preset).ddio_ways
    if machine.ddio_ways != default:
        message = (
            f"A register write that had no effect: the log looks like the default {default} DDIO "
            f"ways, not {machine.ddio_ways}. A write can read back and still do nothing."
        )
        yield Suspect("register", message, {"ddio_ways": default})
    others = sorted({*range(MIN_DDIO_WAYS, machine.llc_ways + 1)} - {default, machine.ddio_ways})
    if others:
        errors = _worst_gaps(run, [{"ddio_ways": ways} for ways in others])
        ways = others[errors.index(min(errors))]
        message = (
            f"Another number of DDIO ways: the log looks like {ways}, not {machine.ddio_ways}. "
            "`dcamodel status` reads the register."
        )
        yield Suspect("ways", message, {"ddio_ways": ways})
    if machine.ddio_ways:
        message = "DDIO is off, in the BIOS or on this port, or the buffers are on another socket."
        yield Suspect("ddio-off", message, {"ddio_ways": 0})


def _buffers(run: MeasuredRun, workload: Network) -> Iterator[Suspect]:
    texts = {
        "queues.rx": ("backlog", "A backlog of about {:,} packets in each RX ring."),
        "queues.tx": ("backlog", "A backlog of about {:,} packets a core, waiting to be sent."),
        "queues.swing": ("backlog", "A backlog that wanders by about {:,} packets a core."),
        POOL: ("pool", "A large pool: about {:,} buffers a core circulate in turn."),
    }
    spans = spans_of(workload.name, [run.scenario])
    for span in (spans[key] for key in texts if key in spans):
        value = fitted([run], [span]).values()[span]
        kind, message = texts[span.key]
        if value < span.given:
            kind, message = "fewer-buffers", f"Less than the scenario's {span.key}: about {{:,}}."
        yield Suspect(kind, message.format(value), {span.name: value})
    if "queues.rx" in spans and "queues.tx" in spans:
        span = spans["queues.tx"]
        full = {f"{workload.name}.queues.rx": workload.rx_slots}
        overloaded = MeasuredRun(run.name, run.scenario.replace(full), run.measured)
        tx = fitted([overloaded], [span]).values()[span]
        if tx > max(span.given, 2 * SHORT_QUEUE_PACKETS):
            message = (
                f"A backlog from overload: full RX rings, and about {tx:,} packets to be sent."
            )
            yield Suspect("backlog", message, {**full, span.name: tx})
