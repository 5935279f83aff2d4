"""A workload that the model solves tens of times sooner, for ranking many plans."""

from dataclasses import replace

from dcamodel.base.units import NetworkRate
from dcamodel.model.waiting import busiest_queue
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.workload.kinds import Network, Workload

_QUEUE_MARGIN = 1.5  # over the queue that a core with no misses has


def sketch(machine: Machine, workload: Workload) -> Workload:
    """Its packets have one size, and a queue that would be predicted has a fixed length."""
    if not isinstance(workload, Network):
        return workload
    if workload.service:
        unhindered = float(busiest_queue(machine, workload, 0.0, 0.0).rx[0])
        rx = min(_QUEUE_MARGIN * unhindered, float(workload.rx_slots))
        queues = replace(workload.queues, rx=rx, swing=min(rx, workload.rx_slots - rx))
        workload = replace(workload, service=None, queues=queues)
    if len(workload.packet_sizes) > 1:
        sizes = ((round(workload.mean_packet_bytes), 1.0),)
        rate = NetworkRate(workload.packets_per_s, "pps")
        workload = replace(workload, packet_sizes=sizes, rate=rate)
    return workload
