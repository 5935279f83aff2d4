"""Where a drafted workload runs: its CPUs, their socket and cluster, and its device's socket."""

from collections import Counter
from collections.abc import Collection, Mapping

from dcamodel.drafting.entries import Draft, assumed, read
from dcamodel.spec.readings import Place, Readings
from dcamodel.traces.lscpu import CpuFacts
from dcamodel.traces.text.streams import Warn


def places_of(cpu: CpuFacts) -> dict[int, Place]:
    """From `lscpu` alone, taking it that nodes and threads are numbered in Linux's usual order."""
    cores = max(1, sum(map(len, cpu.node_cpus)) // (cpu.threads_per_core or 1))
    return {
        number: Place(node // (cpu.nodes_per_socket or 1), node, number % cores)
        for node, numbers in enumerate(cpu.node_cpus)
        for number in numbers
    }


def add_cpus(draft: Draft, readings: Readings, busy: Mapping[int, int]) -> tuple[int, ...]:
    """Name the CPUs that serve the busy queues, if they are known. Returns them."""
    queues, cpus, source = draft.workload["cores"], readings.polling_cpus, "DPDK's polling threads"
    by_cpu = Counter[int]()
    if not cpus:
        own = busy or dict.fromkeys(readings.queue_cpus, 1)
        if not own.keys() <= readings.queue_cpus.keys():
            return ()
        for queue, packets in own.items():
            by_cpu[readings.queue_cpus[queue]] += packets
        cpus, source = tuple(sorted(by_cpu)), "the RX queues' interrupts"
    count = queues.value if queues.origin == "read" and isinstance(queues.value, int) else len(cpus)
    if not cpus or len(cpus) > count:  # the others poll other ports, or do other work
        return cpus
    draft.workload["cores"] = read(list(cpus), source)
    if (rings := round(count / len(cpus))) > 1:
        draft.workload["rings_per_core"] = read(rings, f"these CPUs serve {count} queues")
    if len(cpus) < count or "core_shares" in draft.workload:
        if by_cpu and busy:
            shares = [round(by_cpu[cpu] / by_cpu.total(), 6) for cpu in cpus]
            draft.workload["core_shares"] = read(shares, "packets by queue, and so by CPU")
        elif len(cpus) < count:
            draft.workload.pop("core_shares", None)
    return cpus


def add_placement(draft: Draft, readings: Readings, cpus: Collection[int], warn: Warn) -> None:
    if readings.device:
        draft.workload["device"] = read(readings.device, "the host")
    every = readings.places.values()
    if every and (absent := [cpu for cpu in cpus if cpu not in readings.places]):
        warn(f"the host has no CPU {absent[0]}")
    own = [readings.places[cpu] for cpu in cpus if cpu in readings.places]
    near_device = [place for place in every if place.node == readings.device_node]
    _add_threads(draft, own)
    if not (chosen := own or near_device):
        return
    sockets = Counter(place.socket for place in chosen)
    socket = sockets.most_common(1)[0][0]
    if len({place.socket for place in every}) > 1:
        draft.workload["socket"] = (
            read(socket, "where its CPUs are") if own else assumed(socket, "the device's")
        )
        if near_device:
            source = f"sysfs, NUMA node {readings.device_node}"
            draft.workload["device_socket"] = read(near_device[0].socket, source)
    if len(sockets) > 1:
        warn(
            f"the CPUs are on {len(sockets)} sockets, and all are taken to be on socket {socket}; "
            "split the workload into one for each socket"
        )
    clusters = sorted({place.node for place in every if place.socket == socket})
    used = {place.node for place in chosen if place.socket == socket}
    if len(clusters) > 1 and "snc" in draft.machine:
        node = clusters.index(min(used)) if len(used) == 1 else "interleave"
        draft.workload["node"] = assumed(node, "buffers are near the cores that use them")


def _add_threads(draft: Draft, own: list[Place]) -> None:
    """`smt` says that the workload's threads pair up, which SMT in the BIOS does not imply."""
    if own and "smt" in draft.machine:
        paired = sum(count for count in Counter(p.core for p in own).values() if count > 1)
        note = f"{paired} of the workload's {len(own)} CPUs share a core"
        draft.machine["smt"] = read(2 * paired > len(own), note)
