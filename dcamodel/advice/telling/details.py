"""What `--verbose` and the page add: every change, the assumptions, and the ring map."""

from collections.abc import Iterator

from dcamodel.advice.result import Change, Option, Recommendation
from dcamodel.advice.telling.screen import figure_rows, risk, steps
from dcamodel.advice.telling.wording import sentence
from dcamodel.base.document import Block, Cell, Fields, Section, Table
from dcamodel.base.units import format_bytes_per_s, format_seconds


def details(advice: Recommendation) -> Iterator[Block]:
    if advice.advised:
        yield advice.cost
    for number, change in enumerate(advice.changes, 1):
        if change is not advice.advised:
            yield Section(f"{number}. {sentence(change.title)}", _change(advice, change))
    yield Section("With other values for what was assumed", _sensitivity(advice))
    yield Section("The ring map", _ring_map(advice))


def _change(advice: Recommendation, change: Change) -> list[Block]:
    figures = "; ".join(f"{name} {value}" for name, value in figure_rows([change]))
    fits = " It fits." if advice.has_budget else ""
    after = f"{figures}.{fits if change.feasible else ' It still does not fit.'}"
    return [Fields([("After", after), ("Risk", risk(change)), *steps(change)])]


def _sensitivity(advice: Recommendation) -> list[Block]:
    rows = [
        [
            f"{row.key} = {row.value}",
            row.instead or "it holds",
            format_bytes_per_s(row.memory_bytes_per_s),
            format_bytes_per_s(row.advised_memory_bytes_per_s),
        ]
        for row in advice.sensitivity
    ]
    table = Table(["if", "then", "traffic now", "after the first change"], rows, left=2)
    measure = advice.measure
    return [table, f"To settle it, measure {measure.key}. {measure.how}" if measure else ""]


def _ring(option: Option) -> list[str]:
    """Its size, and the pause that it absorbs."""
    if option.rx_ring is None:
        return ["-", "-"]
    return [str(option.rx_ring), format_seconds(option.absorbed_stall_s or 0)]


def map_rows(advice: Recommendation) -> list[list[Option]]:
    """By ring, the smallest first, without the rings that the driver refuses."""
    rows: dict[int | None, list[Option]] = {}
    for option in advice.options:
        if option.driver_accepts or option.rx_ring == advice.rx_ring:
            rows.setdefault(option.rx_ring, []).append(option)
    return list(rows.values())


def format_cell(bytes_per_s: float) -> str:
    return f"{bytes_per_s / 1e9:.{int(bytes_per_s < 9.95e9)}f}"


def _ring_map(advice: Recommendation) -> list[Block]:
    rows, most = map_rows(advice), max(1e9, *map(advice.budgeted_bytes_per_s, advice.options))

    def cell(option: Option) -> Cell:
        value, place = advice.budgeted_bytes_per_s(option), (option.rx_ring, option.ddio_ways)
        struck = option.loses_more or not option.within_limits
        marks = {
            "struck": struck,
            "fits": advice.has_budget and option.feasible and not struck,
            "now": place == advice.present_cell,
            "advised": place == advice.advised_cell,
        }
        form = "[{}]" if marks["advised"] else "({})" if marks["now"] else "{}"
        after = "x" if struck else "*" if marks["fits"] else " "
        return Cell(
            form.format(format_cell(value)) + after,
            colour=f"rgba(230,120,30,{0.05 + 0.7 * value / most:.2f})",
            marks=[name for name, is_set in marks.items() if is_set],
        )

    header = ["ring", "absorbs", *(str(option.ddio_ways) for option in rows[0])]
    return [
        f"Cautious memory {'writes' if advice.is_about_writes else 'traffic'} in GB/s, by RX ring "
        f"and DDIO ways. Marks: (now), [advised], {'* fits, ' if advice.has_budget else ''}"
        "x loses more packets, or has too short a ring or too many ways.",
        Table(header, [[*_ring(row[0]), *map(cell, row)] for row in rows], left=0, dense=True),
    ]
