"""The manual is true of the product.

A `console` block has commands after `$`, each with its output. An `output` block is what the
`python` block before it prints. Outputs may be wrapped, and cut with `...`.
"""

import doctest
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import dcamodel
from dcamodel.spec import keys
from tests.drafting.running_host import build_host

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = [*MANUAL, *sorted(ROOT.glob("validation/*/*.md")), *sorted(ROOT.glob("examples/*/*.md"))]
MAKEFILE = (ROOT / "Makefile").read_text()


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.S | re.M)
    return [(language, text) for language, text in found if not languages or language in languages]


def commands(page):
    lines = "".join(text for _, text in blocks(page, "sh")).splitlines()
    return [shlex.split(line, comments=True) for line in lines]


def assert_shown(shown, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(shown, printed, flags), f"it prints:\n{printed}"


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def follow(cli, capsys, tmp_path, monkeypatch):
    """Do as a page's blocks say, in order, in a folder that has the examples."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)

    def run(words):
        match words:
            case [*command, ">", file]:
                Path(file).write_text(run(command), "utf-8")
                return ""
            case ["cat", file]:
                return Path(file).read_text("utf-8")
            case ["python", script]:
                runpy.run_path(script, run_name="__main__")
                return capsys.readouterr().out
            case ["dcamodel", *arguments]:
                outcome = cli(*arguments)
                assert outcome.status == 0, (words, outcome.err)
                return outcome.out
        pytest.fail(f"cannot run {words}")

    def follow_page(page, *languages):
        names, printed = {}, ""
        assert blocks(page, *languages)
        for language, text in blocks(page, *languages):
            if language == "console":
                for step in re.split(r"^\$ ", text, flags=re.M)[1:]:
                    line, _, shown = step.partition("\n")
                    assert_shown(shown, run(shlex.split(line)))
            elif language == "sh":
                for line in text.splitlines():
                    run(shlex.split(line, comments=True))
            elif language == "python":
                exec(text, names)
                printed = capsys.readouterr().out
            else:
                assert_shown(text, printed)

    return follow_page


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_a_newcomers_pages_show_real_outputs(follow, page):
    """Their `sh` blocks need a host or a clone, and have the tests below."""
    assert {language for language, _ in blocks(page)} <= {"console", "python", "output", "sh"}
    follow(page, "console", "python", "output")


@pytest.mark.parametrize("guide", ["budget", "drops", "neighbour", "purchase"])
def test_the_guides_show_real_outputs(follow, guide):
    follow(f"docs/guides/{guide}.md", "console")


@pytest.mark.parametrize("page", ["reference/host", "guides/fleet"])
def test_the_pages_on_hosts_show_real_outputs(follow, page):
    follow(f"docs/{page}.md", "console")


@pytest.mark.parametrize("page", ["recording", "counters"])
def test_the_readers_pages_show_real_outputs(follow, page):
    follow(f"docs/reference/{page}.md", "console")


@pytest.mark.parametrize("page", ["observed", "predict", "stacks", "throughput"])
def test_the_pages_on_predictions_show_real_outputs(follow, page):
    follow(f"docs/reference/{page}.md", "console", "python", "output")


def test_the_tutorial_reads_a_running_host(cli, tmp_path, monkeypatch):
    root, tools = build_host(tmp_path, monkeypatch)
    monkeypatch.chdir(tmp_path)
    for _, *arguments in commands("docs/tutorial.md"):
        assert cli(*arguments, "--root", root, "--seconds", "0.2").status == 0
        shutil.rmtree(root)
        shutil.rmtree(tools)
        build_host(tmp_path, monkeypatch)  # whose counters start again
    assert cli("init", "before", "--out", "-").out == Path("router.toml").read_text()
    assert Path("after/readings.json").exists()


def test_the_readmes_install_answers_outside_the_clone(tmp_path):
    install = commands("README.md")[0]
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--target", tmp_path / "site"
    output_of(sys.executable, "-m", *install, *offline, cwd=ROOT)
    line, _, shown = blocks("README.md", "console")[0][1].partition("\n")
    script, *arguments = shlex.split(line)[1:]
    installed = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = output_of(tmp_path / "site/bin" / script, *arguments, cwd=tmp_path, env=installed)
    assert_shown(shown, printed)

    def files(package):
        return {path.relative_to(package) for path in package.rglob("*.*") if is_source(path)}

    assert files(tmp_path / "site/dcamodel") == files(ROOT / "dcamodel")


def is_source(path):
    return "__pycache__" not in path.parts


@pytest.mark.parametrize("command", commands("README.md")[1:], ids=" ".join)
def test_the_readmes_make_targets(command):
    """Their recipes run in this environment, and the tests stop short of running themselves."""
    make, target = command
    recipe = re.search(rf"^{target}:.*\n\t\$\(BIN\)/(.*)\n\n", MAKEFILE, re.M)
    assert make == "make" and recipe
    program, *arguments = shlex.split(recipe[1])
    if program == "python":  # `test_examples.py` runs it
        assert [Path(script).parent.name for script in arguments] == ["examples"]
        assert (ROOT / arguments[0]).is_file()
        return
    listing = os.environ | {"PYTEST_ADDOPTS": "--collect-only tests/base/test_units.py"}
    assert output_of(Path(sys.executable).parent / program, *arguments, cwd=ROOT, env=listing)


@pytest.mark.parametrize(
    "page",
    ["cpus", "pictures", "predict", "recommend", "slices", "sweeps", "throughput", "validate"],
)
def test_commands(follow, page):
    follow(f"docs/reference/{page}.md", "sh")


@pytest.mark.parametrize(
    "page", ["extending", "model", "reference/pictures", "reference/python", "reference/sweeps"]
)
def test_python(follow, page):
    follow(f"docs/{page}.md", "python", "output")


def test_the_trials_page(follow):
    follow("docs/reference/trials.md", "console", "python", "output")


def test_every_key_is_documented():
    page = (ROOT / "docs/reference/scenario.md").read_text("utf-8")
    tables = (keys.MACHINE, keys.QUEUES, keys.SERVICE, *keys.WORKLOAD.values())
    assert not [key for table in tables for key in table if not re.search(rf"[`.]{key}[`\]]", page)]


def links(page):
    text = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.S | re.M)
    return re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)[)"]', text)


def anchors(page):
    text = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.S | re.M)
    headings = re.findall(r"^#+ (.*)", text, re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    targets = [(page.parent / (path or page.name), anchor) for path, anchor in links(page)]
    assert not [
        f"{target.name}#{anchor}"
        for target, anchor in targets
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def test_the_readme_lists_every_page():
    assert set(MANUAL[1:]) <= {ROOT / path for path, _ in links(MANUAL[0])}


def table_rows(text):
    return [
        [cell.strip() for cell in row.split("|")] for row in re.findall(r"^\|(.*)\|$", text, re.M)
    ]


def test_the_readmes_figures_are_the_reports():
    section = re.search(r"## Figures(.*?)\n## ", MANUAL[0].read_text("utf-8"), re.S)[1]
    errors, others = (table_rows(table)[2:] for table in re.findall(r"(?:^\|.*\n)+", section, re.M))
    reported = table_rows((ROOT / "validation/reports/accuracy.md").read_text("utf-8"))
    for name, *figures in errors:
        _, _, error, unsaturated, _, inside, _ = next(row for row in reported if row[0] == name)
        assert figures == [error, unsaturated, inside], name
    for _, figure, evidence in others:
        report = (ROOT / re.search(r"\]\((.*)\)", evidence)[1]).read_text("utf-8")
        for number in re.findall(r"\d+ of \d+|\d[\d.]*", figure):
            assert re.search(rf"[|:] {re.escape(number)} ", report), (figure, evidence)


def test_every_report_is_rewritten_by_make_figures_and_listed():
    reports = {path.stem for path in ROOT.glob("validation/reports/*.md")}
    scripts = ROOT.glob("validation/*.py")
    writers = {path.stem for path in scripts if re.search(r"  write_report\(", path.read_text())}
    made = re.search(r"^REPORTS := (.*)", MAKEFILE.replace("\\\n", ""), re.M)[1].split()
    assert reports == writers == set(made)
    assert reports <= {Path(path).stem for path, _ in links(ROOT / "docs/accuracy.md")}


def test_the_version_is_the_packages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["version"] == dcamodel.__version__
