"""What `recommend` returns."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from dcamodel.spec.plan import Plan
from dcamodel.spec.results import Prediction
from dcamodel.spec.tables import Printable, format_table
from dcamodel.spec.units import format_bytes_per_s, format_percent, format_seconds


@dataclass(frozen=True, kw_only=True)
class Option:
    """One ring size with one number of DDIO ways."""

    rx_ring: int | None  # None if no workload has a ring
    ddio_ways: int
    feasible: bool
    llc_share: float
    memory_bytes_per_s: float  # reads plus writes
    high_memory_bytes_per_s: float
    high_write_bytes_per_s: float
    absorbed_stall_s: float | None  # ring ÷ the busiest core's packet rate
    dropped_per_stall: float | None  # packets that this core loses in the stall asked about
    drop_rate: float | None
    unbeaten: bool  # no other option is as good on traffic, share and drops, and better on one


@dataclass(frozen=True, kw_only=True)
class Recommendation(Printable):
    """The fewest ways for the scenario's own ring or, if not `feasible`, the best on offer."""

    feasible: bool
    ddio_ways: int
    ddio_mask: str
    llc_share: float
    rx_ring: int | None
    llc_sets: int
    llc_ways: int
    budget_bytes_per_s: float | None
    write_budget_bytes_per_s: float | None
    summary: str
    reason: str
    alternative: Option | None  # another ring that fits with fewer ways, or fits at all
    settings: dict[str, str]  # ready command lines, by tool
    options: tuple[Option, ...]
    prediction: Prediction  # with the recommended ways
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """The object that `dcamodel recommend --json` prints, and `dcamodel apply` takes."""
        mask = int(self.ddio_mask, 16)
        plan = Plan(llc_sets=self.llc_sets, llc_ways=self.llc_ways, ddio_mask=mask)
        return plan.to_dict() | dataclasses.asdict(self)

    def budgeted_bytes_per_s(self, option: Option) -> float:
        """The cautious figure that the budget is about."""
        if self.budget_bytes_per_s is None:
            return option.high_write_bytes_per_s
        return option.high_memory_bytes_per_s

    def __str__(self) -> str:
        parts = [f"{self.summary}\n{self.reason}", self._grid(), self._unbeaten()]
        return "\n\n".join(filter(None, [*parts, "\n".join(self.settings.values())]))

    def _grid(self) -> str:
        rows: dict[int | None, list[str]] = {}
        for option in self.options:
            first_cells = [self._ring(option), _stall(option)]
            cell = f"{self.budgeted_bytes_per_s(option) / 1e9:.1f}{'*' if option.feasible else ' '}"
            rows.setdefault(option.rx_ring, first_cells).append(cell)
        ways = [f"{ways} " for ways in sorted({option.ddio_ways for option in self.options})]
        traffic = "writes" if self.budget_bytes_per_s is None else "traffic"
        title = f"Cautious memory {traffic} in GB/s, by ring and DDIO ways (* fits, > yours):"
        return f"{title}\n{format_table(['ring', 'absorbs', *ways], rows.values(), left=0)}"

    def _unbeaten(self) -> str:
        chosen = [option for option in self.options if option.unbeaten and option.feasible]
        if not chosen:
            return ""
        drops = chosen[0].drop_rate is not None
        table = format_table(
            ["ring", "ways", "LLC share", "cautious traffic", "absorbs"] + ["drops"] * drops,
            (
                [
                    self._ring(option),
                    str(option.ddio_ways),
                    format_percent(option.llc_share),
                    format_bytes_per_s(self.budgeted_bytes_per_s(option)),
                    _stall(option),
                ]
                + [f"{option.drop_rate or 0:.2%}"] * drops
                for option in chosen
            ),
            left=0,
        )
        return f"Settings that fit, and that nothing else beats:\n{table}"

    def _ring(self, option: Option) -> str:
        if option.rx_ring is None:
            return "-"
        return f"> {option.rx_ring}" if option.rx_ring == self.rx_ring else str(option.rx_ring)


def _stall(option: Option) -> str:
    return "-" if option.absorbed_stall_s is None else format_seconds(option.absorbed_stall_s)
