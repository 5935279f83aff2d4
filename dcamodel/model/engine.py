"""Choose between plain Python, which starts at once, and compiled code, which runs faster."""

import os
import sys
import time
from collections.abc import Sequence

from dcamodel.model import plain
from dcamodel.model.encoding import Encoded
from dcamodel.model.kernel.solve import ESTIMATE_ONLY
from dcamodel.model.kernel.tables import Work
from dcamodel.spec.errors import unknown

# Rough costs in seconds. They only steer the choice; both engines give the same results.
_PLAIN_S_PER_GAP_BIN = 1.5e-4
_LOAD_S = 1.5
_COMPILE_S = 30.0
_NOTICEABLE_S = 0.06


class _Budget:
    """What this process has spent on plain solves, and whether more are likely to follow."""

    plain_s = 0.0
    single_use = False


def expect_single_use() -> None:
    """Say that this process asks one question and ends, so that compiling must pay off at once."""
    _Budget.single_use = True


def _plain_cost_s(encoded: Encoded, detail: int) -> float:
    repeats = 1 if detail == ESTIMATE_ONLY else 3
    repeats += 8 * any(row.get("has_service") for row in encoded.workloads)
    if any(row.get("aligned") for row in encoded.workloads):
        repeats *= 2
    payload = any(row.get("touched_lines", 0) > 2 for row in encoded.workloads)
    crowding = (1 + len(encoded.workloads)) / 2
    return _PLAIN_S_PER_GAP_BIN * encoded.most_gap_bins / 4 * repeats * crowding * (1 + 2 * payload)


def should_compile(scenarios: Sequence[Encoded], detail: int, repeats: int = 1) -> bool:
    cost_s = repeats * sum(_plain_cost_s(encoded, detail) for encoded in scenarios)
    if chosen := os.environ.get("DCAMODEL_ENGINE"):
        if chosen not in ("plain", "compiled"):
            raise unknown("DCAMODEL_ENGINE", chosen, ("plain", "compiled"))
        return chosen == "compiled"
    if cost_s > repeats * _NOTICEABLE_S and not _Budget.single_use:
        return True
    cost_s += _Budget.plain_s
    if cost_s < _LOAD_S and "dcamodel.model.compiled" not in sys.modules:
        return False
    from dcamodel.model import compiled

    return cost_s > _COMPILE_S or compiled.is_ready()


def solve_all(scenarios: Sequence[Encoded], detail: int) -> list[Work]:
    if should_compile(scenarios, detail):
        from dcamodel.model import compiled

        return [compiled.solve(encoded, detail) for encoded in scenarios]
    started_s = time.process_time()
    solved = [plain.solve(encoded, detail) for encoded in scenarios]
    _Budget.plain_s += time.process_time() - started_s
    return solved
