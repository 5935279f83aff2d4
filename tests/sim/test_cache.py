"""Tiny caches against the naive reference, access for access."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dcamodel import Scenario
from dcamodel.sim.counters import COUNTS
from dcamodel.sim.cycles import DONE, Event, cores_of
from dcamodel.sim.hierarchy import Hierarchy, held_slots, restart_clock
from dcamodel.sim.kernel import codes, records
from dcamodel.sim.kernel.cache import carry_out
from dcamodel.sim.kernel.jit import entry_point
from dcamodel.sim.options import DEFAULT_MEMORY_BYTES, L2_POLICIES, Options
from dcamodel.sim.rules import Rulebook
from dcamodel.spec.workload.lifecycles import protocol_of
from tests.sim import reference

ACCESSES_PER_PHASE = 120
IO_EVENTS = {
    Event("device_write"): lambda naive, line: naive.device_write(line, partial=False),
    Event("device_write", partial=True): lambda naive, line: naive.device_write(line, partial=True),
    Event("device_read", last=True): lambda naive, line: naive.device_read(line),
    Event("core_read_io"): lambda naive, line: naive.cpu(line, write=False),
    Event("core_write_io"): lambda naive, line: naive.cpu(line, write=True),
    Event("release", last=True): lambda naive, line: naive.release(line, sweep=True),
    Event(DONE, last=True): lambda naive, line: naive.release(line, sweep=False),
}
DATA_EVENTS = {
    Event("core_read"): lambda naive, line: naive.cpu(line, write=False),
    Event("core_write"): lambda naive, line: naive.cpu(line, write=True),
}


@entry_point
def replay(cache, accesses, l2):
    """Carry out accesses by the core that has this L2, with no traffic or time."""
    return carry_out(cache, accesses, len(accesses), l2)


@st.composite
def phases(draw):
    """One geometry under up to three sets of masks and switches."""
    ways = draw(st.integers(1, 5))
    geometry = {
        "preset": "xeon-gold-6140",
        "llc_sets": draw(st.integers(1, 3)),
        "llc_ways": ways,
        "l2_sets": draw(st.integers(1, 2)),
        "l2_ways": draw(st.integers(1, 3)),
        "inclusive": draw(st.booleans()),
        "shared_ways": draw(st.integers(0, ways)),
        "cpu_read_moves_to": draw(st.sampled_from(["shared", "l2"])),
    }

    def workload():
        low = draw(st.integers(0, ways - 1))
        return {
            "mode": "receive",
            "cores": 1,
            "rx_ring": 3,
            "packet_bytes": 128,
            "rate": "1 Mpps",
            "app_working_set": 256,
            "cat_mask": (1 << draw(st.integers(low + 1, ways))) - (1 << low),
            "ddio": draw(st.sampled_from([True, True, False])),
        }

    def phase():
        switches = {"ddio_ways": draw(st.integers(0, ways))}
        tables = {"machine": geometry | switches, "workload": [workload(), workload()]}
        return Scenario.from_dict(tables)

    return [phase() for _ in range(draw(st.integers(1, 3)))]


def naive_level(level, policy):
    return reference.Level(*level.slots.shape, policy, level.policy["random_state"][0])


def ways_by_line(level):
    sets, ways = np.nonzero(held_slots(level))
    return dict(
        zip((level.slots[sets, ways] & records.LINE_MASK).tolist(), ways.tolist(), strict=True)
    )


def places(cache):
    l2, llc = ways_by_line(cache.l2), ways_by_line(cache.llc)
    return [(l2.get(number), llc.get(number)) for number in range(len(cache.lines))]


@settings(max_examples=120)
@given(
    phases(),
    st.sampled_from([*L2_POLICIES, "duel"]),
    st.sampled_from(L2_POLICIES),
    st.integers(0, 2**32),
)
def test_every_access_matches_the_naive_reference(scenarios, policy, l2_policy, seed):
    random = np.random.default_rng(seed)
    options = Options(
        policy=policy,
        l2_policy=l2_policy,
        layout="random",
        shuffle_window=None,
        slicing=None,
        max_memory_bytes=DEFAULT_MEMORY_BYTES,
    )
    fast = Hierarchy(scenarios[0], options, random)
    fast.fit(scenarios[0], list(cores_of(scenarios[0], False)))
    naive = reference.Hierarchy(
        None, naive_level(fast.cache.l2, l2_policy), naive_level(fast.cache.llc, policy)
    )
    lines = [
        reference.Line(line["owner"] // 2, line["owner"] % 2 == 0, line["l2_set"], line["llc_set"])
        for line in fast.cache.lines
    ]
    for scenario in scenarios:
        naive.scenario = scenario
        fast.fit(scenario, cores := list(cores_of(scenario, False)))
        cache = fast.cache
        restart_clock(cache.l2)
        restart_clock(cache.llc)
        books = [Rulebook(scenario, workload, False) for workload in scenario.workloads]
        for number in random.integers(len(lines), size=ACCESSES_PER_PHASE):
            line = lines[number]
            events = IO_EVENTS if line.is_io else DATA_EVENTS
            event = list(events)[random.integers(len(events))]
            use = cores[line.workload].cycles[not line.is_io].use
            rules = books[line.workload].row(0, use, event)
            naive.reads = naive.writes = naive.premature = cache.evictions["fired"] = 0
            hit = events[event](naive, line)
            access = np.array([(0, number, 1, 0)], records.ACCESS)
            reads, writes, *_ = replay(cache._replace(rules=rules[None]), access, line.workload)

            assert (reads, writes) == (naive.reads, naive.writes)
            assert hit is None or hit != (rules["actions"] * rules["fired"] & codes.MISS).any()
            premature = sum(fast.counts().values())[COUNTS.index("premature_writebacks")]
            assert premature == naive.premature
            assert places(cache) == [naive.places(line) for line in lines]
        states = list(protocol_of(scenario.machine, scenario.workloads[0], False).states.values())
        assert [states[state >> codes.STATE_SHIFT].dirty for state in cache.lines["state"]] == [
            line.dirty for line in lines
        ]
