"""What follows the answer, on a terminal and on the page: changes, assumptions, the ring map."""

from collections.abc import Iterator

from dcamodel.advice.result import Change, Option, Recommendation
from dcamodel.base.document import Block, Bullets, Cell, Code, Section, Table
from dcamodel.base.units import format_bytes_per_s, format_percent, format_seconds


def details(advice: Recommendation) -> Iterator[Block]:
    for number, change in enumerate(advice.changes, 1):
        title = f"{number}. {change.title[:1].upper()}{change.title[1:]}."
        yield Section(title, [_outcome(advice, change), Code(change.commands, indent=3)])
    yield Section("With other values for what was assumed", _sensitivity(advice))
    yield Section("The ring map", _ring_map(advice))
    if advice.has_budget:
        yield Section("Settings that fit, and that nothing else beats", [_unbeaten(advice)])


def _outcome(advice: Recommendation, change: Change) -> str:
    fits = ": fits" if advice.has_budget else ""
    return (
        f"Memory traffic {format_bytes_per_s(change.memory_bytes_per_s)}, "
        f"up to {format_bytes_per_s(change.high_memory_bytes_per_s)}"
        f"{fits if change.feasible else ': still does not fit'}. The price: {change.price}."
    )


def _sensitivity(advice: Recommendation) -> list[Block]:
    rows = [
        [
            f"{row.key} = {row.value}",
            "holds" if row.holds else "changes",
            format_bytes_per_s(row.memory_bytes_per_s),
            format_bytes_per_s(row.advised_memory_bytes_per_s),
            str(row.ddio_ways) if row.feasible else "none fit",
        ]
        for row in advice.sensitivity
    ]
    instead = [f"With {r.key} = {r.value}: {r.instead}." for r in advice.sensitivity if not r.holds]
    header = ["if", "the advice", "traffic now", "after", "ways for this ring"]
    return [Table(header, rows, left=2), Bullets(instead)]


def _ring(advice: Recommendation, option: Option) -> list[str]:
    """Its size, and the pause that it absorbs."""
    if option.rx_ring is None:
        return ["-", "-"]
    mark = "> " if option.rx_ring == advice.rx_ring else ""
    return [f"{mark}{option.rx_ring}", format_seconds(option.absorbed_stall_s or 0)]


def _ring_map(advice: Recommendation) -> list[Block]:
    by_ring: dict[int | None, list[Option]] = {}
    for option in advice.options:
        if option.driver_accepts or option.rx_ring == advice.rx_ring:
            by_ring.setdefault(option.rx_ring, []).append(option)
    rows = list(by_ring.values())
    most = max(1e9, *map(advice.budgeted_bytes_per_s, advice.options))
    marked = advice.has_budget or not all(option.feasible for option in advice.options)

    def cell(option: Option) -> Cell:
        value = advice.budgeted_bytes_per_s(option)
        return Cell(
            f"{value / 1e9:.1f}{'*' if marked and option.feasible else ''}",
            colour=f"rgba(230,120,30,{0.05 + 0.7 * value / most:.2f})",
        )

    return [
        f"Cautious memory {'writes' if advice.is_about_writes else 'traffic'} in GB/s, by ring and "
        f"DDIO ways ({'* fits, ' if marked else ''}> yours).",
        Table(
            ["ring", "absorbs", *(str(option.ddio_ways) for option in rows[0])],
            [[*_ring(advice, row[0]), *map(cell, row)] for row in rows],
            left=0,
            dense=True,
        ),
    ]


def _unbeaten(advice: Recommendation) -> Table:
    rows = [
        [
            *_ring(advice, option),
            str(option.ddio_ways),
            format_percent(option.llc_share),
            format_bytes_per_s(advice.budgeted_bytes_per_s(option)),
            "-" if option.drop_rate is None else f"{option.drop_rate:.2%}",
        ]
        for option in advice.options
        if option.unbeaten and option.feasible and option.driver_accepts
    ]
    return Table(["ring", "absorbs", "ways", "LLC share", "cautious traffic", "drops"], rows, 0)
