"""Scenarios that several test modules start from."""

from hypothesis import reject
from hypothesis import strategies as st

from dcamodel import Scenario
from dcamodel.base import limits
from dcamodel.spec.machine.parts import preset_of
from dcamodel.spec.machine.presets import listed_generations
from dcamodel.spec.workload.drivers import DRIVERS
from dcamodel.spec.workload.stacks import STACKS

ROUTER_FLAGS = (
    *("--cpu", "xeon-gold-6140", "--cores", "4", "--rx-ring", "1024"),
    *("--packet", "1500", "--rate", "100Gbps"),
)
ROUTER_TOML = """\
[machine]
preset = "xeon-gold-6140"

[[workload]]
name = "router"
cores = 4
rx_ring = 1024
packet_bytes = 1500
rate = "100 Gbps"
"""
_STORAGE_USES = (
    {},
    {"then": "send"},
    {"then": "encrypt", "touch": "all"},
    {"then": "encrypt", "touch": "all", "streaming_stores": True},
    {"direction": "write"},
)


def typical_presets():
    """One for each generation."""
    return [preset_of(generation.typical_part) for generation in listed_generations()]


def router(changes=None, /, preset="xeon-gold-6140", **more):
    keys = {"name": "router", "cores": 4, "rx_ring": 1024, "packet_bytes": 1500, "rate": "100G"}
    return Scenario.build(preset, **keys | (changes or {}) | more)


def spread(least, most):
    """Whole numbers, with each order of magnitude equally likely and both ends included."""
    exponents = st.floats(least.bit_length() - 1, most.bit_length())
    return exponents.map(lambda exponent: min(most, max(least, round(2**exponent))))


def _some(draw, **choices):
    """Each key one time in four."""
    return {key: draw(values) for key, values in choices.items() if draw(st.integers(0, 3)) == 3}


@st.composite
def _network(draw, cores):
    ring = draw(spread(1, limits.RING))
    lengths = st.just(0) | spread(1, limits.BUFFERS)
    sizes = spread(1, limits.PACKET_BYTES)
    table = {
        "mode": draw(st.sampled_from(["forward", "receive", "transmit"])),
        "rx_ring": ring,
        "packet_bytes": draw(
            sizes | st.dictionaries(sizes, spread(1, 999), min_size=2, max_size=4)
        ),
        "rate": f"{draw(spread(1, int(limits.RATE_PER_S)))} pps",
        "aligned": draw(st.sampled_from([False, False, False, True])),
        "queues": {name: draw(lengths) for name in ("software", "tx", "recycle", "swing")},
        "app_working_set": draw(st.just(0) | spread(1, limits.WORKING_SET_BYTES)),
    }
    table["queues"]["rx"] = ring * draw(st.floats(0, 1))
    table |= _some(
        draw,
        driver=st.sampled_from(list(DRIVERS)),
        tx_ring=spread(1, limits.RING),
        rings_per_core=spread(1, 16),
        stride_bytes=spread(64, 1 << 21),
        user_buffer_bytes=spread(64, limits.BLOCK_BYTES),
        pcie=st.sampled_from(["3.0 x1", "4.0 x16", "6.0 x128"]),
        guest_ring=spread(1, limits.RING),
        tx_inline=st.just(True),
        app_shared=st.booleans(),
        app_access=st.just("write"),
    )
    table["stack"] = stack = draw(st.sampled_from(["dpdk", "dpdk", *STACKS]))
    if table["mode"] not in STACKS[stack].modes:
        table["mode"] = "receive"
    if table["mode"] == "receive":
        table |= _some(draw, then=st.just("forward"))
    if stack == "rdma":
        table |= _some(draw, verb=st.just("read" if table["mode"] == "transmit" else "write"))
    if not STACKS[stack].copies_into and draw(st.integers(0, 3)) == 3:
        table |= {"writes": draw(st.integers(1, 4)), "access": "read", "touch": "all"}
    if draw(st.booleans()):
        table["pool_buffers"] = draw(spread(ring * table.get("rings_per_core", 1), limits.BUFFERS))
        if stack == "dpdk":
            table |= _some(draw, pool_cache=spread(1, table["pool_buffers"]))
    if cores <= 4 and draw(st.booleans()):
        table["core_shares"] = draw(st.lists(spread(1, 1000), min_size=cores, max_size=cores))
    return table


@st.composite
def _workload(draw, llc_ways, clusters, most_cores):
    kind = draw(st.sampled_from(["network", "network", "storage", "memory"]))
    ways = draw(st.integers(1, llc_ways))
    table = {
        "kind": kind,
        "cores": draw(spread(1, most_cores)),
        "cat_mask": ((1 << ways) - 1) << draw(st.integers(0, llc_ways - ways)),
        "access": draw(st.sampled_from(["read", "write"])),
        "rate": draw(spread(1, int(limits.RATE_PER_S))),
    }
    sockets, nodes = st.integers(0, 1), st.sampled_from([*range(clusters), "interleave"])
    table |= _some(draw, socket=sockets, memory_socket=sockets, node=nodes)
    if kind == "memory":
        table["working_set"] = draw(spread(64, limits.WORKING_SET_BYTES))
        table["pattern"] = draw(st.sampled_from(["random", "sequential", "zipf"]))
        if table["pattern"] != "sequential":
            table |= _some(draw, shared=st.just(True), zipf_exponent=st.floats(0, 4))
        return table
    table |= _some(draw, device_socket=sockets)
    table["touch"] = draw(st.sampled_from(["none", "header", "all"]) | st.integers(0, 40))
    table["ddio"] = draw(st.sampled_from([True, True, True, False]))
    if kind == "storage":
        table["block_bytes"] = draw(spread(64, limits.BLOCK_BYTES))
        table |= draw(st.sampled_from(_STORAGE_USES)) | _some(draw, wait_blocks=spread(1, 99))
        return table | {"queue_depth": draw(spread(1, limits.QUEUE_DEPTH))}
    return table | draw(_network(table["cores"]))


@st.composite
def any_scenario(draw, most_workloads=3):
    """Anything within the stated limits, however unlike a real server."""
    llc_ways = draw(st.integers(2, limits.WAYS))
    machine = {
        "preset": draw(st.sampled_from(typical_presets())),
        "llc_ways": llc_ways,
        "shared_ways": draw(st.integers(0, llc_ways)),
        "ddio_ways": draw(st.integers(0, llc_ways)),
        "sweeper": draw(st.sampled_from([False, False, False, True])),
    }
    if draw(st.booleans()):
        machine |= {"llc_sets": draw(spread(1, limits.SETS)), "l2_sets": draw(spread(1, 4096))}
    machine |= _some(draw, smt=st.just(True), snc=st.integers(2, 4))
    workload = _workload(llc_ways, machine.get("snc", 1), limits.CORES // most_workloads)
    workloads = draw(st.lists(workload, min_size=1, max_size=most_workloads))
    if machine.get("snc", 1) > machine.get("llc_sets", limits.SETS):
        reject()
    return Scenario.from_dict({"machine": machine, "workload": workloads})
