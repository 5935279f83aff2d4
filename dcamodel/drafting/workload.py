"""The [[workload]] table and its queues: a stack's starting point, under whatever was read."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

from dcamodel.base import limits
from dcamodel.base.units import LINE_BYTES
from dcamodel.drafting.entries import Draft, Entry, Table, assumed, read
from dcamodel.spec.workload.kinds import SHORT_QUEUE_PACKETS, lines_in
from dcamodel.traces.socket_backlog import Backlog
from dcamodel.traces.tables.queue_samples import QueueLengths
from dcamodel.traces.text.streams import Warn

Stack = Literal["dpdk", "xdp", "af_xdp", "kernel", "rdma"]

_MOST_SIZES = 32  # beyond this, sizes that fill the same number of lines are merged

# What only the user knows of each stack. The life cycle itself follows from the `stack` key.
STACKS: dict[str, Table] = {
    "dpdk": {
        "mode": assumed("forward", "or receive, or transmit"),
        "touch": assumed("header", 'a forwarder; "all" if the payload is read'),
        "access": assumed("write", "it rewrites the header"),
        "pool_buffers": assumed(65536, "unset; give it if the mempool has no cache", False),
    },
    "xdp": {
        "mode": assumed("forward", "XDP_TX or a redirect; receive for XDP_DROP"),
        "touch": assumed("header", "the program parses the header"),
        "access": assumed("write", 'it rewrites the header; "read" for a filter'),
    },
    "af_xdp": {
        "mode": assumed("forward", "or receive"),
        "touch": assumed("header", 'a forwarder; "all" if the payload is read'),
        "access": assumed("write", "it rewrites the header"),
        "pool_buffers": assumed(4096, "unset; the frames given to each fill ring", False),
    },
    "kernel": {
        "mode": assumed("receive", "packets end in a socket; forward for a proxy"),
        "touch": assumed("all", "the payload is copied to the application"),
        "access": assumed("read", "the copy only reads the buffer"),
    },
    "rdma": {
        "mode": assumed("receive", "this host is the target"),
        "touch": assumed("all", 'a core reads each message; "none" if none does'),
        "access": assumed("read", "the core leaves the message as it is"),
    },
}


def starting_point(machine: Table, stack: Entry) -> Draft:
    settings = STACKS[str(stack.value)]
    posted = stack.value == "rdma"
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
    sent = {"tx": short} if settings["mode"].value == "forward" else {}
    return Draft(machine, workload, {"rx": short, **sent})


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


def add_backlog(draft: Draft, backlog: Backlog, packet_bytes: float, cores: int) -> None:
    """The sockets' unread bytes, as packets for each core. Sampled queue lengths go before it."""
    if backlog.sockets and "software" not in draft.queues:
        packets = min(round(backlog.packets(packet_bytes) / cores, 1), limits.BUFFERS)
        unread = f"{backlog.tcp_bytes + backlog.udp_bytes:,.0f} B unread"
        draft.queues["software"] = read(packets, f"ss, {unread} in all the host's sockets")


def add_queues(draft: Draft, lengths: QueueLengths, source: str) -> None:
    count = f"{lengths.samples:,} sample{'' if lengths.samples == 1 else 's'}"
    for queue, means in lengths.means.items():
        what = "10th to 90th percentile" if queue == "swing" else count
        draft.queues[queue] = read([round(mean, 2) for mean in means], f"{source}, {what}")
    if draft.workload["cores"].origin == "assumed":
        draft.workload["cores"] = read(len(lengths.cores), source)
    ring, longest = draft.workload["rx_ring"], max(lengths.means.get("rx", [0]))
    if ring.origin == "assumed" and isinstance(ring.value, int) and longest > ring.value:
        holding = 1 << int(longest - 0.5).bit_length()
        draft.workload["rx_ring"] = assumed(holding, "the smallest that holds the sampled queues")


def reconcile_cores(draft: Draft, cores: int, warn: Warn) -> None:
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
