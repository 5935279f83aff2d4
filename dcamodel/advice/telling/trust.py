"""How far to trust the advice, and the reading that would settle it."""

from collections.abc import Callable, Iterator, Sequence

from dcamodel.advice.result import Measurement
from dcamodel.advice.search import Search, Trial
from dcamodel.advice.sensitivity import Doubt
from dcamodel.advice.telling.wording import in_words
from dcamodel.model.diagnosis.assumptions import assumptions
from dcamodel.spec.edits import as_keys
from dcamodel.spec.workload.kinds import Network

_NAMED_ASSUMPTIONS = 3
_HOW_TO_OBSERVE = (
    "Run `dcamodel init` on the host under load, or put its drop_rate and busy in "
    "[workload.observed]."
)


def _unobserved(search: Search) -> list[int]:
    """The receivers whose loss nothing tells."""
    pairs = enumerate(zip(search.scenario.workloads, search.goals, strict=True))
    return [
        index
        for index, (user, goal) in pairs
        if isinstance(user, Network)
        and goal.diagnosis == "unknown"
        and user.io_stack.rings != "posted"  # whose senders wait, and lose nothing
    ]


def confidence(search: Search, advised: Trial, doubted: Callable[[], Sequence[Doubt]]) -> str:
    """Other values of the assumed inputs are solved here only where that is quick."""
    sentences = list(_basis(search, advised))
    required, estimate = search.required, advised.estimate
    near = estimate.memory_bytes_per_s < (required.budget_bytes_per_s or 0)
    if near and not required.allows_traffic(estimate):
        sentences.append("The estimate fits, but not its range: measured queues narrow that.")
    if search.is_dear or required.has_budget:
        if assumed := [each.assumed for each in assumptions(search.scenario)][:_NAMED_ASSUMPTIONS]:
            sentences.append(f"It assumes {in_words(assumed)}; --verbose tries other values.")
    elif advised.moves:
        if broken := next((doubt.row for doubt in doubted() if not doubt.row.holds), None):
            sentences.append(
                f"It assumes {broken.assumed}; "
                f"with {broken.key} = {broken.value}, {broken.instead}."
            )
        elif keys := list(dict.fromkeys(doubt.row.key for doubt in doubted())):
            named = in_words(keys) if len(keys) <= _NAMED_ASSUMPTIONS else "the assumed inputs"
            sentences.append(f"It also holds with other values of {named}.")
    flows = [each for each in search.scenario.workloads if isinstance(each, Network)]
    if any(flow.is_tcp and flow.rtt_s is None for flow in flows):
        sentences.append("TCP's round trip is taken to be 100 us; set `rtt` if it is longer.")
    if _unobserved(search) and not search.required.has_budget:
        sentences.append(f"The NIC's drop counters would decide. {_HOW_TO_OBSERVE}")
    return " ".join(sentences)


def _basis(search: Search, advised: Trial) -> Iterator[str]:
    flows = [each for each in search.scenario.workloads if isinstance(each, Network)]
    if any(flow.observed for flow in flows):
        yield "Inferred from what the host showed."
        if any(goal.is_guessed for goal in search.goals):
            yield "A loss alone does not prove its cause: add observed.busy or observed.latency."
        chance = search.chance_of_worse(advised)
        if advised.moves:
            if chance:
                yield f"The change does harm in {chance:.0%} of the explanations that fit."
            elif search.needs_trial(advised):
                yield "No explanation that fits shows harm, but a reading can miss a rare pause."
            else:
                yield "No explanation that fits shows harm."
    elif any(flow.service for flow in flows):
        yield "Predicted from the cost that was given, and not from readings of the host."
    else:
        yield "Predicted; nothing was observed on this host."


def measurement(search: Search, doubted: Sequence[Doubt]) -> Measurement | None:
    blind = _unobserved(search)
    if blind and not search.required.has_budget:
        name = next(iter(as_keys(search.scenario, {(blind[0], "observed.drop_rate"): 0})))
        return Measurement(key=name, how=_HOW_TO_OBSERVE)
    if guessed := [index for index, goal in enumerate(search.goals) if goal.is_guessed]:
        name = next(iter(as_keys(search.scenario, {(guessed[0], "observed.busy"): 0})))
        return Measurement(key=name, how=_HOW_TO_OBSERVE)
    broken = (Measurement(key=row.key, how=how) for row, how in doubted if not row.holds)
    return next(broken, None)
