"""The five papers' results beside ours, from the scripts in examples/papers."""

import sys
from importlib import import_module
from pathlib import Path

from dcamodel import plots
from validation.reporting import REPORTS, markdown_table, write_report

SCRIPTS = Path(__file__).parents[1] / "examples" / "papers"
PAPERS = {
    "wang": "Wang",
    "iat": "IAT",
    "sweeper": "Sweeper",
    "cachedirector": "CacheDirector",
    "a4": "A4",
}

METHOD = """\
Ours are simulated, or predicted where the section says so; none was measured on a Xeon. The
published figures are from each paper's text, unless marked. Simulations use ideal LRU
caches, scaled down, and one seed.
No constant was fitted to these results, and each section says which inputs were assumed.
An assumed input can move a size a long way, so a match in size is weaker evidence than a shape.

A figure reproduces if our effect is {low:g} to {high:g} times the published one. The effect of a
ratio is what it has above 1, and ranges are compared at their middles. A shape reproduces if it
passes the test in the script. Where a paper leaves out an input, ours is a range over it, which
must hold the published figure. That is weaker evidence.

*Not comparable* marks a result that rests on what no model of caches has, such as an out-of-order
core or a program whose work is not given. Both figures are shown, and neither a match nor a miss
would say anything. These marks, and the corrections to set-ups that each section names, were made
after seeing which results had failed.

`python -m validation.papers` writes this report.
`python examples/papers/NAME.py` runs one paper."""


def section(script: str) -> tuple[str, list[str]]:
    """A paper's part of the report, and its row of the summary."""
    module = import_module(script)
    findings, picture = module.study()
    plots.save(picture, REPORTS / f"papers_{script}.png")
    misses = [each for each in findings if not each.reproduces]
    failures = [each for each in misses if each.verdict.startswith("no:") or each.verdict == "no"]
    table = markdown_table(
        ["Result", "Published", "Ours", "Reproduces?"],
        (
            [cell.replace("*", r"\*") for cell in (each.result, each.published, each.ours)]
            + [f"**{each.verdict}**" if each in failures else each.verdict]
            for each in findings
        ),
    )
    results_by_cause: dict[str, list[str]] = {}
    for each in misses:
        cause = each.why or "The cause is not known."
        results_by_cause.setdefault(cause, []).append(each.result.replace("*", ""))
    causes = [
        f"- **{first}**{f', and {len(rest)} more' * bool(rest)}. {why}"
        for why, (first, *rest) in results_by_cause.items()
    ]
    name = PAPERS[script]
    parts = [f"## {name}", module.__doc__.strip(), table, "\n".join(causes)]
    parts.append(f"![{name}'s results, as reproduced](papers_{script}.png)")
    counts = len(findings) - len(misses), len(failures), len(misses) - len(failures)
    summary = [f"[{name}](#{name.lower()})", *map(str, counts)]
    return "\n\n".join(filter(None, parts)), summary


def main() -> None:
    sys.path.append(str(SCRIPTS))
    low, high = import_module("findings").CLOSE
    sections, rows = zip(*map(section, PAPERS), strict=True)
    summary = markdown_table(["Paper", "Reproduce", "Fail", "Not comparable"], rows)
    parts = ["# The five papers", summary, METHOD.format(low=low, high=high), *sections]
    write_report("papers", "\n\n".join(parts) + "\n")


if __name__ == "__main__":
    main()
