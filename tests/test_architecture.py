"""What `docs/architecture.md` says of the package."""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "dcamodel"


def test_every_file_that_the_page_names_exists():
    named = re.findall(r"`(\w+/[\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    assert named
    assert [name for name in named if not (PACKAGE / name).is_file()] == []


def test_no_folder_is_a_heap():
    sizes = Counter(path.parent.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py"))
    assert [folder for folder, modules in sizes.items() if modules > 15] == []
