"""The keys of a scenario: which field each sets, and how its value is read and written."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from dcamodel.base import limits
from dcamodel.base.errors import InputError, located, shown, unknown
from dcamodel.base.masks import format_mask, parse_cpu_list, parse_mask
from dcamodel.base.units import (
    LINE_BYTES,
    parse_bytes,
    parse_bytes_per_s,
    parse_count,
    parse_fraction,
    parse_network_rate,
    parse_number,
    parse_seconds,
)
from dcamodel.spec.machine.protocols import Protocol, bundled_names, read_protocol
from dcamodel.spec.workload.drivers import DRIVERS
from dcamodel.spec.workload.kinds import (
    ALL_LINES,
    PacketSizes,
    PerCore,
    Queues,
    Service,
    Touch,
    implied_defaults,
)
from dcamodel.spec.workload.stack import Stack
from dcamodel.spec.workload.stacks import STACKS

IMIX = {64: 7, 576: 4, 1500: 1}
# Persian words and some emoji need these, though Python counts them as unprintable.
_JOINERS = str.maketrans("", "", "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}")


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


class Key(NamedTuple):
    field: str
    parse: Callable[[Any], Any]
    dump: Callable[[Any], Any] = _plain
    required: bool = False


def parse_table(table: object, keys: Mapping[str, Key]) -> dict[str, Any]:
    """Turn a table of keys into the fields that they set."""
    if not isinstance(table, Mapping):
        raise InputError(f"expected a table of keys, got {shown(table)}")
    fields = {}
    for name, value in table.items():
        if name not in keys:
            raise unknown("key", name, keys)
        with located(name):
            fields[keys[name].field] = keys[name].parse(value)
    for name, key in keys.items():
        if key.required and name not in table:
            raise InputError(f"{name}: is required")
    return fields


def dump_table(source: object, keys: Mapping[str, Key]) -> dict[str, Any]:
    """The inverse of `parse_table`, without the keys that stand at their default."""
    implied = implied_defaults(vars(source))
    return {
        name: key.dump(value)
        for name, key in keys.items()
        if (value := getattr(source, key.field))
        != implied.get(key.field, getattr(type(source), key.field, None))
    }


def parse_choice(value: object, choices: Iterable[str]) -> str:
    word = value.strip().lower() if isinstance(value, str) else None
    if word is None or word not in choices:
        raise unknown("value", value, choices)
    return word


def _flag(value: object) -> bool:
    if isinstance(value, bool):
        return value
    return parse_choice(value, ("true", "false", "on", "off", "yes", "no")) in ("true", "on", "yes")


def _text(value: object) -> str:
    visible = value.translate(_JOINERS) if isinstance(value, str) else ""
    if not isinstance(value, str) or not visible.strip() or not visible.isprintable():
        raise InputError(f"expected one line of text, got {shown(value)}")
    if len(value) > 255:
        raise InputError("is longer than 255 characters")
    return value.strip()


def _cores(value: object) -> int | tuple[int, ...]:
    """A count, or a CPU list. Bare digits are a count, so one CPU is written `3-3`."""
    if isinstance(value, list | tuple):
        value = ",".join(f"{cpu}-{cpu}" for cpu in value)
    if not isinstance(value, str) or not re.search(r"\d\s*[-–,]", value):
        return parse_count(value, 1, limits.CORES)
    cpus = parse_cpu_list(value)
    parse_count(len(cpus), 1, limits.CORES)
    return cpus


def _touch(value: object) -> Touch:
    if isinstance(value, str) and value.strip()[:1].isalpha():
        return parse_choice(value, ("none", "header", "all"))  # type: ignore[return-value]
    return parse_count(value, 0, ALL_LINES)


def _packet_sizes(value: object) -> PacketSizes:
    if isinstance(value, str) and value.strip()[:1].isalpha():
        parse_choice(value, ("imix",))
        value = IMIX
    weights: dict[int, float] = {}
    for size, weight in (value if isinstance(value, Mapping) else {0: 1}).items():
        size_bytes = parse_bytes(
            size if isinstance(value, Mapping) else value, 1, limits.PACKET_BYTES
        )
        with located(size):
            weights[size_bytes] = weights.get(size_bytes, 0.0) + parse_number(weight, most=1e30)
    total = sum(weights.values())
    if not total:
        raise InputError("needs at least one size with a weight above 0")
    if abs(total - 1) < 1e-12:  # so that a saved distribution reads back bit for bit
        total = 1.0
    return tuple((size, weight / total) for size, weight in sorted(weights.items()) if weight)


def _dump_packet_sizes(sizes: PacketSizes) -> object:
    return sizes[0][0] if len(sizes) == 1 else {str(size): weight for size, weight in sizes}


def _shares(value: object) -> tuple[float, ...]:
    if not isinstance(value, list | tuple) or not value:
        raise InputError(f"expected a list with one weight per core, got {shown(value)}")
    shares = tuple(parse_number(share, most=1e30) for share in value)
    if not min(shares) or max(shares) > min(shares) * limits.SHARE_RATIO:
        raise InputError("every core needs some traffic; leave idle cores out of `cores`")
    return shares


def _per_core(value: object) -> PerCore:
    if isinstance(value, list | tuple):
        return tuple(parse_number(length, most=limits.BUFFERS) for length in value)
    return parse_number(value, most=limits.BUFFERS)


def _stack(value: object) -> str | Stack:
    return value if isinstance(value, Stack) else parse_choice(value, STACKS)


def _device(value: object) -> str:
    """A PCI address in its long form, or any other name, such as an interface's."""
    name = _text(value)
    if re.fullmatch(r"([0-9a-f]{4,5}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", name, re.IGNORECASE):
        return name.lower() if name.count(":") == 2 else f"0000:{name.lower()}"
    return name


def _node(value: object) -> int | str:
    if isinstance(value, str) and value.strip()[:1].isalpha():
        return parse_choice(value, ("interleave",))
    return parse_count(value, 0, limits.CLUSTERS - 1)


def _count(field: str, least: int, most: int, required: bool = False) -> Key:
    return Key(field, partial(parse_count, least=least, most=most), required=required)


def _number(field: str, least: float, most: float) -> Key:
    return Key(field, partial(parse_number, least=least, most=most))


def _size(field: str, least: int, most: int, required: bool = False) -> Key:
    return Key(field, partial(parse_bytes, least=least, most=most), required=required)


def _choice(field: str, *choices: str) -> Key:
    return Key(field, partial(parse_choice, choices=choices))


def _time(field: str, required: bool = False) -> Key:
    return Key(field, parse_seconds, lambda seconds: f"{seconds!r} s", required)


def _bandwidth(field: str, required: bool = False) -> Key:
    return Key(field, partial(parse_bytes_per_s, least=1.0), required=required)


def _nested(field: str, build: Callable[..., object], keys: Mapping[str, Key]) -> Key:
    return Key(
        field, lambda table: build(**parse_table(table, keys)), partial(dump_table, keys=keys)
    )


MACHINE = {
    "cores": _count("cores", 1, limits.CORES),
    "llc_slices": _count("llc_slices", 1, limits.CORES),
    "llc_sets": _count("llc_sets", 1, limits.SETS),
    "llc_ways": _count("llc_ways", 1, limits.WAYS),
    "l2_sets": _count("l2_sets", 1, limits.SETS),
    "l2_ways": _count("l2_ways", 1, limits.WAYS),
    "inclusive": Key("inclusive", _flag),
    "memory_peak": _bandwidth("memory_peak_bytes_per_s"),
    "ddio_ways": _count("ddio_ways", 0, limits.WAYS),
    "sweeper": Key("sweeper", _flag),
    "ideal_ddio": Key("ideal_ddio", _flag),
    "snc": _count("snc", 1, limits.CLUSTERS),
    "smt": Key("smt", _flag),
    "protocol": Key("protocol", read_protocol, Protocol.to_dict),
    "measured_protocol": Key("measured_protocol", lambda name: parse_choice(name, bundled_names())),
    "prefetch_lines": _count("prefetch_lines", 0, 64),
    "spare": _number("spare", 0, 1000),
    "fragility": _number("fragility", 0, 1e6),
    "refill": Key("refill", parse_fraction),
    "ripple": _number("ripple", 0, 100),
    "scatter": _number("scatter", 0, 100),
    "shared_ways": _count("shared_ways", 0, limits.WAYS),
    "cpu_read_moves_to": _choice("cpu_read_moves_to", "shared", "l2"),
    "migration_laps": _count("migration_laps", 1, 10**7),
    "l2_latency": _time("l2_latency_s"),
    "llc_latency": _time("llc_latency_s"),
    "memory_latency": _time("memory_latency_s"),
    "retention": Key("retention", parse_fraction),
    "parked": Key("parked", parse_fraction),
    "evenness": Key("evenness", parse_fraction),
    "churn_packets": _number("churn_packets", 1, limits.BUFFERS),
    "header_lines": _count("header_lines", 1, 64),
    "overrun_lines": _count("overrun_lines", 0, 64),
    "completion_lines": _number("completion_lines", 0, 8),
    "range_floor": Key("range_floor", parse_fraction),
    "range_cap": Key("range_cap", parse_fraction),
    "range_scale": Key("range_scale", parse_fraction),
}
QUEUES = {name: Key(name, _per_core) for name in ("rx", "software", "tx", "recycle", "swing")}
SERVICE = {
    "cost": _time("cost_s", required=True),
    "batch": _count("batch", 1, limits.RING),
    "batch_cost": _time("batch_cost_s"),
    "arrivals": _choice("arrivals", "uniform", "poisson", "bursts"),
    "burst": _count("burst", 1, limits.RING),
    "stall": _time("stall_s"),
    "stall_every": _time("stall_every_s"),
    "miss_overlap": _number("miss_overlap", 1, 1024),
}
_TENANT = {
    "name": Key("name", _text),
    "cores": Key("cores", _cores, required=True),
    "cat_mask": Key("cat_mask", parse_mask, format_mask),
    "priority": _choice("priority", "high", "low"),
    "access": _choice("access", "write", "read"),
    "cgroup": Key("cgroup", _text),
    "min_ways": _count("min_ways", 1, limits.WAYS),
    "pinned": Key("pinned", _flag),
    "demote": Key("demote", _flag),
    "socket": _count("socket", 0, limits.SOCKETS - 1),
    "memory_socket": _count("memory_socket", 0, limits.SOCKETS - 1),
    "node": Key("node", _node),
}
_DEVICE = {
    "touch": Key("touch", _touch),
    "ddio": Key("ddio", _flag),
    "device": Key("device", _device),
    "device_socket": _count("device_socket", 0, limits.SOCKETS - 1),
}
NETWORK = {
    **_TENANT,
    "stack": Key("stack", _stack),
    "driver": _choice("driver", *DRIVERS),
    "verb": _choice("verb", "send", "write", "read"),
    "mode": _choice("mode", "forward", "receive", "transmit"),
    "rx_ring": _count("rx_ring", 1, limits.RING),
    "tx_ring": _count("tx_ring", 1, limits.RING),
    "rings_per_core": _count("rings_per_core", 1, limits.CORES),
    "packet_bytes": Key("packet_sizes", _packet_sizes, _dump_packet_sizes, required=True),
    "rate": Key("rate", parse_network_rate, lambda rate: f"{rate.value!r} {rate.unit}", True),
    **_DEVICE,
    "pool_buffers": _count("pool_buffers", 1, limits.BUFFERS),
    "pool_cache": _count("pool_cache", 0, limits.BUFFERS),
    "writes": Key("writes", _touch),
    "user_buffer_bytes": _size("user_buffer_bytes", LINE_BYTES, limits.BLOCK_BYTES),
    "core_shares": Key("core_shares", _shares),
    "aligned": Key("aligned", _flag),
    "stride_bytes": _size("stride_bytes", LINE_BYTES, 1 << 21),
    "app_working_set": _size("app_working_set_bytes", 0, limits.WORKING_SET_BYTES),
    "app_lines_per_packet": _number("app_lines_per_packet", 1e-6, 1e6),
    "app_zipf_exponent": _number("app_zipf_exponent", 0, 4),
    "app_shared": Key("app_shared", _flag),
    "app_access": _choice("app_access", "write", "read"),
    "queues": _nested("queues", Queues, QUEUES),
    "service": _nested("service", Service, SERVICE),
}
STORAGE = {
    **_TENANT,
    "block_bytes": _size("block_bytes", LINE_BYTES, limits.BLOCK_BYTES, required=True),
    "queue_depth": _count("queue_depth", 1, limits.QUEUE_DEPTH, required=True),
    "rate": _bandwidth("bytes_per_s", required=True),
    **_DEVICE,
    "direction": _choice("direction", "read", "write"),
    "then": _choice("then", "send", "encrypt"),
    "streaming_stores": Key("streaming_stores", _flag),
    "wait_blocks": _number("wait_blocks", 0.01, limits.QUEUE_DEPTH),
}
MEMORY = {
    **_TENANT,
    "working_set": _size("working_set_bytes", LINE_BYTES, limits.WORKING_SET_BYTES, True),
    "pattern": _choice("pattern", "random", "sequential", "zipf"),
    "zipf_exponent": _number("zipf_exponent", 0, 4),
    "shared": Key("shared", _flag),
    "rate": _bandwidth("bytes_per_s", required=True),
}
WORKLOAD = {"network": NETWORK, "storage": STORAGE, "memory": MEMORY}
