"""What a result says, apart from how it looks. `terminal` and `page` render it.

A document is a sequence of blocks. A plain `str` is a paragraph, whose lines stay apart. A block
with no content renders as nothing. No text is ever markup, so users' names stay text.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from dcamodel.base.record import Record


class Verdict(Record):
    """The answer, which comes first."""

    headline: str
    details: Sequence[str] = ()
    good: bool = False


class Note(Record):
    """A paragraph in small print."""

    text: str


class Code(Record):
    """Lines that are never wrapped: commands, a file, a diagram."""

    lines: Sequence[str]
    indent: int = 0  # on a terminal


class Bullets(Record):
    items: Sequence[str]


class Fields(Record):
    """Labels such as "Why" and "Undo", each beside its text or its commands."""

    rows: Sequence[tuple[str, str | Code]]


class Bar(NamedTuple):
    """Shares of a full track: the bar itself, and a whisker for its range."""

    share: float
    low: float | None = None
    high: float | None = None


class Cell(Record):
    """A table's cell. A terminal shows its text and note, and a page shows it all."""

    text: str
    note: str = ""
    bar: Bar | None = None
    colour: str | None = None  # of its background, as in CSS
    marks: Sequence[str] = ()  # classes of `page.css`


class Table(Record):
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    left: int = 1  # the first columns hold words, and the others figures
    dense: bool = False  # a map of cells, more than rows to read


class Picture(Record):
    """On a page only."""

    png: bytes
    description: str


class Section(Record):
    """Left out, title and all, if its blocks say nothing."""

    title: str
    blocks: Sequence["Block"]


Block = str | Verdict | Note | Code | Bullets | Fields | Table | Picture | Section
Document = Iterable[Block]


@runtime_checkable
class HasDict(Protocol):
    """A result, whose `to_dict` is its command's JSON."""

    def to_dict(self) -> Mapping[str, Any]: ...


def as_dict(result: HasDict | Mapping[str, Any]) -> Mapping[str, Any]:
    return result.to_dict() if isinstance(result, HasDict) else result


class Reported:
    """A result whose `str` is its document, which a notebook shows with real tables."""

    def document(self) -> Document:
        raise NotImplementedError

    def __str__(self) -> str:
        from dcamodel.base.terminal import as_text

        return as_text(self.document())

    def _repr_html_(self) -> str:
        from dcamodel.base.page import as_html

        warnings = Bullets([f"warning: {each}" for each in getattr(self, "warnings", ())])
        # The classes keep Jupyter from reading a user's dollar signs as mathematics.
        body = as_html([*self.document(), warnings])
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
