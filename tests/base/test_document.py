from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcamodel.base.document import (
    Bar,
    Bullets,
    Cell,
    Code,
    Fields,
    Note,
    Picture,
    Section,
    Table,
    Verdict,
)
from dcamodel.base.page import as_html, as_page
from dcamodel.base.terminal import COLUMNS, as_text


def elements(document):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda name, attributes: found.append((name, len(attributes)))
    parser.feed(document)
    return found


def page_with(text):
    table = Table([text, text], [[text, Cell(text, text, Bar(0.5, 0.4, 0.7), text, [text])]])
    blocks = [text, Note(text), Code([text]), Bullets([text]), Fields([(text, text)]), table]
    return as_page(text, [Verdict(text, [text]), Section(text, blocks), Picture(b"", text)], text)


@given(st.lists(st.sampled_from(["<script>", "</pre>", '" a="', "&", "<!--", "'"]), min_size=1))
def test_no_text_adds_an_element_or_an_attribute(pieces):
    assert elements(page_with("".join(pieces))) == elements(page_with("plain"))


@given(st.lists(st.text("ab-", min_size=1, max_size=30), min_size=1, max_size=60))
def test_prose_is_wrapped_with_no_word_lost_or_broken(words):
    text = as_text([Fields([("Why", " ".join(words))])])
    assert max(map(len, text.splitlines())) <= COLUMNS
    assert text.split() == ["Why", *words]


@pytest.mark.parametrize("figure", ["1 GB/s.", "2 MiB", "3 us,", "4 Mpps", "5 Gbps", "6 B", "7 s"])
def test_a_figure_stays_on_the_line_of_its_unit(figure):
    filler = "x" * (COLUMNS - 2)
    assert as_text([f"{filler} {figure}"]).splitlines() == [filler, figure]


def test_a_word_that_only_starts_like_a_unit_may_begin_a_line():
    filler = "x" * (COLUMNS - 2)
    assert as_text([f"{filler} 2 sockets"]).splitlines() == [f"{filler} 2", "sockets"]


def test_a_command_is_never_wrapped():
    command = "ethtool " * 30 + "-G"
    assert as_text([Fields([("Do", Code([command, "true"]))])]) == f"Do  {command}\n    true"


def test_a_table_sets_words_left_and_figures_right():
    table = Table(["", "now"], [["loss", Cell("1.4%", "(1 to 2)")], ["p99", "9 us"]])
    assert as_text([table]).splitlines()[2:] == ["loss  1.4% (1 to 2)", "p99            9 us"]


def test_a_section_with_nothing_to_say_is_left_out():
    empty = [Section("Warnings", ["", Bullets([]), Table(["a"], []), Code([])])]
    assert as_text(empty) == as_html(empty) == ""
