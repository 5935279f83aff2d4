"""Least squares over a few unknowns, and how far each can move before the fit gets worse."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from dcamodel.compare.calibration.unknowns import Rule, Unknown
from dcamodel.compare.runs import MeasuredRun, estimates_for
from dcamodel.spec.calibration import Calibration, machine_identity

NOISE = 0.02  # what a measured hit rate and the model are each good to, as a standard deviation
AS_GOOD = 4.0  # a rise in the cost of two standard deviations
# The cost of moving an unknown across its whole line is this squared. A queue is pulled just
# enough to stay put where the data is silent. A constant has other measurements behind it.
_QUEUE_PULL, _CONSTANT_PULL = 0.1, 2.0
_STEP = 2e-3  # wider than the model's own steps, such as a whole buffer
_START_POINTS = {1: 9, 2: 5}  # along each line, by the number of unknowns
_BISECTIONS, _BISECTIONS_WITH_REFIT = 10, 7

Positions = NDArray[np.float64]


class Fit(NamedTuple):
    problem: "FitProblem"
    positions: Positions
    cost: float  # the sum of the squared misfits, in standard deviations

    @property
    def values(self) -> dict[Unknown, float]:
        pairs = zip(self.problem.unknowns, self.positions, strict=True)
        return {unknown: unknown.rounded(position) for unknown, position in pairs}

    @property
    def calibration(self) -> Calibration:
        return self.problem.calibration(self.values)


@dataclass(frozen=True)
class FitProblem:
    runs: tuple[MeasuredRun, ...]
    unknowns: tuple[Unknown, ...]
    rules: tuple[Rule, ...] = ()

    def calibration(self, values: Mapping[Unknown, float]) -> Calibration:
        constants: dict[str, float | str] = dict(self.rules)
        workloads: dict[str, dict[str, float]] = {}
        for unknown, value in values.items():
            if unknown.workload is None:
                constants[unknown.key] = value
            else:
                workloads.setdefault(unknown.workload, {})[unknown.key] = value
        machine = machine_identity(self.runs[0].scenario.machine)
        return Calibration(machine=machine, constants=constants, workloads=workloads)

    @property
    def given(self) -> Positions:
        return np.array([unknown.position(unknown.given) for unknown in self.unknowns])

    def misfits(self, points: Positions) -> NDArray[np.float64]:
        """A row for each point. They are solved together, which costs little more than one."""
        scenarios = []
        for positions in points:
            pairs = zip(self.unknowns, positions, strict=True)
            calibration = self.calibration({unknown: unknown.value(at) for unknown, at in pairs})
            scenarios += [calibration.apply(run.scenario) for run in self.runs]
        runs = self.runs * len(points)
        estimates = estimates_for(runs, scenarios)
        gaps = (run.gaps(each).values() for run, each in zip(runs, estimates, strict=True))
        return np.array([gap / NOISE for of_run in gaps for gap in of_run]).reshape(len(points), -1)

    def _residuals(self, points: Positions) -> NDArray[np.float64]:
        pulls = [_QUEUE_PULL if each.workload else _CONSTANT_PULL for each in self.unknowns]
        return np.hstack([self.misfits(points), (points - self.given) * pulls])

    def solve(self) -> Fit:
        """The best fit. Hit rates level off at 0 and 1, so a coarse search picks the start."""
        starts = np.vstack([self.given, *self._coarse_points()])
        start = starts[np.argmin((self._residuals(starts) ** 2).sum(1))]
        return self.refine(start, range(len(self.unknowns)))

    def _coarse_points(self) -> Positions:
        count = len(self.unknowns)
        if count in _START_POINTS:
            line = np.linspace(0.05, 0.95, _START_POINTS[count])
            return np.stack(np.meshgrid(*[line] * count), axis=-1).reshape(-1, count)
        return np.random.default_rng(0).uniform(0.05, 0.95, (12 * count, count))

    def refine(self, start: Positions, free: Sequence[int], most_steps: int = 25) -> Fit:
        """Descend from `start`, moving only the unknowns at the indices in `free`."""
        positions, moved = start.copy(), list(free)

        @lru_cache(maxsize=1)
        def around(*values: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
            """The residuals at a point, and their slopes."""
            positions[moved] = values
            steps = np.where(positions[moved] < 0.5, _STEP, -_STEP)
            nearby = positions + np.eye(len(positions))[moved] * steps[:, None]
            rows = self._residuals(np.vstack([positions, nearby]))
            return rows[0], (rows[1:] - rows[0]).T / steps

        if moved:
            # Searched from 1 to 2, because scipy's first step is relative to the value.
            result = least_squares(
                lambda shifted: around(*shifted - 1)[0],
                np.clip(start[moved], _STEP, 1 - _STEP) + 1,
                lambda shifted: around(*shifted - 1)[1],
                bounds=(1, 2),
                xtol=1e-4,
                ftol=1e-3,
                max_nfev=most_steps,
            )
            positions[moved] = result.x - 1
        return Fit(self, positions, float(np.sum(self.misfits(positions[None]) ** 2)))


def cost_limit(best: Fit) -> float:
    """The cost up to which a fit is as good as the best. A poor best fit widens it."""
    spare = best.problem.misfits(best.positions[None]).size - len(best.problem.unknowns)
    return best.cost + AS_GOOD * max(1.0, best.cost / max(1, spare))


def range_ends(best: Fit, index: int) -> tuple[Fit, Fit]:
    """The fits with one unknown as low and as high as the data allows, the others refitted."""
    others = [other for other in range(len(best.positions)) if other != index]
    limit = cost_limit(best)

    def end(bound: float) -> Fit:
        inside, outside, trial = best, bound, bound
        for _ in range(_BISECTIONS_WITH_REFIT if others else _BISECTIONS):
            positions = inside.positions.copy()
            positions[index] = trial
            fit = best.problem.refine(positions, [])
            if fit.cost > limit and others:
                fit = best.problem.refine(positions, others, most_steps=5)
            if fit.cost > limit:
                outside = trial
            elif trial == bound:
                return fit
            else:
                inside = fit
            trial = (inside.positions[index] + outside) / 2
        return inside

    return end(0.0), end(1.0)
