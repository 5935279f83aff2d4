"""The model's chains, as `dcamodel.chains` and `dcamodel.line_states` return them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from dcamodel.base.masks import format_cpu_list
from dcamodel.base.tables import Printable, format_table

if TYPE_CHECKING:
    from numpy import float64
    from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True, eq=False)
class Chain(Printable):
    """One class of lines. Each state is an access, and the place that it reset the line to."""

    workload: str
    pool: str
    cores: tuple[int, ...]  # positions within the workload, from 0
    offsets: tuple[int, ...] | range  # within a buffer, in lines
    uses_per_s: float  # of all these lines together
    states: tuple[str, ...]
    matrix: "NDArray[float64]"  # row = from, column = to
    stationary: "NDArray[float64]"

    @property
    def title(self) -> str:
        lines, cores = format_cpu_list(self.offsets), format_cpu_list(self.cores)
        return (
            f"{self.workload}: {self.pool}, line{'s' * (len(self.offsets) > 1)} {lines}, "
            f"core{'s' * (len(self.cores) > 1)} {cores}"
        )

    def __str__(self) -> str:
        def shown(chance: float) -> str:
            return f"{chance:.3f}" if chance >= 5e-4 else "<.001" if chance else ""

        numbers = [str(number) for number in range(1, len(self.states) + 1)]
        rows = zip(numbers, self.states, self.matrix, self.stationary, strict=True)
        table = format_table(
            ["from", *(f"to {number}" for number in numbers), "stationary"],
            ([f"{n} {state}", *map(shown, row), shown(share)] for n, state, row, share in rows),
        )
        return f"{self.title}\n{table}"


class Chains(tuple[Chain, ...], Printable):
    def __str__(self) -> str:
        return "\n\n".join(map(str, self))


Distribution = dict[str, float]  # over "DDIO", "Shared", "L3", "L2" and "Memory"


@dataclass(frozen=True, kw_only=True)
class LineStates:
    """Lines that behave alike, and where each access finds them. None: no such access."""

    workload: str
    cores: tuple[int, ...]  # positions within the workload, from 0
    offsets: tuple[int, ...] | range  # within a buffer, in lines
    uses_per_s: float  # of all these lines together
    at_write: Distribution | None
    at_touch: Distribution | None
    at_read: Distribution | None
