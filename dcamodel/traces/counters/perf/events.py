"""What perf's events mean, from Haswell to Granite Rapids."""

import re
from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple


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
_UNIT = re.compile(r"(?:^|\[)(?:uncore_)?([a-z]+)_(\d{1,3})[/\]]")
_PRIVILEGE = re.compile(r"[:/][a-z]{0,3}?([uk])[a-z]{0,3}$")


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


@lru_cache(maxsize=4096)
def unit_of(event: str) -> int | None:
    """The number of the one memory channel or LLC slice that an event was counted on."""
    match = _UNIT.search(event)
    return int(match[2]) if match else None


@lru_cache(maxsize=4096)
def counted_thing(event: str) -> Hashable:
    """The same for two spellings of one event."""
    privilege = _PRIVILEGE.search(event)
    return meaning_of(event) or event, unit_of(event), privilege and privilege[1]
