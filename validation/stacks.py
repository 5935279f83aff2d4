"""Each stack and topology: the model against the simulator, on seeded cases."""

import random
from collections.abc import Callable
from statistics import fmean
from typing import Any

from dcamodel import Scenario
from dcamodel.spec.scaling import scaled_down
from dcamodel.spec.workload.drivers import DRIVERS
from validation import agreement
from validation.agreement import CHOSEN, Comparison, summary, unsaturated, worst_table
from validation.mixes import SHRINK
from validation.reporting import markdown_table, write_report

CASES = 12
TARGET_POINTS = 5
Keys = dict[str, Any]


def _flow(draw: random.Random, **keys: object) -> Keys:
    return {
        "cores": draw.choice([2, 4, 8]),
        "rx_ring": draw.choice([512, 1024, 2048, 4096]),
        "packet_bytes": draw.choice([512, 1024, 1500, 1500]),
        "rate": "100 Gbps",
        "driver": draw.choice(list(DRIVERS)),
        **keys,
    }


def _dpdk(draw: random.Random, **keys: object) -> Keys:
    mode, touch = draw.choice(["forward", "receive"]), draw.choice(["header", 8, "all"])
    return _flow(draw, mode=mode, touch=touch, access=draw.choice(["read", "write"])) | keys


def _disk(draw: random.Random, **keys: object) -> Keys:
    return {
        "kind": "storage",
        "cores": draw.choice([2, 4]),
        "block_bytes": f"{draw.choice([64, 128, 512])} KiB",
        "queue_depth": draw.choice([4, 8, 32]),
        "rate": "10 GB/s",
        **keys,
    }


def _neighbour(draw: random.Random, **keys: object) -> Keys:
    return {
        "kind": "memory",
        "cores": draw.choice([2, 4]),
        "working_set": f"{draw.choice([16, 32, 64])} MiB",
        "cat_mask": draw.choice(["0x00f", "0x0ff"]),
        "access": draw.choice(["read", "write"]),
        "rate": "10 GB/s",
        **keys,
    }


def _sockets(draw: random.Random, mode: str) -> Keys:
    queue = "queues.tx" if mode == "transmit" else "queues.software"
    keys = {"packet_bytes": draw.choice([1500, 1500, 9000]), queue: draw.choice([64, 512, 2048])}
    return _flow(draw, stack="kernel", mode=mode, **keys)


def _table(draw: random.Random) -> Keys:
    size, access = f"{draw.choice([8, 32])} MiB", draw.choice(["read", "write"])
    return _dpdk(draw, app_working_set=size, app_access=access, app_shared=True)


def _onward(draw: random.Random) -> Keys:
    if draw.random() < 0.5:
        stack, waiting = draw.choice(["dpdk", "kernel"]), draw.choice([64, 1024])
        return _flow(draw, stack=stack, then="forward", **{"queues.tx": waiting})
    keys = {"driver": "mlx5", "packet_bytes": draw.choice([4096, 16384]), "rx_ring": 64}
    region = draw.choice([256, 512, 1024])
    return _flow(draw, stack="rdma", verb="write", then="forward", pool_buffers=region, **keys)


FAMILIES: dict[str, Callable[[random.Random], Keys]] = {
    "DPDK's drivers and rings": lambda d: _dpdk(d, rings_per_core=d.choice([1, 2])),
    "DPDK, rewritten headers": lambda d: _dpdk(d, access="read", writes="header"),
    "DPDK, a shared table": _table,
    "DPDK, given strides": lambda d: _dpdk(
        d, stride_bytes=d.choice([2048, 2176, 4096]), packet_bytes=d.choice([256, 1500, 9000])
    ),
    "Kernel, receiving": lambda d: _sockets(d, "receive"),
    "Kernel, sending": lambda d: _sockets(d, d.choice(["transmit", "forward"])),
    "XDP": lambda d: _dpdk(d, stack="xdp"),
    "AF_XDP": lambda d: _dpdk(d, stack="af_xdp"),
    "RDMA": lambda d: (
        _flow(
            d,
            stack="rdma",
            driver="mlx5",
            verb=d.choice(["send", "write", "read"]),
            pool_buffers=4096,
        )
        | {"touch": d.choice(["header", "all"])}
    ),
    "AF_PACKET": lambda d: _flow(
        d,
        stack="af_packet",
        user_buffer_bytes=f"{d.choice([2, 8, 64])} MiB",
        **{"queues.software": d.choice([64, 512, 1024])},
    ),
    "A switch with virtio guests": lambda d: _dpdk(
        d, stack="vhost", guest_ring=d.choice([256, 1024]), cat_mask=d.choice(["0x003", "0x0ff"])
    ),
    "Device to device": _onward,
    "DPDK, inlined packets": lambda d: _flow(
        d, driver="mlx5", cores=8, tx_inline=True, packet_bytes=256, rx_ring=d.choice([4096, 8192])
    ),
    "Storage, one or two blocks in flight": lambda d: (
        _disk(d, queue_depth=d.choice([1, 1, 2]), block_bytes=f"{d.choice([1, 2, 8])} MiB")
        | {"touch": d.choice(["all", "all", 256])}
    ),
    "Storage, sent on": lambda d: _disk(d, then="send"),
    "Storage, encrypted": lambda d: _disk(d, then="encrypt", streaming_stores=d.random() < 0.3),
    "Storage, written to disk": lambda d: _disk(d, direction="write", cat_mask="0x00f"),
    "Zipf neighbours": lambda d: _neighbour(d, pattern="zipf", zipf_exponent=d.choice([0.7, 0.99])),
    "Neighbours that share lines": lambda d: _neighbour(d, shared=True),
    "A remote device": lambda d: _dpdk(d, device_socket=1),
    "Remote cores": lambda d: _dpdk(d, device_socket=1, memory_socket=1),
    "Sub-NUMA clusters": lambda d: _dpdk(d, snc=2, node=d.choice([0, 1, "interleave"])),
    "SMT": lambda d: _dpdk(d, smt=True, touch="all", rx_ring=d.choice([512, 1024])),
}


def case(family: str, seed: int) -> Scenario:
    draw = random.Random(f"{family} {seed}")
    preset = draw.choice(["xeon-gold-6140"] * 2 + ["xeon-silver-4314", "xeon-gold-6438m"])
    keys = FAMILIES[family](draw) | {"name": "first", "ddio_ways": draw.choice([2, 2, 4])}
    return Scenario.build(preset, **keys)


def compare(family: str, seed: int) -> Comparison:
    return agreement.compare(scaled_down(case(family, seed), SHRINK)[0], seed)


def main() -> None:
    found = {family: [compare(family, seed) for seed in range(CASES)] for family in FAMILIES}
    rows = [
        [family, summary(unsaturated(own)), summary([100 * each.traffic_error for each in own])]
        for family, own in found.items()
    ]
    write_report(
        "stacks",
        f"""# Stacks and topologies: model against simulator

Written by `python -m validation.stacks`. All figures are simulated.
{CHOSEN}
Both sides read the same pools and tables, so agreement tests the mathematics, and says nothing of
whether a stack is described rightly.

Each row has {CASES} seeded cases on Skylake, Ice Lake and Sapphire Rapids caches, scaled down
{SHRINK} times. The simulator runs LRU on the random layout, and the model gives its `lru` figure.
The rates are the three hit rates and `llc_miss`, without those that both sides put below 2% or
above 98%. Errors are mean / 95th percentile / maximum; the target is a mean of {TARGET_POINTS}.

{markdown_table(["", "Rates, in points", "Memory traffic, in % of the bytes accessed"], rows)}

## The largest errors

{worst_table((each for own in found.values() for each in own), 8)}
""",
    )
    if any(fmean(unsaturated(own) or [0]) > TARGET_POINTS for own in found.values()):
        raise SystemExit("the model misses its target")


if __name__ == "__main__":
    main()
