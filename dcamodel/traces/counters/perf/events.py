"""What perf's events mean, from Haswell to Granite Rapids."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from dcamodel.base.units import LINE_BYTES
from dcamodel.traces.counters.notes import LogNotes
from dcamodel.traces.counters.perf.lines import Reading
from dcamodel.traces.counters.rows import Values
from dcamodel.traces.counters.samples import CoreSample, SocketSample, Transfers

_NO_PARTIAL = "the log does not count partial writes, so write_hit covers full lines alone"
_UNPAIRED = (
    "some device events lack the hit, miss or total event that a rate needs "
    "(on Skylake, LLC_MISSES.PCIE_* count port traffic, not misses); `pcm-pcie -e` gives all"
)
_NO_INTERVAL = "the log has no times, so it has no memory rates; use perf's -I, or pass --interval"
_UNFILTERED = "llc_references.pcie_write"
_CORES_COUNTED = (
    "LLC_REFERENCES.PCIE_WRITE lacks tid_en=1, so it may count the cores' full-line writes too; "
    "the raw events in docs/reference/counters.md and `pcm-pcie -e` do not"
)


class Meaning(NamedTuple):
    subject: str
    outcome: str
    part: str = ""  # events that differ only in this are added: two opcodes, or two subchannels


_KINDS = {
    "itom": "full_writes",
    "itomcachenear": "partial_writes",
    "rfo": "partial_writes",
    "pcirdcur": "reads",
    "rdcur": "reads",
}
_KIND = "|".join(_KINDS)
_NAMED = (
    re.compile(rf"(?:.*tor_inserts[._])?(?:io_)?(?P<outcome>hit|miss)_(?P<kind>{_KIND})"),
    re.compile(rf"(?:io_)?(?P<kind>{_KIND})_(?P<outcome>hit|miss|total)"),
    re.compile(rf".*tor_inserts[._]io_(?P<kind>{_KIND})(?P<outcome>)"),
)
# Skylake names no hits by opcode, so they are asked for by number.
_SKYLAKE_OUTCOMES = {0x14: "hit", 0x24: "miss"}
_SKYLAKE_FILTERS = {0x49033: "itom", 0x40033: "rfo", 0x43C33: "rdcur"}
# Haswell's and Broadwell's named write events lack a filter, so those are asked for by number too.
_CBOX_OUTCOMES = {0x1: "total", 0x3: "miss"}
_CBOX_OPCODES = {0x1C8: "itom", 0x180: "rfo", 0x19E: "rdcur"}
# From Ice Lake on, the umask has both: the opcode above, then the outcome, then 04 for devices.
_CHA_OPCODES = {0xCC43: "itom", 0xCD43: "itomcachenear", 0xC8F3: "pcirdcur", 0xC803: "rfo"}
_CHA_OUTCOMES = {0xFD04: "hit", 0xFE04: "miss", 0xFF04: "total"}
_ANY_OPCODE = 0xC001
_TOR_INSERTS = 0x35
# A memory controller's event and umask: to Cascade Lake, Ice Lake, and later, by subchannel.
_CAS_CODES = {
    **dict.fromkeys([(4, 0x03), (4, 0x0F), (5, 0xCF), (6, 0xCF)], "memory_read"),
    **dict.fromkeys([(4, 0x0C), (4, 0x30), (5, 0xF0), (6, 0xF0)], "memory_write"),
}
_FIXED = {
    "unc_cha_tor_inserts.io_hit": Meaning("any_io", "hit"),
    "unc_cha_tor_inserts.io_miss": Meaning("any_io", "miss"),
    "llc_references.pcie_read": Meaning("reads", "total"),
    "llc_misses.pcie_read": Meaning("reads", "miss"),
    "llc_references.pcie_write": Meaning("full_writes", "total"),
    "llc_misses.pcie_non_snoop_write": Meaning("full_writes", "miss"),
    "llc_misses.pcie_write": Meaning("port_writes", "miss"),
    "llc_misses.mem_read": Meaning("memory_read", "derived"),
    "llc_misses.mem_write": Meaning("memory_write", "derived"),
    "instructions": Meaning("core", "instructions"),
    "cycles": Meaning("core", "cycles"),
    "cpu-cycles": Meaning("core", "cycles"),
    "longest_lat_cache.reference": Meaning("core", "llc_references"),
    "longest_lat_cache.miss": Meaning("core", "llc_misses"),
    "cache-references": Meaning("core", "llc_references"),
    "cache-misses": Meaning("core", "llc_misses"),
    **{
        f"mem_load{uops}_retired.{name}": Meaning("core", name)
        for name in ("l2_hit", "l2_miss", "l3_hit", "l3_miss")
        for uops in ("", "_uops")
    },
}
_CAS = re.compile(r"unc_m_cas_count(_sch\d)?\.(rd|wr)")
_IMC = re.compile(r"cas_count_(read|write)(_sch\d)?")
_UNIT_BYTES = {"mib": 2**20, "mb": 1e6, "kib": 2**10, "gib": 2**30, "bytes": 1, "b": 1}


@lru_cache(maxsize=4096)
def meaning_of(event: str) -> Meaning | None:
    name = re.sub(r"( \[\w+\]|:\w+)$", "", event)  # an unmerged unit's name, or a modifier
    name = re.sub(r"^\w+/(?!r(?:0x)?[\da-f]+/)([\w.-]+)/\w*$", r"\1", name)  # a named event's unit
    if name in _FIXED:
        return _FIXED[name]
    if match := _CAS.fullmatch(name):
        subject = "memory_read" if match[2] == "rd" else "memory_write"
        return Meaning(subject, "subchannels" if match[1] else "cas", match[1] or "")
    if match := _IMC.fullmatch(name):
        return Meaning(f"memory_{match[1]}", "imc", match[2] or "")
    for pattern in _NAMED:
        if match := pattern.fullmatch(name):
            return _device_meaning(match["kind"], match["outcome"] or "total")
    return _raw_meaning(name)


def _device_meaning(opcode: str, outcome: str) -> Meaning:
    return Meaning(_KINDS[opcode], outcome, opcode if _KINDS[opcode] == "partial_writes" else "")


def _terms(name: str) -> dict[str, int]:
    """A raw event's fields, be they given one by one or packed into `config` or `rNNN`."""
    pairs = re.findall(r"(\w+)=(0x[\da-f]{1,16}|\d{1,20})\b", re.sub("/r(0x)?", "/config=0x", name))
    terms = {key: int(value, 16 if "x" in value else 10) for key, value in pairs}
    config = terms.get("config", 0)
    extension = terms.get("umask_ext", config >> 32)
    umask = terms.get("umask", config >> 8 & 0xFF) | extension << 8
    return terms | {"event": terms.get("event", config & 0xFF), "umask": umask}


def _raw_meaning(name: str) -> Meaning | None:
    terms = _terms(name)
    if "imc" in name and (subject := _CAS_CODES.get((terms["event"], terms["umask"]))):
        return Meaning(subject, "codes", str(terms["event"]))
    if terms["event"] != _TOR_INSERTS:
        return None
    if "cha" in name and (outcome := _CHA_OUTCOMES.get(terms["umask"] & 0xFFFF)):
        if terms["umask"] >> 16 == _ANY_OPCODE:
            return Meaning("any_io", outcome)
        opcode = _CHA_OPCODES.get(terms["umask"] >> 16)
    elif "cha" in name:
        opcode_filter = terms.get("config1", 0)
        opcode = _SKYLAKE_FILTERS.get(opcode_filter) or _SKYLAKE_FILTERS.get(opcode_filter >> 32)
        outcome = _SKYLAKE_OUTCOMES.get(terms["umask"])
    else:
        opcode = _CBOX_OPCODES.get(terms.get("filter_opc", 0)) if "cbox" in name else None
        of_devices = opcode == "rdcur" or re.search(r"tid_en(=(0x)?1)?[,/]", name)
        outcome = _CBOX_OUTCOMES.get(terms["umask"]) if of_devices else None
    return _device_meaning(opcode, outcome) if opcode and outcome else None


def subject_of(reading: Reading) -> str:
    """Empty for an event that is not known."""
    meaning = meaning_of(reading.event)
    return meaning.subject if meaning else ""


def _counts(readings: Iterable[Reading], notes: LogNotes) -> dict[str, Values]:
    """Lines by subject, then outcome. A sum is None if any of its parts was not counted."""
    counts: dict[str, Values] = {}
    for reading in readings:
        if reading.event == _UNFILTERED:
            notes.warn(_CORES_COUNTED)
        if meaning := meaning_of(reading.event):
            outcomes = counts.setdefault(meaning.subject, {})
            so_far = outcomes.get(meaning.outcome, 0.0)
            lines = _UNIT_BYTES.get(reading.unit.lower(), LINE_BYTES) / LINE_BYTES
            outcomes[meaning.outcome] = (
                None if so_far is None or reading.value is None else so_far + reading.value * lines
            )
    return counts


def _transfers(outcomes: Values | None, notes: LogNotes) -> Transfers | None:
    if not outcomes:
        return None
    if len(outcomes) == 1:
        notes.warn(_UNPAIRED)
    hits, misses, total = (outcomes.get(name) for name in ("hit", "miss", "total"))
    if hits is not None and misses is not None:
        return Transfers(hits + misses, hits)
    if total is None:
        return None
    # Multiplexed events come from different time slices, so a part can exceed the whole.
    if misses is not None:
        return Transfers(total, max(0.0, total - misses))
    if hits is not None:
        return Transfers(total, min(hits, total))
    return Transfers(total) if len(outcomes) == 1 else None


def socket_from(readings: list[Reading], interval_s: float | None, notes: LogNotes) -> SocketSample:
    counts = _counts(readings, notes)

    def bytes_per_s(subject: str) -> float | None:
        # Several families of events count the same traffic, so only one is taken.
        lines = next((n for n in counts.get(subject, {}).values() if n is not None), None)
        if lines is not None and not interval_s:
            notes.warn(_NO_INTERVAL)
        return lines * LINE_BYTES / interval_s if lines is not None and interval_s else None

    if "full_writes" in counts and "partial_writes" not in counts:
        notes.warn(_NO_PARTIAL)
    if "port_writes" in counts and "full_writes" not in counts:
        notes.warn(_UNPAIRED)
    return SocketSample(
        full_writes=_transfers(counts.get("full_writes"), notes),
        partial_writes=_transfers(counts.get("partial_writes"), notes),
        reads=_transfers(counts.get("reads"), notes),
        any_io=_transfers(counts.get("any_io"), notes),
        memory_read_bytes_per_s=bytes_per_s("memory_read"),
        memory_write_bytes_per_s=bytes_per_s("memory_write"),
    )


def core_from(readings: list[Reading], notes: LogNotes) -> CoreSample:
    counts = _counts(readings, notes)["core"]

    def hit_rate(level: str) -> float | None:
        hits, misses = counts.get(f"{level}_hit"), counts.get(f"{level}_miss")
        if hits is None or misses is None or not hits + misses:
            return None
        return hits / (hits + misses)

    instructions, cycles = counts.get("instructions"), counts.get("cycles")
    core = CoreSample(
        ipc=instructions / cycles if instructions is not None and cycles else None,
        l2_hit=hit_rate("l2"),
        l3_hit=hit_rate("l3"),
        l2_misses=counts.get("l2_miss"),
        l3_misses=counts.get("l3_miss"),
    )
    # These count stores and prefetches as well as loads, so they win.
    references, misses = counts.get("llc_references"), counts.get("llc_misses")
    if references is not None and misses is not None:
        core.l2_misses, core.l3_misses = references, misses
        core.l3_hit = max(0.0, 1 - misses / references) if references else None
    return core
