"""Tables as plain text, which survives a pipe and a narrow terminal, and as HTML in a notebook."""

from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from html import escape

# While a notebook's view is made: the HTML of each table, by its text.
_html_by_text: ContextVar[dict[str, str]] = ContextVar("html_by_text")


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> str:
    """Aligned columns: the first `left` to the left, the others to the right."""
    rows = list(rows)
    widths = [max(len(row[column]) for row in (header, *rows)) for column in range(len(header))]
    text = "\n".join(
        "  ".join(
            cell.ljust(width) if column < left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in (header, ["-" * width for width in widths], *rows)
    )
    if (noted := _html_by_text.get(None)) is not None:
        noted[text] = html_table(header, rows, left)
    return text


def html_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        sides = ["left"] * left + ["right"] * len(cells)
        return "".join(
            f'<{tag} style="text-align:{side};white-space:pre-wrap">{escape(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=False)
        )

    body = "".join(f"<tr>{line('td', row)}</tr>" for row in rows)
    return f"<table><thead><tr>{line('th', header)}</tr></thead><tbody>{body}</tbody></table>"


class Printable:
    """A result whose `str` is a report. A notebook shows that report, with real tables."""

    def _repr_html_(self) -> str:
        tables: dict[str, str] = {}
        token = _html_by_text.set(tables)
        try:
            rest = str(self)
        finally:
            _html_by_text.reset(token)
        parts = []
        while found := [text for text in tables if text in rest]:
            first = min(found, key=lambda text: (rest.index(text), -len(text)))
            before, _, rest = rest.partition(first)
            parts += [_prose(before), tables[first]]
        warnings = "\n".join(f"warning: {each}" for each in getattr(self, "warnings", ()))
        # The classes keep Jupyter from reading a user's dollar signs as mathematics.
        body = "".join([*parts, _prose(rest), _prose(warnings)])
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _prose(text: str) -> str:
    text = text.strip("\n")
    return f'<pre style="white-space:pre-wrap">{escape(text)}</pre>' if text else ""
