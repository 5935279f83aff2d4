"""`calibrate --throughput`: the cost of a packet, from the rate that a host reaches flat out."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from dcamodel.base.document import Document, Reported
from dcamodel.base.errors import InputError, located, unknown
from dcamodel.base.units import format_packets_per_s, format_seconds, parse_network_rate
from dcamodel.model.diagnosis.fitting import flat_out_cost
from dcamodel.spec import keys
from dcamodel.spec.calibration import Calibration, machine_identity
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network, Service
from dcamodel.spec.workload.pace import least_packet_s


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
    given, warnings = flow.service or Service(cost_s=packet_s), []
    running = 1 - given.stall_s / given.stall_every_s if given.stall_s else 1.0
    service_s = running * packet_s - given.batch_cost_s / min(given.batch, flow.rx_slots)
    if service_s <= 0:
        raise InputError(
            f"throughput: no cost gives {rate} with this service's batch_cost and stall"
        )
    even = {"rate": f"{measured} pps", "core_shares": None, "queues.rx": None}
    saturated = scenario.replace({f"{flow.name}.{key}": value for key, value in even.items()})
    cost_s, overlap = flat_out_cost(saturated, index, service_s, given.miss_overlap)
    service = dataclasses.replace(given, cost_s=cost_s, miss_overlap=overlap)
    if overlap > given.miss_overlap:
        warnings.append(
            "The predicted misses would take most of each packet's time, so they were taken to "
            f"overlap {service.miss_overlap:.1f} at a time. Gains in throughput are uncertain."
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
