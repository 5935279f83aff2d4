"""The [[workload]] table: a stack's starting point, its queues, and where its CPUs are."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from dcamodel.base import limits
from dcamodel.base.errors import located
from dcamodel.base.units import LINE_BYTES
from dcamodel.drafting.entries import Draft, Entries, Entry, assumed, read
from dcamodel.spec import keys
from dcamodel.spec.readings import Place, Readings
from dcamodel.spec.workload.kinds import SHORT_QUEUE_PACKETS, Network, implied_defaults
from dcamodel.spec.workload.pools import lines_in
from dcamodel.spec.workload.stacks import STACKS
from dcamodel.traces.lscpu import CpuFacts
from dcamodel.traces.nic.load import Load
from dcamodel.traces.sockets import Sockets
from dcamodel.traces.tables.queue_samples import QueueLengths
from dcamodel.traces.text.streams import Warn

_MOST_SIZES = 32  # beyond this, sizes that fill the same number of lines are merged

# What only the user knows. Each starts from the stack's default.
_UNSEEN = {
    "mode": "{modes}",
    "touch": 'what a core reads of each packet: "none", "header" or "all"',
    "access": '"write" if it changes what it touches, or else "read"',
}


def starting_point(machine: Entries, stack: Entry, mode: Entry | None) -> Draft:
    record = STACKS[str(stack.value)]
    defaults = implied_defaults({"stack": record} | ({"mode": mode.value} if mode else {}))
    settings = {}
    for key, hint in _UNSEEN.items():
        value = defaults.get(key, getattr(Network, key))
        others = " ".join(f"or {each}" for each in record.modes if each != value)
        settings[key] = assumed(value, hint.format(modes=others or "the stack has no other"))
    settings |= {"mode": mode} if mode else {}
    if record.default_pool:
        settings["pool_buffers"] = assumed(record.default_pool, "those given to each core", False)
    elif record.rings == "dpdk":
        reason = "unset; give it if the mempool has no cache"
        settings["pool_buffers"] = assumed(65536, reason, False)
    posted = record.rings == "posted"
    workload = {
        "name": assumed(stack.value, "any name will do"),
        "stack": stack,
        "driver": assumed("mlx5", "`ethtool -i` or --driver gives it"),
        "cores": assumed(4, "one for each RX queue; `ethtool -l` gives them"),
        "rx_ring": assumed(1024, "the receives posted" if posted else "`ethtool -g` gives it"),
        "packet_bytes": assumed(1500, "a capture or `ethtool -S` gives the sizes"),
        "rate": assumed("100 Gbps", "--iface, --trace or two `ethtool -S` readings give it"),
        **settings,
    }
    short = assumed(SHORT_QUEUE_PACKETS, "no backlog; sample it, or `dcamodel calibrate`", False)
    unused = {"receive": "tx", "transmit": "rx"}.get(str(settings["mode"].value))
    return Draft(machine, workload, {way: short for way in ("rx", "tx") if way != unused}, {})


def sizes_entry(weights: Mapping[int, float], source: str) -> Entry:
    if len(weights) > _MOST_SIZES:
        groups: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        for size in weights:
            groups[size // LINE_BYTES, lines_in(size)].append(size)
        merged = {}
        for sizes in groups.values():
            total = sum(weights[size] for size in sizes)
            merged[round(sum(size * weights[size] for size in sizes) / total)] = total
        weights, source = merged, f"{source}, merged by cache lines"
    return read(next(iter(weights)) if len(weights) == 1 else dict(weights), source)


def add_sockets(draft: Draft, sockets: Sockets, share: float) -> None:
    """`share` of the sockets' load is this workload's. Sampled queue lengths outrank `ss`."""
    flow = draft.network()
    draft.workload["transport"] = read(sockets.transport, "ss, the busy sockets")
    if sockets.transport == "tcp":
        draft.workload["flows"] = read(max(1, round(share * sockets.flows)), "ss, busy connections")
        if sockets.rtt_s:
            draft.workload["rtt"] = read(f"{sockets.rtt_s * 1e3:.4g} ms", "ss, their mean")
    if "software" not in draft.queues and flow.mode != "transmit":
        packets = share * sockets.packets(flow.mean_packet_bytes) / flow.cores
        unread = f"{sockets.tcp_bytes + sockets.udp_bytes:,.0f} B unread"
        note = f"ss, {unread} in this network namespace's sockets"
        draft.queues["software"] = read(min(round(packets, 1), limits.BUFFERS), note)


def add_queues(draft: Draft, lengths: QueueLengths, source: str) -> None:
    count = f"{lengths.samples:,} sample{'' if lengths.samples == 1 else 's'}"
    for queue, means in lengths.means.items():
        what = "10th to 90th percentile" if queue == "swing" else count
        draft.queues[queue] = read([round(mean, 2) for mean in means], f"{source}, {what}")
    if lengths.peak_rx is not None:
        draft.observed["peak_rx"] = read(lengths.peak_rx, f"{source}, the longest of {count}")
    if draft.workload["cores"].origin == "assumed":
        draft.workload["cores"] = read(len(lengths.cores), source)
    ring, longest = draft.workload["rx_ring"], lengths.peak_rx or 0
    if ring.origin == "assumed" and isinstance(ring.value, int) and longest > ring.value:
        holding = 1 << int(longest - 0.5).bit_length()
        draft.workload["rx_ring"] = assumed(holding, "the smallest that holds the sampled queues")


def _reconcile_cores(draft: Draft, cores: int, warn: Warn) -> None:
    """Lists with a value for each core cannot stay if another source counts other cores."""
    shares = draft.workload.get("core_shares")
    if shares and isinstance(shares.value, list) and len(shares.value) != cores:
        del draft.workload["core_shares"]
        warn(f"{len(shares.value)} queues are busy, but there are {cores} cores: shares are even")
    sampled = 0
    for queue, entry in draft.queues.items():
        if isinstance(entry.value, list) and len(entry.value) != cores:
            sampled = len(entry.value)
            draft.queues[queue] = read(round(sum(entry.value) / sampled, 2), entry.note)
    if sampled:
        warn(f"the queues of {sampled} cores were sampled, but there are {cores}: all get the mean")


def places_of(cpu: CpuFacts) -> dict[int, Place]:
    """From `lscpu` alone, taking it that nodes and threads are numbered in Linux's usual order."""
    cores = max(1, sum(map(len, cpu.node_cpus)) // (cpu.threads_per_core or 1))
    return {
        number: Place(node // (cpu.nodes_per_socket or 1), node, number % cores)
        for node, numbers in enumerate(cpu.node_cpus)
        for number in numbers
    }


def add_cpus(draft: Draft, load: Load) -> tuple[int, ...]:
    """Name the CPUs that serve the busy queues, if they are known. Returns them."""
    queues, busy = draft.workload["cores"], load.queue_packets
    cpus, source = load.polling_cpus, "DPDK's polling threads"
    by_cpu, own = Counter[int](), busy or dict.fromkeys(load.queue_cpus, 1)
    if not cpus and own.keys() <= load.queue_cpus.keys():
        for queue, packets in own.items():
            by_cpu[load.queue_cpus[queue]] += packets
        cpus, source = tuple(sorted(by_cpu)), "the queues' interrupts"
    cores = len(cpus) or int(load.report.application.facts.get("cores", 0))
    count = queues.value if queues.origin == "read" and isinstance(queues.value, int) else cores
    if not cores or cores > count:  # the others poll other ports, or do other work
        return cpus
    draft.workload["cores"] = read(list(cpus), source) if cpus else read(cores, "testpmd")
    if (rings := round(count / cores)) > 1:
        draft.workload["rings_per_core"] = read(rings, f"these CPUs serve {count} queues")
    if cores < count or "core_shares" in draft.workload:
        if by_cpu and busy:
            shares = [round(by_cpu[cpu] / by_cpu.total(), 6) for cpu in cpus]
            draft.workload["core_shares"] = read(shares, "packets by queue, and so by CPU")
        elif cores < count:
            draft.workload.pop("core_shares", None)
    return cpus


def place(
    draft: Draft, host: Readings, cpus: Collection[int], others: list[Draft], warn: Warn
) -> None:
    """Once `cores` is final. `cpus` are those that were seen, which a typed list outranks."""
    with located("cores"):
        cores = keys.NETWORK["cores"].parse(draft.workload["cores"].value)
    listed = () if isinstance(cores, int) else cores
    _reconcile_cores(draft, len(listed) or cores, warn)
    _add_placement(draft, host, listed or cpus, warn)
    if any({*listed} & {*(other.network().cpus or ())} for other in others):
        draft.workload["cores"] = assumed(len(listed), "it shares CPUs with another workload")


def _add_placement(draft: Draft, host: Readings, cpus: Collection[int], warn: Warn) -> None:
    if host.device:
        behind = "" if host.interface in ("", host.device) else f", behind {host.interface}"
        draft.workload["device"] = read(host.device, f"the host{behind}")
    every = host.places.values()
    if every and (absent := [cpu for cpu in cpus if cpu not in host.places]):
        warn(f"the host has no CPU {absent[0]}")
    own = [host.places[cpu] for cpu in cpus if cpu in host.places]
    near_device = [place for place in every if place.node == host.device_node]
    # `smt` says that the workload's threads pair up, which SMT in the BIOS does not imply.
    if own and "smt" in draft.machine:
        paired = sum(count for count in Counter(p.core for p in own).values() if count > 1)
        note = f"{paired} of the workload's {len(own)} CPUs share a core"
        draft.machine["smt"] = read(2 * paired > len(own), note)
    if not (chosen := own or near_device):
        return
    sockets = Counter(place.socket for place in chosen)
    socket = sockets.most_common(1)[0][0]
    if len({place.socket for place in every}) > 1:
        draft.workload["socket"] = (
            read(socket, "where its CPUs are") if own else assumed(socket, "the device's")
        )
        if near_device:
            source = f"sysfs, NUMA node {host.device_node}"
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
