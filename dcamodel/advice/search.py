"""Try the knobs, alone and together, and rank them by gain and price."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from dcamodel.advice import limits, ranking
from dcamodel.advice.judgements import JUDGED
from dcamodel.advice.knobs import Move, Moves, offered_rings
from dcamodel.base.errors import InputError
from dcamodel.model.results.estimates import estimate_all, estimate_held
from dcamodel.model.results.types import Estimate
from dcamodel.spec.edits import Edits, edited
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.workload.pace import PAUSE_RANGE_S, busiest_share

_MOST_MOVES = 4
_MOST_CHANGES = 12
_MOST_COMBINATIONS = 2


class Trial(NamedTuple):
    moves: Moves
    scenario: Scenario
    flow: Network | None  # the workload whose ring the map shows
    estimate: Estimate
    harm: ranking.Harm
    loses_more: bool  # than the present setting
    meets_requirements: bool

    @property
    def feasible(self) -> bool:
        return self.meets_requirements and not self.loses_more

    @property
    def ways(self) -> int:
        return self.scenario.machine.ddio_ways

    @property
    def cell(self) -> tuple[int | None, int]:
        """Of the ring map: (ring, ways)."""
        return self.flow.rx_ring if self.flow else None, self.ways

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
        self,
        scenario: Scenario,
        required: limits.Requirements,
        tuned: int | None,
        goals: Sequence[ranking.Goal] = (),
        estimate: Callable[[Sequence[Scenario]], list[Estimate]] = estimate_all,
    ) -> None:
        self.scenario, self.required, self.tuned = scenario, required, tuned
        self._estimate = estimate
        self._trials: dict[frozenset[Any], Trial] = {}
        self._offered: dict[frozenset[Any], Moves] = {}
        known = None if goals or not ranking.needs_queues(scenario) else estimate([scenario])[0]
        users = list(enumerate(scenario.workloads))
        self.goals = list(goals) or [ranking.goal_of(scenario, index, known) for index, _ in users]
        self.flows = [(n, user, self.goals[n]) for n, user in users if isinstance(user, Network)]
        if known:
            self._record((), scenario, known)

    def tried(self, settings: Sequence[Moves]) -> list[Trial]:
        """Those that are new are solved in one batch, with the present setting if that is new."""
        new = {_identity(moves): moves for moves in [(), *settings] if not self.has_tried(moves)}
        scenarios = [edited(self.scenario, edits_of(moves)) for moves in new.values()]
        for solved in zip(new.values(), scenarios, self._estimate(scenarios), strict=True):
            self._record(*solved)
        return [self._trials[_identity(moves)]._replace(moves=moves) for moves in settings]

    def offer(self, settings: Iterable[Moves], beside: Sequence[Moves] = ()) -> None:
        """Try those settings that are within the limits, and let them be advised."""
        for moves, _ in self.admitted(filter(None, settings)):
            self._offered.setdefault(_identity(moves), moves)
        self.tried([*self._offered.values(), *beside])

    def admitted(self, settings: Iterable[Moves]) -> Iterator[tuple[Moves, Scenario]]:
        for moves in settings:
            with suppress(InputError):  # these moves exclude each other, or pass a scenario's limit
                if self.is_within_limits(changed := edited(self.scenario, edits_of(moves))):
                    yield moves, changed

    def is_within_limits(self, changed: Scenario) -> bool:
        """Even where nothing fits, no advice takes too many ways or leaves a ring less room."""
        machine, ways = self.scenario.machine, changed.machine.ddio_ways
        fits = self.required.allows_share(ways / machine.llc_ways)
        if ways > machine.ddio_ways and not (fits and ways <= limits.most_ways(machine)):
            return False
        flows = self._changed_flows(changed)
        return all(self._room(new, goal) >= self._room(old, goal) for old, new, goal in flows)

    def _changed_flows(self, changed: Scenario) -> Iterator[tuple[Network, Network, ranking.Goal]]:
        for index, old, goal in self.flows:
            if (new := changed.workloads[index]) is not old and isinstance(new, Network):
                yield old, new, goal

    def _room(self, flow: Network, goal: ranking.Goal) -> float:
        """The share that its rings have of the slots that they need."""
        if goal.diagnosis == "pauses":
            return flow.rx_slots / limits.core_packets_per_s(flow)  # of unknown length
        stall_s = None if self.required.stall_every_s else self.required.stall_s
        needed = limits.rx_slots_to_keep(flow, goal.has_full_rings, stall_s)
        return min(1.0, flow.rx_slots / needed)

    def has_tried(self, moves: Moves) -> bool:
        return _identity(moves) in self._trials

    @property
    def is_dear(self) -> bool:
        """Queues among neighbours take some thirty solves to settle, for each set of masks."""
        return len(self.goals) > 1 and any(flow.service for _, flow, _ in self.flows)

    def sketched(self, full_rings: bool) -> "Search":
        """One that only shortlists settings: it holds the queues and paces still."""
        held = partial(estimate_held, self.present.estimate, full_rings)
        return Search(self.scenario, self.required, self.tuned, self.goals, held)

    @property
    def present(self) -> Trial:
        return self._trials[frozenset()]

    @property
    def converged(self) -> bool:
        return all(trial.estimate.converged for trial in self._trials.values())

    @property
    def fits_only_by_losing(self) -> bool:
        """Whether some setting that loses more packets would otherwise meet the requirements."""
        return any(each.loses_more and each.meets_requirements for each in self._trials.values())

    def gain(self, trial: Trial) -> float:
        return self.present.harm.total - trial.harm.total

    def chance_of_worse(self, trial: Trial) -> float:
        return ranking.chance_of_worse(self.present.estimate, trial.estimate, self.goals)

    def matters(self, trial: Trial) -> bool:
        """Whether someone would feel enough of its gain. None is worth risking a healthy host."""
        healthy = all(goal.diagnosis in ("healthy", "") for goal in self.goals)
        if healthy and self.chance_of_worse(trial) > JUDGED.risky_chance:
            return False
        felt = self.present.harm.felt - trial.harm.felt
        return felt >= max(JUDGED.worthwhile_gain, trial.price)

    def rank(self, trial: Trial) -> tuple[bool, bool, float]:
        """Lower is better. To meet a requirement, the cheapest safe way comes first."""
        harm, tie = trial.harm, JUDGED.unfelt * trial.harm.unfelt
        if trial.feasible and not self.present.feasible:
            return False, False, trial.price + harm.packets + JUDGED.unfelt * harm.others + tie
        doubt = JUDGED.msr_discount * max(0.0, self.gain(trial)) if trial.needs_msr else 0.0
        if self.matters(trial):
            return not trial.feasible, False, trial.price + harm.felt + tie + doubt
        return not trial.feasible, True, trial.price + harm.total + doubt

    def is_worthwhile(self, trial: Trial) -> bool:
        if trial.feasible != self.present.feasible:
            return trial.feasible
        if trial.harm.packets > self.present.harm.packets + JUDGED.worthwhile_gain:
            return False  # no neighbour and no traffic excuses that
        if self.matters(trial):
            return True
        before, after = (each.estimate.memory_bytes_per_s for each in (self.present, trial))
        cuts_little = after > (1 - JUDGED.risky_cut) * before
        if cuts_little and len(self.goals) == 1 and self.needs_trial(trial):
            return False
        # One knob that cuts the traffic is listed as an option, for the user to price.
        is_option = after < (1 - JUDGED.useful_cut) * before and len(trial.moves) <= 1
        return self.gain(trial) >= max(JUDGED.worthwhile_gain, 0.0 if is_option else trial.price)

    def _is_rash(self, trial: Trial, index: int, old: Network, goal: ranking.Goal) -> bool:
        """Whether it turns a workload's ring, or adds cores, against what is known of it."""
        new = trial.scenario.workloads[index]
        if not (goal.figure and isinstance(new, Network)):
            return False
        now, then = (each.estimate.workloads[index] for each in (self.present, trial))
        shrinks = new.rx_slots < old.rx_slots
        if not goal.belief:  # a service says nothing of rare pauses, which cap the loss-free rate
            pause_s = self.required.stall_s or PAUSE_RANGE_S[1]
            exposed = new.rx_slots < then.work_per_s * busiest_share(new) * pause_s
            return shrinks and exposed and then.work_per_s < JUDGED.faster * now.work_per_s
        if goal.diagnosis == "pauses" and new.cores > old.cores:
            return new.rx_ring < offered_rings(old)[-1]  # a larger ring comes first
        if shrinks and goal.is_guessed:
            return (then.drop_rate or 0) > (1 - JUDGED.useful_cut) * (now.drop_rate or 0)
        if new.rx_slots <= old.rx_slots:
            return False
        if goal.has_full_rings:  # unless it becomes long enough to work, it only adds delay
            return not 0 < min(goal.rx_slots, offered_rings(old)[-1]) <= new.rx_slots
        # Its misses may tip a busy core into overload.
        return self._leaks_more(trial, old) and self.chance_of_worse(trial) > JUDGED.tipping_chance

    def _leaks_more(self, trial: Trial, flow: Network) -> bool:
        added = trial.estimate.memory_bytes_per_s - self.present.estimate.memory_bytes_per_s
        return added > JUDGED.useful_cut * flow.bytes_per_s

    def needs_trial(self, trial: Trial) -> bool:
        """It may cost packets, and nothing that was observed or given rules that out."""
        risky = any(move.risky for move in trial.moves)
        if risky or self.chance_of_worse(trial) > JUDGED.risky_chance:
            return True
        for old, new, goal in self._changed_flows(trial.scenario):
            if new.rx_slots < old.rx_slots:
                seen = old.observed and old.observed.peak_rx is not None
                stall_s = self.required.stall_s or (old.service and old.service.stall_s)
                if goal.diagnosis == "overload" or not (seen or stall_s):
                    return True
            on_a_guess = new.rx_slots > old.rx_slots and goal.figure is None
            if on_a_guess and (limits.is_full(old) or self._leaks_more(trial, old)):
                return True
        return False

    def _ranked(self) -> list[Trial]:
        def is_safe(trial: Trial) -> bool:
            rash = any(self._is_rash(trial, *flow) for flow in self.flows)
            return not trial.loses_more and (trial.feasible > self.present.feasible or not rash)

        return sorted(filter(is_safe, self.tried([*self._offered.values()])), key=self.rank)

    def best(self) -> list[Trial]:
        """The best value of each knob, and each combination that does better than its parts."""
        kept: list[Trial] = []
        for trial in filter(self.is_worthwhile, self._ranked()):
            combined = sum(len(each.moves) > 1 for each in kept)
            if len(trial.moves) > 1 and combined >= _MOST_COMBINATIONS:
                continue
            if not any(each.knobs <= trial.knobs for each in kept):
                kept.append(trial)
        return kept[:_MOST_CHANGES]

    def combine(self) -> None:
        """From the best so far, add, swap or drop one move at a time, while that pays."""
        promising = list(self._promising())
        for _ in range(_MOST_MOVES - 1):
            ranked = self._ranked()
            if not ranked or self._is_enough(ranked[0]):
                return
            leaders = [ranked[0], next((each for each in ranked if not each.needs_msr), ranked[0])]
            if not ranked[0].feasible and self.required.has_budget:
                leaders.append(min(ranked, key=lambda each: each.estimate.high_memory_bytes_per_s))
            self.offer(moves for each in leaders for moves in _neighbours(each.moves, promising))

    def _promising(self) -> Iterator[Move]:
        """Each knob's best value. Rings and ways help each other in steps, so all theirs stay."""
        singles = self.tried([moves for moves in self._offered.values() if len(moves) == 1])
        for knobs in dict.fromkeys(each.knobs for each in singles):
            trials = [each for each in singles if each.knobs == knobs]
            best = min(trials, key=lambda each: each.harm.total + each.price)
            if best.moves[0].knob in ("rx_ring", "ddio_ways"):
                yield from (each.moves[0] for each in trials)
            elif self.gain(best) > 0:
                yield best.moves[0]

    def _is_enough(self, trial: Trial) -> bool:
        moves = trial.moves
        parts = (moves[:n] + moves[n + 1 :] for n in range(len(moves)))
        if not trial.feasible or not all(map(self.has_tried, parts)):
            return False
        return trial.harm.total < JUDGED.worthwhile_gain or not self.present.feasible

    def _record(self, moves: Moves, scenario: Scenario, estimate: Estimate) -> None:
        flows = self._changed_flows(scenario)
        worse = any(new.rx_slots < limits.given_backlog(old) for old, new, _ in flows)
        if moves and ranking.loses_more(self.present.estimate, estimate, self.goals):
            worse = True
        meets = self.required.allows(scenario, estimate, self.tuned)
        harm = ranking.harm(scenario, estimate, self.goals)
        flow = limits.tuned_flow(scenario, self.tuned)
        self._trials[_identity(moves)] = Trial(moves, scenario, flow, estimate, harm, worse, meets)


def _neighbours(moves: Moves, singles: Sequence[Move]) -> Iterator[Moves]:
    for move in [*singles, *moves]:
        rest = tuple(each for each in moves if (each.owner, each.knob) != (move.owner, move.knob))
        changed = rest if move in moves else (*rest, move)
        if len(changed) <= _MOST_MOVES:
            yield changed
