"""Least squares over a few unknowns, and how far each can move before the fit gets worse."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from dcamodel.compare.runs import Run, estimates_for
from dcamodel.compare.unknowns import Rule, Unknown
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
    problem: "Problem"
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
class Problem:
    runs: tuple[Run, ...]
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

    def misfits(self, positions: Positions) -> NDArray[np.float64]:
        pairs = zip(self.unknowns, positions, strict=True)
        calibration = self.calibration({unknown: unknown.value(at) for unknown, at in pairs})
        estimates = estimates_for(self.runs, [calibration.apply(run.scenario) for run in self.runs])
        gaps = (run.gaps(each).values() for run, each in zip(self.runs, estimates, strict=True))
        return np.array([gap / NOISE for of_run in gaps for gap in of_run])

    def _residuals(self, positions: Positions) -> NDArray[np.float64]:
        pulls = [_QUEUE_PULL if each.workload else _CONSTANT_PULL for each in self.unknowns]
        return np.concatenate([self.misfits(positions), (positions - self.given) * pulls])

    def solve(self) -> Fit:
        """The best fit. Hit rates level off at 0 and 1, so a coarse search picks the start."""
        starts = [self.given, *self._coarse_points()]
        start = min(starts, key=lambda positions: np.sum(self._residuals(positions) ** 2))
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

        def residuals(shifted: Positions) -> NDArray[np.float64]:
            positions[moved] = shifted - 1
            return self._residuals(positions)

        if moved:
            # Searched from 1 to 2, because scipy's steps are relative to the value.
            result = least_squares(
                residuals,
                np.clip(start[moved], _STEP, 1 - _STEP) + 1,
                bounds=(1, 2),
                diff_step=_STEP,
                xtol=1e-4,
                ftol=1e-3,
                max_nfev=most_steps,
            )
            positions[moved] = result.x - 1
        return Fit(self, positions, float(np.sum(self.misfits(positions) ** 2)))


def cost_limit(best: Fit) -> float:
    """The cost up to which a fit is as good as the best. A poor best fit widens it."""
    spare = len(best.problem.misfits(best.positions)) - len(best.problem.unknowns)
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
