import html
import re
import tomllib

from dcamodel import Scenario
from tests.scenarios import ROUTER_FLAGS, router

NAME = '<img src=x onerror="alert(1)"> & co'


def test_the_report_is_whole_loads_nothing_and_keeps_text_as_text(cli, tmp_path):
    path = tmp_path / "review.html"
    result = cli(
        "recommend", *ROUTER_FLAGS, "--set", f"name={NAME}", "--report", path, "--json"
    ).json
    page = path.read_text("utf-8")
    assert not re.search(r"<(img|script|link)|https?:|url\(", page)
    for text in (NAME, result["summary"], result["reason"], *result["changes"][0]["commands"]):
        assert html.escape(text) in page
    assert '<td class="figure">&gt; 1024</td>' in page
    assert "device write" in page
    scenario = html.unescape(re.findall("<pre>(.*?)</pre>", page, re.DOTALL)[-1])
    assert Scenario.from_dict(tomllib.loads(scenario)) == router(name=NAME)
