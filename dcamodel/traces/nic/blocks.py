"""The output of ethtool, testpmd and DPDK's telemetry, as text or JSON, cut into blocks."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from dcamodel.base.errors import InputError
from dcamodel.traces.nic.drivers import counts_traffic
from dcamodel.traces.text.cells import plain_line, read_count

Kind = Literal[
    "counters", "rings", "channels", "settings", "facts", "application", "cleared", "skipped"
]

COUNTERS_LIMIT = 200_000
_JSON_LIMIT = 1 << 24  # characters of one reply
_TEXT_LIMIT = 300  # characters of a line that can hold a counter
_COMMAND_LIMIT = 2000  # of one that can hold testpmd's flags
_LARGEST_COUNT = 1 << 64
_JSON_START = re.compile(r'\{\s*("|$)|^\s*\[\s*(\{|$)')
_JSON_MARKS = re.compile(r'"[^"]*"|[\[\]{}]')
_TRAILING_COMMA = re.compile(r",(?=\s{0,200}[\]}])")  # left where lines were deleted
_TESTPMD_PAIR = re.compile(r"\b([rt]x-[a-z]+): *(\d[\d,]*)")
_NAME = re.compile(r"[a-z\[\d][\w\[\]#:./() -]*", re.ASCII)
_COMMAND = re.compile(
    r"ethtool .*(?:-S|--statistics) +([\w.@-]+)|(?:/ethdev/\w+,|show port (?=\d+ rxq))(\d+)"
)
# Each opens a block. One that names no port keeps the port of the command or title before it.
_HEADINGS: tuple[tuple[re.Pattern[str], Kind], ...] = (
    # -g and -l start with their maximums; -c, -a, -k and the rest hold no counters.
    (re.compile(r"(?:parameters|features|flags|settings) for (?P<port>[^\s:]+)"), "skipped"),
    (re.compile(r"pre-set maximums"), "skipped"),
    (re.compile(r"current hardware settings"), "settings"),
    # These restart from 0 with each `start`, and repeat the port's names.
    (re.compile(r"forward stat"), "skipped"),
    (re.compile(r"statistics for port (?P<port>\d+) cleared"), "cleared"),
    (re.compile(r"(?:statistics|stats) for (?:port )?(?P<port>[^\s:]+)"), "counters"),
    (re.compile(r"nic statistics"), "counters"),
    (re.compile(r"infos for port (?P<port>\d+)"), "facts"),
)
# Values that are not cumulative, by what ethtool -i, testpmd and telemetry call them.
_FACTS = {
    "driver": "driver",
    "driver name": "driver",
    "driver_name": "driver",
    "nb_rx_queues": "rx_queues",
    "current number of rx queues": "rx_queues",
    "nb_desc": "rx_ring",
    "number of rxds": "rx_ring",
    "number of txds": "tx_ring",
    "version": "version",
    "bus-info": "device",
    "device name": "device",
    "name": "device",
    "used desc count": "peak_rx",
    **{f"{way}-{unit}": f"{way}-{unit}" for way in ("rx", "tx") for unit in ("pps", "bps")},
}
_NAMED_FACTS = {
    "version": r"\d{1,2}\.\d{1,3}[\w.+~-]{0,60}",
    "driver": r"[\w:-]{1,40}",
    "device": r"[\da-f]{4,5}:[\da-f]{2}:[\da-f]{2}\.[0-7]",
}
# What testpmd says of itself as it starts, or was told by its flags.
_TESTPMD_FACTS = {
    "rx_ring": re.compile(r"(?:\brx desc=|(?:--|config all )rxd[= ])(\d{1,7})\b"),
    "tx_ring": re.compile(r"(?:\btx desc=|(?:--|config all )txd[= ])(\d{1,7})\b"),
    "rx_queues": re.compile(
        r"(?:rx queue number: |\brx queues=|(?:--|config all )rxq[= ])(\d{1,4})\b"
    ),
    "cores": re.compile(r"(?:(?:forwarding|-) cores=|--nb-cores[= ])(\d{1,4})\b"),
    "cpu": re.compile(r"logical core (\d{1,4}) \(socket \d+\) forwards"),
    "forwarding": re.compile(r"(?:^\s*(?=\w+ packet forwarding)|--forward-mode[= ])(\w{2,12})"),
}
_COALESCING = re.compile(r"[rt]x-(usecs?|frames?|max-coalesced|aggr)\b")  # `ethtool -c`
_CLOCK_KEY = re.compile(r"time(_?stamp|_s)?|date|ts?|sample|reading")
_SETTINGS = ("rx", "tx", "other", "combined")
_MOST_CHANNELS = 256  # and no driver's largest ring is smaller


@dataclass
class Block:
    """One command's answer about one port. `port` is empty if the output does not name it."""

    kind: Kind
    port: str = ""
    values: dict[str, int] = field(default_factory=dict)
    facts: dict[str, int | str] = field(default_factory=dict)
    unreadable: str = ""  # the first counter of received traffic whose value is no count

    def add(self, name: str, value: object) -> None:
        count = 0 if self.kind != "counters" and value == "n/a" else _count(value)
        if (fact := _FACTS.get(name, "")) in _NAMED_FACTS:
            if isinstance(value, str) and re.fullmatch(_NAMED_FACTS[fact], value, re.ASCII):
                self.facts[fact] = value
        elif self.kind == "skipped" or isinstance(value, list | dict) or _COALESCING.match(name):
            return
        elif count is None:
            if self.kind == "counters" and not self.unreadable and counts_traffic(name):
                self.unreadable = name
        elif fact:
            self.facts[fact] = count
        elif self.kind == "counters" or name in _SETTINGS:
            self.values.setdefault(name, count)  # Intel's DPDK drivers use some names twice
            if len(self.values) > COUNTERS_LIMIT:
                raise InputError(f"has over {COUNTERS_LIMIT:,} counters")


def _count(value: object) -> int | None:
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 30:
        value = int(value)  # a float would round a 64-bit counter
    elif isinstance(value, str):
        count = read_count(value) if value[:1].isdigit() else None
        value = count and count[0]
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return int(value) if 0 <= value <= _LARGEST_COUNT and value == int(value) else None


def read_blocks(lines: Iterable[str]) -> Iterator[Block]:
    block, named, settings_kind, queue = Block("counters"), "", None, ""
    started_port = ""  # the port whose settings testpmd is listing
    numbered = enumerate(map(plain_line, lines), 1)
    for number, line in numbered:
        text = line[:_TEXT_LIMIT].lower()
        if command := _COMMAND.search(line[:_TEXT_LIMIT]):
            yield block
            named = command[1] or command[2]
            block, queue = Block("counters", named), ""
        if start := _JSON_START.search(line):
            yield block
            for document in _documents(line[start.start() :], number, numbered):
                yield from _json_blocks(document, named)
            block, named = Block("counters"), ""
        elif facts := _testpmd_facts(line[:_COMMAND_LIMIT].lower()):
            if "desc=" not in text:  # which belongs to the port above it
                started_port = "".join(re.findall(r"^\s*port (\d+):", text))
            yield Block("facts" if started_port else "application", started_port, facts=facts)
        elif heading := _heading(line[:_TEXT_LIMIT]):
            yield block
            kind, port = heading
            if re.search("(ring|channel) parameters for", text):
                settings_kind = "rings" if "ring param" in text else "channels"
            if kind == "counters":
                block, named, queue = Block(kind, port or named), "", ""
            else:
                block = Block(kind, port or block.port)
            if kind == "settings":
                block.kind, settings_kind = settings_kind or kind, None  # type: ignore[assignment]
        else:
            for name, value in _text_pairs(text):
                if name in ("rx queue#", "tx queue#"):  # vmxnet3 repeats its names under these
                    queue = f"[{value}]: " if name[0] == "r" else f"tx[{value}]: "
                    if name[0] == "t" and "[0]: ucast pkts rx" in block.values:
                        yield block
                        block = Block("counters", block.port)
                    continue
                name = queue + name
                ended = block.kind not in ("counters", "facts") and "_" in name and value.isdigit()
                if ended or (name == next(iter(block.values), None) and block.kind == "counters"):
                    yield block  # readings with no heading
                    block = Block("counters", "" if ended else block.port)
                block.add(name, value)
    yield block


def _heading(line: str) -> tuple[Kind, str] | None:
    lower = line.lower()
    for pattern, kind in _HEADINGS:
        if match := pattern.search(lower):
            return kind, line[slice(*match.span("port"))] if match.groupdict() else ""
    return None


def _testpmd_facts(text: str) -> dict[str, int | str]:
    if not re.search("=|--|forwards|number:|config all", text):
        return {}
    found = {fact: m[1] for fact, pattern in _TESTPMD_FACTS.items() if (m := pattern.search(text))}
    return {fact: int(value) if value.isdecimal() else value for fact, value in found.items()}


def _text_pairs(text: str) -> list[tuple[str, str]]:
    if own := re.fullmatch(r"\s*(bus-info|device name|used desc count) ?[:=] *(\S+)\s*", text):
        return [(own[1], own[2])]
    if pairs := _TESTPMD_PAIR.findall(text):
        return [] if "stats reg" in text else pairs
    name, _, value = text.rpartition(":")
    name = " ".join(name.strip(" \t\"'>").split())
    return [(name, value.strip(" \t\"',"))] if _NAME.fullmatch(name) else []


def _documents(text: str, number: int, later: Iterator[tuple[int, str]]) -> Iterator[Any]:
    """The JSON values that start on this line, which may go on over later ones."""
    parts, depth, length = [], 0, 0
    while True:
        parts.append(text)
        length += len(text) + 1
        depth += sum((mark in "[{") - (mark in "]}") for mark in _JSON_MARKS.findall(text))
        if depth <= 0 or length > _JSON_LIMIT or (following := next(later, None)) is None:
            break
        text = following[1]
    whole, position = _TRAILING_COMMA.sub("", "\n".join(parts)), 0
    while start := re.compile(r"[\s,]*(?=[\[{])").match(whole, position):
        try:
            document, position = json.JSONDecoder().raw_decode(whole, start.end())
        except (ValueError, RecursionError) as error:
            cause = "is cut short" if depth > 0 else f"is damaged ({getattr(error, 'msg', 'huge')})"
            raise InputError(f"line {number}: the JSON that starts here {cause}") from None
        yield document


def _json_blocks(document: object, port: str) -> Iterator[Block]:
    tables = document if isinstance(document, list) else [document]
    for position, table in enumerate(tables):
        if not isinstance(table, dict):
            continue
        table = {key.strip().lower(): value for key, value in table.items()}
        replies = {key: value for key, value in table.items() if key.startswith("/")}
        for command, reply in replies.items():
            yield from _telemetry_blocks(command, reply, port)
        if not replies:
            own = _listed_port(table, position) if len(tables) > 1 else None
            name = str(table.get("ifname", own or port))[:64]
            yield _filled(Block(_json_kind(table), name), table)


def _listed_port(table: Mapping[str, object], position: int) -> str | None:
    """Telemetry's FOREACH lists the ports, each after its loop variable if it has one."""
    if any(map(_CLOCK_KEY.fullmatch, table)):  # a script's own list of readings
        return None
    key, first = next(iter(table.items()), ("", None))
    is_variable = type(first) is int and not re.search("packets|bytes|err|missed|[rt]x", key)
    return str(first if is_variable else position)


def _json_kind(table: Mapping[str, object]) -> Kind:
    """`ethtool --json` gives -g and -l the same keys, and leaves out what does not apply."""
    if any(key.startswith(("combined", "other")) for key in table):
        return "channels"
    if _count(table.get("rx")) is None:
        return "counters"
    of_rings = any(re.search("mini|jumbo|push|buf|cqe|split", key) for key in table)
    most = _count(table.get("rx-max")) or _count(table["rx"]) or 0
    return "rings" if of_rings or most >= _MOST_CHANNELS else "channels"


def _telemetry_blocks(command: str, reply: object, port: str) -> Iterator[Block]:
    command, _, asked = command.partition(",")
    port = asked.partition(",")[0][:64] or port
    if command == "/eal/app_params" and isinstance(reply, list):
        yield Block("application", facts=_testpmd_facts(" ".join(map(str, reply))))
    elif isinstance(reply, dict) and command == "/eal/lcore/usage":
        usage = _filled(Block("counters"), reply).values
        yield Block("application", values={key: n for key, n in usage.items() if "_cycles" in key})
    elif isinstance(reply, dict) and command == "/ethdev/tx_queue":
        yield _filled(Block("facts", port), {"number of txds": reply.get("nb_desc")})
    elif isinstance(reply, dict):
        yield _filled(Block("counters" if command.endswith("stats") else "facts", port), reply)


def _filled(block: Block, table: Mapping[str, object]) -> Block:
    for key, value in table.items():
        name = key.strip().lower()
        inner = value if isinstance(value, dict) else {}
        if isinstance(value, list):  # telemetry's counters by queue
            inner = {f"{name}{queue}": count for queue, count in enumerate(value)}
        for each, count in {name: value, **inner}.items():
            block.add(each.lower(), count)
        for row in rows if isinstance(rows := inner.get("rx-pktsNtoM"), list) else ():
            if isinstance(row, dict):
                low, high = row.get("low") or row.get("high"), row.get("high") or "max"
                block.add(f"rx-rmon-etherstatspkts{low}to{high}octets", row.get("val"))
    return block
