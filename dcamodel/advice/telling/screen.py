"""The answer on one screen: the verdict, now and after, why, the risk, and the commands."""

import re
from collections.abc import Callable, Iterator, Sequence

from dcamodel.advice.result import Change, Outlook, Recommendation
from dcamodel.advice.telling.wording import sentence
from dcamodel.base.document import Block, Code, Fields, Table, Verdict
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
