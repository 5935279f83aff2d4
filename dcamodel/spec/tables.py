"""Tables as plain text, which survives a pipe, a narrow terminal and a notebook."""

from collections.abc import Iterable, Sequence
from html import escape


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> str:
    """Aligned columns: the first `left` to the left, the others to the right."""
    body = [header, *rows]
    widths = [max(len(row[column]) for row in body) for column in range(len(header))]
    body.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(
            cell.ljust(width) if column < left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in body
    )


class Printable:
    """A result whose `str` is a report, which notebooks show in place of its `repr`."""

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"
