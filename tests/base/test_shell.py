from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st

from dcamodel.base import shell


def elements(document):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda name, attributes: found.append((name, len(attributes)))
    parser.feed(document)
    return found


def page_with(text):
    return shell.page(
        text,
        shell.verdict(text, text),
        shell.section(text, shell.table([text], [[text]]), shell.bullets([text])),
        shell.code([text]),
        shell.tag("p", title=text),
    )


@given(st.lists(st.sampled_from(["<script>", "</pre>", '" a="', "&", "<!--", "'"]), min_size=1))
def test_no_text_adds_an_element_or_an_attribute(pieces):
    assert elements(page_with("".join(pieces))) == elements(page_with("plain"))
