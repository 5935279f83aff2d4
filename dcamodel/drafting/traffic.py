"""What a port's load adds to a draft: the stack, driver, rings, cores, sizes, rate and loss."""

import re
from contextlib import suppress

from dcamodel.base.errors import InputError, unknown
from dcamodel.drafting.entries import Draft, Entries, Entry, assumed, read
from dcamodel.drafting.workload import sizes_entry, starting_point
from dcamodel.spec.machine.pcie import parse_link
from dcamodel.spec.readings import Readings
from dcamodel.spec.workload.drivers import DRIVERS
from dcamodel.spec.workload.stacks import STACKS
from dcamodel.traces.nic import drivers
from dcamodel.traces.nic.load import Load, rate_text, tool_of
from dcamodel.traces.text.streams import Warn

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
    draft = starting_point(machine, stack_entry, known.get("mode"))
    draft.workload.update(known)
    _add_driver(draft, load, host.kernel_release, warn)
    if stack_entry.origin == "assumed" and load.sizes:
        warn("these are a kernel driver's counters, but the stack is taken for dpdk; see --stack")
    if record.rings != "posted":  # those belong to the application
        _add_rings(draft, load, outlet)
    if report.device:
        draft.workload["device"] = read(report.device, tool_of(report))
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
    if load.report.format == "dpdk":
        return read("dpdk", "DPDK's statistics")
    return assumed("dpdk", f"see --stack: {', '.join(STACKS)}")


def _what_is_done(load: Load, outlet: Load | None, runs_in_kernel: bool) -> Entries:
    """`mode`, `touch` and `access`, where the readings show them."""
    tool, forwarding = tool_of(load.report), str(load.report.application.facts.get("forwarding"))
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
    tool, way = tool_of(load.report), "TX" if load.sends else "RX"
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
