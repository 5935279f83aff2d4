"""`calibrate --throughput`: the cost of a packet, from the rate that a host reaches flat out."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from dcamodel.base.document import Document, Reported
from dcamodel.base.errors import InputError, located, unknown
from dcamodel.base.units import format_packets_per_s, format_seconds, parse_network_rate
from dcamodel.compare.calibration.unknowns import narrow
from dcamodel.model.results.estimates import estimate_all
from dcamodel.spec import keys
from dcamodel.spec.calibration import Calibration, machine_identity
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network, Service
from dcamodel.spec.workload.pace import flat_out, least_packet_s

_LEAST_WORK = 1 / 3  # of a packet's time; near saturation, a small excess of traffic would eat it
_MOST_OVERLAP = 1024.0


@dataclass(frozen=True, kw_only=True)
class ThroughputReport(Reported):
    calibration: Calibration
    workload: str
    measured_packets_per_s: float
    packet_s: float  # of a core's time, flat out
    cost_s: float  # of that, when every line is a hit
    miss_overlap: float
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "calibration"}

    def document(self) -> Document:
        yield (
            f"A packet costs {self.workload} {format_seconds(self.cost_s)} when every line hits. "
            f"At {format_packets_per_s(self.measured_packets_per_s)} it takes "
            f"{format_seconds(self.packet_s)} of a core, with its misses."
        )


def calibrate_throughput(
    scenario: Scenario, throughput: float | str, workload: str | None = None
) -> ThroughputReport:
    index, flow = _receiver(scenario, workload)
    with located("throughput"):
        rate = parse_network_rate(
            throughput if isinstance(throughput, str) else f"{throughput} pps"
        )
        measured = rate.packets_per_s(flow.mean_packet_bytes)
        packet_s = flow.cores / measured
        if packet_s < least_packet_s(flow):
            raise InputError(
                f"{rate} leaves each of {flow.cores} cores {format_seconds(packet_s)} for a "
                "packet, which no core can do; check it, and `cores`"
            )
    warnings = []
    given = flow.service or Service(cost_s=packet_s)
    service = dataclasses.replace(given, cost_s=_LEAST_WORK * packet_s)
    if _flat_out_rates(scenario, index, [service])[0] >= measured:
        service = _fit(scenario, index, service, "cost_s", packet_s, measured)
    else:
        service = _fit(scenario, index, service, "miss_overlap", _MOST_OVERLAP, measured)
        warnings.append(
            "The predicted misses would take most of each packet's time, so they were taken to "
            f"overlap {service.miss_overlap:.1f} at a time. Gains in throughput are uncertain."
        )
    if abs(_flat_out_rates(scenario, index, [service])[0] / measured - 1) > 0.02:
        raise InputError(
            f"throughput: no cost gives {rate} with this service's batch_cost and stall"
        )
    if 0.98 * flow.packets_per_s <= measured <= 1.02 * flow.packets_per_s:
        warnings.append(
            "That is the offered rate. If the host kept up with it, its cores were not flat out, "
            "and they are faster than this says: measure again with fewer cores."
        )
    fitted = keys.dump_table(service, keys.SERVICE) | {"miss_overlap": service.miss_overlap}
    calibration = Calibration(
        machine=machine_identity(scenario.machine),
        workloads={flow.name: {f"service.{key}": value for key, value in fitted.items()}},
        evidence={"measured_packets_per_s": measured, "warnings": warnings},
    )
    return ThroughputReport(
        calibration=calibration,
        workload=flow.name,
        measured_packets_per_s=measured,
        packet_s=packet_s,
        cost_s=service.cost_s,
        miss_overlap=service.miss_overlap,
        warnings=tuple(warnings),
    )


def _receiver(scenario: Scenario, name: str | None) -> tuple[int, Network]:
    receivers = {
        flow.name: (index, flow)
        for index, flow in enumerate(scenario.workloads)
        if isinstance(flow, Network) and flow.mode != "transmit"
    }
    if not receivers:
        raise InputError("throughput: needs a network workload that receives or forwards")
    if name is None and len(receivers) > 1:
        raise InputError(f"throughput: say whose it is, with --workload {' or '.join(receivers)}")
    if name is not None and name not in receivers:
        raise unknown("workload with an RX ring", name, receivers)
    return receivers[name or next(iter(receivers))]


def _flat_out_rates(scenario: Scenario, index: int, services: list[Service]) -> list[float]:
    def served(service: Service) -> Scenario:
        workloads = list(scenario.workloads)
        flow = workloads[index]
        assert isinstance(flow, Network)
        queues = dataclasses.replace(flow.queues, rx=None)
        workloads[index] = dataclasses.replace(flow, service=service, queues=queues)
        return flat_out(Scenario(scenario.machine, tuple(workloads)), index)

    return [each.workloads[index].work_per_s for each in estimate_all(list(map(served, services)))]


def _fit(
    scenario: Scenario, index: int, start: Service, field: str, most: float, measured: float
) -> Service:
    """The service whose `field`, between its start and `most`, gives the measured rate."""
    least = getattr(start, field)

    def service(position: float) -> Service:
        return dataclasses.replace(start, **{field: least * (most / least) ** position})

    def errors_at(positions: list[float]) -> list[float]:
        rates = _flat_out_rates(scenario, index, list(map(service, positions)))
        return [abs(rate - measured) for rate in rates]

    return service(narrow(errors_at, rounds=3))
