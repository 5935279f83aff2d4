"""The functions that the package exports give what the commands print."""

import pkgutil
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

import dcamodel
from dcamodel import InputError, plots
from tests.scenarios import router

ROOT = Path(__file__).parents[1]
HOST, LOG = ROOT / "examples/logs/router.toml", ROOT / "examples/logs/pcie.csv"


@pytest.mark.parametrize(("package", "page"), [(dcamodel, "python"), (plots, "pictures")])
def test_every_export_is_listed_and_shadows_no_module(package, page):
    text = (ROOT / f"docs/reference/{page}.md").read_text("utf-8")
    assert [name for name in package.__all__ if not re.search(rf"`{name}[`(]", text)] == []
    assert all(callable(getattr(package, name)) for name in package.__all__)
    assert not {each.name for each in pkgutil.iter_modules(package.__path__)} & {*package.__all__}


@pytest.mark.parametrize(
    ("call", "arguments"),
    [
        (lambda host: dcamodel.read_counters(LOG), ("counters", LOG)),
        (
            lambda host: dcamodel.validate(host, LOG, tolerance=0.5),
            ("validate", HOST, "--tolerance", "50%", "--trace", LOG),
        ),
        (lambda host: dcamodel.plan(host, planner="a4"), ("plan", HOST, "--planner", "a4")),
    ],
)
def test_a_function_is_its_command(cli, call, arguments):
    result = call(dcamodel.load(HOST))
    assert cli(*arguments, "--json").json == result.to_dict()
    assert cli(*arguments).out == f"{result}\n"
    assert "<table>" in result._repr_html_()


def test_a_calibration_makes_its_own_log_pass():
    host = dcamodel.load(HOST)
    fit = dcamodel.calibrate(host, str(LOG), fit="queues.tx")
    assert fit.runs[0].error_before > 0.1
    assert dcamodel.validate(fit.calibration.apply(host), [LOG], interval=1).passed


@pytest.mark.parametrize("function", [dcamodel.validate, dcamodel.calibrate])
def test_a_scenario_and_its_logs_are_both_needed(function):
    with pytest.raises(InputError, match="give a scenario and its logs"):
        function(router())
    with pytest.raises(InputError, match="expected a Scenario"):
        function(str(HOST), LOG)


def test_a_notebook_gets_cells_in_which_a_name_stays_text():
    name = "<b>a  &  b</b>"
    mix = router(name=name).with_workload(kind="memory", cores=1, working_set="4M", rate=1e9)
    prediction, tags, cells = dcamodel.predict(mix), [], []

    class Page(HTMLParser):
        def handle_starttag(self, tag, attrs):
            tags.append(tag)

        def handle_data(self, data):
            cells.append((tags[-1], data))

    Page().feed(prediction._repr_html_())
    assert ("td", name) in cells
    assert ("td", f"{prediction.pcie_write_hit.estimate:.1%}") in cells
    assert "b" not in tags
    assert not any("----" in text for _, text in cells)


def test_no_example_starts_a_subprocess():
    """But for the trials, which are there to run other programs."""
    scripts = [path for path in (ROOT / "examples").rglob("*.py") if path.parent.name != "trials"]
    assert [path.name for path in scripts if "subprocess" in path.read_text("utf-8")] == []
