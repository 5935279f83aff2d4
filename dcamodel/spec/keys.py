"""The keys of a scenario: which field each sets, and how its value is read and written."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from dcamodel.base import limits
from dcamodel.base.errors import InputError, located, shown, unknown
from dcamodel.base.masks import format_mask, parse_mask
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
from dcamodel.spec import values
from dcamodel.spec.machine.machine import RETIRED_KEYS, Machine
from dcamodel.spec.machine.pcie import parse_link
from dcamodel.spec.machine.protocols import bundled_names, read_protocol
from dcamodel.spec.observed import Observed
from dcamodel.spec.workload.drivers import DRIVERS
from dcamodel.spec.workload.kinds import (
    Queues,
    Service,
    Workload,
    implied_defaults,
)
from dcamodel.spec.workload.stack import Stack


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


class Key(NamedTuple):
    """All that is known of one key."""

    field: str
    parse: Callable[[Any], Any]
    dump: Callable[[Any], Any] = _plain
    required: bool = False
    label: str = ""  # in words; the key's own name if there is none
    unit: str = ""  # "bytes", "s" and "B/s" take prefixes; any other is only shown
    # Whether it changes only numbers in the model, so that its values can be solved as an array.
    # A function says so of one machine or workload.
    number: bool | Callable[[Any], bool] = False
    also: Callable[[Any], dict[str, Any]] | None = None  # further fields that its value sets
    table: Mapping[str, "Key"] | None = None  # the keys within, if it is a table

    def fields(self, value: object) -> dict[str, Any]:
        """What a value, as a user writes it, sets."""
        parsed = self.parse(value)
        return {self.field: parsed, **(self.also(parsed) if self.also else {})}


def parse_table(table: object, keys: Mapping[str, Key]) -> dict[str, Any]:
    """Turn a table of keys into the fields that they set."""
    if not isinstance(table, Mapping):
        raise InputError(f"expected a table of keys, got {shown(table)}")
    fields: dict[str, Any] = {}
    for name, value in table.items():
        if name not in keys:
            raise unknown("key", name, offered(keys))
        with located(name):
            fields |= keys[name].fields(value)
    for name, key in keys.items():
        if key.required and name not in table:
            raise InputError(f"{name}: is required")
    return fields


def offered(names: Iterable[str]) -> list[str]:
    """Without the keys that are read only so that old files open."""
    return [name for name in dict.fromkeys(names) if name not in (*RETIRED_KEYS, "overrun_lines")]


def dump_table(source: object, keys: Mapping[str, Key]) -> dict[str, Any]:
    """The inverse of `parse_table`, without the keys that stand at their default."""
    implied = implied_defaults(vars(source))
    return {
        name: key.dump(value)
        for name, key in keys.items()
        if (value := getattr(source, key.field))
        != implied.get(key.field, getattr(type(source), key.field, None))
    }


def _cpus(cores: int | tuple[int, ...]) -> dict[str, Any]:
    return {"cpus": cores, "cores": len(cores)} if isinstance(cores, tuple) else {"cpus": None}


def _cores_are_alike(workload: Any) -> bool:
    if workload.kind != "network":
        return _not_zipf(workload)
    listed = (workload.core_shares, *vars(workload.queues).values())
    return not workload.tx_inline and not any(isinstance(each, tuple) for each in listed)


def _not_zipf(workload: Any) -> bool:
    """A Zipf working set has as many pools as its size needs."""
    skewed = getattr(workload, "app_zipf_exponent", 0)
    return not skewed and getattr(workload, "pattern", "") != "zipf"


def _count(field: str, least: int, most: int, label: str = "", unit: str = "", **more: Any) -> Key:
    return Key(field, partial(parse_count, least=least, most=most), label=label, unit=unit, **more)


def _number(field: str, least: float, most: float, **more: Any) -> Key:
    return Key(field, partial(parse_number, least=least, most=most), **more)


def _size(field: str, least: int, most: int, label: str, **more: Any) -> Key:
    parse = partial(parse_bytes, least=least, most=most)
    return Key(field, parse, label=label, unit="bytes", **more)


def _choice(field: str, *choices: str) -> Key:
    return Key(field, partial(values.parse_choice, choices=choices))


def _time(field: str, label: str, **more: Any) -> Key:
    return Key(field, parse_seconds, "{!r} s".format, label=label, unit="s", **more)


def _bandwidth(field: str, label: str, **more: Any) -> Key:
    parse = partial(parse_bytes_per_s, least=1.0)
    return Key(field, parse, label=label, unit="B/s", number=True, **more)


def _rate(field: str, label: str, **facts: Any) -> Key:
    dump = "{0.value!r} {0.unit}".format
    return Key(field, parse_network_rate, dump, label=label, unit="B/s", **facts)


def _scenario(tables: Any) -> object:
    from dcamodel.spec.scenario import Scenario

    if not isinstance(tables, Scenario | Mapping):
        raise InputError(f"expected the tables of a scenario, got {shown(tables)}")
    return tables if isinstance(tables, Scenario) else Scenario.from_dict(tables).unobserved()


def _nested(field: str, build: Callable[..., object], keys: Mapping[str, Key]) -> Key:
    dump = partial(dump_table, keys=keys)
    return Key(field, lambda table: build(**parse_table(table, keys)), dump, table=keys)


PRESET = Key("preset", str, required=True, label="CPU")
MACHINE = {
    "cores": _count("cores", 1, limits.CORES, "cores", "count"),
    "llc_slices": _count("llc_slices", 1, limits.CORES, "LLC slices", "count"),
    "llc_sets": _count("llc_sets", 1, limits.SETS, "LLC sets", "count", number=True),
    "llc_ways": _count("llc_ways", 1, limits.WAYS, "LLC ways", "count"),
    "l2_sets": _count("l2_sets", 1, limits.SETS, "L2 sets", "count", number=True),
    "l2_ways": _count("l2_ways", 1, limits.WAYS, "L2 ways", "count"),
    "inclusive": Key("inclusive", values.parse_flag),
    "memory_peak": _bandwidth("memory_peak_bytes_per_s", "peak memory bandwidth"),
    "ddio_ways": _count("ddio_ways", 0, limits.WAYS, "DDIO ways", "count", number=True),
    "sweeper": Key("sweeper", values.parse_flag),
    "ideal_ddio": Key("ideal_ddio", values.parse_flag),
    "snc": _count("snc", 1, limits.CLUSTERS, "Sub-NUMA clusters", "count"),
    "smt": Key("smt", values.parse_flag, label="SMT"),
    "protocol": Key("protocol", read_protocol, lambda table: table.to_dict()),
    "measured_protocol": Key(
        "measured_protocol", lambda name: values.parse_choice(name, bundled_names())
    ),
    "prefetch_lines": _count("prefetch_lines", 0, 64, "prefetch distance", "lines"),
    "spare": _number("spare", 0, 1000, number=True),
    "fragility": _number("fragility", 0, 1e6, number=True),
    "refill": Key("refill", parse_fraction, number=True),
    "ripple": _number("ripple", 0, 100, number=True),
    "scatter": _number("scatter", 0, 100, number=True),
    "shared_ways": _count("shared_ways", 0, limits.WAYS),
    "cpu_read_moves_to": _choice("cpu_read_moves_to", "shared", "l2"),
    "migration_laps": _count("migration_laps", 1, 10**7),
    "l2_latency": _time("l2_latency_s", "L2 latency"),
    "llc_latency": _time("llc_latency_s", "LLC latency", number=True),
    "memory_latency": _time("memory_latency_s", "memory latency", number=True),
    "retention": Key("retention", parse_fraction),
    "parked": Key("parked", parse_fraction),
    "residents": Key("residents", parse_fraction, number=True),
    "evenness": Key("evenness", parse_fraction, number=True),
    "churn_packets": _number("churn_packets", 1, limits.BUFFERS, number=True),
    "header_lines": _count("header_lines", 1, 64),
    "overrun_lines": _count("overrun_lines", 0, 64),
    "completion_lines": _number("completion_lines", 0, 8),
    "range_floor": Key("range_floor", parse_fraction),
    "range_cap": Key("range_cap", parse_fraction),
    "range_scale": Key("range_scale", parse_fraction),
}
QUEUES = {
    name: Key(name, values.parse_per_core, label=label, unit="packets a core", number=True)
    for name, label in {
        "rx": "RX backlog",
        "software": "software queue",
        "tx": "TX queue",
        "recycle": "recycle queue",
        "swing": "backlog's swing",
    }.items()
}
SERVICE = {
    "cost": _time("cost_s", "cost of a packet", required=True, number=True),
    "batch": _count("batch", 1, limits.RING, "batch", "packets"),
    "batch_cost": _time("batch_cost_s", "cost of a batch"),
    "arrivals": _choice("arrivals", "uniform", "poisson", "bursts"),
    "burst": _count("burst", 1, limits.RING, "burst", "packets"),
    "stall": _time("stall_s", "stall"),
    "stall_every": _time("stall_every_s", "time between stalls"),
    "miss_overlap": _number("miss_overlap", 1, 1024),
}
_SEEN = {
    "drop_rate": Key("drop_rate", values.parse_drop_rate, label="loss"),
    "throughput": _rate("throughput", "throughput"),
    "loss_free": _rate("loss_free", "loss-free rate"),
    "latency": _time("latency_s", "mean latency"),
    "p99": _time("p99_s", "p99 latency"),
    "busy": Key("busy", parse_fraction, label="busiest core's load"),
    "peak_rx": _number("peak_rx", 0, limits.RING, label="peak RX queue", unit="packets"),
}
OBSERVED = {**_SEEN, "under": Key("under", _scenario, lambda scenario: scenario.to_dict())}
MEASURED = {
    **_SEEN,
    "rate": _rate("rate", "offered rate"),
    "memory_bytes_per_s": Key("memory_bytes_per_s", parse_bytes_per_s),
}
_TENANT = {
    "name": Key("name", values.parse_text),
    "cores": Key(
        "cores",
        values.parse_cores,
        required=True,
        unit="count",
        number=_cores_are_alike,
        also=_cpus,
    ),
    "cat_mask": Key("cat_mask", parse_mask, format_mask, label="CAT mask"),
    "priority": _choice("priority", "high", "low"),
    "access": _choice("access", "write", "read"),
    "cgroup": Key("cgroup", values.parse_text),
    "min_ways": _count("min_ways", 1, limits.WAYS),
    "pinned": Key("pinned", values.parse_flag),
    "demote": Key("demote", values.parse_flag),
    "socket": _count("socket", 0, limits.SOCKETS - 1),
    "memory_socket": _count("memory_socket", 0, limits.SOCKETS - 1),
    "node": Key("node", values.parse_node),
}
_DEVICE = {
    "touch": Key("touch", values.parse_touch, label="touched part", unit="lines"),
    "ddio": Key("ddio", values.parse_flag, label="device's DDIO"),
    "device": Key("device", values.parse_device),
    "pcie": Key("pcie", parse_link, str, label="PCIe link"),
    "device_socket": _count("device_socket", 0, limits.SOCKETS - 1),
}
NETWORK = {
    **_TENANT,
    "stack": Key("stack", values.parse_stack),
    "driver": _choice("driver", *DRIVERS),
    "verb": _choice("verb", "send", "write", "read"),
    "mode": _choice("mode", "forward", "receive", "transmit"),
    "rx_ring": _count("rx_ring", 1, limits.RING, "RX ring", "descriptors", number=True),
    "tx_ring": _count("tx_ring", 1, limits.RING, "TX ring", "descriptors", number=True),
    "rings_per_core": _count("rings_per_core", 1, limits.CORES),
    "packet_bytes": Key(
        "packet_sizes",
        values.parse_packet_sizes,
        values.dump_packet_sizes,
        required=True,
        label="packet size",
        unit="bytes",
    ),
    "rate": _rate("rate", "offered rate", required=True, number=True),
    **_DEVICE,
    "pool_buffers": _count(
        "pool_buffers", 1, limits.BUFFERS, "pool", "buffers a core", number=True
    ),
    "pool_cache": _count("pool_cache", 0, limits.BUFFERS, "pool's cache", "buffers", number=True),
    "writes": Key("writes", values.parse_touch, label="rewritten part", unit="lines"),
    "user_buffer_bytes": _size(
        "user_buffer_bytes", LINE_BYTES, limits.BLOCK_BYTES, "user buffer", number=True
    ),
    "guest_ring": _count("guest_ring", 1, limits.RING, "guest's ring", "buffers", number=True),
    "then": _choice("then", "forward"),
    "tx_inline": Key("tx_inline", values.parse_flag, label="TX inlining"),
    "core_shares": Key("core_shares", values.parse_shares),
    "aligned": Key("aligned", values.parse_flag),
    "stride_bytes": _size(
        "stride_bytes", LINE_BYTES, 1 << 21, "buffer stride", also=lambda _: {"stride_given": True}
    ),
    "app_working_set": _size(
        "app_working_set_bytes",
        0,
        limits.WORKING_SET_BYTES,
        "application's working set",
        number=lambda flow: _not_zipf(flow) and not flow.app_shared,
    ),
    "app_lines_per_packet": _number(
        "app_lines_per_packet",
        1e-6,
        1e6,
        label="application's accesses",
        unit="lines a packet",
        number=_not_zipf,
    ),
    "app_zipf_exponent": _number("app_zipf_exponent", 0, 4),
    "app_shared": Key("app_shared", values.parse_flag),
    "app_access": _choice("app_access", "write", "read"),
    "queues": _nested("queues", Queues, QUEUES),
    "service": _nested("service", Service, SERVICE),
    "transport": _choice("transport", "tcp", "udp"),
    "rtt": _time("rtt_s", "round trip", number=True),
    "flows": _count("flows", 1, limits.BUFFERS),
    "observed": _nested("observed", Observed, OBSERVED),
}
STORAGE = {
    **_TENANT,
    "block_bytes": _size(
        "block_bytes", LINE_BYTES, limits.BLOCK_BYTES, "block size", required=True, number=True
    ),
    "queue_depth": _count(
        "queue_depth", 1, limits.QUEUE_DEPTH, "queue depth", "blocks", required=True, number=True
    ),
    "rate": _bandwidth("bytes_per_s", "offered rate", required=True),
    **_DEVICE,
    "direction": _choice("direction", "read", "write"),
    "then": _choice("then", "send", "encrypt"),
    "streaming_stores": Key("streaming_stores", values.parse_flag),
    "wait_blocks": _number("wait_blocks", 0.01, limits.QUEUE_DEPTH),
}
MEMORY = {
    **_TENANT,
    "working_set": _size(
        "working_set_bytes",
        LINE_BYTES,
        limits.WORKING_SET_BYTES,
        "working set",
        required=True,
        number=_not_zipf,
    ),
    "pattern": _choice("pattern", "random", "sequential", "zipf"),
    "zipf_exponent": _number("zipf_exponent", 0, 4),
    "shared": Key("shared", values.parse_flag),
    "miss_overlap": SERVICE["miss_overlap"],
    "bandwidth_limit": _bandwidth("bandwidth_limit", "bandwidth limit"),
    "rate": _bandwidth("bytes_per_s", "offered rate", required=True),
}
WORKLOAD = {"network": NETWORK, "storage": STORAGE, "memory": MEMORY}


def dotted(keys: Mapping[str, Key]) -> dict[str, Key]:
    """A table's keys, and those of the tables within it, such as `queues.rx`."""
    inner = {
        f"{outer}.{name}": key._replace(field=f"{table.field}.{key.field}")
        for outer, table in keys.items()
        for name, key in (table.table or {}).items()
    }
    return {**keys, **inner}


DOTTED = {kind: dotted(keys) for kind, keys in WORKLOAD.items()}
_BY_LAST_WORD = {
    name.rpartition(".")[2]: key
    for keys in ({"preset": PRESET}, MACHINE, *reversed(DOTTED.values()))
    for name, key in reversed(keys.items())
}


def key_named(name: str) -> Key:
    """For its label and unit. The name may be qualified; one that is no key gets no unit."""
    word = name.rpartition(".")[2]
    key = _BY_LAST_WORD.get(word, Key(word, str))
    return key._replace(label=key.label or word.replace("_", " "))


def number_fields(part: Machine | Workload) -> Iterator[str]:
    """The fields that may be arrays, such as `queues.rx`. A user's own stack is given none."""
    if isinstance(getattr(part, "stack", ""), Stack):
        return
    for key in (MACHINE if isinstance(part, Machine) else DOTTED[part.kind]).values():
        if key.number is True or (key.number and key.number(part)):
            yield "rate.value" if key.field == "rate" else key.field


def with_keys(part: Any, given: Mapping[str, object]) -> Any:
    """A copy of a workload with these keys as a user writes them."""
    keys = WORKLOAD[part.kind]
    fields: dict[str, Any] = {}
    for name, value in given.items():
        outer, _, inner = name.partition(".")
        if inner and (table := keys[outer].table):
            within = fields.get(outer, getattr(part, outer))
            fields[outer] = dataclasses.replace(within, **table[inner].fields(value))
        else:
            fields |= keys[name].fields(value)
    return dataclasses.replace(part, **fields)
