"""Walk each class through the transition table, and list the stays that it can make."""

from dcamodel.model.kernel import kernel
from dcamodel.model.kernel.classes import is_uncontended
from dcamodel.model.kernel.private_cache import (
    bin_evictions,
    bin_gaps,
    evicted_in_bin,
    l2_alive,
    random_l2_miss,
)
from dcamodel.model.kernel.regions import find_region
from dcamodel.model.kernel.tables import EVICTION_BINS, NONE, Inputs, LineClass, Work
from dcamodel.model.kernel.transitions import (
    DDIO,
    DEVICE_WRITE,
    DIRTY,
    EVICTED_TO,
    INCLUSIVE,
    KEEP,
    L2,
    L2_CLEAN,
    MEMORY,
    NON_INCLUSIVE,
    OWN,
    SHARED,
    SHARED_COPIED,
    STATES,
)

_NEGLIGIBLE = 1e-9


@kernel
def next_state(inclusive: bool, event: int, state: int) -> int:
    return INCLUSIVE[event][state] if inclusive else NON_INCLUSIVE[event][state]


@kernel
def _mask_of(inputs: Inputs, line: LineClass, state: int) -> int:
    """The LLC ways that hold a state, or 0 for a state outside the LLC."""
    machine = inputs.machine[0]
    if state == MEMORY or state >= L2:
        return 0
    all_ways = (1 << machine.llc_ways) - 1
    if state == DDIO:
        return all_ways ^ (all_ways >> machine.ddio_ways)
    if state <= SHARED_COPIED and machine.shared_ways:
        return (1 << machine.shared_ways) - 1
    return inputs.workloads[line.workload].cat_mask or all_ways


@kernel
def _add_stay(
    inputs: Inputs,
    work: Work,
    line: LineClass,
    source: int,
    at: int,
    state: int,
    weight: float,
    age_s: float,
    shadow: int,
) -> int:
    """Add the stay that is in `state` at event `at`, or only a shadow if `at` is NONE."""
    status = work.status[0]
    if status.stays == status.stay_capacity:
        raise RuntimeError("the table of stays is too small")
    stay = work.stays[status.stays]
    status.stays += 1
    mask = _mask_of(inputs, line, state)
    stay.region = find_region(work.regions, status, mask) if mask else NONE
    stay.source, stay.weight, stay.age_s, stay.shadow = source, weight, age_s, shadow
    stay.dirty = DIRTY[state]
    stay.target = NONE
    stay.ends = stay.visits = stay.premature = False
    if at != NONE:
        stay.target = at * STATES + state
        after = next_state(inputs.machine[0].inclusive, line.event[at], state)
        stay.ends = after != KEEP
        if stay.ends:
            # The write and the touch refresh a line outside DDIO; they do not allocate it.
            allocated = state == DDIO or source // STATES != line.at_write
            stay.visits = allocated and _mask_of(inputs, line, after) != mask
            line.entered[at * STATES + after] = 1.0
        stay.premature = at == line.at_last_use or (stay.ends and at == line.at_touch)
    return status.stays - 1


@kernel
def _add_l2_stays(
    inputs: Inputs,
    work: Work,
    index: int,
    source: int,
    at: int,
    chance: float,
    age_s: float,
    llc_copy: int,
) -> None:
    """A line that entered L2 is still there at `age_s`, or left at age u for its CAT ways.

    If it also has a copy in the LLC, its L2 copy matters only once that one is gone.
    """
    line, status = work.classes[index], work.status[0]
    state = source % STATES if llc_copy == NONE else L2_CLEAN
    alive = l2_alive(inputs.machine[0], work, index, age_s)
    _add_stay(inputs, work, line, source, at, state, chance * alive, age_s, llc_copy)
    if alive > 1 - _NEGLIGIBLE:
        return
    if status.binned_class != index:
        bin_evictions(inputs.machine[0], work, index)
        status.binned_class = index
    for slot in range(EVICTION_BINS):
        weight = chance * evicted_in_bin(status, slot, alive)
        if weight > 0:
            left_s = min(age_s, status.bin_age_s[slot])
            shadow = NONE
            if llc_copy != NONE:
                shadow = _add_stay(inputs, work, line, source, NONE, SHARED, 1.0, left_s, NONE)
            victim = EVICTED_TO[state]
            _add_stay(inputs, work, line, source, at, victim, weight, age_s - left_s, shadow)


@kernel
def _add_random_stays(inputs: Inputs, work: Work, index: int, state: int) -> None:
    """Random use has no memory: a victim's wait in the LLC is a whole new gap."""
    line, status = work.classes[index], work.status[0]
    missed = random_l2_miss(inputs.machine[0], work, index)
    _add_stay(inputs, work, line, state, 0, state, 1 - missed, 0.0, NONE)
    for gap in range(status.gap_bins):
        weight, age_s = missed * status.gap_chance[gap], (1 + status.gap_laps[gap]) * line.lap_s
        _add_stay(inputs, work, line, state, 0, EVICTED_TO[state], weight, age_s, NONE)


@kernel
def _follow(inputs: Inputs, work: Work, index: int, start: int, state: int) -> None:
    """Follow a line from the event at which it entered `state` until its age is next reset."""
    line, status = work.classes[index], work.status[0]
    if line.random and state >= L2:
        _add_random_stays(inputs, work, index, state)
        return
    source, age_s = start * STATES + state, 0.0
    for step in range(start + 1, line.events + 1):
        at = step % line.events
        age_s += line.wait_s[at]
        skips = at == line.at_lap_start
        for gap in range(status.gap_bins if skips else 1):
            chance = status.gap_chance[gap] if skips else 1.0
            waited_s = age_s + status.gap_laps[gap] * line.lap_s * skips
            llc_copy = NONE
            if state < L2:
                llc_copy = _add_stay(inputs, work, line, source, at, state, chance, waited_s, NONE)
            if state >= L2 or state == SHARED_COPIED:
                _add_l2_stays(inputs, work, index, source, at, chance, waited_s, llc_copy)
        if next_state(inputs.machine[0].inclusive, line.event[at], state) != KEEP:
            if state == L2 and at == line.at_read:
                _follow_victims(inputs, work, line, source)
            return


@kernel
def _follow_victims(inputs: Inputs, work: Work, line: LineClass, source: int) -> None:
    """The device read ends a stay in L2, but not that of a line which had already left."""
    status = work.status[0]
    at = (line.at_read + 1) % line.events
    skips = at == line.at_lap_start
    for row in range(line.first_stay[source // STATES], status.stays):
        victim = work.stays[row]
        if victim.source == source and victim.region != NONE:
            for gap in range(status.gap_bins if skips else 1):
                weight = victim.weight * (status.gap_chance[gap] if skips else 1.0)
                age_s = victim.age_s + line.wait_s[at] + status.gap_laps[gap] * line.lap_s * skips
                _add_stay(inputs, work, line, source, at, OWN, weight, age_s, NONE)


@kernel
def build_stays(inputs: Inputs, work: Work) -> None:
    """Fill `work.stays`, class by class, in the order of the events at which they start."""
    machine, status = inputs.machine[0], work.status[0]
    status.stays = 0
    status.binned_class = NONE
    for index in range(status.classes):
        line = work.classes[index]
        bin_gaps(status, line.use_chance)
        line.cold_state = line.warm_state = max(
            MEMORY, next_state(machine.inclusive, line.event[0], MEMORY)
        )
        if NONE not in (line.at_write, line.at_touch) and line.event[line.at_write] == DEVICE_WRITE:
            line.warm_state = next_state(machine.inclusive, line.event[0], OWN)

        # Until the solver starts, `entered` marks the states that can be reached.
        for node in range(line.events * STATES):
            line.entered[node] = 0.0
        line.entered[line.cold_state] = line.entered[line.warm_state] = 1.0
        for at in range(line.events):
            line.first_stay[at] = status.stays
            fetched = next_state(machine.inclusive, line.event[at], MEMORY)
            for state in range(MEMORY + 1, STATES):
                reached = state == fetched or line.entered[at * STATES + state] > 0
                if reached and not is_uncontended(machine, line):
                    _follow(inputs, work, index, at, state)
        line.first_stay[line.events] = status.stays
