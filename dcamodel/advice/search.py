"""Try the knobs, alone and together, and rank them by gain and price."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from dcamodel.advice import knobs
from dcamodel.advice.judgements import JUDGED
from dcamodel.advice.knobs import Move
from dcamodel.advice.outlook import harm
from dcamodel.advice.requirements import Requirements
from dcamodel.base.errors import InputError
from dcamodel.model.results.estimates import estimate_all
from dcamodel.model.results.types import Estimate
from dcamodel.spec.edits import Edits, edited
from dcamodel.spec.scenario import Scenario

_TIE_BREAK = 1e-3
_MOST_MOVES = 4
_MOST_CHANGES = 12
_BATCH = 256  # scenarios between two reports of progress

Moves = tuple[Move, ...]
Progress = Callable[[float], None]


class Trial(NamedTuple):
    moves: Moves
    scenario: Scenario
    estimate: Estimate
    harm: float
    packet_harm: float  # the part of it that is lost packets
    feasible: bool

    @property
    def price(self) -> float:
        return sum(move.price for move in self.moves)

    @property
    def needs_msr(self) -> bool:
        return any(move.knob == "ddio_ways" for move in self.moves)

    @property
    def knobs(self) -> frozenset[tuple[int | None, str]]:
        return frozenset((move.owner, move.knob) for move in self.moves)


def edits_of(moves: Iterable[Move]) -> Edits:
    return {(move.owner, key): value for move in moves for key, value in move.keys.items()}


def _identity(moves: Moves) -> frozenset[Any]:
    return frozenset(edits_of(moves).items())


class Search:
    """The settings that have been tried on one scenario."""

    def __init__(
        self, scenario: Scenario, required: Requirements, tuned: int | None, only: Sequence[str]
    ) -> None:
        self.scenario, self.required, self.tuned, self.only = scenario, required, tuned, only
        self.singles = [
            move
            for move in knobs.moves(scenario, required.stall_s)
            if not only or move.knob in only
        ]
        self._trials: dict[frozenset[Any], Trial] = {}
        self._offered: dict[frozenset[Any], Moves] = {}
        self._pending: dict[frozenset[Any], tuple[Moves, Scenario]] = {}
        self.request([()])

    def request(self, settings: Iterable[Moves]) -> None:
        """Note settings for the next `solve`, which takes them all in one batch."""
        for moves in settings:
            identity = _identity(moves)
            if identity not in self._trials and identity not in self._pending:
                self._pending[identity] = moves, edited(self.scenario, edits_of(moves))

    def offer(self, settings: Iterable[Moves]) -> None:
        """Request settings that may also be advised."""
        for moves in settings:
            try:
                self.request([moves])
            except InputError:
                continue  # these moves exclude each other, or pass a limit
            self._offered[_identity(moves)] = moves

    def offer_singles(self) -> None:
        self.offer([*((move,) for move in self.singles), *knobs.bundles(self.singles)])

    def has_tried(self, moves: Moves) -> bool:
        return _identity(moves) in self._trials

    def trial(self, moves: Moves) -> Trial:
        return self._trials[_identity(moves)]._replace(moves=moves)

    @property
    def present(self) -> Trial:
        return self.trial(())

    @property
    def converged(self) -> bool:
        return all(trial.estimate.converged for trial in self._trials.values())

    def gain(self, trial: Trial) -> float:
        return self._trials[frozenset()].harm - trial.harm

    def rank(self, trial: Trial) -> tuple[bool, float]:
        """Lower is better. To meet a requirement, the cheapest safe way comes first."""
        if trial.feasible and not self._trials[frozenset()].feasible:
            return False, trial.price + trial.packet_harm + _TIE_BREAK * trial.harm
        doubt = JUDGED.msr_discount * max(0.0, self.gain(trial)) * trial.needs_msr
        return not trial.feasible, trial.price + trial.harm + doubt

    def is_worthwhile(self, trial: Trial) -> bool:
        present = self._trials[frozenset()]
        if trial.feasible != present.feasible:
            return trial.feasible
        drops = (trial.estimate.drop_rate or 0.0) - (present.estimate.drop_rate or 0.0)
        return drops < JUDGED.extra_drops and self.gain(trial) >= max(
            JUDGED.worthwhile_gain, trial.price
        )

    def _ranked(self) -> list[Trial]:
        allowed = (
            trial
            for trial in map(self.trial, self._offered.values())
            if self.required.allows_setting(self.scenario, trial.scenario, self.tuned)
        )
        return sorted(allowed, key=self.rank)

    def best(self) -> list[Trial]:
        """The best value of each knob, and each combination that does better than its parts."""
        kept: list[Trial] = []
        for trial in filter(self.is_worthwhile, self._ranked()):
            combined = sum(len(each.moves) > 1 for each in kept)
            if len(trial.moves) > 1 and combined >= 2:
                continue
            if not any(each.knobs <= trial.knobs for each in kept):
                kept.append(trial)
        return kept[:_MOST_CHANGES]

    def combine(self, progress: Progress) -> None:
        """From the best so far, add, swap or drop one move at a time, while that pays."""
        for _ in range(_MOST_MOVES):
            ranked = self._ranked()
            if not ranked or self._is_enough(ranked[0]):
                return
            without_msr = (each for each in ranked if not each.needs_msr)
            least_traffic = min(ranked, key=lambda each: each.estimate.high_memory_bytes_per_s)
            leaders = [ranked[0], next(without_msr, ranked[0])]
            if not ranked[0].feasible:
                leaders.append(least_traffic)
            for leader in leaders:
                self.offer(self._neighbours(leader.moves))
            if not self._pending:
                return
            solve([self], progress)

    def _is_enough(self, trial: Trial) -> bool:
        settled = trial.harm < JUDGED.worthwhile_gain or not self.present.feasible
        return trial.feasible and settled and not self._has_untried_part(trial.moves)

    def _has_untried_part(self, moves: Moves) -> bool:
        return not all(self.has_tried(moves[:n] + moves[n + 1 :]) for n in range(len(moves)))

    def _neighbours(self, moves: Moves) -> Iterable[Moves]:
        for move in [*self.singles, *moves]:
            rest = tuple(m for m in moves if (m.owner, m.knob) != (move.owner, move.knob))
            changed = rest if move in moves else (*rest, move)
            if 0 < len(changed) <= _MOST_MOVES:
                yield changed

    def _record(self, estimates: Iterable[Estimate]) -> None:
        pending, self._pending = self._pending, {}
        for (identity, (moves, scenario)), estimate in zip(
            pending.items(), estimates, strict=False
        ):
            feasible = self.required.allows(scenario, estimate, self.tuned)
            self._trials[identity] = Trial(
                moves, scenario, estimate, *harm(scenario, estimate), feasible
            )


def solve(searches: Sequence[Search], progress: Progress) -> None:
    """Estimate all that the searches have requested."""
    scenarios = [scenario for search in searches for _, scenario in search._pending.values()]
    estimates: list[Estimate] = []
    while len(estimates) < len(scenarios):
        estimates += estimate_all(scenarios[len(estimates) :][:_BATCH])
        progress(len(estimates) / len(scenarios))
    remaining = iter(estimates)
    for search in searches:
        search._record(remaining)
