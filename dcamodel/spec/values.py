"""The values of a scenario's keys, as people write them. Plain quantities are in `base.units`."""

import re
from collections.abc import Iterable, Mapping

from dcamodel.base import limits
from dcamodel.base.errors import InputError, located, shown, unknown
from dcamodel.base.masks import PCI_ADDRESS, parse_cpu_list
from dcamodel.base.units import parse_bytes, parse_count, parse_fraction, parse_number
from dcamodel.spec.workload.kinds import PacketSizes, PerCore
from dcamodel.spec.workload.pools import ALL_LINES, Touch
from dcamodel.spec.workload.stack import Stack
from dcamodel.spec.workload.stacks import STACKS

IMIX = {64: 7, 576: 4, 1500: 1}
# Persian words and some emoji need these, though Python counts them as unprintable.
_JOINERS = str.maketrans("", "", "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}")


def parse_choice(value: object, choices: Iterable[str]) -> str:
    word = value.strip().lower() if isinstance(value, str) else None
    if word is None or word not in choices:
        raise unknown("value", value, choices)
    return word


def parse_flag(value: object) -> bool:
    if isinstance(value, bool):
        return value
    return parse_choice(value, ("true", "false", "on", "off", "yes", "no")) in ("true", "on", "yes")


def parse_text(value: object) -> str:
    visible = value.translate(_JOINERS) if isinstance(value, str) else ""
    if not isinstance(value, str) or not visible.strip() or not visible.isprintable():
        raise InputError(f"expected one line of text, got {shown(value)}")
    if len(value) > 255:
        raise InputError("is longer than 255 characters")
    return value.strip()


def parse_cores(value: object) -> int | tuple[int, ...]:
    """A count, or a CPU list. Bare digits are a count, so one CPU is written `3-3`."""
    if isinstance(value, list | tuple):
        value = ",".join(f"{cpu}-{cpu}" for cpu in value)
    if not isinstance(value, str) or not re.search(r"\d\s*[-–,]", value):
        return parse_count(value, 1, limits.CORES)
    cpus = parse_cpu_list(value)
    parse_count(len(cpus), 1, limits.CORES)
    return cpus


def _is_word(value: object) -> bool:
    return isinstance(value, str) and value.strip()[:1].isalpha()


def parse_touch(value: object) -> Touch:
    if _is_word(value):
        return parse_choice(value, ("none", "header", "all"))  # type: ignore[return-value]
    return parse_count(value, 0, ALL_LINES)


def parse_packet_sizes(value: object) -> PacketSizes:
    if _is_word(value):
        parse_choice(value, ("imix",))
        value = IMIX
    weights: dict[int, float] = {}
    for size, weight in value.items() if isinstance(value, Mapping) else [(value, 1)]:
        size_bytes = parse_bytes(size, 1, limits.BLOCK_BYTES)
        with located(size):
            weights[size_bytes] = weights.get(size_bytes, 0.0) + parse_number(weight, most=1e30)
    total = sum(weights.values())
    if not total:
        raise InputError("needs at least one size with a weight above 0")
    if abs(total - 1) < 1e-12:  # so that a saved distribution reads back bit for bit
        total = 1.0
    return tuple((size, weight / total) for size, weight in sorted(weights.items()) if weight)


def dump_packet_sizes(sizes: PacketSizes) -> object:
    return sizes[0][0] if len(sizes) == 1 else {str(size): weight for size, weight in sizes}


def parse_shares(value: object) -> tuple[float, ...]:
    if not isinstance(value, list | tuple) or not value:
        raise InputError(f"expected a list with one weight per core, got {shown(value)}")
    shares = tuple(parse_number(share, most=1e30) for share in value)
    if not min(shares) or max(shares) > min(shares) * limits.SHARE_RATIO:
        raise InputError("every core needs some traffic; leave idle cores out of `cores`")
    return shares


def parse_per_core(value: object) -> PerCore:
    if isinstance(value, list | tuple):
        return tuple(parse_number(length, most=limits.BUFFERS) for length in value)
    return parse_number(value, most=limits.BUFFERS)


def parse_stack(value: object) -> str | Stack:
    return value if isinstance(value, Stack) else parse_choice(value, STACKS)


def parse_device(value: object) -> str:
    """A PCI address in its long form, or any other name, such as an interface's."""
    name = parse_text(value)
    spellings = name.lower(), f"0000:{name.lower()}"
    return next(filter(PCI_ADDRESS.fullmatch, spellings), name)


def parse_node(value: object) -> int | str:
    if _is_word(value):
        return parse_choice(value, ("interleave",))
    return parse_count(value, 0, limits.CLUSTERS - 1)


def parse_drop_rate(value: object) -> float:
    if (share := parse_fraction(value)) == 1:
        raise InputError("must be below 1: a host that carries nothing shows nothing of its pace")
    return share
