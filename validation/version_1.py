"""Today's `lru` and `bip` against the stored results of version 1, commit f145620."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from dcamodel import Scenario, predict, simulate
from dcamodel.spec.workload.kinds import Memory, Storage
from dcamodel.spec.workload.pools import touched_lines
from validation.agreement import describe
from validation.reporting import markdown_table, write_report

STORED = Path(__file__).parent / "data" / "version-1-results.jsonl"
SAME_POINTS = 0.1


class Change(NamedTuple):
    """The rate that moved most in one case, under one policy."""

    case: int
    scenario: Scenario
    policy: str
    workload: int
    name: str
    old: float
    new: float


def changes(every: int = 1) -> Iterator[Change]:
    for number, line in list(enumerate(STORED.read_text("utf-8").splitlines()))[::every]:
        stored = json.loads(line)
        scenario = Scenario.from_dict(stored["scenario"])
        now = predict(scenario).workloads
        for policy in ("lru", "bip"):
            rates = (
                (index, name, old, getattr(getattr(now[index], name), policy))
                for index, figures in enumerate(stored[policy])
                for name, old in figures.items()
            )
            most = max(rates, key=lambda rate: abs(rate[2] - rate[3]))
            if 100 * abs(most[2] - most[3]) > SAME_POINTS:
                yield Change(number, scenario, policy, *most)


def correction(scenario: Scenario) -> str | None:
    """The kind of corrected result that a scenario can hold, if any."""
    for each in scenario.workloads:
        if isinstance(each, Storage) and each.queue_depth == 1:
            return "With one block in flight, the device and the core take turns"
    if scenario.machine.inclusive:
        return None
    masks = [scenario.machine.ddio_mask, *map(scenario.cat_mask, scenario.workloads)]
    if any(first & second not in (0, first, second) for first, second in combinations(masks, 2)):
        return "Partly overlapping masks"
    for each in scenario.workloads:
        if isinstance(each, Memory) or not touched_lines(each.touch):
            continue
        if isinstance(each, Storage) or each.queues_of(0).rx + each.queues_of(0).software > 16:
            return "Behind a queue: stuck lines, a set's population, or fetched lines in L2"
        if touched_lines(each.touch) > 1:
            return "Touched payloads: refilled slots, or fetched lines in L2"
    return None


def main() -> None:
    found, cases = list(changes()), len(STORED.read_text("utf-8").splitlines())
    rows, closer = [], 0
    for change in (each for each in found if each.policy == "lru"):
        figures = simulate(change.scenario, runs=1).workloads[change.workload]
        simulated = getattr(figures, change.name)
        closer += abs(change.new - simulated) < abs(change.old - simulated)
        rates = (f"{rate:.1%}" for rate in (change.old, change.new, simulated))
        rows.append([f"`{change.name}`", *rates, describe(change.scenario, change.workload)])
    counts = Counter((correction(each.scenario), each.policy) for each in found)
    causes = markdown_table(
        ["Kind of case, and its corrections", "Cases under `lru`", "Under `bip`"],
        [
            [cause or "**Unexplained**", str(counts[cause, "lru"]), str(counts[cause, "bip"])]
            for cause in dict.fromkeys(cause for cause, _ in counts)
        ],
    )
    write_report(
        "version_1",
        f"""# The bounds against version 1

Written by `python -m validation.version_1`. It compares every hit and miss rate of {cases} seeded
scenarios with what commit f145620 gave. Some were drawn from the kinds that needed correcting.
They agree to {SAME_POINTS} point, but for these [corrections](../../docs/model.md), whose forms
were chosen after seeing the simulator on these cases:

{causes}

Under `lru`, the rate that moved most is now closer to the simulator's in {closer} of {len(rows)}.
`bip` shares the corrections to the chain, and was not compared with the simulator.

{markdown_table(["Rate", "Version 1", "Now", "Simulator", "Workload"], rows)}
""",
    )
    if any(cause is None for cause, _ in counts):
        raise SystemExit("a result changed that no correction explains")


if __name__ == "__main__":
    main()
