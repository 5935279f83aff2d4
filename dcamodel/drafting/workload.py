"""The [[workload]] table: a stack's starting point, and what a port's load and its host add."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress

from dcamodel.base import limits
from dcamodel.base.errors import InputError, located, unknown
from dcamodel.base.units import LINE_BYTES
from dcamodel.drafting.entries import Draft, Entries, Entry, assumed, read
from dcamodel.spec import keys
from dcamodel.spec.machine.pcie import parse_link
from dcamodel.spec.readings import Readings
from dcamodel.spec.workload.drivers import DRIVERS
from dcamodel.spec.workload.kinds import SHORT_QUEUE_PACKETS, Network, implied_defaults
from dcamodel.spec.workload.pools import lines_in
from dcamodel.spec.workload.stacks import STACKS
from dcamodel.traces.nic import drivers
from dcamodel.traces.nic.load import Load, rate_text
from dcamodel.traces.sockets import Sockets
from dcamodel.traces.tables.queue_samples import QueueLengths
from dcamodel.traces.text.streams import Warn

_MOST_SIZES = 32  # beyond this, sizes that fill the same number of lines are merged
_EVEN_SHARES = 1.1
# What testpmd's forwarding modes do: `mode`, and `touch`. They all write what they touch.
_FORWARDING = {
    "io": ("forward", "none"),
    "rxonly": ("receive", "none"),
    **dict.fromkeys(("mac", "macswap", "5tswap", "csum", "icmpecho"), ("forward", "header")),
    **dict.fromkeys(("txonly", "flowgen"), ("transmit", "header")),
}
# By what an XDP program did with most packets.
_XDP_STACKS = {"socket": "af_xdp", "forward": "xdp", "drop": "xdp"}
# What only the user knows. Each starts from the stack's default.
_UNSEEN = {
    "mode": "{modes}",
    "touch": 'what a core reads of each packet: "none", "header" or "all"',
    "access": '"write" if it changes what it touches, or else "read"',
}


def draft_of(
    machine: Entries, load: Load, host: Readings, stack: str | None, outlet: Load | None, warn: Warn
) -> Draft:
    """`stack` was typed. `outlet` is a port that sends what this one receives."""
    stack_entry = _stack_entry(stack, host.stack, load)
    record, report = STACKS[str(stack_entry.value)], load.report
    known = _what_is_done(load, outlet, runs_in_kernel=not record.threads)
    if "mode" in known and known["mode"].value not in record.modes:
        warn(f"the port mostly sends, which {record.title} cannot by itself; check --stack")
        known = {}
    elif load.sends:
        warn('the port mostly sends, so the draft has mode = "transmit", and only what is sent')
    draft = _starting_point(machine, stack_entry, known)
    _add_driver(draft, load, host.kernel_release, warn)
    if stack_entry.origin == "assumed" and load.sizes:
        warn("these are a kernel driver's counters, but the stack is taken for dpdk; see --stack")
    if record.rings != "posted":  # those belong to the application
        _add_rings(draft, load, outlet)
    if report.device:
        draft.workload["device"] = read(report.device, report.tool)
    if host.link and len(load.reports) == 1:
        with suppress(InputError):  # a virtual function has no link of its own
            parse_link(host.link)
            draft.workload["pcie"] = read(host.link, "sysfs")
    if load.packets_per_s:
        draft.workload["rate"] = read(rate_text(load.packets_per_s), load.rate_source)
    if load.sizes:
        draft.workload["packet_bytes"] = sizes_entry(load.sizes, load.sizes_source)
    elif report.readings and not load.has_packets:
        warn("the NIC's counters show no received packets, so they give no sizes and no rate")
    return draft


def _stack_entry(typed: str | None, seen: str | None, load: Load) -> Entry:
    """`seen` is what the host showed: who holds the port, and whether XDP is attached."""
    if typed is not None:
        if typed not in STACKS:
            raise unknown("--stack", typed, STACKS)
        return read(typed, "the command line")
    if fate := load.report.traffic.xdp_fate:
        return read(_XDP_STACKS[fate], "the driver's counters")
    if seen in STACKS:
        return read(seen, "the host")
    if load.report.tool == "DPDK":
        return read("dpdk", "DPDK's statistics")
    return assumed("dpdk", f"see --stack: {', '.join(STACKS)}")


def _what_is_done(load: Load, outlet: Load | None, runs_in_kernel: bool) -> Entries:
    """`mode`, `touch` and `access`, where the readings show them."""
    tool, forwarding = load.report.tool, str(load.report.application.facts.get("forwarding"))
    implied = zip(("mode", "touch"), _FORWARDING.get(forwarding, ()), strict=False)
    known = {key: read(value, f"testpmd's {forwarding} mode") for key, value in implied}
    if load.sends:
        known["mode"] = read("transmit", f"{tool}, the port mostly sends")
    elif outlet:
        known["mode"] = read("forward", f"{tool}, the other port sends what this one receives")
    elif load.report.traffic.xdp_fate == "drop" and runs_in_kernel:
        known["mode"] = read("receive", f"{tool}, the program drops most packets")
        known["access"] = assumed("read", "a filter only reads")
    return known


def _starting_point(machine: Entries, stack: Entry, known: Entries) -> Draft:
    record, mode = STACKS[str(stack.value)], known.get("mode")
    defaults = implied_defaults({"stack": record} | ({"mode": mode.value} if mode else {}))
    settings = {}
    for key, hint in _UNSEEN.items():
        value = defaults.get(key, getattr(Network, key))
        others = " ".join(f"or {each}" for each in record.modes if each != value)
        settings[key] = assumed(value, hint.format(modes=others or "the stack has no other"))
    settings |= known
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


def _add_driver(draft: Draft, load: Load, release: str | None, warn: Warn) -> None:
    name = load.report.driver
    row = drivers.driver_named(name) if name else drivers.driver_behind(load.report.counters)
    if not name and not row:
        return
    version = tuple(map(int, re.findall(r"\d{1,4}", release or "")[:2]))
    if row and row.page_pool and version and draft.stack.rings == "linux":
        since, before, after = row.page_pool
        source = f"{row.name}, as its buffers circulate in Linux {release}"
        draft.workload["driver"] = read(after if version >= since else before, source)
    elif row and row.name in DRIVERS:
        draft.workload["driver"] = read(row.name, name or "the names of its counters")
    else:
        like, name = (row or drivers.GENERIC).like, row.name if row else name
        draft.workload["driver"] = assumed(like, f"the nearest to {name}, which is not modelled")
        warn(f"the driver {name} is not modelled, so {like} stands in for it")


def _add_rings(draft: Draft, load: Load, outlet: Load | None) -> None:
    tool, way = load.report.tool, "TX" if load.sends else "RX"
    rings = {
        "rx_ring": max(each.rx_ring or 0 for each in load.reports),
        "tx_ring": max(each.tx_ring or 0 for each in (outlet or load).reports),
    }
    draft.workload.update({key: read(size, tool) for key, size in rings.items() if size})
    if load.sends:
        draft.workload["rx_ring"] = draft.workload["rx_ring"]._replace(active=False)
    if busy := list(load.queue_packets.values()):
        draft.workload["cores"] = read(len(busy), f"{tool}, one core for each busy {way} queue")
        if max(busy) > _EVEN_SHARES * min(busy):
            shares = [round(count / sum(busy), 6) for count in busy]
            draft.workload["core_shares"] = read(shares, f"{tool}, packets by queue")
    elif queues := sum(each.rx_queues or 0 for each in load.reports):
        draft.workload["cores"] = read(queues, f"{tool}, one core for each {way} queue")


def add_observed(draft: Draft, load: Load) -> None:
    """Under the sampled queues, which are read first."""
    has_rate = draft.workload["rate"].origin == "read"
    if load.drop_rate or (load.drop_rate == 0 and has_rate):
        since = "since the port came up" if load.report.readings < 2 else "while it was watched"
        lost = float(f"{load.drop_rate:.4g}")
        note = f"the share of the offered packets lost {since}"
        draft.observed["drop_rate"] = read(lost, note, active=lost < 1)  # else nothing is polling
    # Softirq time is the whole of a core's work only where no thread of the application polls.
    is_whole = load.report.application.busy or draft.stack.sockets or not draft.stack.threads
    if load.busy and has_rate and is_whole:
        draft.observed["busy"] = read(round(load.busy, 3), f"{load.busy_source}, the busiest core")
    if load.report.peak_rx and "peak_rx" not in draft.observed:
        draft.observed["peak_rx"] = read(load.report.peak_rx, "testpmd's largest used count")


def check_link(draft: Draft, load: Load, warn: Warn) -> None:
    """sysfs shows one link, but an adapter may have two, as with Socket Direct."""
    if "pcie" in draft.workload and draft.workload["rate"].note == load.rate_source:
        flow = draft.network()
        if flow.packets_per_s * (1 - (load.drop_rate or 0)) > flow.link_per_s:
            draft.workload["pcie"] = draft.workload["pcie"]._replace(active=False)
            warn(f"the rate is more than a link of {flow.pcie} carries, so pcie is left out")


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
