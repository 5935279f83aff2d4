"""The answer on one screen, and what `--verbose` and the page add to it."""

import re
from collections.abc import Callable, Iterator, Sequence

from dcamodel.advice.result import Change, Option, Outlook, Recommendation
from dcamodel.advice.telling.wording import sentence
from dcamodel.base.document import Block, Cell, Code, Fields, Section, Table, Verdict
from dcamodel.base.terminal import as_text, wrapped
from dcamodel.base.units import (
    format_bytes_per_s,
    format_loss,
    format_packets_per_s,
    format_percent,
    format_seconds,
)

SCREEN_LINES = 30
_WARNING_LINES = 4  # the most that are left free for them
_EVER_SHORTER = (9, 7, 9), (3, 5, 9), (2, 4, 7), (2, 4, 4), (1, 3, 3), (1, 2, 1)  # for `answer`
_NOTABLE_MISSES = 0.02
_SEE_VERBOSE = Code(["# Too long for this screen: see --verbose"])

_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "drop_rate": ("loss", format_loss),
    "p99_s": ("p99", format_seconds),
    "max_packets_per_s": ("flat out", format_packets_per_s),
    "no_drop_packets_per_s": ("loss-free rate", format_packets_per_s),
    "absorbed_stall_s": ("pause absorbed", format_seconds),
    "llc_miss": ("LLC misses", format_percent),
}


def one_screen(advice: Recommendation) -> list[Block]:
    """Sentences, rows and at last commands give way until it fits."""
    warned = sum(len([*wrapped(each, "warning: ")]) for each in advice.warnings)
    room = SCREEN_LINES - min(_WARNING_LINES, warned)
    for most in _EVER_SHORTER:
        blocks = answer(advice, *most)
        if len(as_text(blocks).splitlines()) <= room:
            break
    return blocks


def answer(
    advice: Recommendation,
    sentences: int | None = None,
    rows: int | None = None,
    commands: int | None = None,
) -> list[Block]:
    """The limits are those of each field, of the table, and of each list of commands."""
    change = advice.advised
    outlooks = [advice.present, change] if change else [advice.present]
    *figures, traffic = figure_rows(outlooks)
    prose = [("Why", advice.reason), ("Cost", "" if change else advice.cost)]
    prose += [("Risk", risk(change) if change else ""), ("Trust", advice.confidence)]
    fields: list[tuple[str, str | Code]] = [
        (label, " ".join(re.split(r"(?<=\.) ", text)[:sentences])) for label, text in prose if text
    ]
    if change:
        fields += [(label, _shortened(code, commands)) for label, code in steps(change)]
    headline, *more = advice.summary.splitlines()
    return [
        Verdict(headline, more, good=not advice.matters),
        Table(["", "now", "after"][: len(traffic)], [*figures[: rows and rows - 1], traffic]),
        Fields(fields),
    ]


def _shortened(code: Code, most: int | None) -> Code:
    """The last comments go first, as they are for other software. No command is left out alone."""
    lines = list(code.lines)
    comments = [line for line in lines if line.startswith("#")]
    while most and len(lines) > most and len(comments) > 1:
        lines.remove(comments.pop())
    for name in re.findall(r"\$\w+(?= is )", lines[0]):  # the legend, of what may have gone
        if not any(name in line for line in lines[1:]):
            lines[0] = re.sub(rf"; {re.escape(name)} is [^;.]*", "", lines[0])
    return _SEE_VERBOSE if most and len(lines) > most else Code(lines)


def risk(change: Change) -> str:
    if not change.needs_trial:
        return sentence(change.price)
    return f"Needs a trial, as nothing observed rules out a loss. {sentence(change.price)}"


def steps(change: Change) -> list[tuple[str, Code]]:
    trial = [change.trial] if change.trial else []
    listed = {"Try": trial, "Do": change.commands, "Check": change.check, "Undo": change.undo}
    return [(label, Code(lines)) for label, lines in listed.items() if lines]


def figure_rows(outlooks: Sequence[Outlook]) -> Iterator[list[str]]:
    """What is known of each workload, the most telling first, and then the memory traffic."""
    several = len(outlooks[0].workloads) > 1
    for field, (label, show) in _FIGURES.items():
        for versions in zip(*(outlook.workloads for outlook in outlooks), strict=True):
            values = [getattr(each, field) for each in versions]
            if None in values:
                continue
            if field == "llc_miss" and (not several or max(values) - min(values) < _NOTABLE_MISSES):
                continue
            yield [f"{versions[0].name}: {label}" if several else label, *map(show, values)]
    yield ["memory traffic", *map(_traffic, outlooks)]


def _traffic(outlook: Outlook) -> str:
    figures = outlook.memory_bytes_per_s, outlook.high_memory_bytes_per_s
    return "{} (up to {})".format(*map(format_bytes_per_s, figures))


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
