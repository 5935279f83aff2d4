"""The manual is true of the product."""

import re
import shlex
from pathlib import Path

import pytest

from dcamodel.spec import keys

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("validation/*/*.md")),
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def in_scratch_clone(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


def test_the_readmes_answer_is_real(cli):
    command, answer = blocks("README.md", "console")[0].split("\n", 1)
    assert cli(*shlex.split(command)[2:]).out.startswith(answer)


@pytest.mark.usefixtures("in_scratch_clone")
@pytest.mark.parametrize("page", ["docs/pictures.md", "docs/predict.md", "docs/sweeps.md"])
def test_commands(cli, page):
    for line in "".join(blocks(page, "sh")).splitlines():
        assert cli(*shlex.split(line, comments=True)[1:]).status == 0, line


@pytest.mark.usefixtures("in_scratch_clone")
@pytest.mark.parametrize("page", ["docs/pictures.md", "docs/python.md", "docs/sweeps.md"])
def test_python(capsys, page):
    exec("".join(blocks(page, "python")), {})
    assert capsys.readouterr().out


def test_every_key_is_documented():
    page = (ROOT / "docs/scenario.md").read_text("utf-8")
    tables = (keys.MACHINE, keys.QUEUES, keys.SERVICE, *keys.WORKLOAD.values())
    assert not [key for table in tables for key in table if not re.search(rf"[`.]{key}[`\]]", page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
