"""How to simulate, as opposed to what: the settings that a scenario does not hold."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral

from dcamodel.base import limits
from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.units import parse_count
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
MOST_PACKETS = 10**18
MOST_RUNS = 1000


@dataclass(frozen=True, kw_only=True)
class Slicing:
    """Slice awareness. Even the default charges each LLC hit its own slice's latency."""

    map: SliceMap | None = None  # None is the machine's own
    place_headers: bool = False  # each packet's first line goes in its core's nearest slice
    # Slices that hold a workload's own data (not its I/O buffers), and no other workload's.
    isolate: Mapping[str, Sequence[int]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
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
        self._choose("policy", self.policy, POLICIES)
        usual = "random" if self.real else "lru"
        self._choose("l2_policy", usual if self.l2_policy is None else self.l2_policy, L2_POLICIES)
        self._choose("layout", self.layout, LAYOUTS)
        if self.shuffle_window is not None:
            with located("shuffle_window"):
                parse_count(self.shuffle_window, 0, limits.BUFFERS)

    def _choose(self, name: str, given: str, choices: Collection[str]) -> None:
        with located(name):
            object.__setattr__(self, name, parse_choice(given, choices))


def checked_seed(seed: object) -> int:
    if isinstance(seed, bool) or not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed: must be a whole number, 0 or more, got {shown(seed)}")
    return int(seed)
