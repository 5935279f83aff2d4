"""A document as plain text, which survives a pipe."""

import re
import textwrap
from collections.abc import Iterator

from dcamodel.base import document as doc

COLUMNS = 100


class _Wrapper(textwrap.TextWrapper):
    # Not before a unit, which belongs on its figure's line.
    wordsep_simple_re = re.compile(r"( +)(?! |(?:[kKMGT]?i?(?:B|[bp]ps)|[nmu]?s)\b)")


def as_text(document: doc.Document) -> str:
    return "\n\n".join(filter(None, ("\n".join(_lines(block)) for block in document)))


def wrapped(text: str, label: str = "") -> Iterator[str]:
    """Each line keeps its own indent, and all hang behind the label."""
    for line in text.splitlines():
        hanging = " " * (len(label) + len(line) - len(line.lstrip()))
        yield from _Wrapper(
            COLUMNS,
            initial_indent=label,
            subsequent_indent=hanging,
            break_long_words=False,
            break_on_hyphens=False,
        ).wrap(line) or [""]
        label = " " * len(label)


def _lines(block: doc.Block) -> Iterator[str]:
    match block:
        case str(text) | doc.Note(text):
            yield from wrapped(text)
        case doc.Verdict(headline, details):
            yield from wrapped("\n".join(filter(None, [headline, *details])))
        case doc.Code(lines, indent):
            yield from (" " * indent + line for line in lines)
        case doc.Bullets(items):
            yield from (line for item in items for line in wrapped(item, "- "))
        case doc.Fields():
            yield from _fields(block)
        case doc.Table(rows=rows) if rows:
            yield from _table(block)
        case doc.Section(title, blocks) if body := as_text(blocks):
            yield from (*wrapped(title), body)


def _fields(fields: doc.Fields) -> Iterator[str]:
    width = 2 + max((len(label) for label, _ in fields.rows), default=0)
    for label, content in fields.rows:
        if isinstance(content, str):
            yield from wrapped(content, label.ljust(width))
        else:
            for number, line in enumerate(content.lines):
                yield ("" if number else label).ljust(width) + line


def _table(table: doc.Table) -> Iterator[str]:
    rows = [
        [f"{cell.text} {cell.note}".strip() if isinstance(cell, doc.Cell) else cell for cell in row]
        for row in table.rows
    ]
    widths = [max(map(len, column)) for column in zip(table.header, *rows, strict=True)]
    for row in (table.header, ["-" * width for width in widths], *rows):
        yield "  ".join(
            cell.ljust(width) if column < table.left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
