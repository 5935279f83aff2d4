"""`calibrate`: from rates to the cores' service, and from logs to the runs that are fitted."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from dcamodel.base.document import Document, Reported
from dcamodel.base.errors import InputError, located, require_known, unknown
from dcamodel.base.files import StrPath
from dcamodel.base.units import format_packets_per_s, format_seconds
from dcamodel.compare.calibration import calibrating
from dcamodel.compare.calibration.calibrating import CalibrationReport
from dcamodel.compare.outcomes import figures_of, has_sets
from dcamodel.compare.runs import MeasuredRun
from dcamodel.compare.validation.api import Traces, observe_traces
from dcamodel.model.diagnosis.belief import Trial, infer
from dcamodel.model.diagnosis.fitting import flat_out_cost
from dcamodel.spec import keys
from dcamodel.spec.calibration import Calibration, machine_identity
from dcamodel.spec.measurements import Measurement
from dcamodel.spec.observed import parse_measurement
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network, Service
from dcamodel.spec.workload.pace import least_packet_s
from dcamodel.traces.tables.measurements import read_measurements
from dcamodel.traces.text.streams import Warn

_CLOSE = 0.02  # a rate within this share of another is the same


@dataclass(frozen=True, kw_only=True)
class ThroughputReport(Reported):
    calibration: Calibration
    workload: str
    measured_packets_per_s: float
    packet_s: float  # of a core's time, at that rate
    cost_s: float  # of that, when every line is a hit
    miss_overlap: float
    stall_s: float | None
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "calibration"}

    def document(self) -> Document:
        pause = f" The cores pause for about {format_seconds(self.stall_s or 0)}."
        yield (
            f"A packet costs {self.workload} {format_seconds(self.cost_s)} when every line hits. "
            f"At {format_packets_per_s(self.measured_packets_per_s)} a core has "
            f"{format_seconds(self.packet_s)} for each.{pause if self.stall_s else ''}"
        )


def calibrate_rate(
    scenario: Scenario, figure: str, rate: float | str, workload: str | None
) -> ThroughputReport:
    """`figure` is `throughput` or `loss_free`."""
    measured = parse_measurement({figure: rate if isinstance(rate, str) else f"{rate} pps"})
    with located(figure):
        return calibrate_trials([(scenario.unobserved(), measured)], workload)


def calibrate_trials(trials: Sequence[Trial], workload: str | None = None) -> ThroughputReport:
    """The most typical service among the sets of unknowns that fit all the trials."""
    scenario, first = trials[0]
    index, flow = _receiver(scenario, workload)
    figures = figures_of(first, flow)
    accepted = figures.get("rate", flow.packets_per_s) * (1 - figures.get("drop_rate", 0))
    carried = figures.get("throughput", figures.get("loss_free", accepted))
    if (packet_s := flow.cores / carried) < least_packet_s(flow):
        raise InputError(
            f"{format_packets_per_s(carried)} leaves each of {flow.cores} cores "
            f"{format_seconds(packet_s)} for a packet, which no core can do; check it, and `cores`"
        )
    given, warnings = flow.service or Service(cost_s=packet_s), []
    if len(trials) == 1 and figures.keys() == {"throughput"}:
        service = _flat_out(scenario, index, flow, given, carried)
        if service.miss_overlap > given.miss_overlap:
            warnings.append(
                "The predicted misses would take most of each packet's time, so they were taken "
                f"to overlap {service.miss_overlap:.1f} at a time. Gains are uncertain."
            )
    else:
        service = infer(scenario, index, trials).service()
    if abs(carried / flow.packets_per_s - 1) < _CLOSE and "drop_rate" not in figures:
        warnings.append(
            "That is the offered rate. If the host kept up with it, its cores were not flat out, "
            "and they are faster than this says: measure again with fewer cores."
        )
    fitted = keys.dump_table(service, keys.SERVICE) | {"miss_overlap": service.miss_overlap}
    calibration = Calibration(
        machine=machine_identity(scenario.machine),
        workloads={flow.name: {f"service.{key}": value for key, value in fitted.items()}},
        evidence={"measured_packets_per_s": carried, "warnings": warnings},
    )
    return ThroughputReport(
        calibration=calibration,
        workload=flow.name,
        measured_packets_per_s=carried,
        packet_s=packet_s,
        cost_s=service.cost_s,
        miss_overlap=service.miss_overlap,
        stall_s=service.stall_s or None,
        warnings=tuple(warnings),
    )


def _receiver(scenario: Scenario, name: str | None) -> tuple[int, Network]:
    receivers = [each.name for each in scenario.workloads if has_sets(each)]
    if not receivers:
        raise InputError("needs a network workload that receives or forwards")
    if name is None and len(receivers) > 1:
        raise InputError(f"say whose it is, with --workload {' or '.join(receivers)}")
    if name is not None and name not in receivers:
        raise unknown("workload with an RX ring", name, receivers)
    return scenario.network(name or receivers[0])


def _flat_out(
    scenario: Scenario, index: int, flow: Network, given: Service, per_s: float
) -> Service:
    """A throughput says nothing of pauses and bursts, so they stay as they were given."""
    running = 1 - given.stall_s / given.stall_every_s if given.stall_s else 1.0
    service_s = running * flow.cores / per_s - given.batch_cost_s / min(given.batch, flow.rx_slots)
    if service_s <= 0:
        raise InputError("no cost gives that rate with this service's batch_cost and stall")
    even = {"rate": f"{per_s} pps", "core_shares": None, "queues.rx": None}
    saturated = scenario.replace({f"{flow.name}.{key}": value for key, value in even.items()})
    cost_s, overlap = flat_out_cost(saturated, index, service_s, given.miss_overlap)
    return dataclasses.replace(given, cost_s=cost_s, miss_overlap=overlap)


def calibrate(
    scenario: Scenario | None = None,
    trace: Traces = (),
    *,
    runs: Iterable[tuple[Scenario, Traces]] = (),
    table: StrPath | None = None,
    cases: str | Sequence[str] = (),
    fit: str | Sequence[str] = (),
    socket: int | None = None,
    samples: str | None = None,
    interval: float | str | None = None,
    throughput: float | str | None = None,
    loss_free: float | str | None = None,
    workload: str | None = None,
) -> CalibrationReport | ThroughputReport:
    """Fit what a scenario leaves unknown to its logs, and to further (scenario, logs) `runs`.

    Or, with no logs, fit a `workload`'s cost for each packet to the `throughput` that it reaches
    flat out, or to its `loss_free` rate: in packets a second, or as text such as "14.4 Mpps". A
    `table` from `tune` gives the cost and the pauses.

    The arguments are the flags of `dcamodel calibrate`. The result's `calibration` has
    `apply(scenario)` and `save(path)`.
    """
    logged = [*([(scenario, trace)] if scenario else []), *runs]
    if (rate := loss_free if throughput is None else throughput) is not None:
        both = throughput is not None and loss_free is not None
        if scenario is None or trace or logged[1:] or table or fit or cases or both:
            raise InputError(
                "--throughput or --loss-free takes one scenario and no logs; fit the logs first, "
                "and pass their result as --calibration"
            )
        figure = "loss_free" if throughput is None else "throughput"
        return calibrate_rate(scenario, figure, rate, workload)
    if workload is not None:
        raise InputError("--workload says whose --throughput or --loss-free is given")
    warnings: list[str] = []
    if table and scenario and not trace:
        scenario, logged = None, logged[1:]
        warnings.append(f"The scenario is not used, as each row of {table} describes its own.")
    if (scenario is None) != (not trace) or not (logged or table):
        raise InputError(
            "give a scenario and its logs (--trace), its --throughput or its --loss-free rate; "
            "or runs (--run SCENARIO=LOG); or a --table"
        )
    if cases and table is None:
        raise InputError("--case picks rows of a --table")
    rows = _table_rows(table, _listed(cases), warnings.append) if table else []
    trials = [(row.scenario, row.outcome) for row in rows if row.outcome]
    if trials and has_sets(subject := trials[0][0].workloads[0]) and not (fit or logged):
        served = calibrate_trials(trials, subject.name)
        return dataclasses.replace(served, warnings=(*warnings, *served.warnings))
    measured = [MeasuredRun.of(row) for row in rows]
    for each, paths in logged:
        observation = observe_traces(each, paths, socket, samples, interval)
        warnings += observation.warnings
        measured += observation.runs(each)
    keys = [key.strip() for word in _listed(fit) for key in word.split(",") if key.strip()]
    report = calibrating.calibrate(measured, keys, queues_known=table is not None)
    return dataclasses.replace(report, warnings=(*warnings, *report.warnings))


def _listed(words: str | Sequence[str]) -> Sequence[str]:
    return [words] if isinstance(words, str) else words


def _table_rows(table: StrPath, cases: Sequence[str], warn: Warn) -> list[Measurement]:
    measurements = read_measurements(table, lambda message: warn(f"{table}: {message}"))
    require_known("case", cases, [measurement.case for measurement in measurements])
    chosen = [each for each in measurements if not cases or each.case in cases]
    if len(presets := {each.scenario.machine.preset for each in chosen}) > 1:
        raise InputError(
            f"{table}: has rows of {', '.join(sorted(presets))}; pick one machine's with --case"
        )
    return chosen
