"""How to simulate, as opposed to what: the settings that a scenario does not hold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any

from dcamodel.base import limits
from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.units import parse_count, parse_number
from dcamodel.sim.kernel import codes
from dcamodel.spec.machine.slices import SliceMap
from dcamodel.spec.values import parse_choice

Progress = Callable[[str, float], None]  # a stage's name, and the part of it that is done

POLICIES = {
    "lru": codes.LRU,
    "bip": codes.BIP,
    "duel": codes.DUEL,
    "rrip": codes.RRIP,
    "qlru": codes.QLRU,
    "random": codes.RANDOM,
    "xeon": codes.XEON,
}
L2_POLICIES = tuple(policy for policy in POLICIES if policy not in ("duel", "xeon"))
LAYOUTS = ("random", "strided", "aligned")
DEFAULT_MEMORY_BYTES = 2 << 30
PARSERS: dict[str, Callable[[Any], Any]] = {
    "policy": partial(parse_choice, choices=POLICIES),
    "l2_policy": partial(parse_choice, choices=L2_POLICIES),
    "layout": partial(parse_choice, choices=LAYOUTS),
    "packets": partial(parse_count, least=1, most=10**18),
    "runs": partial(parse_count, least=1, most=1000),
    "warmup_laps": parse_number,
    "shuffle_window": partial(parse_count, least=0, most=limits.BUFFERS),
}


@dataclass(frozen=True, kw_only=True)
class Slicing:
    """Slice awareness. Even the default charges each LLC hit its own slice's latency."""

    map: SliceMap | None = None  # None is the machine's own
    place_headers: bool = False  # each packet's first line goes in its core's nearest slice
    # Slices that hold a workload's own data (not its I/O buffers), and no other workload's.
    isolate: Mapping[str, Sequence[int]] = field(default_factory=dict)


@dataclass
class Options:
    policy: str
    l2_policy: str | None  # None is the one that goes with `policy`
    layout: str
    shuffle_window: int | None
    slicing: Slicing | None
    max_memory_bytes: int
    slow_down: bool = False

    @property
    def real(self) -> bool:
        """Whether to simulate a Xeon as it was measured, and not an ideal cache."""
        return self.policy == "xeon"

    def __post_init__(self) -> None:
        self.policy = checked("policy", self.policy)
        self.l2_policy = checked("l2_policy", self.l2_policy) or ("random" if self.real else "lru")
        self.layout = checked("layout", self.layout)
        self.shuffle_window = checked("shuffle_window", self.shuffle_window)


def checked(name: str, given: object) -> Any:
    """An option's value. All but the policy and the layout may be left open, as None."""
    if given is None and name not in ("policy", "layout"):
        return None
    with located(name):
        return PARSERS[name](given)


def checked_seed(seed: object) -> int:
    if isinstance(seed, bool) or not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed: must be a whole number, 0 or more, got {shown(seed)}")
    return int(seed)
