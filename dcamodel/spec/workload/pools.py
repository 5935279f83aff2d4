"""What software does with its memory: pools of buffers, and the steps of one use.

Nothing here knows a cache. The model and the simulator both start from these.
"""

from typing import Any, Literal, NamedTuple

from dcamodel.base import limits
from dcamodel.base.units import LINE_BYTES

ALL_LINES = limits.BLOCK_BYTES // LINE_BYTES
PAGE_LINES = 64

# A number, or an array with one for each scenario of a batch.
Number = Any
Touch = Literal["none", "header", "all"] | int


class Step(NamedTuple):
    """One access to a buffer's lines. `event` is a row of the transition table."""

    event: str
    lines: int = ALL_LINES
    lag: Number = 0.0  # the core's packets, or blocks, that arrive between this one and its step
    queue: str = "free"  # where the buffer waits before the step
    demanded: bool = True  # False if no core waits for it: a prefetch, or a copy's store
    first: int = 0  # it reaches the lines from this one up to `lines`

    @property
    def title(self) -> str:
        if not self.demanded and "write" not in self.event:
            return "prefetch"
        return self.event.removesuffix("_io").replace("_", " ")


class Pool(NamedTuple):
    """Buffers that one core uses alike. The first step waits for the rest of the lap."""

    name: str
    role: Literal["payload", "copy", "driver", "working_set"]
    buffers: Number
    sizes: tuple[tuple[Number, float], ...]  # (bytes, chance) of one use, ascending
    steps: tuple[Step, ...]
    uses: Number = 1.0  # for each packet, block or line of the workload
    random: bool = False  # the next buffer is any, not the oldest
    stride_lines: Number = 0  # from one buffer to the next; 0 if they are scattered
    period_lines: int = 1  # buffers start at multiples of this within a page, and so share sets
    shared: str = ""  # pools that give the same name here are the same memory
    reordered: bool = False  # the order of reuse drifts over many laps
    prefilled: bool = False  # the program writes it all at start-up, which leaves it in the LLC
    scatter: float = 1.0  # how unevenly its pages fall on the sets, against other memory

    @property
    def io(self) -> bool:
        return any(step.event.startswith("device") for step in self.steps)


def touched_lines(touch: Touch) -> int:
    """How many leading lines of a buffer the core touches, if the buffer has that many."""
    return touch if isinstance(touch, int) else {"none": 0, "header": 1, "all": ALL_LINES}[touch]


def lines_in(size_bytes: Number) -> int:
    lines: int = -(-size_bytes // LINE_BYTES)
    return lines


def is_given(number: Number) -> bool:
    """Whether it is not 0. An array never mixes 0 with other values where that changes pools."""
    return not isinstance(number, int | float) or bool(number)


def larger(first: Number, second: Number) -> Number:
    """`max` for numbers and arrays alike, without loading NumPy."""
    return first * (first >= second) + second * (first < second)


def smaller(first: Number, second: Number) -> Number:
    return first * (first <= second) + second * (first > second)
