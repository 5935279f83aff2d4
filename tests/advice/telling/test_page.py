import html
import re
import sys
import tomllib
from datetime import date

from dcamodel import Scenario
from tests.scenarios import ROUTER_FLAGS, router

NAME = '<img src=x onerror="alert(1)"> & co'
SEEN = ("--set", "observed.drop_rate=0.001", "--set", "observed.busy=0.4", "--only", "rx_ring")


def test_the_report_is_whole_loads_nothing_and_keeps_text_as_text(cli, tmp_path, monkeypatch):
    path = tmp_path / "review.html"
    monkeypatch.setattr(sys, "argv", ["dcamodel", "recommend", "a b.toml"])
    named = ("--set", f"name={NAME}", "--report", path, "--json")
    result = cli("recommend", *ROUTER_FLAGS, *SEEN, *named).json
    page, change = path.read_text("utf-8"), result["changes"][0]
    assert not re.search(r"<(img|script|link)|https?:|url\(", page)
    said = [*result["summary"].splitlines(), result["reason"], "dcamodel recommend 'a b.toml'"]
    for text in (NAME, *said, *change["commands"], *change["undo"], *change["check"]):
        assert html.escape(text) in page
    for text in (">loss<", ">p99<", "device write", str(date.today()), "100 Gbps"):
        assert text in page
    assert page.count('class="cell now"') == page.count('class="cell advised"') == 1
    scenario = html.unescape(re.findall("<pre>(.*?)</pre>", page, re.DOTALL)[-2])
    assert Scenario.from_dict(tomllib.loads(scenario)).unobserved() == router(name=NAME)
