"""What no advice may cross, whatever it gains: the least rings and windows, and the most ways."""

from dcamodel.advice.judgements import JUDGED
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS, Machine
from dcamodel.spec.workload.kinds import Network, Service
from dcamodel.spec.workload.pace import (
    PAUSE_RANGE_S,
    busiest_share,
    least_packet_s,
    sender_burst_packets,
)

_NAPI_POLL_PACKETS = 64


def most_ways(machine: Machine) -> int:
    """The cores keep a way to themselves, unless the scenario itself leaves them none."""
    return max(MIN_DDIO_WAYS, machine.ddio_ways, machine.llc_ways - 1)


def core_packets_per_s(flow: Network) -> float:
    return flow.packets_per_s * busiest_share(flow)


def is_capped(flow: Network) -> bool:
    """By its link, which no ring or core helps."""
    return bool(flow.link_per_s < flow.packets_per_s)


def given_backlog(flow: Network) -> float:
    return 0.0 if flow.queues.rx is None else float(flow.longest_rx)


def is_full(flow: Network) -> bool:
    return given_backlog(flow) >= JUDGED.full_ring * flow.rx_slots > 0


def _polls(flow: Network) -> int:
    if flow.io_stack.rings == "linux":
        return JUDGED.least_polls * _NAPI_POLL_PACKETS
    return JUDGED.least_polls * (flow.service.batch if flow.service else Service.batch)


def _refill(flow: Network) -> float:
    """The packets that the busiest core carries while the NIC learns of free slots."""
    rates = [flow.packets_per_s]
    if seen := flow.observed:
        rates += [flow.packets_per_s * (1 - (seen.drop_rate or 0))]
        shown = filter(None, (seen.throughput, seen.loss_free))
        rates += [rate.packets_per_s(flow.mean_packet_bytes) for rate in shown]
    fastest_per_s = 1 / max(least_packet_s(flow), 1e-9)
    return min(min(rates) * busiest_share(flow), fastest_per_s) * JUDGED.refill_s


def _burst(flow: Network) -> float:
    return flow.service.burst if flow.service and flow.service.arrivals == "bursts" else 0


def least_rx_slots(flow: Network) -> float:
    """Below this a core's rings lose packets even if it never pauses."""
    polls = _polls(flow) * flow.rings_per_core
    return max(polls, _refill(flow), sender_burst_packets(flow), JUDGED.margin * _burst(flow))


def least_tx_slots(flow: Network) -> float:
    return max(_polls(flow), _refill(flow) / flow.rings_per_core, JUDGED.margin * _burst(flow))


def wanted_rx_slots(flow: Network, overflows: bool) -> float:
    """What rings that are too short should grow to. 0 if they are not.

    A ring that overflows shows only the pauses' mean excess, and real ones have a long tail.
    """
    if overflows or is_full(flow):
        return JUDGED.overflow_growth * flow.rx_slots
    if flow.io_stack.rings == "posted" or flow.rx_slots >= least_rx_slots(flow):
        return 0.0
    usual = JUDGED.least_default_ring * flow.rings_per_core
    return max(least_rx_slots(flow), min(usual, core_packets_per_s(flow) * PAUSE_RANGE_S[1]))


def rx_slots_to_keep(flow: Network, overloaded: bool, stall_s: float | None) -> float:
    """A ring also holds its backlog and a pause. One that overload keeps full holds no pause."""
    peak = None if overloaded or not flow.observed else flow.observed.peak_rx
    pause_s = stall_s or (flow.service and flow.service.stall_s)
    if not pause_s:
        pause_s = 0.0 if overloaded or peak is not None else PAUSE_RANGE_S[1]
    backlog, bits_per_s = given_backlog(flow), 8 * core_packets_per_s(flow) * flow.mean_packet_bytes
    is_fast = flow.is_tcp and bits_per_s > JUDGED.fast_tcp_bits_per_s
    return max(
        least_rx_slots(flow) + backlog,
        backlog + _burst(flow) + core_packets_per_s(flow) * pause_s,
        JUDGED.margin * (peak or 0) * flow.rings_per_core,
        JUDGED.fast_tcp_ring if is_fast and not overloaded and peak is None else 0,
    )


def flows_per_core(flow: Network) -> float:
    return max(1.0, (flow.flows or flow.cores) / flow.cores)


def longest_round_trip_s(flow: Network) -> float:
    """That at which the socket backlog, as the flows' windows, still carries the rate."""
    window_bytes = flow.queues_of(0).software * flow.mean_packet_bytes / flows_per_core(flow)
    return flow.round_trip_s * window_bytes / flow.least_window_bytes
