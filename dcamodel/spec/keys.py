"""The keys of a scenario: which field each sets, and how its value is read and written."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from dcamodel.base import limits, units
from dcamodel.base.errors import InputError, located, require_table, shown, unknown
from dcamodel.base.masks import format_mask, parse_mask
from dcamodel.base.units import LINE_BYTES
from dcamodel.spec import values
from dcamodel.spec.machine.machine import RETIRED_KEYS, Machine
from dcamodel.spec.machine.pcie import parse_link
from dcamodel.spec.machine.protocols import bundled_names, read_protocol
from dcamodel.spec.observed import Observed
from dcamodel.spec.workload.drivers import DRIVERS
from dcamodel.spec.workload.kinds import Queues, Service, Workload, implied_defaults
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
    table = require_table(table)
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


def dump_table(source: object, keys: Mapping[str, Key], base: object = None) -> dict[str, Any]:
    """The inverse of `parse_table`, without the keys that are as in `base`, or at their default."""
    implied = implied_defaults(vars(source))
    return {
        name: key.dump(value)
        for name, key in keys.items()
        if (value := getattr(source, key.field))
        != implied.get(key.field, getattr(base or type(source), key.field, None))
    }


def _cpus(cores: int | tuple[int, ...]) -> dict[str, Any]:
    return {"cpus": cores, "cores": len(cores)} if isinstance(cores, tuple) else {"cpus": None}


def _cores_alike(workload: Any) -> bool:
    if workload.kind != "network":
        return _not_zipf(workload)
    listed = (workload.core_shares, *vars(workload.queues).values())
    return not workload.tx_inline and not any(isinstance(each, tuple) for each in listed)


def _not_zipf(workload: Any) -> bool:
    """A Zipf working set has as many pools as its size needs."""
    skewed = getattr(workload, "app_zipf_exponent", 0)
    return not skewed and getattr(workload, "pattern", "") != "zipf"


def _private_and_even(flow: Any) -> bool:
    return _not_zipf(flow) and not flow.app_shared


def _table(**keys: Key) -> dict[str, Key]:
    """`{}` in a key's field stands for its name."""
    return {name: key._replace(field=key.field.format(name)) for name, key in keys.items()}


def _key(parse: Callable[[Any], Any], label: str = "", field: str = "{}", **facts: Any) -> Key:
    return Key(field, parse, label=label, **facts)


def _count(least: int, most: int, label: str = "", unit: str = "", **facts: Any) -> Key:
    return _key(partial(units.parse_count, least=least, most=most), label, unit=unit, **facts)


def _number(least: float, most: float, label: str = "", unit: str = "", **facts: Any) -> Key:
    return _key(partial(units.parse_number, least=least, most=most), label, unit=unit, **facts)


def _size(least: int, most: int, label: str, **facts: Any) -> Key:
    return _key(partial(units.parse_bytes, least=least, most=most), label, unit="bytes", **facts)


def _choice(*choices: str) -> Key:
    return _key(partial(values.parse_choice, choices=choices))


def _time(label: str, **facts: Any) -> Key:
    return _key(units.parse_seconds, label, "{}_s", dump="{!r} s".format, unit="s", **facts)


def _bandwidth(label: str, **facts: Any) -> Key:
    parse = partial(units.parse_bytes_per_s, least=1.0)
    return _key(parse, label, unit="B/s", number=True, **facts)


def _rate(label: str, **facts: Any) -> Key:
    dump = "{0.value!r} {0.unit}".format
    return _key(units.parse_network_rate, label, dump=dump, unit="B/s", **facts)


def _queue(label: str) -> Key:
    return _key(values.parse_per_core, label, unit="packets a core", number=True)


def _scenario(tables: Any) -> object:
    from dcamodel.spec.scenario import Scenario

    if not isinstance(tables, Scenario | Mapping):
        raise InputError(f"expected the tables of a scenario, got {shown(tables)}")
    return tables if isinstance(tables, Scenario) else Scenario.from_dict(tables).unobserved()


def _nested(build: Callable[..., object], keys: Mapping[str, Key]) -> Key:
    dump = partial(dump_table, keys=keys)
    return _key(lambda table: build(**parse_table(table, keys)), dump=dump, table=keys)


_FLAG = _key(values.parse_flag)
_SOCKET = _count(0, limits.SOCKETS - 1)
_working_set = partial(_size, most=limits.WORKING_SET_BYTES, field="{}_bytes")

PRESET = Key("preset", str, required=True, label="CPU")
MACHINE = _table(
    cores=_count(1, limits.CORES, "cores", "count"),
    llc_slices=_count(1, limits.CORES, "LLC slices", "count"),
    llc_sets=_count(1, limits.SETS, "LLC sets", "count", number=True),
    llc_ways=_count(1, limits.WAYS, "LLC ways", "count"),
    l2_sets=_count(1, limits.SETS, "L2 sets", "count", number=True),
    l2_ways=_count(1, limits.WAYS, "L2 ways", "count"),
    inclusive=_FLAG,
    memory_peak=_bandwidth("peak memory bandwidth", field="{}_bytes_per_s"),
    ddio_ways=_count(0, limits.WAYS, "DDIO ways", "count", number=True),
    sweeper=_FLAG,
    ideal_ddio=_FLAG,
    snc=_count(1, limits.CLUSTERS, "Sub-NUMA clusters", "count"),
    smt=_key(values.parse_flag, "SMT"),
    protocol=_key(read_protocol, dump=lambda table: table.to_dict()),
    measured_protocol=_key(lambda name: values.parse_choice(name, bundled_names())),
    prefetch_lines=_count(0, 64, "prefetch distance", "lines"),
    spare=_number(0, 1000, number=True),
    fragility=_number(0, 1e6, number=True),
    refill=_key(units.parse_fraction, number=True),
    ripple=_number(0, 100, number=True),
    scatter=_number(0, 100, number=True),
    shared_ways=_count(0, limits.WAYS),
    cpu_read_moves_to=_choice("shared", "l2"),
    migration_laps=_count(1, 10**7),
    l2_latency=_time("L2 latency"),
    llc_latency=_time("LLC latency", number=True),
    memory_latency=_time("memory latency", number=True),
    retention=_key(units.parse_fraction),
    parked=_key(units.parse_fraction),
    residents=_key(units.parse_fraction, number=True),
    evenness=_key(units.parse_fraction, number=True),
    churn_packets=_number(1, limits.BUFFERS, number=True),
    header_lines=_count(1, 64),
    overrun_lines=_count(0, 64),
    completion_lines=_number(0, 8),
    range_floor=_key(units.parse_fraction),
    range_cap=_key(units.parse_fraction),
    range_scale=_key(units.parse_fraction),
)
QUEUES = _table(
    rx=_queue("RX backlog"),
    software=_queue("software queue"),
    tx=_queue("TX queue"),
    recycle=_queue("recycle queue"),
    swing=_queue("backlog's swing"),
)
SERVICE = _table(
    cost=_time("cost of a packet", required=True, number=True),
    batch=_count(1, limits.RING, "batch", "packets"),
    batch_cost=_time("cost of a batch"),
    arrivals=_choice("uniform", "poisson", "bursts"),
    burst=_count(1, limits.RING, "burst", "packets"),
    stall=_time("stall"),
    stall_every=_time("time between stalls"),
    miss_overlap=_number(1, 1024),
)
_SEEN = _table(
    drop_rate=_key(values.parse_drop_rate, "loss"),
    throughput=_rate("throughput"),
    loss_free=_rate("loss-free rate"),
    latency=_time("mean latency"),
    p99=_time("p99 latency"),
    busy=_key(units.parse_fraction, "busiest core's load"),
    peak_rx=_number(0, limits.RING, "peak RX queue", "packets"),
)
OBSERVED = _SEEN | _table(under=_key(_scenario, dump=lambda scenario: scenario.to_dict()))
MEASURED = _SEEN | _table(
    rate=_rate("offered rate"), memory_bytes_per_s=_key(units.parse_bytes_per_s)
)
_TENANT = _table(
    name=_key(values.parse_text),
    cores=_key(values.parse_cores, required=True, unit="count", number=_cores_alike, also=_cpus),
    cat_mask=_key(parse_mask, "CAT mask", dump=format_mask),
    priority=_choice("high", "low"),
    access=_choice("write", "read"),
    cgroup=_key(values.parse_text),
    min_ways=_count(1, limits.WAYS),
    pinned=_FLAG,
    demote=_FLAG,
    socket=_SOCKET,
    memory_socket=_SOCKET,
    node=_key(values.parse_node),
)
_DEVICE = _table(
    touch=_key(values.parse_touch, "touched part", unit="lines"),
    ddio=_key(values.parse_flag, "device's DDIO"),
    device=_key(values.parse_device),
    pcie=_key(parse_link, "PCIe link", dump=str),
    device_socket=_SOCKET,
)
NETWORK = _TENANT | _table(
    stack=_key(values.parse_stack),
    driver=_choice(*DRIVERS),
    verb=_choice("send", "write", "read"),
    mode=_choice("forward", "receive", "transmit"),
    rx_ring=_count(1, limits.RING, "RX ring", "descriptors", number=True),
    tx_ring=_count(1, limits.RING, "TX ring", "descriptors", number=True),
    rings_per_core=_count(1, limits.CORES),
    packet_bytes=_key(
        values.parse_packet_sizes,
        "packet size",
        field="packet_sizes",
        dump=values.dump_packet_sizes,
        required=True,
        unit="bytes",
    ),
    rate=_rate("offered rate", required=True, number=True),
    **_DEVICE,
    pool_buffers=_count(1, limits.BUFFERS, "pool", "buffers a core", number=True),
    pool_cache=_count(0, limits.BUFFERS, "pool's cache", "buffers", number=True),
    writes=_key(values.parse_touch, "rewritten part", unit="lines"),
    user_buffer_bytes=_size(LINE_BYTES, limits.BLOCK_BYTES, "user buffer", number=True),
    guest_ring=_count(1, limits.RING, "guest's ring", "buffers", number=True),
    then=_choice("forward"),
    tx_inline=_key(values.parse_flag, "TX inlining"),
    core_shares=_key(values.parse_shares),
    aligned=_FLAG,
    stride_bytes=_size(LINE_BYTES, 1 << 21, "buffer stride", also=lambda _: {"stride_given": True}),
    app_working_set=_working_set(0, label="application's working set", number=_private_and_even),
    app_lines_per_packet=_number(
        1e-6, 1e6, "application's accesses", "lines a packet", number=_not_zipf
    ),
    app_zipf_exponent=_number(0, 4),
    app_shared=_FLAG,
    app_access=_choice("write", "read"),
    queues=_nested(Queues, QUEUES),
    service=_nested(Service, SERVICE),
    transport=_choice("tcp", "udp"),
    rtt=_time("round trip", number=True),
    flows=_count(1, limits.BUFFERS),
    observed=_nested(Observed, OBSERVED),
)
STORAGE = _TENANT | _table(
    block_bytes=_size(LINE_BYTES, limits.BLOCK_BYTES, "block size", required=True, number=True),
    queue_depth=_count(1, limits.QUEUE_DEPTH, "queue depth", "blocks", required=True, number=True),
    rate=_bandwidth("offered rate", field="bytes_per_s", required=True),
    **_DEVICE,
    direction=_choice("read", "write"),
    then=_choice("send", "encrypt"),
    streaming_stores=_FLAG,
    wait_blocks=_number(0.01, limits.QUEUE_DEPTH),
)
MEMORY = _TENANT | _table(
    working_set=_working_set(LINE_BYTES, label="working set", required=True, number=_not_zipf),
    pattern=_choice("random", "sequential", "zipf"),
    zipf_exponent=_number(0, 4),
    shared=_FLAG,
    miss_overlap=SERVICE["miss_overlap"],
    bandwidth_limit=_bandwidth("bandwidth limit"),
    rate=STORAGE["rate"],
)
WORKLOAD = {"network": NETWORK, "storage": STORAGE, "memory": MEMORY}


def _dotted(keys: Mapping[str, Key]) -> dict[str, Key]:
    """A table's keys, and those of the tables within it, such as `queues.rx`."""
    inner = {
        f"{outer}.{name}": key._replace(field=f"{table.field}.{key.field}")
        for outer, table in keys.items()
        for name, key in (table.table or {}).items()
    }
    return {**keys, **inner}


DOTTED = {kind: _dotted(keys) for kind, keys in WORKLOAD.items()}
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
