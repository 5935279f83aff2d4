"""A recommendation's tables, for the terminal and for the page."""

from dcamodel.advice.result import Change, Option, Recommendation
from dcamodel.base.tables import format_table
from dcamodel.base.units import format_bytes_per_s, format_percent, format_seconds

Table = tuple[list[str], list[list[str]]]

SHOWN_CHANGES = 4


def sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}."


def format_wait(seconds: float) -> str:
    return "under 1 ns" if seconds < 1e-9 else format_seconds(seconds)


def outcome(advice: Recommendation, change: Change) -> str:
    text = (
        f"Memory traffic {format_bytes_per_s(change.memory_bytes_per_s)}, "
        f"up to {format_bytes_per_s(change.high_memory_bytes_per_s)}"
    )
    if not change.feasible:
        return f"{text}: still does not fit."
    return f"{text}{': fits' * advice.has_budget}."


def sensitivity_table(advice: Recommendation) -> Table:
    changed = bool(advice.changes)
    header = ["if", "the advice", "traffic now", *["after"] * changed, "ways for this ring"]
    return header, [
        [
            f"{row.key} = {row.value}",
            "holds" if row.holds else "changes",
            format_bytes_per_s(row.memory_bytes_per_s),
            *[format_bytes_per_s(row.advised_memory_bytes_per_s)] * changed,
            str(row.ddio_ways) if row.feasible else "none fit",
        ]
        for row in advice.sensitivity
    ]


def other_advice(advice: Recommendation) -> list[str]:
    return [f"With {r.key} = {r.value}: {r.instead}." for r in advice.sensitivity if not r.holds]


def options_by_ring(advice: Recommendation) -> list[list[Option]]:
    """The rows of the ring map, without the rings that the driver refuses."""
    rows: dict[int | None, list[Option]] = {}
    for option in advice.options:
        if option.driver_accepts or option.rx_ring == advice.rx_ring:
            rows.setdefault(option.rx_ring, []).append(option)
    return list(rows.values())


def absorbs(option: Option) -> str:
    return "-" if option.absorbed_stall_s is None else format_seconds(option.absorbed_stall_s)


def format_details(advice: Recommendation) -> str:
    parts = [
        _change(advice, number, change)
        for number, change in enumerate(advice.changes[:SHOWN_CHANGES], 1)
    ]
    if (more := len(advice.changes) - SHOWN_CHANGES) > 0:
        parts.append(f"--json and --report list {more} more.")
    if advice.sensitivity:
        table = format_table(*sensitivity_table(advice), left=2)
        title = "With other values for what was assumed:"
        parts.append("\n".join([title, table, *other_advice(advice)]))
    parts.append(_grid(advice))
    if advice.has_budget:
        parts.append(_unbeaten(advice))
    return "\n\n".join(filter(None, parts))


def _change(advice: Recommendation, number: int, change: Change) -> str:
    lines = [f"{outcome(advice, change)} The price: {change.price}.", *change.commands]
    return "\n   ".join([f"{number}. {sentence(change.title)}", *lines])


def _ring(advice: Recommendation, option: Option) -> str:
    if option.rx_ring is None:
        return "-"
    return f"> {option.rx_ring}" if option.rx_ring == advice.rx_ring else str(option.rx_ring)


def _grid(advice: Recommendation) -> str:
    rows = options_by_ring(advice)
    marked = advice.has_budget or not all(option.feasible for option in advice.options)

    def cell(option: Option) -> str:
        mark = "*" if marked and option.feasible else " "
        return f"{advice.budgeted_bytes_per_s(option) / 1e9:.1f}{mark}"

    table = format_table(
        ["ring", "absorbs", *(f"{option.ddio_ways} " for option in rows[0])],
        ([_ring(advice, row[0]), absorbs(row[0]), *map(cell, row)] for row in rows),
        left=0,
    )
    traffic = "writes" if advice.is_about_writes else "traffic"
    legend = f"{'* fits, ' * marked}> yours"
    return f"Cautious memory {traffic} in GB/s, by ring and DDIO ways ({legend}):\n{table}"


def _unbeaten(advice: Recommendation) -> str:
    chosen = [o for o in advice.options if o.unbeaten and o.feasible and o.driver_accepts]
    if not chosen:
        return ""
    drops = chosen[0].drop_rate is not None
    table = format_table(
        ["ring", "ways", "LLC share", "cautious traffic", "absorbs"] + ["drops"] * drops,
        (
            [
                _ring(advice, option),
                str(option.ddio_ways),
                format_percent(option.llc_share),
                format_bytes_per_s(advice.budgeted_bytes_per_s(option)),
                absorbs(option),
            ]
            + [f"{option.drop_rate or 0:.2%}"] * drops
            for option in chosen
        ),
        left=0,
    )
    return f"Settings that fit, and that nothing else beats:\n{table}"
