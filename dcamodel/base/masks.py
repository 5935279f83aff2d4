"""Way masks, CPU lists and PCI addresses. A mask is an int; bit 0 is the lowest way."""

import re
from collections.abc import Iterable
from itertools import groupby

from dcamodel.base import limits
from dcamodel.base.errors import InputError, OutOfRangeError, shown

PCI_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")


def low_ways(count: int) -> int:
    return (1 << count) - 1


def top_ways(count: int, llc_ways: int) -> int:
    """The mask of the highest `count` ways, which is where DDIO allocates."""
    return low_ways(count) << (llc_ways - count)


def is_contiguous(mask: int) -> bool:
    """Whether the mask is one unbroken run of ways, as CAT requires."""
    return mask > 0 and (mask + (mask & -mask)) & mask == 0


def format_mask(mask: int) -> str:
    return f"{mask:#05x}"


def parse_mask(value: object) -> int:
    """A CAT mask. Text is hexadecimal, with or without `0x`, as resctrl prints it."""
    if isinstance(value, str) and re.fullmatch(r"(0x)?[0-9a-f]{1,16}", value.strip().lower()):
        mask = int(value, 16)
    elif isinstance(value, int) and not isinstance(value, bool):
        mask = value
    else:
        raise InputError(f"expected a hexadecimal mask such as '0x1fc', got {shown(value)}")
    if not is_contiguous(mask) or mask.bit_length() > limits.WAYS:
        raise OutOfRangeError(
            f"must be one unbroken run of 1 to {limits.WAYS} ways, got {shown(value)}"
        )
    return mask


def parse_cpu_list(text: str) -> tuple[int, ...]:
    """A Linux CPU list such as `0-3,8`, in ascending order."""
    cpus: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:[-–]\s*(\d{1,9})\s*)?", part)
        if match is None:
            raise InputError(f"expected a CPU list such as '2-5,8', got {shown(text)}")
        first, last = int(match[1]), int(match[2] or match[1])
        if not first <= last <= limits.CPU_ID:
            raise InputError(f"{shown(part)} is not a rising range of CPUs 0 to {limits.CPU_ID}")
        if not cpus.isdisjoint(range(first, last + 1)):
            raise InputError(f"{shown(text)} lists a CPU twice")
        cpus.update(range(first, last + 1))
    return tuple(sorted(cpus))


def format_cpu_list(cpus: Iterable[int]) -> str:
    runs = (
        [cpu for _, cpu in run]
        for _, run in groupby(enumerate(sorted(cpus)), key=lambda pair: pair[1] - pair[0])
    )
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
